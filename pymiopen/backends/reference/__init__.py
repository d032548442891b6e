"""Each operation's float64 reference, as a back end."""

import numpy as np

from pymiopen.backends.base import Backend
from pymiopen.backends.reference.rnn import ReferenceRnn
from pymiopen.devices.host import host_device
from pymiopen.errors import BackendUnavailableError


class ReferenceBackend(Backend):
    name = "reference"

    def __init__(self, device: int = 0) -> None:
        if device:
            raise BackendUnavailableError(f"the reference back end has only device 0, not {device}")
        self.device = host_device()
        self.implementations = {"rnn": ReferenceRnn(self.device)}

    def environment(self) -> dict[str, str]:
        return {"numpy": np.__version__}
