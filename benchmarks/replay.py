#!/usr/bin/env python3
"""Time a whole verified replay of a log, as a user runs it, and measure its host memory.

The memory is the peak of the command and its workers together, read every 20 ms. MIOpen's source has lists of real
models' commands to try, in test/perf_models.
"""

import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import click

from pymiopen.results.file import read_results
from pymiopen.support.system import system_file


def resident_gibibytes(process: int) -> float:
    """Of a process and all its descendants. One that has ended counts as 0."""
    own = sum(map(int, re.findall(r"VmRSS:\s+(\d+)", system_file(f"/proc/{process}/status")))) / 2**20
    children = system_file(f"/proc/{process}/task/{process}/children").split()
    return own + sum(resident_gibibytes(int(child)) for child in children)


@click.command(help=__doc__)
@click.argument("log", type=click.Path(exists=True, dir_okay=False))
@click.option("--backend", default="torch", show_default=True)
@click.option("--keep", type=click.Path(path_type=Path), help="Copy the records to this file.")
def main(log: str, backend: str, keep: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.jsonl")
        command = [sys.executable, "-m", "pymiopen", "replay", log, "--ops", "all", "--backend", backend]
        peak = 0.0
        started = time.perf_counter()
        with subprocess.Popen([*command, "--output", results]) as replay:
            while replay.poll() is None:
                peak = max(peak, resident_gibibytes(replay.pid))
                time.sleep(0.02)
        seconds = time.perf_counter() - started
        if not results.exists():
            raise click.ClickException("the replay did not start")
        statuses = Counter(record.status for record in read_results(results))
        if keep:
            keep.write_bytes(results.read_bytes())
    counts = ", ".join(f"{count} {status}" for status, count in statuses.items())
    click.echo(f"\n{counts}, in {seconds:.0f} s and {peak:.1f} GiB of host memory")


if __name__ == "__main__":
    main()
