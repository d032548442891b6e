"""Many failures in few lines: each kind once, and under it each family that has it, with its smallest command."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from pymiopen.results.families import Sizes, layer_of, titled
from pymiopen.results.record import Record, Status
from pymiopen.results.text import counted, without_numbers

_MOST_WORDINGS = 8  # of one cause in one family. More than that must differ in something like a temporary file's name
_MOST_ROOMY_GROUPS = 10  # more than that get one line each
_LAST_STDERR_LINES = 3

_Kind = tuple[Status, str, str]  # the status, the cause and the wording


@dataclass
class FailureGroup:
    """The commands of one family that fail in one way."""

    family: str
    kind: _Kind
    records: list[Record] = field(default_factory=list)  # the smallest first
    sizes: Sizes = field(default_factory=Sizes)


def _cause(record: Record) -> str:
    if record.wrong:
        tensor = record.wrong[0]
        return tensor if math.isfinite(record.errors.get(tensor, 0.0)) else f"{tensor} is not finite"
    return record.cause or f"signal {record.signal}"


def _wording(record: Record) -> str:
    """A mismatch's message says where the error lies, which differs between sizes."""
    return "" if record.wrong else without_numbers(record.message.partition("\n")[0])


def _family_name(record: Record) -> str:
    """Commands that cannot be placed in a layer go by their first word, so that they too cannot flood the report."""
    layer = layer_of(record.command)
    return layer.family if layer.sizes else record.command.partition(" ")[0]


def _group(family: str, kind: _Kind, records: list[Record]) -> FailureGroup:
    group = FailureGroup(family, kind)

    def size(record: Record) -> tuple[int, int, str]:
        layer = layer_of(record.command)
        group.sizes.add(layer)
        return math.prod(map(math.prod, layer.sizes.values())), len(record.command), record.command

    group.records = sorted(records, key=size)
    return group


def failure_groups(failures: Iterable[Record]) -> list[FailureGroup]:
    """The largest groups first."""
    by_cause = defaultdict(list)
    for record in failures:
        by_cause[_family_name(record), record.status, _cause(record)].append(record)
    groups = []
    for (family, status, cause), records in by_cause.items():
        by_wording = defaultdict(list)
        for record in records:
            by_wording[_wording(record)].append(record)
        wordings = sorted(by_wording, key=lambda wording: -len(by_wording[wording]))
        groups += [_group(family, (status, cause, text), by_wording[text]) for text in wordings[:_MOST_WORDINGS]]
        if rare := [record for text in wordings[_MOST_WORDINGS:] for record in by_wording[text]]:
            groups.append(_group(family, (status, cause, "other wordings"), rare))
    return sorted(groups, key=lambda group: -len(group.records))


def grouped_failure_lines(failures: Iterable[Record], reproduce: Callable[[Record], str]) -> list[str]:
    """A kind's message is that of the first command shown under it."""
    groups = failure_groups(failures)
    by_kind = defaultdict(list)
    for group in groups:
        by_kind[group.kind].append(group)
    lines = []
    for alike in by_kind.values():
        example = alike[0].records[0]
        message, *stderr = example.message.split("\n")
        lines.append(f"{example.status}: {message}")
        lines += [f"  | {line}" for line in stderr[-_LAST_STDERR_LINES:]]
        for group in alike:
            where = f"  {counted(len(group.records), 'command')} of {titled(group.family, group.sizes)}"
            where += ", the smallest:" if len(group.records) > 1 else ":"
            if len(groups) <= _MOST_ROOMY_GROUPS:
                lines += [where, f"    {reproduce(group.records[0])}"]
            else:
                lines.append(f"{where} {reproduce(group.records[0])}")
    return lines
