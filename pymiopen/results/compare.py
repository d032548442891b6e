"""Two result files side by side."""

import json
import math
import os
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TextIO

from pymiopen.results.file import read_results
from pymiopen.results.pairing import Pair, paired
from pymiopen.results.plot import RatioBar, plot_ratios
from pymiopen.results.record import Record
from pymiopen.results.report import Report
from pymiopen.results.text import number, printable, shortened, table, write_csv
from pymiopen.support.types import FilePath

__all__ = ["CSV_START", "Comparison", "Pair", "Results", "compare"]

Results = FilePath | Report | Iterable[Record]
_COLUMNS = ("command", "ratio", "a_ms", "b_ms", "count", "a_status", "b_status", "a_backend", "b_backend", "regressed")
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


class Comparison:
    """What `compare` found. `pairs` has those with no ratio first, then the rest from B's worst to its best."""

    def __init__(
        self,
        pairs: Iterable[Pair],
        only_a: list[Record],
        only_b: list[Record],
        names: Sequence[str],
        threshold: float | None,
    ) -> None:
        self.pairs = sorted(pairs, key=lambda pair: pair.ratio or math.inf, reverse=True)
        self.only_a = only_a
        self.only_b = only_b
        self.threshold = threshold
        self._names = names
        self._timed = [pair for pair in self.pairs if pair.ratio]
        self._settings = (_settings([pair.a for pair in self.pairs]), _settings([pair.b for pair in self.pairs]))

    @property
    def geometric_mean(self) -> float | None:
        ratios = [pair.ratio for pair in self.pairs if pair.ratio]
        return statistics.geometric_mean(ratios) if ratios else None

    @property
    def changed(self) -> list[Pair]:
        """The commands whose status differs."""
        return [pair for pair in self.pairs if pair.a.status != pair.b.status]

    def _regressed(self, pair: Pair) -> bool:
        if self.threshold is None:
            return False
        if pair.b.failed and not pair.a.failed:
            return True
        return pair.ratio is not None and pair.ratio > self.threshold

    @property
    def regressions(self) -> list[Pair]:
        """The commands that fail in B alone, or whose ratio is above the threshold. Empty if there is no threshold."""
        return [pair for pair in self.pairs if self._regressed(pair)]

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

    def _regression_lines(self) -> list[str]:
        lines = []
        for pair in self.regressions:
            reason = f"{pair.ratio:.3f}" if pair.ratio else pair.status
            lines.append(f"{reason}: {shortened(pair.a.command)}")
        return lines

    def text(self) -> str:
        lines = [*self._sides(), "", *self._table(), "", *self._summary()]
        lines += _section("changed statuses", self._changed_lines())
        lines += _section("only in A", [shortened(record.command) for record in self.only_a])
        lines += _section("only in B", [shortened(record.command) for record in self.only_b])
        lines += _section("what differs in the environments", self._difference_lines() or ["nothing"])
        if self.threshold is not None:
            title = f"regressions (B/A above {self.threshold:g}, or a new failure)"
            lines += _section(title, self._regression_lines() or ["none"])
        return "\n".join(map(printable, lines))

    def _row(self, pair: Pair) -> dict[str, Any]:
        return {
            "command": pair.a.command,
            "ratio": pair.ratio,
            "a_ms": pair.a.call_ms if pair.a.passes else None,
            "b_ms": pair.b.call_ms if pair.b.passes else None,
            "count": pair.a.count,
            "a_status": pair.a.status,
            "b_status": pair.b.status,
            "a_backend": pair.a.backend,
            "b_backend": pair.b.backend,
            "regressed": self._regressed(pair),
        }

    def to_json(self) -> str:
        return json.dumps(
            {
                "geometric_mean": self.geometric_mean,
                "threshold": self.threshold,
                "commands": [self._row(pair) for pair in self.pairs],
                "only_a": [record.command for record in self.only_a],
                "only_b": [record.command for record in self.only_b],
                "differences": self.differences,
            }
        )

    def write_csv(self, file: TextIO) -> None:
        """Open the file with `newline=""`."""
        rows: list[Sequence[object]] = [_COLUMNS]
        for pair in self.pairs:
            cells = self._row(pair)
            rows.append([cells[column] for column in _COLUMNS])
        write_csv(file, rows)

    def plot(self, path: FilePath) -> None:
        """Draw the ratios as .png, .svg or .pdf. Needs matplotlib."""
        bars = [RatioBar(pair.a.command, pair.ratio, pair.status) for pair in self.pairs]
        plot_ratios(bars, self.geometric_mean, self.threshold, self._sides(), path)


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
    a: Results, b: Results, threshold: float | None = None, backend_a: str | None = None, backend_b: str | None = None
) -> Comparison:
    """Set two result files, reports or lists of records side by side. `threshold` is the highest ratio B/A allowed.

    Where either has several back ends, each is compared with itself, unless `backend_a` and `backend_b` pick one.
    """
    if threshold is not None and not 1 <= threshold < math.inf:
        raise ValueError(f"the threshold is a ratio of at least 1, such as 1.1 for 10% slower, not {threshold}")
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
    return Comparison(pairs, only_a, only_b, [side_a.name, side_b.name], threshold)
