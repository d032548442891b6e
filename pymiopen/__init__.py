"""MIOpen's RNN API from Python, with the same calls on a CPU and on NVIDIA GPUs.

The names in `__all__`, and the submodules `torch`, `megengine` and `_capi`, are the public interface.
"""

from pymiopen._version import __version__
from pymiopen.arrays import DeviceArray
from pymiopen.devices import Device, Stream
from pymiopen.driver.compare import Comparison, Pair, compare
from pymiopen.driver.logs.scan import Log, LoggedCommand, Note, read_logs
from pymiopen.driver.record import Record, Timing
from pymiopen.driver.replay import replay
from pymiopen.driver.report import Report
from pymiopen.driver.results import read_results
from pymiopen.driver.run import Result, run
from pymiopen.driver.shrink import shrink
from pymiopen.errors import (
    BackendUnavailableError,
    ClosedError,
    DeviceError,
    OutOfMemoryError,
    PymiopenError,
    UnsupportedError,
)
from pymiopen.native.dropout import DropoutDescriptor
from pymiopen.native.handle import Handle
from pymiopen.native.library import load_library
from pymiopen.native.passes import SequencePasses, StepPasses
from pymiopen.native.rnn_descriptor import RNNDescriptor
from pymiopen.native.status import AllocFailedError, BadParmError, MIOpenError, NotSupportedError
from pymiopen.native.tensors import SeqTensorDescriptor, TensorDescriptor
from pymiopen.problem import Layout
from pymiopen.rnn import RNN, Memory, Tape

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
    "load_library",
    "read_logs",
    "read_results",
    "replay",
    "run",
    "shrink",
]
