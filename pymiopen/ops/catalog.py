"""The list of operations. The command line, the driver and the log reader learn of them only from here.

Importing it does not import NumPy: an operation's code is loaded when it is first asked for.
"""

from __future__ import annotations

import pkgutil
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from pymiopen.ops.rnn import flags as rnn_flags
from pymiopen.ops.rnn.dialect import RnnDialect
from pymiopen.ops.syntax import LogDialect, Subcommand
from pymiopen.support import forks

if TYPE_CHECKING:
    from pymiopen.ops.base import BaseProblem, Command, Operation


class Entry(NamedTuple):
    name: str  # the same as its problems' `operation`
    title: str  # for messages
    subcommands: Mapping[str, Subcommand]
    dialect: LogDialect
    location: str  # "module:Class" of its Operation
    small_example: str  # commands for `--help`
    large_example: str


ENTRIES = (
    Entry(
        name="rnn",
        title="RNN",
        subcommands=rnn_flags.SUBCOMMANDS,
        dialect=RnnDialect(),
        location="pymiopen.ops.rnn.operation:RnnOperation",
        small_example="rnn -n 4 -W 8 -H 16 -m lstm",
        large_example="rnn -m lstm -n 256 -k 300 -H 64 -b 1",
    ),
)
SUBCOMMANDS = {name: subcommand for entry in ENTRIES for name, subcommand in entry.subcommands.items()}
TITLES = " or ".join(entry.title for entry in ENTRIES)
_ENTRY_OF_SUBCOMMAND = {name: entry for entry in ENTRIES for name in entry.subcommands}


@cache
@forks.postponed()
def operation(name: str) -> Operation[Any]:
    (entry,) = (entry for entry in ENTRIES if entry.name == name)
    loaded: Operation[Any] = pkgutil.resolve_name(entry.location)()
    return loaded


def operations() -> list[Operation[Any]]:
    return [operation(entry.name) for entry in ENTRIES]


def operation_of(problem: BaseProblem) -> Operation[Any]:
    return operation(problem.operation)


def operation_of_text(command: str) -> Operation[Any] | None:
    """The operation that a command's first word names; None if this release does not have it."""
    entry = _ENTRY_OF_SUBCOMMAND.get(command.partition(" ")[0])
    return None if entry is None else operation(entry.name)


def from_flags(name: str, given: Mapping[str, str]) -> Command:
    """The command for a subcommand's name and its flags' values, by letter. Raises ValueError for a bad one."""
    values = {**SUBCOMMANDS[name].defaults, **given}
    return operation(_ENTRY_OF_SUBCOMMAND[name].name).from_flags(name, values)


def parse(command: str | Sequence[str]) -> Command:
    """Parse a driver command, given as text or as words."""
    words = list(command.split() if isinstance(command, str) else command)
    name = words[0] if words else ""
    if name not in SUBCOMMANDS:
        raise ValueError(f"the operation must be one of {', '.join(SUBCOMMANDS)}, not {name[:40]!r}")
    return from_flags(name, SUBCOMMANDS[name].read_flags(words[1:]))


def canonical(problem: BaseProblem) -> str:
    """The one way to write a problem. Parsing it gives the problem back."""
    return operation_of(problem).canonical(problem)
