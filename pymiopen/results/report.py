"""A replay's records, ranked by where the time goes."""

from collections import Counter
from collections.abc import Iterable
from typing import TextIO

from pymiopen.logs.scan import Log
from pymiopen.ops.base import PASS_NAMES
from pymiopen.results.plot import plot_ranking
from pymiopen.results.record import Record, Status
from pymiopen.results.text import failure_lines, number, printable, reproducer, shortened, table, write_csv
from pymiopen.support.types import FilePath

_COLUMNS = (
    "rank", "command", "count", "status", "ms_per_call", "total_ms", "share", "gflops",
    *(f"{name}_ms" for name in PASS_NAMES.values()), "worst_error", "backend", "engine", "device", "message",
)  # fmt: skip
CSV_START = b'"rank","command","count","status",'  # tells our tables from other files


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
        self.log = log or Log()
        self.reused = reused
        self.records = sorted(records, key=lambda record: -record.total_ms)
        self.total_ms = sum(record.total_ms for record in self.records)
        self._device = device
        self._iterations = iterations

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
        places = [f"{record.backend} on {record.device}" for record in self.records]
        return "; ".join(dict.fromkeys(places))  # each once, in order

    def _table(self) -> list[str]:
        rows = [["share", "total ms", "calls", "ms a call", "GFLOP/s", "status", "command"]]
        for record in self.records:
            calls = str(record.count)
            if record.passes:
                share = f"{self.share(record):.1%}"
                figures = [share, number(record.total_ms), calls, number(record.call_ms), number(record.gflops)]
            else:
                figures = ["-", "-", calls, "-", "-"]
            rows.append([*figures, record.status, shortened(record.command)])
        return table(rows, ">>>>><<")

    def _summary(self) -> list[str]:
        counts = Counter(record.status for record in self.records)
        statuses = ", ".join(f"{counts[status]} {status}" for status in Status if status in counts) or "none"
        calls = sum(record.count for record in self.records)
        lines = [f"commands: {len(self.records)} ({statuses}); calls: {calls}; total: {number(self.total_ms)} ms"]
        log = self.log
        if log.invalid_lines or log.skipped:
            lines.append(f"not run: {log.invalid_lines} invalid lines, {log.skipped.total()} of other operations")
        reasons = Counter(record.message for record in self.records if record.message and not record.failed)
        lines += [f"{count} unverified: {reason}" for reason, count in reasons.items()]
        return lines

    def text(self) -> str:
        lines = [f"back end: {self._where() or 'none used'}", "", *self._table(), "", *self._summary()]
        for record in self.failures:
            lines += ["", *failure_lines(record, self.reproduce(record))]
        return "\n".join(map(printable, lines))

    def to_json(self) -> str:
        """The records, one a line."""
        return "\n".join(record.to_json() for record in self.records)

    def _csv_row(self, rank: int, record: Record) -> list[object]:
        cells: dict[str, object] = {
            "rank": rank,
            "command": record.command,
            "count": record.count,
            "status": record.status,
            "worst_error": max(record.errors.values(), default=None),
            "backend": record.backend,
            "engine": record.engine,
            "device": record.device,
            "message": record.message,
        }
        if record.passes:
            cells["ms_per_call"] = record.call_ms
            cells["total_ms"] = record.total_ms
            cells["share"] = self.share(record)
            cells["gflops"] = record.gflops
        for name in PASS_NAMES.values():
            if name in record.passes:
                cells[f"{name}_ms"] = record.passes[name].median_ms
        return [cells.get(column) for column in _COLUMNS]

    def write_csv(self, file: TextIO) -> None:
        """Open the file with `newline=""`."""
        rows = [self._csv_row(rank, record) for rank, record in enumerate(self.records, 1)]
        write_csv(file, [_COLUMNS, *rows])

    def plot(self, path: FilePath) -> None:
        """Draw the ranking as .png, .svg or .pdf. Needs matplotlib."""
        plot_ranking(self.records, self._where(), path)
