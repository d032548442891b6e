"""The real MIOpen, through the wrappers in `pymiopen.native`."""

import importlib.metadata

from pymiopen.backends.base import Backend, LazyImplementations
from pymiopen.backends.miopen.handle import SharedHandle
from pymiopen.devices.base import Stream
from pymiopen.libraries.hip import runtime
from pymiopen.libraries.miopen import load_library
from pymiopen.support.system import system_file

_CLASSES = {
    "rnn": "MIOpenRnn",
    "conv": "MIOpenConv",
    "bnorm": "MIOpenBatchNorm",
    "pool": "MIOpenPool",
    "activ": "MIOpenActivation",
    "softmax": "MIOpenSoftmax",
    "ctc": "MIOpenCtc",
}


class MIOpenBackend(Backend):
    name = "miopen"
    logs_commands = True

    def __init__(self, device: int = 0) -> None:
        handle = SharedHandle(device)
        self.device = handle.native.device
        self.implementations = LazyImplementations(__name__, _CLASSES, handle)
        self._own_stream = handle.own_stream

    def timing_stream(self) -> Stream:
        """The handle's own, borrowed. On a new one, each time would include two waits between streams."""
        return Stream(self._own_stream.pointer, parents=[self._own_stream])

    def environment(self) -> dict[str, str]:
        library = load_library()
        hip = runtime()
        return {
            "miopen": ".".join(map(str, library.version)),
            "miopen_library": library.path,
            "miopen_found_by": library.found_by,
            "hip": hip.version_text,
            "hip_library": hip.path,
            "hip-python": importlib.metadata.version("hip-python"),
        }

    def hardware(self) -> dict[str, str]:
        return {
            "architecture": runtime().architecture(self.device.index) or "unknown",
            "amdgpu driver": system_file("/sys/module/amdgpu/version") or "that of the kernel, or none",
        }
