"""Where a report or a comparison goes: the terminal, `--json`, `--csv` and `--plot`."""

from __future__ import annotations

import io
import sys
from dataclasses import dataclass
from pathlib import Path

import click

import pymiopen
from pymiopen.results.file import check_replaceable
from pymiopen.results.plot import check_can_plot
from pymiopen.support.files import replacing

STDOUT = Path("-")


@dataclass(frozen=True)
class Outputs:
    as_json: bool
    csv: Path | None
    plot: Path | None

    @property
    def shows_text(self) -> bool:
        """Whether stdout gets the report for people to read."""
        return not self.as_json and self.csv != STDOUT

    def check(self, csv_start: bytes) -> None:
        """Fail now, not after a long run."""
        csv, plot = self.csv, self.plot
        if (self.as_json and csv == STDOUT) or (csv and plot and csv.resolve() == plot.resolve()):
            raise ValueError("two of --json, --csv and --plot would write to the same place")
        if csv and csv != STDOUT:
            check_replaceable(csv, csv_start, "CSV report")
        if plot:
            check_can_plot(plot)

    def write(self, report: pymiopen.Report | pymiopen.Comparison) -> None:
        if self.csv == STDOUT:
            report.write_csv(sys.stdout)
            sys.stdout.flush()
        else:
            text = report.to_json() if self.as_json else report.text()
            if text:
                click.echo(text)
        if self.csv and self.csv != STDOUT:
            rows = io.StringIO(newline="")
            report.write_csv(rows)
            with replacing(self.csv) as file:
                file.write(rows.getvalue().encode())
        if self.plot:
            report.plot(self.plot)
