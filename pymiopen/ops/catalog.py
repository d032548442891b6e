"""The list of operations. The command line, the driver and the log reader learn of them only from here.

Importing it does not import NumPy: an operation's code is loaded when it is first asked for.
"""

from __future__ import annotations

import dataclasses
import pkgutil
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from pymiopen.ops.activ import flags as activ_flags
from pymiopen.ops.activ.dialect import ActivationDialect
from pymiopen.ops.bnorm import flags as bnorm_flags
from pymiopen.ops.bnorm.dialect import BatchNormDialect
from pymiopen.ops.conv import flags as conv_flags
from pymiopen.ops.conv.dialect import ConvDialect
from pymiopen.ops.ctc import flags as ctc_flags
from pymiopen.ops.ctc.dialect import CtcDialect
from pymiopen.ops.pool import flags as pool_flags
from pymiopen.ops.pool.dialect import PoolDialect
from pymiopen.ops.rnn import flags as rnn_flags
from pymiopen.ops.rnn.dialect import RnnDialect
from pymiopen.ops.settings import Settings, as_flags, from_user, split_off
from pymiopen.ops.softmax import flags as softmax_flags
from pymiopen.ops.softmax.dialect import SoftmaxDialect
from pymiopen.ops.syntax import LogDialect, Subcommand
from pymiopen.support import forks

if TYPE_CHECKING:
    from pymiopen.ops.base import BaseProblem, Command, Operation


class Entry(NamedTuple):
    name: str  # the same as its problems' `operation`
    title: str  # for messages
    subcommands: Mapping[str, Subcommand]
    dialect: LogDialect
    class_name: str  # of its Operation, in ops/NAME/operation.py


ENTRIES = (
    Entry("rnn", "RNN", rnn_flags.SUBCOMMANDS, RnnDialect(), "RnnOperation"),
    Entry("conv", "convolution", conv_flags.SUBCOMMANDS, ConvDialect(), "ConvOperation"),
    Entry("bnorm", "batch norm", bnorm_flags.SUBCOMMANDS, BatchNormDialect(), "BatchNormOperation"),
    Entry("pool", "pooling", pool_flags.SUBCOMMANDS, PoolDialect(), "PoolOperation"),
    Entry("activ", "activation", activ_flags.SUBCOMMANDS, ActivationDialect(), "ActivationOperation"),
    Entry("softmax", "softmax", softmax_flags.SUBCOMMANDS, SoftmaxDialect(), "SoftmaxOperation"),
    Entry("ctc", "CTC", ctc_flags.SUBCOMMANDS, CtcDialect(), "CtcOperation"),
)
PREFERRED = "rnn"  # unless others are asked for, a log that has this operation is read for it alone
SMALL_EXAMPLE = "rnn -n 4 -W 8 -H 16 -m lstm"  # commands for `--help`
LARGE_EXAMPLE = "rnn -m lstm -n 256 -k 300 -H 64 -b 1"
SUBCOMMANDS = {name: subcommand for entry in ENTRIES for name, subcommand in entry.subcommands.items()}
_ENTRY_OF_SUBCOMMAND = {name: entry for entry in ENTRIES for name in entry.subcommands}


def chosen(names: str | Iterable[str]) -> tuple[str, ...]:
    """The operations that "all", a name, "conv,bnorm" or a list of names stands for, in the catalog's order."""
    known = [entry.name for entry in ENTRIES]
    given = [name.strip() for name in names.split(",")] if isinstance(names, str) else list(names)
    choices = f"all, or some of {', '.join(known)}"
    if not given:
        raise ValueError(f"no operation is named; choose {choices}")
    for name in given:
        if name != "all" and name not in known:
            raise ValueError(f"there is no operation {name!r}; choose {choices}")
    return tuple(name for name in known if name in given or "all" in given)


@cache
@forks.postponed()
def operation(name: str) -> Operation[Any]:
    (entry,) = (entry for entry in ENTRIES if entry.name == name)
    loaded: Operation[Any] = pkgutil.resolve_name(f"pymiopen.ops.{name}.operation:{entry.class_name}")()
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
    subcommand = SUBCOMMANDS[name]
    warnings = subcommand.unheeded_flags(given)
    command = operation(_ENTRY_OF_SUBCOMMAND[name].name).from_flags(name, {**subcommand.defaults, **given})
    return dataclasses.replace(command, warnings=(*warnings, *command.warnings)) if warnings else command


def parse(command: str | Sequence[str]) -> Command:
    """Parse a driver command, given as text or as words."""
    words = list(command.split() if isinstance(command, str) else command)
    name = words[0] if words else ""
    if name not in SUBCOMMANDS:
        raise ValueError(f"the operation must be one of {', '.join(SUBCOMMANDS)}, not {name[:40]!r}")
    flags, assignments = split_off(words[1:])
    parsed = from_flags(name, SUBCOMMANDS[name].read_flags(flags))
    return dataclasses.replace(parsed, settings=from_user(assignments)) if assignments else parsed


def canonical(problem: BaseProblem, settings: Settings = ()) -> str:
    """The one way to write a problem and its settings. Parsing it gives them back."""
    return operation_of(problem).canonical(problem) + as_flags(settings)
