"""Two result files side by side."""

import dataclasses
import json
import math
import os
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TextIO

from pymiopen.ops.casefile import FilePath
from pymiopen.ops.rnn.command import without_seed
from pymiopen.results.file import read_results
from pymiopen.results.plot import plot_ratios
from pymiopen.results.record import Record
from pymiopen.results.report import Report
from pymiopen.results.text import number, printable, shortened, table, write_csv

Results = FilePath | Report | Iterable[Record]
_COLUMNS = ("command", "ratio", "a_ms", "b_ms", "count", "a_status", "b_status", "a_backend", "b_backend", "regressed")
CSV_START = b'"command","ratio","a_ms","b_ms",'


@dataclass(frozen=True)
class Pair:
    """One command's records on the two sides."""

    a: Record
    b: Record

    @property
    def ratio(self) -> float | None:
        """B's time over A's, so above 1 B is slower. None if either failed: a wrong result's speed is worth nothing."""
        timed = all(not record.failed and record.call_ms > 0 for record in (self.a, self.b))
        return self.b.call_ms / self.a.call_ms if timed else None

    @property
    def status(self) -> str:
        return self.a.status if self.a.status == self.b.status else f"{self.a.status} -> {self.b.status}"


def _settings(records: Sequence[Record]) -> dict[str, str]:
    """What the records ran on. Shards may come from several machines, so one name may have several values."""
    each = [{"backend": r.backend, "device": r.device, "seed": str(r.seed)} | r.environment for r in records]
    names = dict.fromkeys(name for settings in each for name in settings)
    return {name: "; ".join(sorted({settings.get(name, "-") for settings in each})) for name in names}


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
        self.pairs = sorted(pairs, key=lambda pair: -(pair.ratio or math.inf))
        self.only_a, self.only_b, self.threshold, self._names = only_a, only_b, threshold, names
        self._timed = [pair for pair in self.pairs if pair.ratio]
        self._settings = _settings([pair.a for pair in self.pairs]), _settings([pair.b for pair in self.pairs])

    @property
    def geometric_mean(self) -> float | None:
        return statistics.geometric_mean(pair.ratio or 1 for pair in self._timed) if self._timed else None

    @property
    def changed(self) -> list[Pair]:
        """The commands whose status differs."""
        return [pair for pair in self.pairs if pair.a.status != pair.b.status]

    def _regressed(self, pair: Pair) -> bool:
        if self.threshold is None:
            return False
        return (pair.b.failed and not pair.a.failed) or (pair.ratio or 0) > self.threshold

    @property
    def regressions(self) -> list[Pair]:
        """The commands that fail in B alone, or whose ratio is above the threshold. Empty if there is no threshold."""
        return list(filter(self._regressed, self.pairs))

    @property
    def differences(self) -> dict[str, tuple[str, str]]:
        """A's and B's value of each setting that differs: back end, device, seed and environment. "-" is absent."""
        a, b = self._settings
        values = {name: (a.get(name, "-"), b.get(name, "-")) for name in a | b}
        return {name: both for name, both in values.items() if both[0] != both[1]}

    def _sides(self) -> list[str]:
        return [
            f"{side}: {name}{', ' * bool(name)}{settings['backend']} on {settings['device']}"
            for side, name, settings in zip("AB", self._names, self._settings, strict=True)
        ]

    def _summary(self) -> list[str]:
        if (mean := self.geometric_mean) is None:
            return ["no ratios: no command ran well on both sides"]
        verdict = f"B is {max(mean, 1 / mean):.2f}x {'slower' if mean > 1 else 'faster'}"
        a = sum(pair.a.total_ms for pair in self._timed)
        b = sum(pair.a.count * pair.b.call_ms for pair in self._timed)
        return [
            f"geometric mean of B/A: {mean:.3f} ({verdict}), over {len(self._timed)} of {len(self.pairs)} commands",
            f"calls x time, with A's calls: A {number(a)} ms, B {number(b)} ms",
        ]

    def text(self) -> str:
        rows: list[Sequence[str]] = [("B/A", "A ms", "B ms", "calls", "status", "command")]
        for pair in self.pairs:
            times = (number(record.call_ms) if record.passes else "-" for record in (pair.a, pair.b))
            ratio = f"{pair.ratio:.3f}" if pair.ratio else "-"
            rows.append((ratio, *times, str(pair.a.count), pair.status, shortened(pair.a.command)))
        changed = []
        for pair in self.changed:
            changed.append(f"{pair.status}: {shortened(pair.a.command)}")
            causes = {"A": pair.a.message, "B": pair.b.message}
            changed += [f"  {side}: {message.splitlines()[0]}" for side, message in causes.items() if message]
        differences = [(name, f"A: {a}", f"B: {b}") for name, (a, b) in self.differences.items()]
        sections = {
            "changed statuses": changed,
            "only in A": [shortened(record.command) for record in self.only_a],
            "only in B": [shortened(record.command) for record in self.only_b],
            "what differs in the environments": table(differences, "<<<") or ["nothing"],
        }
        if self.threshold is not None:
            sections[f"regressions (B/A above {self.threshold:g}, or a new failure)"] = [
                f"{f'{pair.ratio:.3f}' if pair.ratio else pair.status}: {shortened(pair.a.command)}"
                for pair in self.regressions
            ] or ["none"]
        lines = [*self._sides(), "", *table(rows, ">>>><<"), "", *self._summary()]
        for title, entries in sections.items():
            lines += ["", f"{title}:", *(f"  {entry}" for entry in entries)] if entries else []
        return "\n".join(map(printable, lines))

    def _row(self, pair: Pair) -> dict[str, Any]:
        a, b = pair.a, pair.b
        times = (record.call_ms if record.passes else None for record in (a, b))
        cells = a.command, pair.ratio, *times, a.count, a.status, b.status, a.backend, b.backend, self._regressed(pair)
        return dict(zip(_COLUMNS, cells, strict=True))

    def to_json(self) -> str:
        return json.dumps(
            {
                "geometric_mean": self.geometric_mean,
                "threshold": self.threshold,
                "commands": list(map(self._row, self.pairs)),
                "only_a": [record.command for record in self.only_a],
                "only_b": [record.command for record in self.only_b],
                "differences": self.differences,
            }
        )

    def write_csv(self, file: TextIO) -> None:
        """Open the file with `newline=""`."""
        write_csv(file, [_COLUMNS, *(self._row(pair).values() for pair in self.pairs)])

    def plot(self, path: FilePath) -> None:
        """Draw the ratios as .png, .svg or .pdf. Needs matplotlib."""
        bars = [(pair.a.command, pair.ratio, pair.status) for pair in self.pairs]
        plot_ratios(bars, self.geometric_mean, self.threshold, self._sides(), path)


@dataclass
class _Side:
    name: str  # of the file, if it is one
    records: list[Record]

    @property
    def backends(self) -> list[str]:
        return sorted({record.backend for record in self.records})


def _side(results: Results, letter: str, backend: str | None) -> _Side:
    if isinstance(results, str | os.PathLike):
        whole = _Side(os.fspath(results), read_results(results))
    else:
        records = results.records if isinstance(results, Report) else results
        whole = _Side("", list({(record.command, record.backend): record for record in records}.values()))
    if not whole.records:
        raise ValueError(f"{whole.name or letter} has no records; `pymiopen replay --output` writes them")
    if backend is not None and backend not in whole.backends:
        raise ValueError(f"{whole.name or letter} has no records of {backend}, only of {', '.join(whole.backends)}")
    return dataclasses.replace(whole, records=[r for r in whole.records if backend in (None, r.backend)])


def _paired(a: _Side, b: _Side) -> list[Pair]:
    """Two runs of one program log other dropout seeds, so a command with no exact twin takes one of any seed."""
    across = len(a.backends) == len(b.backends) == 1
    pairs, left, right = [], a.records, b.records
    for key in str, without_seed:
        waiting, unmatched = defaultdict(list), []
        for record in right:
            waiting[key(record.command), across or record.backend].append(record)
        for record in left:
            if twins := waiting[key(record.command), across or record.backend]:
                pairs.append(Pair(record, twins.pop()))
            else:
                unmatched.append(record)
        left, right = unmatched, [record for records in waiting.values() for record in records]
    return pairs


def compare(
    a: Results, b: Results, threshold: float | None = None, backend_a: str | None = None, backend_b: str | None = None
) -> Comparison:
    """Set two result files, reports or lists of records side by side. `threshold` is the highest ratio B/A allowed.

    Where either has several back ends, each is compared with itself, unless `backend_a` and `backend_b` pick one.
    """
    if threshold is not None and not 1 <= threshold < math.inf:
        raise ValueError(f"the threshold is a ratio of at least 1, such as 1.1 for 10% slower, not {threshold}")
    sides = _side(a, "A", backend_a), _side(b, "B", backend_b)
    if not (pairs := _paired(*sides)):
        held = " and ".join(f"{x} has {', '.join(side.backends)}" for x, side in zip("AB", sides, strict=True))
        hint = f" on one back end ({held}); pick one of each with --backend-a and --backend-b"
        raise ValueError(f"A and B have no command in common{hint * any(side.backends[1:] for side in sides)}")
    used = {id(pair.a) for pair in pairs}, {id(pair.b) for pair in pairs}
    only_a, only_b = ([r for r in side.records if id(r) not in ids] for side, ids in zip(sides, used, strict=True))
    return Comparison(pairs, only_a, only_b, [side.name for side in sides], threshold)
