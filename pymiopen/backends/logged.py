"""MIOpen's command log, for the back ends that are not MIOpen."""

import os
import sys

from pymiopen.backends.base import Call, ForwardingPlan
from pymiopen.ops.base import BaseProblem, P, Pass
from pymiopen.ops.catalog import operation_of


def logging_enabled() -> bool:
    """MIOPEN_ENABLE_LOGGING_CMD, read as MIOpen reads it."""
    value = os.environ.get("MIOPEN_ENABLE_LOGGING_CMD", "")
    return value.lower() in ("1", "yes", "true", "on", "enable", "enabled")


def log_pass(problem: BaseProblem, step: Pass, seed: int) -> None:
    line = operation_of(problem).logged(problem, step, seed)
    if line is not None:
        sys.stderr.write(f"MIOpen(HIP): {line}\n")
        sys.stderr.flush()


class LoggedPlan(ForwardingPlan[P]):
    def run(self, step: Pass, call: Call) -> None:
        log_pass(self.problem, step, call.seed)
        self.inner.run(step, call)
