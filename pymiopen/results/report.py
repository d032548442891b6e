"""A replay's records, ranked by where the time goes."""

from collections import Counter
from collections.abc import Iterable
from typing import TextIO

from pymiopen.logs.scan import Log
from pymiopen.ops.casefile import FilePath
from pymiopen.ops.rnn.problem import PASS_NAMES
from pymiopen.results.plot import plot_ranking
from pymiopen.results.record import STATUSES, Record
from pymiopen.results.text import failure_lines, number, printable, reproducer, shortened, table, write_csv

_COLUMNS = (
    "rank", "command", "count", "status", "ms_per_call", "total_ms", "share", "gflops",
    *(f"{name}_ms" for name in PASS_NAMES.values()), "worst_error", "backend", "engine", "device", "message",
)  # fmt: skip
CSV_START = b'"rank","command","count","status",'


class Report:
    """`records` are ranked by calls times time; `reused` of them came from an earlier run's result file.

    `device` and `iterations` go into the lines that reproduce failures.
    """

    def __init__(
        self,
        records: Iterable[Record],
        device: int = 0,
        iterations: int | None = None,
        log: Log | None = None,
        reused: int = 0,
    ) -> None:
        self.log, self.reused = log or Log(), reused
        self.records = sorted(records, key=lambda record: -record.total_ms)
        self.total_ms = sum(record.total_ms for record in self.records)
        self._device, self._iterations = device, iterations

    @property
    def failures(self) -> list[Record]:
        return [record for record in self.records if record.failed]

    def share(self, record: Record) -> float:
        """The record's part of the total time, from 0 to 1."""
        return record.total_ms / self.total_ms if self.total_ms else 0.0

    def reproduce(self, record: Record) -> str:
        """The command line that runs this record's command again, alone."""
        return reproducer(record, self._device, self._iterations)

    def _where(self) -> str:
        return "; ".join(dict.fromkeys(f"{record.backend} on {record.device}" for record in self.records))

    def text(self) -> str:
        rows = [("share", "total ms", "calls", "ms a call", "GFLOP/s", "status", "command")]
        for record in self.records:
            figures = (
                f"{self.share(record):.1%}",
                number(record.total_ms),
                number(record.call_ms),
                number(record.gflops),
            )
            share, total, call, gflops = figures if record.passes else "----"
            rows.append((share, total, str(record.count), call, gflops, record.status, shortened(record.command)))
        statuses = Counter(record.status for record in self.records)
        calls, summary = (
            sum(r.count for r in self.records),
            ", ".join(f"{statuses[s]} {s}" for s in STATUSES if s in statuses),
        )
        lines = [f"back end: {self._where() or 'none used'}", "", *table(rows, ">>>>><<"), ""]
        lines.append(
            f"commands: {len(self.records)} ({summary or 'none'}); calls: {calls}; total: {number(self.total_ms)} ms"
        )
        if self.log.invalid_lines or self.log.skipped:
            lines.append(
                f"not run: {self.log.invalid_lines} invalid lines, {self.log.skipped.total()} of other operations"
            )
        reasons = Counter(record.message for record in self.records if record.message and not record.failed)
        lines += [f"{count} unverified: {reason}" for reason, count in reasons.items()]
        for record in self.failures:
            lines += ["", *failure_lines(record, self.reproduce(record))]
        return "\n".join(map(printable, lines))

    def to_json(self) -> str:
        """The records, one a line."""
        return "\n".join(record.to_json() for record in self.records)

    def write_csv(self, file: TextIO) -> None:
        """Open the file with `newline=""`."""
        rows: list[Iterable[object]] = [_COLUMNS]
        for rank, r in enumerate(self.records, 1):
            figures = (r.call_ms, r.total_ms, self.share(r), r.gflops) if r.passes else (None,) * 4
            passes = (r.passes[name].median_ms if name in r.passes else None for name in PASS_NAMES.values())
            rest = max(r.errors.values(), default=None), r.backend, r.engine, r.device, r.message
            rows.append((rank, r.command, r.count, r.status, *figures, *passes, *rest))
        write_csv(file, rows)

    def plot(self, path: FilePath) -> None:
        """Draw the ranking as .png, .svg or .pdf. Needs matplotlib."""
        plot_ranking(self.records, self._where(), path)
