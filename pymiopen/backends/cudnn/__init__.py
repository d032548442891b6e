"""cuDNN 9 on NVIDIA GPUs, through ctypes."""

from pymiopen.backends.base import Backend
from pymiopen.backends.cudnn.handle import Handle
from pymiopen.backends.cudnn.rnn import CudnnRnn


class CudnnBackend(Backend):
    name = "cudnn"

    def __init__(self, device: int = 0) -> None:
        self._handle = Handle(device)
        self.device = self._handle.device
        self.implementations = {"rnn": CudnnRnn(self._handle)}

    def environment(self) -> dict[str, str]:
        cudnn = self._handle.cudnn
        return {"cudnn": cudnn.version, "cudnn_library": cudnn.path} | self._handle.device.environment()
