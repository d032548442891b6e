"""`pymiopen diagnose`."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from pymiopen.console.exits import FAILED, INTERRUPTED, fail, tell
from pymiopen.console.logs import show_note
from pymiopen.console.progress import ProgressLine
from pymiopen.diagnosis.run import diagnose


def run_diagnose(logs: Sequence[str], program: Sequence[str] | None, report: Path, **options: Any) -> int:
    """Returns the exit status. `options` are those of `pymiopen.diagnose`."""
    began = time.time()
    try:
        with ProgressLine() as progress:
            listeners: dict[str, Any] = {"on_progress": progress.on_progress, "on_forecast": progress.on_forecast}
            diagnosis = diagnose(
                logs, program=program, report=report, on_step=tell, on_note=show_note, **listeners, **options
            )
    except KeyboardInterrupt:
        path = report / "report.md"
        if not path.exists() or path.stat().st_mtime < began:
            raise
        fail(
            f"interrupted; {path} has what was found, and `pymiopen diagnose {report} --report {report}` goes on",
            INTERRUPTED,
        )
    for line in diagnosis.verdict:
        click.echo(f"- {line.replace('**', '')}")
    click.echo(f"\nThe report is in {diagnosis.path}")
    return FAILED if diagnosis.found_fault else 0
