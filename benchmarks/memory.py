#!/usr/bin/env python3
"""Print the process's resident memory during training calls whose lengths never repeat."""

import os
from pathlib import Path

import click
import numpy as np

import pymiopen


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


@click.command(help=__doc__)
@click.option("--backend", default="auto")
@click.option("--calls", default=10_000, type=click.IntRange(5), show_default=True)
@click.option("--steps", default=50, type=click.IntRange(1), show_default=True)
@click.option("--hidden", default=32, type=click.IntRange(1), show_default=True)
@click.option("--cycles", is_flag=True, help="Make a new network, with all that it owns, for every call.")
def main(backend: str, calls: int, steps: int, hidden: int, cycles: bool) -> None:
    rnn, random = pymiopen.RNN("lstm", hidden, hidden, backend=backend), np.random.default_rng(0)
    x = random.standard_normal((steps, 16, hidden), np.float32)
    click.echo(f"{rnn.backend} on {rnn.device.name}")
    for call in range(1, calls + 1):
        rnn = pymiopen.RNN("lstm", hidden, hidden, backend=backend) if cycles else rnn
        rnn.forward_training(x, lengths=random.integers(0, steps + 1, 16))[1].backward(x)
        if call % (calls // 5) == 0:
            click.echo(f"after {call} calls: {resident_megabytes():.1f} MB")


if __name__ == "__main__":
    main()
