"""Where a layer's calls run: its network, on the back end that suits its tensors."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pymiopen import backends
from pymiopen.backends.base import Backend
from pymiopen.backends.direct import CastingRnn, DirectRnn, HostThreads
from pymiopen.backends.logged import logging_enabled
from pymiopen.backends.rnn import rnn_implementation
from pymiopen.devices.dlpack import CUDA, ROCM
from pymiopen.devices.host import host_device
from pymiopen.ops.rnn.problem import Network
from pymiopen.ops.rnn.weights import blocks
from pymiopen.rnn.executor import Executor
from pymiopen.support import forks

MODES = {"RNN_RELU": "relu", "RNN_TANH": "tanh", "LSTM": "lstm", "GRU": "gru"}
DTYPES = {torch.float32: "float32", torch.float16: "float16", torch.bfloat16: "bfloat16"}
_OPENMP_LIBRARY = str(Path(torch.__file__).parent / "lib/libtorch_cpu.so")
_IMPORTING_PROCESS = os.getpid()
_NO_DEVICE = nullcontext()
_CACHED_NETWORKS = 256
_HAS_PRECISION_SWITCHES = hasattr(torch.backends.cudnn, "conv")  # from 2.9 on, when reading the older ones may raise
_cudnn_is_enabled = torch._C._get_cudnn_enabled  # noqa: SLF001
Tensors = list[Tensor | None]


class Settings(NamedTuple):
    """What a layer's attributes say of a call, as the plain values that a custom operator can take."""

    mode: str  # PyTorch's name
    input_size: int
    hidden_size: int
    num_layers: int
    bias: bool
    bidirectional: bool
    dropout: float  # 0 unless it acts
    backend: str
    precision: str


def on_device(device: torch.device) -> AbstractContextManager[Any]:
    """Use a back end only inside this. It makes its own GPU the thread's current one, and PyTorch would follow."""
    index = device.index
    if index is None or device.type != "cuda" or index == torch._C._cuda_getDevice():  # noqa: SLF001
        return _NO_DEVICE
    return torch.cuda.device(index)


def current_stream(x: Tensor) -> int:
    """`torch.cuda.current_stream` takes ten times as long, to make an object for it."""
    return torch._C._cuda_getCurrentRawStream(x.get_device()) if x.is_cuda else 0  # noqa: SLF001


def _cudnn_allows_tf32() -> bool:
    """In an RNN. This is what `torch.backends.cudnn` reads, through several layers of Python."""
    if _HAS_PRECISION_SWITCHES:
        return torch._C._get_fp32_precision_getter("cuda", "rnn") == "tf32"  # noqa: SLF001
    return torch._C._get_cudnn_allow_tf32()  # noqa: SLF001


def torch_allows_tf32() -> bool:
    """For an RNN on a GPU. Without cuDNN, that runs as plain matrix products."""
    if torch.version.hip:
        return False
    if _cudnn_is_enabled():
        return _cudnn_allows_tf32()
    products = torch.backends.cuda.matmul
    return bool(products.fp32_precision == "tf32" if _HAS_PRECISION_SWITCHES else products.allow_tf32)


def resolved_precision(precision: str, x: Tensor) -> str:
    if precision != "pytorch":
        return precision
    return "tf32" if x.is_cuda and _cudnn_is_enabled() and torch_allows_tf32() else "ieee"


@cache
def _default_backend(device: torch.device) -> Backend:
    if device.type == "cpu":
        names = ["cpu"]
    elif torch.version.hip:
        names = ["miopen"]
    else:
        names = ["cuda", "cudnn"]
    return backends.first_usable(names, device.index or 0)


@lru_cache(_CACHED_NETWORKS)
def _direct(backend: Backend, network: Network) -> DirectRnn | None:
    """It holds no memory, so equal layers share it."""
    # OpenMP hangs in a forked child. The kernels notice a fork themselves, but only one made after they were loaded.
    openmp_library = _OPENMP_LIBRARY if os.getpid() == _IMPORTING_PROCESS else None
    return rnn_implementation(backend).direct(network, HostThreads(torch.get_num_threads, openmp_library))


class Route:
    """`settings` has its back end as `requested_name` gives it, and its precision resolved."""

    def __init__(self, settings: Settings, device: torch.device, dtype: torch.dtype) -> None:
        self.settings = settings
        self.device = device
        self.dtype = dtype
        self.network = network = Network(
            MODES[settings.mode],
            settings.input_size,
            settings.hidden_size,
            settings.num_layers,
            settings.bias,
            settings.bidirectional,
            dropout=settings.dropout,
            dtype=DTYPES[dtype],
            precision=settings.precision,
        )
        if settings.backend == "auto":
            self.backend = backend = _default_backend(device)
        else:
            self.backend = backend = backends.open_backend(settings.backend, device.index or 0)
        if device.type == "cuda" and backend.device.dlpack_type != (ROCM if torch.version.hip else CUDA):
            raise ValueError(f"the {backend.name} back end cannot take tensors on {device}")
        shares_memory = device.type == "cuda" or backend.device is host_device()
        self.direct = _direct(backend, network) if shares_memory else None
        self.casting = self.direct if isinstance(self.direct, CastingRnn) else None
        self.logs_commands = logging_enabled()
        # In PyTorch's order.
        self.parameters = sorted(blocks(network), key=lambda block: (block.layer, block.direction))

    @forks.cached_property
    def executor(self) -> Executor:
        """For the calls that `direct` does not take."""
        return Executor(self.backend, self.network)

    def check_parameters(self, parameters: Sequence[Tensor], dtype: torch.dtype | None = None) -> list[int]:
        """Their addresses. The kernels would read past the end of a parameter that was replaced by a smaller one.

        `dtype` is the type that they must have, if that is not the route's.
        """
        dtype, device = dtype or self.dtype, self.device
        addresses = []
        for block, parameter in zip(self.parameters, parameters, strict=True):
            if parameter.shape != block.shape:
                raise RuntimeError(f"{block.name} must have shape {block.shape}, not {tuple(parameter.shape)}")
            if parameter.dtype is not dtype or parameter.device != device:
                expected = f"{dtype} on {device}"
                raise RuntimeError(f"{block.name} must be {expected}, not {parameter.dtype} on {parameter.device}")
            if not (address := parameter.data_ptr()):
                raise RuntimeError(f"{block.name} has no memory")
            addresses.append(address)
        return addresses
