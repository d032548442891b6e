# The public names. lazy_loader reads the imports to learn where each lives, and type checkers read `__all__`.

from . import _capi as _capi
from . import megengine as megengine
from . import torch as torch
from ._version import __version__
from .devices.array import DeviceArray
from .devices.base import Device, Stream
from .driver.judge import judge
from .driver.replay import replay
from .driver.run import Result, run
from .driver.shrink import shrink
from .errors import (
    BackendUnavailableError,
    ClosedError,
    DeviceError,
    OutOfMemoryError,
    PymiopenError,
    UnsupportedError,
)
from .libraries.miopen import load_library
from .libraries.miopen_status import AllocFailedError, BadParmError, MIOpenError, NotSupportedError
from .logs.scan import Log, LoggedCommand, Note, read_logs
from .native.dropout import DropoutDescriptor
from .native.handle import Handle
from .native.passes import SequencePasses, StepPasses
from .native.rnn_descriptor import RNNDescriptor
from .native.tensors import SeqTensorDescriptor, TensorDescriptor
from .ops.rnn.problem import Layout, Network
from .results.compare import Comparison, Pair, compare
from .results.file import read_results
from .results.record import Record, Timing
from .results.report import Report
from .rnn import RNN, Memory, Tape

__all__ = [
    "RNN",
    "AllocFailedError",
    "BackendUnavailableError",
    "BadParmError",
    "ClosedError",
    "Comparison",
    "Device",
    "DeviceArray",
    "DeviceError",
    "DropoutDescriptor",
    "Handle",
    "Layout",
    "Log",
    "LoggedCommand",
    "MIOpenError",
    "Memory",
    "Network",
    "NotSupportedError",
    "Note",
    "OutOfMemoryError",
    "Pair",
    "PymiopenError",
    "RNNDescriptor",
    "Record",
    "Report",
    "Result",
    "SeqTensorDescriptor",
    "SequencePasses",
    "StepPasses",
    "Stream",
    "Tape",
    "TensorDescriptor",
    "Timing",
    "UnsupportedError",
    "__version__",
    "compare",
    "judge",
    "load_library",
    "read_logs",
    "read_results",
    "replay",
    "run",
    "shrink",
]
