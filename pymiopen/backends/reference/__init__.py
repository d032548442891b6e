"""Each operation's float64 reference, as a back end."""

from typing import Any

import numpy as np

from pymiopen.backends.base import Backend, Implementation
from pymiopen.backends.reference.evaluated import Evaluated
from pymiopen.backends.reference.rnn import ReferenceRnn
from pymiopen.devices.host import host_device
from pymiopen.errors import BackendUnavailableError
from pymiopen.ops.catalog import ENTRIES


class ReferenceBackend(Backend):
    name = "reference"

    def __init__(self, device: int = 0) -> None:
        if device:
            raise BackendUnavailableError(f"the reference back end has only device 0, not {device}")
        self.device = host_device()
        implementations: dict[str, Implementation[Any]] = {entry.name: Evaluated(self.device) for entry in ENTRIES}
        implementations["rnn"] = ReferenceRnn(self.device)  # it draws dropout masks, and also serves `RNN`
        self.implementations = implementations

    def environment(self) -> dict[str, str]:
        return {"numpy": np.__version__}
