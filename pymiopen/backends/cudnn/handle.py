"""cuDNN's handle."""

from pymiopen.devices.cuda import cuda_device
from pymiopen.libraries.cudnn import load_cudnn
from pymiopen.support import forks


class Handle:
    """A cuDNN handle on one device. Hold `lock` from `on` until the cuDNN call that uses its result has returned."""

    def __init__(self, index: int) -> None:
        self.device = cuda_device(index)
        self.cudnn = load_cudnn()
        self.lock = forks.RLock()
        self.device.activate()
        self._handle = self.cudnn.create("")  # the handle's functions are plain cudnnCreate and cudnnDestroy

    def on(self, stream: int) -> int:
        """The handle's pointer, set to queue its work on that stream."""
        self.device.activate()
        self.cudnn.SetStream(self._handle.pointer, stream)
        return self._handle.pointer
