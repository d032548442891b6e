"""A comparison by family, for when its commands are many."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from pymiopen.results.families import Sizes, by_family, layer_of, titled
from pymiopen.results.first_calls import first_ms
from pymiopen.results.pairing import Pair
from pymiopen.results.record import Status
from pymiopen.results.text import counted, number, table

_MOST_ROWS = 36
_WORST_ROWS = 20  # these two where there are more
_BEST_ROWS = 8
_MOST_SECTION_LINES = 5
_ABSENT = "-"

T = TypeVar("T")


@dataclass
class FamilyPairs:
    """One family's commands on the two sides. Its times cover the commands that have a ratio, with A's calls."""

    name: str
    pairs: list[Pair] = field(default_factory=list)  # from B's worst to its best
    sizes: Sizes = field(default_factory=Sizes)
    a_ms: float = 0.0
    b_ms: float = 0.0
    a_first_ms: float = 0.0
    b_first_ms: float = 0.0
    worst_ratio: float = 0.0

    def add(self, pair: Pair) -> None:
        self.pairs.append(pair)
        if ratio := pair.ratio:
            self.a_ms += pair.a.total_ms
            self.b_ms += pair.a.count * pair.b.call_ms
            self.a_first_ms += first_ms(pair.a)
            self.b_first_ms += first_ms(pair.b)
            self.worst_ratio = max(self.worst_ratio, ratio)

    @property
    def title(self) -> str:
        return titled(self.name, self.sizes)

    @property
    def ratio(self) -> float | None:
        return self.b_ms / self.a_ms if self.a_ms else None

    @property
    def failed(self) -> int:
        """How many commands fail on either side."""
        return sum(pair.a.failed or pair.b.failed for pair in self.pairs)

    @property
    def status(self) -> str:
        counts = Counter(pair.status for pair in self.pairs)
        if len(counts) == 1:
            return self.pairs[0].status
        return ", ".join(f"{count} {status}" for status, count in counts.items() if status != Status.OK)


def paired_families(pairs: Iterable[Pair]) -> list[FamilyPairs]:
    """From B's worst to its best, then those with no ratio."""
    families: dict[str, FamilyPairs] = {}
    for pair in pairs:
        layer = layer_of(pair.a.command)
        if layer.family not in families:
            families[layer.family] = FamilyPairs(layer.family)
        families[layer.family].sizes.add(layer)
        families[layer.family].add(pair)
    return sorted(families.values(), key=lambda family: -(family.ratio or 0.0))


def _row(family: FamilyPairs) -> list[str]:
    figures = [_ABSENT] * 6
    if family.ratio:
        times = (family.a_ms, family.b_ms, family.a_first_ms, family.b_first_ms)
        figures = [f"{family.ratio:.3f}", f"{family.worst_ratio:.3f}", *map(number, times)]
    return [*figures, str(len(family.pairs)), family.status, family.title]


def _summed(name: str, families: Iterable[FamilyPairs]) -> FamilyPairs:
    whole = FamilyPairs(name)
    for family in families:
        for pair in family.pairs:
            whole.add(pair)
    return whole


def both_ends(families: Sequence[FamilyPairs], worst: int, best: int) -> list[FamilyPairs]:
    """The worst and the best families, with one row for those in between and one for those with no ratio."""
    rows = [family for family in families if family.ratio]
    if len(rows) > worst + best + 1:
        between = rows[worst:-best]
        rows = [*rows[:worst], _summed(f"{len(between)} families in between", between), *rows[-best:]]
    untimed = [family for family in families if not family.ratio]
    if len(untimed) > 1:
        untimed = [_summed(f"{len(untimed)} families with no ratio", untimed)]
    return rows + untimed


def family_pair_table(families: Sequence[FamilyPairs]) -> list[str]:
    shown = families if len(families) <= _MOST_ROWS else both_ends(families, _WORST_ROWS, _BEST_ROWS)
    header = ["B/A", "worst", "A total ms", "B total ms", "A first ms", "B first ms", "commands", "status", "family"]
    return table([header, *map(_row, shown)], ">>>>>>><<")


def lines_by_family(items: Sequence[T], command_of: Callable[[T], str], line_of: Callable[[T], str]) -> list[str]:
    """A line for each item if they are few. Otherwise the first item's line stands for its family."""
    if len(items) <= _MOST_SECTION_LINES:
        return [line_of(item) for item in items]
    groups = list(by_family(items, command_of).items())
    lines = []
    for name, (first, *others) in groups[:_MOST_SECTION_LINES]:
        lines.append(f"{line_of(first)}, and {len(others)} more of {name}" if others else line_of(first))
    if rest := groups[_MOST_SECTION_LINES:]:
        commands = sum(len(group) for _, group in rest)
        lines.append(f"and {counted(commands, 'command')} of {counted(len(rest), 'other family', 'other families')}")
    return lines
