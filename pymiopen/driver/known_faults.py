"""Telling a user that a command meets one of a library's known faults."""

import re
import warnings
from collections import Counter
from collections.abc import Mapping

from pymiopen.ops.base import BaseProblem, Command
from pymiopen.ops.catalog import canonical, operation_of
from pymiopen.ops.settings import Settings
from pymiopen.results.text import shortened

_MOST_NAMED = 10  # commands for one fault
_NUMBER = re.compile(r"\d[\d,]*")


def known_faults(problem: BaseProblem, settings: Settings, environment: Mapping[str, str]) -> list[str]:
    """`environment` is that of a process without the settings, or with them."""
    if settings:
        environment = {**environment, **dict(settings)}
    return operation_of(problem).known_faults(problem, environment)


class FaultWarner:
    """It names only the first few commands that meet each fault, since a log may have thousands."""

    def __init__(self) -> None:
        self._commands: Counter[str] = Counter()  # by the fault's warning, without its sizes

    def warn(self, command: Command, environment: Mapping[str, str]) -> None:
        for fault in known_faults(command.problem, command.settings, environment):
            kind = _NUMBER.sub("", fault)
            self._commands[kind] += 1
            if self._commands[kind] > _MOST_NAMED:
                continue
            message = f"{shortened(canonical(command.problem, command.settings))}: {fault}"
            if self._commands[kind] == _MOST_NAMED:
                message += "; further commands with this fault get no warning"
            warnings.warn(message, RuntimeWarning, stacklevel=3)
