"""Two result files side by side."""

import json
import math
import os
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TextIO

from pymiopen.results.failures import grouped_failure_lines
from pymiopen.results.families import MANY_COMMANDS, layer_of
from pymiopen.results.family_pairs import FamilyPairs, family_pair_table, lines_by_family, paired_families
from pymiopen.results.file import read_results
from pymiopen.results.first_calls import first_call_ratio, first_call_text, first_ms, slower_first_calls
from pymiopen.results.pairing import Pair, paired
from pymiopen.results.plot import command_ratio_bars, family_ratio_bars, plot_ratios
from pymiopen.results.record import Record
from pymiopen.results.report import Report
from pymiopen.results.text import counted, number, printable, reproducer, shortened, table, write_csv
from pymiopen.support import forks
from pymiopen.support.types import FilePath

__all__ = ["CSV_START", "Comparison", "Pair", "Results", "compare"]

Results = FilePath | Report | Iterable[Record]
_COLUMNS = (
    "command", "ratio", "a_ms", "b_ms", "count", "a_status", "b_status", "a_backend", "b_backend", "regressed",
    "a_first_ms", "b_first_ms", "slower_first_call", "family",
)  # fmt: skip
CSV_START = b'"command","ratio","a_ms","b_ms",'  # tells our tables from other files
_ABSENT = "-"


def _settings(records: Sequence[Record]) -> dict[str, str]:
    """What the records ran on. Shards may come from several machines, so one name may have several values."""
    of_each_record = [
        {"backend": record.backend, "device": record.device, "seed": str(record.seed)} | record.environment
        for record in records
    ]
    names = dict.fromkeys(name for settings in of_each_record for name in settings)  # each once, in order
    merged = {}
    for name in names:
        values = {settings.get(name, _ABSENT) for settings in of_each_record}
        merged[name] = "; ".join(sorted(values))
    return merged


def _time_text(record: Record) -> str:
    return number(record.call_ms) if record.passes else _ABSENT


def _section(title: str, entries: Sequence[str]) -> list[str]:
    """No lines at all if there are no entries."""
    if not entries:
        return []
    return ["", f"{title}:", *(f"  {entry}" for entry in entries)]


def _failure_section(title: str, failures: Sequence[Record]) -> list[str]:
    return _section(title, grouped_failure_lines(failures, lambda record: reproducer(record, 0, None)))


def _first_call_line(pair: Pair) -> str:
    times = f"A {first_call_text(pair.a)}, B {first_call_text(pair.b)}"
    return f"{first_call_ratio(pair):.1f}x, {times}: {shortened(pair.a.command)}"


class Comparison:
    """What `compare` found. `pairs` has those with no ratio first, then the rest from B's worst to its best."""

    first_call_threshold: float | None = None  # for comparisons that an earlier release pickled

    def __init__(
        self,
        pairs: Iterable[Pair],
        only_a: list[Record],
        only_b: list[Record],
        names: Sequence[str],
        threshold: float | None,
        first_call_threshold: float | None = None,
    ) -> None:
        self.pairs = sorted(pairs, key=lambda pair: pair.ratio or math.inf, reverse=True)
        self.only_a = only_a
        self.only_b = only_b
        self.threshold = threshold
        self.first_call_threshold = first_call_threshold
        self._names = names
        self._timed = [pair for pair in self.pairs if pair.ratio]
        self._settings = (_settings([pair.a for pair in self.pairs]), _settings([pair.b for pair in self.pairs]))

    @property
    def geometric_mean(self) -> float | None:
        ratios = [ratio for pair in self.pairs if (ratio := pair.ratio)]
        return statistics.geometric_mean(ratios) if ratios else None

    @property
    def changed(self) -> list[Pair]:
        """The commands whose status differs."""
        return [pair for pair in self.pairs if pair.a.status != pair.b.status]

    @forks.cached_property
    def families(self) -> list[FamilyPairs]:
        """The layers of the model, from B's worst to its best, then those with no ratio."""
        return paired_families(self.pairs)

    @forks.cached_property
    def slower_first_calls(self) -> list[Pair]:
        """The commands whose first call, with Find and any compilation, is slower in B beyond noise."""
        return slower_first_calls(self._timed)

    def _above_threshold(self, pair: Pair) -> bool:
        if self.threshold is None:
            return False
        if pair.b.failed and not pair.a.failed:
            return True
        return (pair.ratio or 0) > self.threshold

    def _above_first_call_threshold(self) -> list[Pair]:
        limit = self.first_call_threshold
        if limit is None:
            return []
        return [pair for pair in self.slower_first_calls if (first_call_ratio(pair) or 0) > limit]

    @property
    def regressions(self) -> list[Pair]:
        """The commands that fail in B alone or are above a threshold. Empty if there is no threshold."""
        slow_to_start = set(map(id, self._above_first_call_threshold()))  # a Pair is not hashable
        return [pair for pair in self.pairs if self._above_threshold(pair) or id(pair) in slow_to_start]

    @property
    def differences(self) -> dict[str, tuple[str, str]]:
        """A's and B's value of each setting that differs: back end, device, seed and environment. "-" is absent."""
        settings_a, settings_b = self._settings
        differences = {}
        for name in settings_a | settings_b:
            a = settings_a.get(name, _ABSENT)
            b = settings_b.get(name, _ABSENT)
            if a != b:
                differences[name] = (a, b)
        return differences

    def _sides(self) -> list[str]:
        lines = []
        for letter, name, settings in zip("AB", self._names, self._settings, strict=True):
            where = f"{settings['backend']} on {settings['device']}"
            lines.append(f"{letter}: {name}, {where}" if name else f"{letter}: {where}")
        return lines

    def _table(self) -> list[str]:
        rows = [["B/A", "A ms", "B ms", "calls", "status", "command"]]
        for pair in self.pairs:
            ratio = f"{pair.ratio:.3f}" if pair.ratio else _ABSENT
            times = [_time_text(pair.a), _time_text(pair.b)]
            rows.append([ratio, *times, str(pair.a.count), pair.status, shortened(pair.a.command)])
        return table(rows, ">>>><<")

    def _summary(self) -> list[str]:
        mean = self.geometric_mean
        if mean is None:
            return ["no ratios: no command ran well on both sides"]
        verdict = f"B is {mean:.2f}x slower" if mean > 1 else f"B is {1 / mean:.2f}x faster"
        a_ms = sum(pair.a.total_ms for pair in self._timed)
        b_ms = sum(pair.a.count * pair.b.call_ms for pair in self._timed)
        return [
            f"geometric mean of B/A: {mean:.3f} ({verdict}), over {len(self._timed)} of {len(self.pairs)} commands",
            f"calls x time, with A's calls: A {number(a_ms)} ms, B {number(b_ms)} ms",
        ]

    def _changed_lines(self) -> list[str]:
        lines = []
        for pair in self.changed:
            lines.append(f"{pair.status}: {shortened(pair.a.command)}")
            for letter, record in ("A", pair.a), ("B", pair.b):
                if record.message:
                    lines.append(f"  {letter}: {record.message.splitlines()[0]}")
        return lines

    def _difference_lines(self) -> list[str]:
        rows = [(name, f"A: {a}", f"B: {b}") for name, (a, b) in self.differences.items()]
        return table(rows, "<<<")

    @property
    def _shows_families(self) -> bool:
        return len(self.pairs) > MANY_COMMANDS

    def _pair_lines(self, pairs: Sequence[Pair], line_of: Callable[[Pair], str]) -> list[str]:
        if self._shows_families:
            return lines_by_family(pairs, lambda pair: pair.a.command, line_of)
        return [line_of(pair) for pair in pairs]

    def _unpaired_section(self, letter: str, records: Sequence[Record]) -> list[str]:
        commands = [record.command for record in records]
        if not self._shows_families and len(records) <= MANY_COMMANDS:
            return _section(f"only in {letter}", [shortened(command) for command in commands])
        lines = _section(f"only in {letter}", lines_by_family(commands, str, shortened))
        failures = [record for record in records if record.failed]
        return lines + _failure_section(f"failures among those only in {letter}", failures)

    def _status_sections(self) -> list[str]:
        if not self._shows_families:
            return _section("changed statuses", self._changed_lines())
        changes = Counter(pair.status for pair in self.changed).most_common()
        lines = _section("changed statuses", [f"{status}: {counted(count, 'command')}" for status, count in changes])
        failing = [pair for pair in self.pairs if pair.a.failed or pair.b.failed]
        lines += _failure_section("failures in B alone", [pair.b for pair in failing if not pair.a.failed])
        on_both_sides = [pair.b for pair in failing if pair.a.failed and pair.b.failed]
        lines += _failure_section("failures on both sides, as B has them", on_both_sides)
        return lines + _failure_section("failures in A alone", [pair.a for pair in failing if not pair.b.failed])

    def _regression_sections(self) -> list[str]:
        def ratio_line(pair: Pair) -> str:
            reason = f"{pair.ratio:.3f}" if pair.ratio else pair.status
            return f"{reason}: {shortened(pair.a.command)}"

        lines = []
        if self.threshold is not None:
            title = f"regressions (B/A above {self.threshold:g}, or a new failure)"
            above = [pair for pair in self.pairs if self._above_threshold(pair)]
            lines += _section(title, self._pair_lines(above, ratio_line) or ["none"])
        if self.first_call_threshold is not None:
            title = f"regressions of first calls (B/A above {self.first_call_threshold:g}, beyond noise)"
            lines += _section(title, self._pair_lines(self._above_first_call_threshold(), _first_call_line) or ["none"])
        return lines

    def text(self) -> str:
        """A row for each command if they are few, and otherwise for each family."""
        rows = family_pair_table(self.families) if self._shows_families else self._table()
        lines = [*self._sides(), "", *rows, "", *self._summary()]
        title = "slower first calls in B (Find or compilation; was its kernel cache as warm as A's?)"
        lines += _section(title, self._pair_lines(self.slower_first_calls, _first_call_line))
        lines += self._status_sections()
        lines += self._unpaired_section("A", self.only_a)
        lines += self._unpaired_section("B", self.only_b)
        lines += _section("what differs in the environments", self._difference_lines() or ["nothing"])
        lines += self._regression_sections()
        return "\n".join(map(printable, lines))

    def _rows(self) -> list[dict[str, Any]]:
        regressed = set(map(id, self.regressions))
        slower_at_first = set(map(id, self.slower_first_calls))
        return [
            {
                "command": pair.a.command,
                "ratio": pair.ratio,
                "a_ms": pair.a.call_ms if pair.a.passes else None,
                "b_ms": pair.b.call_ms if pair.b.passes else None,
                "count": pair.a.count,
                "a_status": pair.a.status,
                "b_status": pair.b.status,
                "a_backend": pair.a.backend,
                "b_backend": pair.b.backend,
                "regressed": id(pair) in regressed,
                "a_first_ms": first_ms(pair.a) if pair.a.passes else None,
                "b_first_ms": first_ms(pair.b) if pair.b.passes else None,
                "slower_first_call": id(pair) in slower_at_first,
                "family": layer_of(pair.a.command).family,
            }
            for pair in self.pairs
        ]

    def to_json(self) -> str:
        return json.dumps(
            {
                "geometric_mean": self.geometric_mean,
                "threshold": self.threshold,
                "first_call_threshold": self.first_call_threshold,
                "commands": self._rows(),
                "only_a": [record.command for record in self.only_a],
                "only_b": [record.command for record in self.only_b],
                "differences": self.differences,
            }
        )

    def write_csv(self, file: TextIO) -> None:
        """Open the file with `newline=""`."""
        rows = [[cells[column] for column in _COLUMNS] for cells in self._rows()]
        write_csv(file, [_COLUMNS, *rows])

    def plot(self, path: FilePath) -> None:
        """Draw the ratios as .png, .svg or .pdf. Needs matplotlib."""
        grouping_helps = self._shows_families and len(self.families) < len(self.pairs)
        bars = family_ratio_bars(self.families) if grouping_helps else command_ratio_bars(self.pairs)
        title_lines = self._sides()
        if slower := self.slower_first_calls:
            title_lines.append(f"not drawn: {counted(len(slower), 'slower first call')} in B")
        plot_ratios(bars, self.geometric_mean, self.threshold, title_lines, path)


@dataclass
class _Side:
    name: str  # of the file; empty if the records are not from one
    records: list[Record]

    @property
    def backends(self) -> list[str]:
        return sorted({record.backend for record in self.records})

    def records_not_in(self, used: Iterable[Record]) -> list[Record]:
        used_ids = {id(record) for record in used}  # a Record is not hashable
        return [record for record in self.records if id(record) not in used_ids]


def _side(results: Results, letter: str, backend: str | None) -> _Side:
    if isinstance(results, str | os.PathLike):
        side = _Side(os.fspath(results), read_results(results))
    else:
        records = results.records if isinstance(results, Report) else results
        # As in a file, the later of two records with one command and back end counts.
        latest = {(record.command, record.backend): record for record in records}
        side = _Side("", list(latest.values()))
    name = side.name or letter
    if not side.records:
        raise ValueError(f"{name} has no records; `pymiopen replay --output` writes them")
    if backend is None:
        return side
    if backend not in side.backends:
        raise ValueError(f"{name} has no records of {backend}, only of {', '.join(side.backends)}")
    return _Side(side.name, [record for record in side.records if record.backend == backend])


def compare(
    a: Results,
    b: Results,
    threshold: float | None = None,
    backend_a: str | None = None,
    backend_b: str | None = None,
    *,
    first_call_threshold: float | None = None,
) -> Comparison:
    """Set two result files, reports or lists of records side by side. `threshold` is the highest ratio B/A allowed.

    Where either has several back ends, each is compared with itself, unless `backend_a` and `backend_b` pick one.
    `first_call_threshold` is the highest ratio allowed among the `slower_first_calls`.
    """
    for limit in threshold, first_call_threshold:
        if limit is not None and not 1 <= limit < math.inf:
            raise ValueError(f"the threshold is a ratio of at least 1, such as 1.1 for 10% slower, not {limit}")
    side_a = _side(a, "A", backend_a)
    side_b = _side(b, "B", backend_b)
    has_several_backends = len(side_a.backends) > 1 or len(side_b.backends) > 1
    pairs = paired(side_a.records, side_b.records, same_backend=has_several_backends)
    if not pairs:
        message = "A and B have no command in common"
        if has_several_backends:
            held = f"A has {', '.join(side_a.backends)} and B has {', '.join(side_b.backends)}"
            message += f" on one back end ({held}); pick one of each with --backend-a and --backend-b"
        raise ValueError(message)
    only_a = side_a.records_not_in(pair.a for pair in pairs)
    only_b = side_b.records_not_in(pair.b for pair in pairs)
    return Comparison(pairs, only_a, only_b, [side_a.name, side_b.name], threshold, first_call_threshold)
