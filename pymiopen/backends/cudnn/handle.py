"""cudnnHandle_t."""

import threading

from pymiopen.devices.cuda import cuda_device
from pymiopen.libraries.cudnn import load_cudnn


class Handle:
    """A cuDNN handle on one device. Hold `lock` from `on` to the end of the call."""

    def __init__(self, index: int) -> None:
        self.device, self.cudnn, self.lock = cuda_device(index), load_cudnn(), threading.RLock()
        self.device.activate()
        self._handle = self.cudnn.create("")

    def on(self, stream: int) -> int:
        """The handle's pointer, set to queue on that stream."""
        self.device.activate()
        self.cudnn.SetStream(self._handle.pointer, stream)
        return self._handle.pointer
