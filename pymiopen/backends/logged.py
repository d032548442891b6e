"""MIOpen's command log, for the back ends that are not MIOpen."""

import os
import sys
from typing import Any

from pymiopen.backends.base import Call, Plan
from pymiopen.devices.array import Array
from pymiopen.ops.rnn.command import logged
from pymiopen.ops.rnn.problem import Pass

_PREFIX = "MIOpen(HIP): Command [LogCmdRNN] ./bin/MIOpenDriver "


def logging_enabled() -> bool:
    """MIOPEN_ENABLE_LOGGING_CMD, read as MIOpen reads it."""
    value = os.environ.get("MIOPEN_ENABLE_LOGGING_CMD", "")
    return value.lower() in ("1", "yes", "true", "on", "enable", "enabled")


class LoggedPlan(Plan):
    def __init__(self, inner: Plan) -> None:
        super().__init__(inner.problem, inner.engine)
        self._inner, self.workspace_bytes, self.reserve_bytes = inner, inner.workspace_bytes, inner.reserve_bytes

    def _log(self, step: Pass, call: Call) -> None:
        sys.stderr.write(f"{_PREFIX}{logged(self.problem, step, call.seed)}\n")
        sys.stderr.flush()

    def new_reserve(self) -> Any:
        return self._inner.new_reserve()

    def forward(self, call: Call) -> None:
        self._log(Pass.FORWARD, call)
        self._inner.forward(call)

    def backward_data(self, call: Call) -> None:
        self._log(Pass.BACKWARD_DATA, call)
        self._inner.backward_data(call)

    def backward_weights(self, call: Call) -> None:
        self._log(Pass.BACKWARD_WEIGHTS, call)
        self._inner.backward_weights(call)

    def dropout_masks(self, call: Call) -> Array | None:
        return self._inner.dropout_masks(call)

    def relu_gates(self, call: Call) -> Array | None:
        return self._inner.relu_gates(call)
