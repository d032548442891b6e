#!/usr/bin/env python3
"""Time `pymiopen replay --list` on generated logs in which one line in 100 is an RNN command.

The whole process is timed, on a file in the page cache; the median of five runs counts. The reading rate leaves out
the start-up, which is the time for a log of 100 lines.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import click

from pymiopen.results.text import table

DISTINCT = 300
PREFIX = "MIOpen(HIP): Command [{}] ./bin/MIOpenDriver "
CONVOLUTION = "convfp16 -n {} -c 3 -H 32 -W 32 -k 16 -y 3 -x 3 -p 1 -q 1 -u 1 -v 1 -l 1 -j 1 -m conv -g 1 -F 1 -t 1\n"


def progress(line: int) -> str:
    return f"epoch {line // 999} step {line}: rnn loss -{line % 97 / 97:.4f}, learning rate 0.001, grad norm 1.5\n"


def convolution(line: int) -> str:
    return PREFIX.format("LogCmdConvolution") + CONVOLUTION.format(line % 64 + 1)


OTHER_LINES: dict[str, Callable[[int], str]] = {
    "training output": progress,
    "convolution commands": convolution,
    "half of each": lambda line: (progress, convolution)[line % 2](line),
}


def write_log(path: Path, size: int, other: Callable[[int], str]) -> int:
    """Returns the number of RNN lines. Each has its own time stamp and dropout seed, so no two are equal."""
    fillers, draw, count = ["".join(other(99 * i + j) for j in range(99)) for i in range(50)], random.Random(0), 0
    with path.open("w") as file:
        while file.tell() < size:
            flags = f"-n 32 -W 80 -H 512 -l 3 -b 1 -m lstm -p 0 -r 1 -q 0 -k {count % DISTINCT + 1} -c 0 -F 1 -t 1 -w 1"
            dropout = f"-U 1 -P 0.100000 -L {draw.getrandbits(32)} -M 0"
            file.write(f"{fillers[count % 50]}[{count / 100:.2f}] {PREFIX.format('LogCmdRNN')}rnn {flags} {dropout}\n")
            count += 1
    return count


def measure(path: Path, lines: int) -> tuple[float, float]:
    """Seconds, and peak memory in MB."""
    command, started = [sys.executable, "-m", "pymiopen", "replay", "--list", str(path)], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as child:
        counts = [int(line.split("\t")[0]) for line in child.stdout]
        usage = os.wait4(child.pid, 0)[2]
    if (len(counts), sum(counts)) != (min(DISTINCT, lines), lines):
        raise click.ClickException("the listing is wrong")
    return time.perf_counter() - started, usage.ru_maxrss / 1000


@click.command(help=__doc__)
@click.argument("megabytes", nargs=-1, type=int)
def main(megabytes: tuple[int, ...]) -> None:
    rows = [["the other 99 lines", "MB", "seconds", "reading, MB/s", "with start-up, MB/s", "peak memory, MB"]]
    with tempfile.TemporaryDirectory() as folder:

        def median_run(size: int, other: Callable[[int], str]) -> tuple[float, float]:
            lines = write_log(path := Path(folder, "train.log"), size, other)
            return sorted(measure(path, lines) for _ in range(5))[2]

        for kind, other in OTHER_LINES.items():
            for size in megabytes or (100, 1000):
                (start_up, _), (seconds, memory) = median_run(1, other), median_run(size * 10**6, other)
                figures = size / (seconds - start_up), size / seconds, memory
                rows.append([kind, str(size), f"{seconds:.2f}", *(f"{figure:.0f}" for figure in figures)])
    click.echo("\n".join(table(rows, "<>>>>>")))


if __name__ == "__main__":
    main()
