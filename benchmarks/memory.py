#!/usr/bin/env python3
"""Print the process's resident memory during training calls whose lengths never repeat."""

import click
import numpy as np

import pymiopen
from pymiopen.support.system import proc_bytes

BATCH = 16
READINGS = 5


def resident_megabytes() -> float:
    return proc_bytes("/proc/self/status", "VmRSS") / 1e6


def train_once(rnn: pymiopen.RNN, x: np.ndarray, lengths: np.ndarray) -> None:
    tape = rnn.forward_training(x, lengths=lengths)[1]
    tape.backward(x)  # dy has the shape of x


@click.command(help=__doc__)
@click.option("--backend", default="auto")
@click.option("--calls", default=10_000, type=click.IntRange(READINGS), show_default=True)
@click.option("--steps", default=50, type=click.IntRange(1), show_default=True)
@click.option("--hidden", default=32, type=click.IntRange(1), show_default=True)
@click.option("--cycles", is_flag=True, help="Make a new network, with all that it owns, for every call.")
def main(backend: str, calls: int, steps: int, hidden: int, cycles: bool) -> None:
    rnn = pymiopen.RNN("lstm", hidden, hidden, backend=backend)
    random = np.random.default_rng(0)
    x = random.standard_normal((steps, BATCH, hidden), np.float32)
    click.echo(f"{rnn.backend} on {rnn.device.name}")
    for call in range(1, calls + 1):
        if cycles:
            rnn = pymiopen.RNN("lstm", hidden, hidden, backend=backend)
        train_once(rnn, x, lengths=random.integers(0, steps + 1, BATCH))
        if call % (calls // READINGS) == 0:
            click.echo(f"after {call} calls: {resident_megabytes():.1f} MB")


if __name__ == "__main__":
    main()
