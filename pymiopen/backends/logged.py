"""MIOpen's command log, for the back ends that are not MIOpen."""

import os
import sys

from pymiopen.backends.base import Call, ForwardingPlan
from pymiopen.ops.base import P, Pass
from pymiopen.ops.catalog import operation_of


def logging_enabled() -> bool:
    """MIOPEN_ENABLE_LOGGING_CMD, read as MIOpen reads it."""
    value = os.environ.get("MIOPEN_ENABLE_LOGGING_CMD", "")
    return value.lower() in ("1", "yes", "true", "on", "enable", "enabled")


class LoggedPlan(ForwardingPlan[P]):
    def run(self, step: Pass, call: Call) -> None:
        line = operation_of(self.problem).logged(self.problem, step, call.seed)
        if line is not None:
            sys.stderr.write(f"MIOpen(HIP): {line}\n")
            sys.stderr.flush()
        self.inner.run(step, call)
