#!/usr/bin/env python3
"""Time the verification of large commands against the machine's float64 matrix rate, and measure its memory.

The rate counts only the flops of the command's passes, not what the reference computes twice. The memory is the peak
of the process, read every 10 ms, beyond what it held before.
"""

import ctypes
import re
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import click
import numpy as np

from pymiopen.driver.run import measure
from pymiopen.ops.catalog import parse
from timing import median_seconds, print_table

COMMANDS = (
    "rnnfp16 -m lstm -n 64 -W 1024 -H 1024 -k 100 -l 5 -r 1 -b 1",
    "rnn -m lstm -n 64 -W 1024 -H 1024 -k 100 -l 2 -b 1",
    "rnnbfp16 -m gru -n 256 -W 512 -H 512 -k 100 -l 2 -b 1",
    "rnnfp16 -m lstm -n 512 -W 256 -H 256 -k 200 -b 1",
)
MATRIX_SIZE = 4096


def matrix_gflops() -> float:
    a, b = np.random.default_rng(0).random((2, MATRIX_SIZE, MATRIX_SIZE))
    return 2 * MATRIX_SIZE**3 / median_seconds({"product": lambda: a @ b}, 3)["product"] / 1e9


def resident_mebibytes() -> float:
    return int(re.findall(r"VmRSS:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def row(text: str, backend: str | None, best_gflops: float) -> list[str]:
    command = parse(f"{text} -i 1")
    measurement = measure(command, backend, 0, 0, {})
    ctypes.CDLL(None).malloc_trim(0)  # or memory that the run has freed would be used again without showing
    peak = before = resident_mebibytes()
    started = time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        verification = pool.submit(measurement.verify)
        while wait([verification], timeout=0.01).not_done:
            peak = max(peak, resident_mebibytes())
        verification.result()
    seconds = time.perf_counter() - started
    gflops = sum(map(command.problem.flops_of, command.problem.needed_passes)) / seconds / 1e9
    figures = f"{seconds:.1f}", f"{gflops:.0f}", f"{gflops / best_gflops:.2f}", f"{peak - before:.0f}"
    return [text, measurement.record.status, *figures]


@click.command(help=__doc__)
@click.argument("commands", nargs=-1)
@click.option("--backend", help="The back end whose outputs are verified.")
def main(commands: tuple[str, ...], backend: str | None) -> None:
    best_gflops = matrix_gflops()
    click.echo(f"float64 matrix rate: {best_gflops:.0f} GFLOP/s")
    rows = []
    for text in commands or COMMANDS:
        rows.append(row(text, backend, best_gflops))
        click.echo("  ".join(rows[-1]), err=True)  # a large command takes minutes
    print_table([["command", "status", "seconds", "GFLOP/s", "of that rate", "MiB"], *rows], label_columns=2)


if __name__ == "__main__":
    main()
