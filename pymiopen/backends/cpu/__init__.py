"""Our own kernels on the CPU: the C in `kernels/`, through ctypes."""

from pymiopen.backends.base import Backend
from pymiopen.backends.cpu.library import instruction_set, kernels_path, thread_count
from pymiopen.backends.cpu.rnn import CpuRnn
from pymiopen.devices.host import host_device
from pymiopen.errors import BackendUnavailableError


class CpuBackend(Backend):
    name = "cpu"

    def __init__(self, device: int = 0) -> None:
        if device:
            raise BackendUnavailableError(f"the cpu back end has only device 0, not {device}")
        instruction_set()  # raises if the kernels are missing, or this CPU cannot run the build asked for
        self.device = host_device()
        self.implementations = {"rnn": CpuRnn(self.device)}

    def environment(self) -> dict[str, str]:
        instructions, _ = instruction_set()
        return {"kernels": kernels_path(), "instructions": instructions, "threads": str(thread_count())}
