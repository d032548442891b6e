#!/usr/bin/env python3
"""Compare `pymiopen replay --budget` with a full replay, on the log of a job whose batches and lengths vary.

It also gives the budget to a much larger log, to show that reading, planning and reporting fit in it too. It fails if
the estimate of the total time is off by more than 10%, or if a budget is overrun.
"""

import csv
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import click

from pymiopen.ops.catalog import operation_of_text
from timing import print_table

MOST_ERROR = 0.10
PREFIX = "MIOpen(HIP): Command [LogCmdRNN] ./bin/MIOpenDriver "
LAYERS = (
    "rnn -n {batch} -W 80 -H 128 -l 2 -b 1 -m lstm -p 0 -r 1 -k {steps} -c 0 -F {passes} -t 1 -w 1",
    "rnn -n {batch} -W 256 -H 64 -l 1 -b 1 -m gru -p 0 -r 0 -k {steps} -c 0 -F {passes} -t 1 -w 1",
)


class Replay(NamedTuple):
    seconds: float  # of the whole process
    commands: int
    timed: int
    family_ms: Counter[str]  # measured and estimated together


def write_log(path: Path, training_steps: int, largest_batch: int, seed: int) -> None:
    """Lengths are log-normal, as in speech and text. Each training step logs three passes of each layer."""
    generator = random.Random(seed)
    with path.open("w") as file:
        for _ in range(training_steps):
            batch = generator.randint(4, largest_batch)
            steps = min(1 + int(generator.lognormvariate(3.7, 0.6)), 400)
            for layer in LAYERS:
                for passes in 1, 2, 4:
                    print(PREFIX + layer.format(batch=batch, steps=steps, passes=passes), file=file)


def replay(log: Path, flags: list[str]) -> Replay:
    table = log.with_suffix(".csv")
    began = time.monotonic()
    command = [sys.executable, "-m", "pymiopen", "replay", str(log), "--csv", str(table), *flags]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    seconds = time.monotonic() - began
    with table.open(newline="") as file:
        rows = list(csv.DictReader(file))
    family_ms: Counter[str] = Counter()
    for row in rows:
        family = operation_of_text(row["command"]).layer(row["command"]).family
        family_ms[family] += float(row["total_ms"] or 0)
    return Replay(seconds, len(rows), sum(row["status"] in ("ok", "unverified") for row in rows), family_ms)


def print_times(replays: list[tuple[float | None, Replay]]) -> None:
    rows = [
        [f"{each.commands:,}", str(budget or "none"), f"{each.seconds:.1f}", str(each.timed)]
        for budget, each in replays
    ]
    print_table([["Commands", "Budget, s", "Took, s", "Timed"], *rows])


def print_estimates(sampled: Replay, full: Replay) -> None:
    pairs = {family: (sampled.family_ms[family], full.family_ms[family]) for family in full.family_ms}
    pairs["All"] = sampled.family_ms.total(), full.family_ms.total()
    rows = [[name, f"{ours:.0f}", f"{true:.0f}", f"{ours / true - 1:+.1%}"] for name, (ours, true) in pairs.items()]
    print_table([["Family", "Estimate, ms", "Full replay, ms", "Error"], *rows])


@click.command(help=__doc__)
@click.option("--backend", default="cpu", show_default=True)
@click.option("--steps", default=200, show_default=True, help="Training steps in the log that is replayed in full.")
@click.option("--budget", default=45.0, show_default=True, help="Seconds.")
@click.option("--large-steps", default=17_000, show_default=True, help="Training steps in the larger log; 0 skips it.")
@click.option("--seed", default=0, show_default=True)
def main(backend: str, steps: int, budget: float, large_steps: int, seed: int) -> None:
    full_flags = ["--backend", backend]
    budget_flags = [*full_flags, "--budget", str(budget)]
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "train.log")
        write_log(log, steps, largest_batch=32, seed=seed)
        sampled = replay(log, budget_flags)
        full = replay(log, full_flags)
        replays = [(budget, sampled), (None, full)]
        if large_steps:
            write_log(log, large_steps, largest_batch=4096, seed=seed)
            replays.append((budget, replay(log, budget_flags)))
    print_times(replays)
    print_estimates(sampled, full)
    if abs(sampled.family_ms.total() / full.family_ms.total() - 1) > MOST_ERROR:
        raise click.ClickException(f"the estimate is off by more than {MOST_ERROR:.0%}")
    if any(limit and each.seconds > limit for limit, each in replays):
        raise click.ClickException("a replay took longer than its budget")


if __name__ == "__main__":
    main()
