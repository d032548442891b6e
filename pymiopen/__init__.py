"""MIOpen's RNN API from Python, with the same calls on a CPU and on NVIDIA GPUs.

The names in `__all__`, and the submodules `torch`, `megengine` and `_capi`, are the public interface.
"""

import importlib
from typing import TYPE_CHECKING

from pymiopen._version import __version__

if TYPE_CHECKING:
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
    from pymiopen.problem import Layout, Network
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
    "load_library",
    "read_logs",
    "read_results",
    "replay",
    "run",
    "shrink",
]

# Each name is imported at first use, so that `pymiopen --help` does not wait for NumPy.
_HOMES = {
    "arrays": "DeviceArray",
    "devices": "Device Stream",
    "driver.compare": "Comparison Pair compare",
    "driver.logs.scan": "Log LoggedCommand Note read_logs",
    "driver.record": "Record Timing",
    "driver.replay": "replay",
    "driver.report": "Report",
    "driver.results": "read_results",
    "driver.run": "Result run",
    "driver.shrink": "shrink",
    "errors": "BackendUnavailableError ClosedError DeviceError OutOfMemoryError PymiopenError UnsupportedError",
    "native.dropout": "DropoutDescriptor",
    "native.handle": "Handle",
    "native.library": "load_library",
    "native.passes": "SequencePasses StepPasses",
    "native.rnn_descriptor": "RNNDescriptor",
    "native.status": "AllocFailedError BadParmError MIOpenError NotSupportedError",
    "native.tensors": "SeqTensorDescriptor TensorDescriptor",
    "problem": "Layout Network",
    "rnn": "RNN Memory Tape",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names.split():
                globals()[name] = value = getattr(importlib.import_module(f"{__name__}.{module}"), name)
                return value
        if name in ("_capi", "megengine", "torch"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
