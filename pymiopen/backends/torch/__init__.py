"""Every operation through PyTorch, on its accelerator if it has one and else on the CPU."""

import importlib

from pymiopen.backends.base import Backend, LazyImplementations
from pymiopen.errors import BackendUnavailableError

_CLASSES = {
    "rnn": "TorchRnn",
    "conv": "TorchConv",
    "bnorm": "TorchBatchNorm",
    "pool": "TorchPool",
    "activ": "TorchActivation",
    "softmax": "TorchSoftmax",
    "ctc": "TorchCtc",
}
_OLDEST = "2.4"
_HINT = "install it with: pip install 'pymiopen[torch]'; https://pytorch.org/get-started has the builds for each GPU"


def _check_installation() -> None:
    try:
        torch = importlib.import_module("torch")
    except Exception as error:  # a broken installation can raise anything
        if isinstance(error, ModuleNotFoundError) and error.name == "torch":
            raise BackendUnavailableError("PyTorch is not installed", hint=_HINT) from None
        raise BackendUnavailableError(f"PyTorch cannot be imported: {error}", hint=_HINT, broken=True) from error
    if not hasattr(torch, "__version__"):  # any folder named torch can be imported
        raise BackendUnavailableError(f"PyTorch is not installed: `import torch` gives {torch!r}", hint=_HINT)
    if torch.__version__ < _OLDEST:  # this is a string that compares as a version
        message = f"PyTorch {torch.__version__} is too old: {_OLDEST} or later is needed"
        raise BackendUnavailableError(message, hint=_HINT, broken=True)


class TorchBackend(Backend):
    name = "torch"

    def __init__(self, device: int = 0) -> None:
        _check_installation()
        from pymiopen.backends.torch.device import TorchDevice

        opened = TorchDevice(device)
        self.device = opened
        self.implementations = LazyImplementations(__name__, _CLASSES, opened)
        self._environment = opened.environment

    def environment(self) -> dict[str, str]:
        return self._environment()
