"""Commands grouped by the layer of the model that they belong to."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from pymiopen.ops import catalog
from pymiopen.ops.layers import Layer, size_text
from pymiopen.results.record import NotRun, Record, Status
from pymiopen.results.text import shortened
from pymiopen.support.types import Shape

MANY_COMMANDS = 40  # above this, reports show families
_MOST_LISTED_SIZES = 3  # more are given as a range

T = TypeVar("T")


def layer_of(command: str) -> Layer:
    """A command that this release cannot place, such as one of a later operation, is a family of its own."""
    if operation := catalog.operation_of_text(command):
        try:
            return operation.layer(command)
        except (LookupError, ValueError):
            pass  # it is not in the canonical form
    return Layer(shortened(command), {})


def layer_of_not_run(entry: NotRun) -> Layer:
    """There may be 100,000 of them, so it spares a second look at the command."""
    return layer_of(entry.command) if entry.sizes is None else Layer(entry.family, entry.sizes)


def by_family(items: Iterable[T], command_of: Callable[[T], str]) -> dict[str, list[T]]:
    """In first-seen order."""
    groups = defaultdict(list)
    for item in items:
        groups[layer_of(command_of(item)).family].append(item)
    return dict(groups)


class Sizes:
    """The sizes at which a family's commands run. Prints as "batch 32, image 7x7..56x56"."""

    def __init__(self) -> None:
        self._seen: defaultdict[str, set[Shape]] = defaultdict(set)

    def add(self, layer: Layer) -> None:
        for name, size in layer.sizes.items():
            self._seen[name].add(size)

    def __str__(self) -> str:
        parts = []
        for name, seen in self._seen.items():
            ordered = [size_text(size) for size in sorted(seen, key=lambda size: (math.prod(size), size))]
            values = "/".join(ordered) if len(ordered) <= _MOST_LISTED_SIZES else f"{ordered[0]}..{ordered[-1]}"
            parts.append(f"{name} {values}")
        return ", ".join(parts)


def titled(name: str, sizes: Sizes) -> str:
    return f"{name} ({text})" if (text := str(sizes)) else name


@dataclass
class Family:
    """One layer of the model: the commands that differ only in pass, seed, batch size, lengths or image size."""

    name: str
    records: list[Record] = field(default_factory=list)
    not_run: list[NotRun] = field(default_factory=list)  # the commands that a budget left out
    sizes: Sizes = field(default_factory=Sizes)

    @property
    def title(self) -> str:
        return titled(self.name, self.sizes)

    @property
    def commands(self) -> int:
        return len(self.records) + len(self.not_run)

    @property
    def calls(self) -> int:
        return sum(record.count for record in self.records) + sum(entry.count for entry in self.not_run)

    @property
    def measured_ms(self) -> float:
        return sum(record.total_ms for record in self.records)

    @property
    def estimated_ms(self) -> float:
        return sum(entry.total_ms for entry in self.not_run)

    @property
    def total_ms(self) -> float:
        """Measured and estimated. It is too low if there are commands `without_estimate`."""
        return self.measured_ms + self.estimated_ms

    @property
    def without_estimate(self) -> list[NotRun]:
        return [entry for entry in self.not_run if entry.call_ms is None]

    @property
    def failures(self) -> list[Record]:
        return [record for record in self.records if record.failed]

    def share_text(self, whole_ms: float) -> str:
        share = f"{self.total_ms / whole_ms:.1%}"
        return f"~{share}" if self.not_run else share

    def pass_ms(self, name: str) -> float:
        """The measured time of one pass, in all calls."""
        return sum(record.count * record.passes[name].median_ms for record in self.records if name in record.passes)


def ranked_families(records: Iterable[Record], not_run: Iterable[NotRun] = ()) -> list[Family]:
    """Those with the most time first."""
    families: dict[str, Family] = {}

    def family_of(layer: Layer) -> Family:
        if layer.family not in families:
            families[layer.family] = Family(layer.family)
        family = families[layer.family]
        family.sizes.add(layer)
        return family

    for record in records:
        family_of(layer_of(record.command)).records.append(record)
    for entry in not_run:
        family_of(layer_of_not_run(entry)).not_run.append(entry)
    return sorted(families.values(), key=lambda family: -family.total_ms)


def merged(name: str, families: Iterable[Family]) -> Family:
    """Several families as one row, without sizes."""
    whole = Family(name)
    for family in families:
        whole.records += family.records
        whole.not_run += family.not_run
    return whole


def leading(families: Sequence[Family], most: int) -> list[Family]:
    """At most that many rows. If there are more families, the last row holds all the rest."""
    if len(families) <= most:
        return list(families)
    rest = families[most - 1 :]
    return [*families[: most - 1], merged(f"{len(rest)} other families", rest)]


def status_counts(records: Iterable[Record]) -> str:
    """Such as "7 ok, 2 crash"."""
    counts = Counter(record.status for record in records)
    return ", ".join(f"{counts[status]} {status}" for status in Status if status in counts)
