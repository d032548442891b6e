"""The one MIOpen handle of a device. All plans share it, because it holds the compiled kernels."""

from pymiopen.native.handle import Handle
from pymiopen.support import forks


class SharedHandle:
    """Hold `lock` from `use` to the end of the call."""

    def __init__(self, device: int) -> None:
        self.native = Handle(device)
        self.lock = forks.Lock()
        self._stream = 0

    def use(self, stream: int) -> None:
        if stream != self._stream:
            self.native.stream = stream
            self._stream = stream
