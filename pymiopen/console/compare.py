"""`pymiopen compare`."""

from typing import Any

from pymiopen.console.exits import FAILED, fail, warn
from pymiopen.console.outputs import Outputs
from pymiopen.results.compare import CSV_START, compare


def run_compare(outputs: Outputs, **options: Any) -> None:
    """`options` are those of `pymiopen.compare`."""
    outputs.check(CSV_START)
    comparison = compare(**options)
    outputs.write(comparison)
    if comparison.threshold and comparison.only_a:
        warn(f"B lacks {len(comparison.only_a)} of A's commands, so the threshold says nothing about those")
    if comparison.regressions:
        fail(f"{len(comparison.regressions)} of {len(comparison.pairs)} commands regressed", FAILED)
