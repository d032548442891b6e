"""What the plans and weights on one GPU share."""

import threading

from pymiopen.backends import open_backend
from pymiopen.backends.base import Backend
from pymiopen.backends.cuda import compiler
from pymiopen.backends.cuda.launch import Kernels
from pymiopen.devices.cuda import cuda_device
from pymiopen.libraries.cublas import Blas


class Tools:
    """Hold `lock` while using `kernels` or `blas`."""

    def __init__(self, index: int) -> None:
        self.device, self.lock = cuda_device(index), threading.RLock()
        self.nvrtc_version = compiler.version()
        self.kernels, self.blas = Kernels(self.device), Blas(self.device)

    def cudnn(self) -> Backend:
        """Loaded only when a plan is handed to it."""
        return open_backend("cudnn", self.device.index)
