"""What the plans and weights on one GPU share."""

from pymiopen.backends import open_backend
from pymiopen.backends.cuda import compiler
from pymiopen.backends.cuda.blas import Blas
from pymiopen.backends.cuda.launch import Kernels
from pymiopen.backends.rnn import RnnImplementation, rnn_implementation
from pymiopen.devices.cuda import cuda_device
from pymiopen.support import forks

_OLDEST_ARCHITECTURE = 80


class Tools:
    """Hold `lock` while using `kernels` or `blas`."""

    def __init__(self, index: int) -> None:
        self.device = cuda_device(index)
        self.lock = forks.RLock()
        self.nvrtc_version = compiler.version()
        self.kernels = Kernels(self.device)
        self.blas = Blas(self.device)
        architecture = self.kernels.architecture
        self.why_no_kernels: str | None = None
        if architecture < _OLDEST_ARCHITECTURE or not compiler.knows(architecture):
            self.why_no_kernels = f"the kernels cannot be built for sm_{architecture}"

    def cudnn(self) -> RnnImplementation:
        """Loaded only when a plan is handed to it."""
        return rnn_implementation(open_backend("cudnn", self.device.index))
