"""Our own kernels on NVIDIA GPUs. They keep a layer's recurrent weights on the chip for the whole sequence."""

from pymiopen.backends.base import Backend
from pymiopen.backends.cuda.rnn import CudaRnn
from pymiopen.backends.cuda.tools import Tools
from pymiopen.errors import BackendUnavailableError


class CudaBackend(Backend):
    name = "cuda"

    def __init__(self, device: int = 0) -> None:
        self._tools = tools = Tools(device)
        self.device = tools.device
        self.implementations = {"rnn": CudaRnn(tools)}
        if tools.why_no_kernels:
            try:
                tools.cudnn()
            except BackendUnavailableError as error:
                message = f"{tools.why_no_kernels}, and {error}"
                raise BackendUnavailableError(message, hint=error.hint, broken=True) from None

    def environment(self) -> dict[str, str]:
        tools = self._tools
        return {"nvrtc": tools.nvrtc_version, "cublas": tools.blas.version} | tools.device.environment()
