"""A replay's records, ranked by where the time goes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TextIO

from pymiopen.logs.scan import Log
from pymiopen.ops.base import PASS_NAMES
from pymiopen.results.failures import grouped_failure_lines
from pymiopen.results.families import MANY_COMMANDS, Family, layer_of, layer_of_not_run, ranked_families, status_counts
from pymiopen.results.family_table import family_table, heavy_command_lines, operation_lines
from pymiopen.results.first_calls import first_call_lines, first_ms
from pymiopen.results.log_errors import replayed_error_lines, times_seen
from pymiopen.results.plot import command_bars, family_bars, plot_ranking
from pymiopen.results.record import NotRun, Record
from pymiopen.results.text import (
    counted,
    failure_lines,
    number,
    printable,
    reproducer,
    shortened,
    table,
    without_numbers,
    write_csv,
)
from pymiopen.support import forks
from pymiopen.support.types import FilePath

_COLUMNS = (
    "rank", "command", "count", "status", "ms_per_call", "total_ms", "share", "gflops",
    *(f"{name}_ms" for name in PASS_NAMES.values()), "worst_error", "backend", "engine", "device", "message",
    "first_ms", "find_ms", "family",
)  # fmt: skip
CSV_START = b'"rank","command","count","status",'  # tells our tables from other files
_MOST_REASONS = 5
_MOST_NAMED_NOT_RUN = 3


class Report:
    """`records` are ranked by calls times time; `reused` of them came from an earlier run's result file.

    `not_run` has the commands that a budget left out. `total_ms` is measured, and `estimated_ms` is for those.
    `device` and `iterations` go into the lines that reproduce failures.
    """

    # For reports that an earlier release pickled.
    not_run: Sequence[NotRun] = ()
    estimated_ms = 0.0

    def __init__(
        self,
        records: Iterable[Record],
        device: int = 0,
        iterations: int | None = None,
        log: Log | None = None,
        reused: int = 0,
        not_run: Iterable[NotRun] = (),
    ) -> None:
        self.log = log or Log()
        self.reused = reused
        self.records = sorted(records, key=lambda record: -record.total_ms)
        self.total_ms = sum(record.total_ms for record in self.records)
        self.not_run = sorted(not_run, key=lambda entry: -entry.total_ms)
        self.estimated_ms = sum(entry.total_ms for entry in self.not_run)
        self._device = device
        self._iterations = iterations

    @property
    def failures(self) -> list[Record]:
        return [record for record in self.records if record.failed]

    @forks.cached_property
    def families(self) -> list[Family]:
        """The layers of the model, those with the most time first."""
        return ranked_families(self.records, self.not_run)

    def share(self, record: Record | NotRun) -> float:
        """The command's part of the total time, estimates included, from 0 to 1."""
        whole_ms = self.total_ms + self.estimated_ms
        return record.total_ms / whole_ms if whole_ms else 0.0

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

    @property
    def _shows_families(self) -> bool:
        return len(self.records) > MANY_COMMANDS or bool(self.not_run)

    def _totals(self) -> str:
        statuses = [status_counts(self.records)] if self.records else []
        calls = sum(record.count for record in self.records) + sum(entry.count for entry in self.not_run)
        total = f"{number(self.total_ms + self.estimated_ms)} ms"
        if self.not_run:
            statuses.append(f"{len(self.not_run)} not run")
            total = f"{self._total_qualifier()} {total}"
        commands = len(self.records) + len(self.not_run)
        return f"commands: {commands} ({', '.join(statuses) or 'none'}); calls: {calls}; total: {total}"

    def _total_qualifier(self) -> str:
        return "more than" if any(entry.call_ms is None for entry in self.not_run) else "about"

    def coverage_lines(self) -> list[str]:
        """What was measured, what estimated and what left out. No lines if the whole log was read and run."""
        lines = []
        if not self.log.complete:
            lines.append("the budget ended while the log was being read: its rest is not counted")
        if not self.not_run:
            return lines
        estimated = [entry for entry in self.not_run if entry.call_ms is not None]
        unknown = [entry for entry in self.not_run if entry.call_ms is None]
        lines.append(f"measured: {counted(len(self.records), 'command')}, {number(self.total_ms)} ms")
        if estimated:
            figures = f"{counted(len(estimated), 'command')}, {number(self.estimated_ms)} ms"
            lines.append(f"estimated (~), neither run nor verified: {figures}")
        if unknown:
            figures = f"{counted(len(unknown), 'command')}, {counted(sum(entry.count for entry in unknown), 'call')}"
            lines.append(f"not run and not estimated, so missing from the total (>): {figures}")
            lines += [f"  {shortened(entry.command)}" for entry in unknown[:_MOST_NAMED_NOT_RUN]]
            if len(unknown) > _MOST_NAMED_NOT_RUN:
                lines.append(f"  and {len(unknown) - _MOST_NAMED_NOT_RUN} more, which --csv lists")
        # Such a command may hang, so each is named.
        for entry in self.not_run:
            if entry.stopped_after_s is not None:
                lines.append(f"stopped by the budget after {entry.stopped_after_s:.1f} s: {shortened(entry.command)}")
        return [printable(line) for line in lines]

    def error_lines(self) -> list[str]:
        """The log's own errors, each with its file and line and with what the replay found for its command."""
        return replayed_error_lines(self.log, self.records, self.not_run)

    def _unverified_lines(self) -> list[str]:
        messages = [record.message for record in self.records if record.message and not record.failed]
        reasons = Counter(messages)
        if not self._shows_families or len(reasons) <= _MOST_REASONS:
            return [f"{count} unverified: {reason}" for reason, count in reasons.items()]
        examples = {without_numbers(message): message for message in reasons}
        kinds = Counter(map(without_numbers, messages)).most_common()
        lines = [f"{count} unverified, such as: {examples[kind]}" for kind, count in kinds[:_MOST_REASONS]]
        if rest := kinds[_MOST_REASONS:]:
            lines.append(f"{sum(count for _, count in rest)} unverified for other reasons")
        return lines

    def _summary(self) -> list[str]:
        lines = [self._totals(), *self.coverage_lines()]
        if self._shows_families:
            lines += operation_lines(self.families)
        log = self.log
        if log.invalid_lines or log.skipped:
            lines.append(f"not run: {log.invalid_lines} invalid lines, {log.skipped.total()} of other operations")
        return lines + self._unverified_lines()

    def text(self) -> str:
        """A row for each command if they are few and all ran, and otherwise for each family."""
        paragraphs = [[f"back end: {self._where() or 'none used'}"]]
        if self._shows_families:
            paragraphs.append(family_table(self.families))
            paragraphs.append(heavy_command_lines(self.records, self.total_ms + self.estimated_ms))
        else:
            paragraphs.append(self._table())
        paragraphs += [first_call_lines(self.records), self._summary(), self.error_lines()]
        if len(self.records) > MANY_COMMANDS:
            paragraphs.append(grouped_failure_lines(self.failures, self.reproduce))
        else:
            paragraphs += [failure_lines(record, self.reproduce(record)) for record in self.failures]
        return "\n\n".join("\n".join(map(printable, lines)) for lines in paragraphs if lines)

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
            "find_ms": record.find_ms,
            "family": layer_of(record.command).family,
        }
        if record.passes:
            cells["ms_per_call"] = record.call_ms
            cells["total_ms"] = record.total_ms
            cells["share"] = self.share(record)
            cells["gflops"] = record.gflops
            cells["first_ms"] = first_ms(record)
        for name in PASS_NAMES.values():
            if name in record.passes:
                cells[f"{name}_ms"] = record.passes[name].median_ms
        return [cells.get(column) for column in _COLUMNS]

    def _not_run_csv_row(self, entry: NotRun) -> list[object]:
        cells: dict[str, object] = {
            "command": entry.command,
            "count": entry.count,
            "status": "not run",
            "family": layer_of_not_run(entry).family,
        }
        if entry.call_ms is not None:
            cells["status"] = "estimated"
            cells["ms_per_call"] = entry.call_ms
            cells["total_ms"] = entry.total_ms
            cells["share"] = self.share(entry)
        if entry.stopped_after_s is not None:
            cells["message"] = f"stopped by the budget after {entry.stopped_after_s:.1f} s"
        return [cells.get(column) for column in _COLUMNS]

    def write_csv(self, file: TextIO) -> None:
        """A row for each command, those that were not run last. Open the file with `newline=""`."""
        rows = [self._csv_row(rank, record) for rank, record in enumerate(self.records, 1)]
        write_csv(file, [_COLUMNS, *rows, *map(self._not_run_csv_row, self.not_run)])

    def _plot_title(self) -> list[str]:
        total = f"{number(self.total_ms + self.estimated_ms)} ms in all calls: {self._where() or 'no back end used'}"
        lines = [total]
        if self.not_run:
            unknown = sum(entry.call_ms is None for entry in self.not_run)
            lines = [
                f"{self._total_qualifier()} {total}",
                f"commands: {len(self.records)} measured, {len(self.not_run) - unknown} estimated, "
                f"{unknown} neither run nor estimated",
            ]
        if not self.log.complete:
            lines.append("only the start of the log was read")
        if self.log.errors:
            lines.append(f"the log itself shows {counted(times_seen(self.log.errors), 'error')}")
        return lines

    def plot(self, path: FilePath) -> None:
        """Draw the ranking as .png, .svg or .pdf. Needs matplotlib."""
        grouping_helps = self._shows_families and len(self.families) < len(self.records)
        bars = family_bars(self.families) if grouping_helps or self.not_run else command_bars(self.records)
        plot_ranking(bars, self._plot_title(), path)
