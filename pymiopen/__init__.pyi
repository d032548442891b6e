# The public names. lazy_loader reads the imports to learn where each lives, and type checkers read `__all__`.

from . import _capi as _capi
from . import megengine as megengine
from . import torch as torch
from ._version import __version__
from .devices.array import DeviceArray
from .devices.base import Device, Stream
from .diagnosis.findings import Diagnosis
from .diagnosis.run import diagnose
from .driver.judge import judge
from .driver.progress import Forecast
from .driver.replay import replay
from .driver.run import Result, run
from .driver.shrink import shrink
from .driver.solvers import SolverReport, compare_solvers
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
from .logs.evidence import LoggedError
from .logs.scan import Log, LoggedCommand, Note, read_logs
from .native.activation import ActivationDescriptor
from .native.bnorm import BatchNorm
from .native.conv_pass import Solution
from .native.convolution import ConvolutionDescriptor
from .native.ctc import CTCLossDescriptor
from .native.dropout import DropoutDescriptor
from .native.handle import Handle
from .native.passes import SequencePasses, StepPasses
from .native.pooling import PoolingDescriptor
from .native.rnn_descriptor import RNNDescriptor
from .native.softmax import Softmax
from .native.tensors import SeqTensorDescriptor, TensorDescriptor
from .ops.rnn.problem import Layout, Network
from .results.compare import Comparison, Pair, compare
from .results.file import read_results
from .results.record import NotRun, Record, Timing
from .results.report import Report
from .rnn import RNN, Memory, Tape

__all__ = [
    "RNN",
    "ActivationDescriptor",
    "AllocFailedError",
    "BackendUnavailableError",
    "BadParmError",
    "BatchNorm",
    "CTCLossDescriptor",
    "ClosedError",
    "Comparison",
    "ConvolutionDescriptor",
    "Device",
    "DeviceArray",
    "DeviceError",
    "Diagnosis",
    "DropoutDescriptor",
    "Forecast",
    "Handle",
    "Layout",
    "Log",
    "LoggedCommand",
    "LoggedError",
    "MIOpenError",
    "Memory",
    "Network",
    "NotRun",
    "NotSupportedError",
    "Note",
    "OutOfMemoryError",
    "Pair",
    "PoolingDescriptor",
    "PymiopenError",
    "RNNDescriptor",
    "Record",
    "Report",
    "Result",
    "SeqTensorDescriptor",
    "SequencePasses",
    "Softmax",
    "Solution",
    "SolverReport",
    "StepPasses",
    "Stream",
    "Tape",
    "TensorDescriptor",
    "Timing",
    "UnsupportedError",
    "__version__",
    "compare",
    "compare_solvers",
    "diagnose",
    "judge",
    "load_library",
    "read_logs",
    "read_results",
    "replay",
    "run",
    "shrink",
]
