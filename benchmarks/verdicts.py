#!/usr/bin/env python3
"""Count the verdicts on random commands. On a back end that is right, every mismatch is a false one.

A third of the commands are tiny, since that is where `shrink` ends up and where single values cancel.
"""

import random
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import click

import pymiopen
from timing import print_table

# The most sequences, steps, units and layers of a tiny, a small and a larger command.
SIZES = (2, 3, 4, 2), (6, 12, 24, 3), (24, 60, 160, 4)


def size(draw: random.Random, most: int) -> int:
    """Small sizes are as likely as large ones on a logarithmic scale."""
    return int((most + 1) ** draw.random())


def batch_flags(draw: random.Random, is_sequence_api: bool, sequences: int, steps: int) -> str:
    if draw.random() < 0.5:
        return f"-n {sequences} -k {steps}"
    if not is_sequence_api:
        sizes = sorted((draw.randint(1, sequences) for _ in range(steps)), reverse=True)
        return f"-n {','.join(map(str, sizes))} -k {steps} -q {draw.randint(0, 1)}"
    layout = draw.randint(1, 3)
    lengths = [draw.randint(0, steps) for _ in range(sequences)]
    if layout == 1:
        lengths.sort(reverse=True)
    return f"-n {sequences} -k {steps} -K {','.join(map(str, lengths))} -I {layout}"


def random_command(number: int) -> str:
    draw = random.Random(number)
    sequences, steps, units, layers = draw.choice(SIZES)
    is_sequence_api = draw.random() < 0.3
    name = ("rnn_seq" if is_sequence_api else "rnn") + draw.choice(["", "fp16", "bfp16"])
    hidden = size(draw, units)
    words = [name, batch_flags(draw, is_sequence_api, size(draw, sequences), size(draw, steps)), f"-H {hidden}"]
    words.append(f"-W {hidden} -p 1" if draw.random() < 0.1 else f"-W {size(draw, units)}")
    words.append(f"-m {draw.choice(['relu', 'tanh', 'lstm', 'gru'])} -l {draw.randint(1, layers)}")
    words.append(f"-b {draw.randint(0, 1)} -r {draw.randint(0, 1)}")
    if draw.random() < 0.15:
        words.append("-c 1")
    elif draw.random() < 0.15:
        words.append(f"-U 1 -P {draw.choice([0.1, 0.5])} -L {number}")
    return " ".join(words)


def verdict(backend: str, number: int) -> tuple[str, str]:
    """The status, and a line about it. A library's known fault is counted apart, since that mismatch is a true one."""
    command = random_command(number)
    with warnings.catch_warnings(record=True) as faults:
        warnings.simplefilter("always")
        record = pymiopen.run(f"{command} -i 1", backend, seed=number).record
    status = f"{record.status}, with a known fault" if faults and record.wrong else str(record.status)
    return status, f"{status}: {command} --seed {number}: {record.message}"


@click.command(help=__doc__)
@click.option("--backend", default="cpu", show_default=True)
@click.option("--count", type=click.IntRange(1), default=2000, show_default=True, help="Commands that it supports.")
@click.option("--first", type=click.IntRange(0), default=0, show_default=True, help="The first command's seed.")
@click.option("--processes", type=click.IntRange(1), default=1, show_default=True)
def main(backend: str, count: int, first: int, processes: int) -> None:
    statuses: Counter[str] = Counter()
    with ProcessPoolExecutor(processes, get_context("spawn")) as pool:
        while left := count - (statuses.total() - statuses["unsupported"]):
            for status, line in pool.map(partial(verdict, backend), range(first, first + left)):
                statuses[status] += 1
                if status not in ("ok", "unsupported"):
                    click.echo(line, err=True)
            first += left
    print_table([["status", "commands"], *([status, str(total)] for status, total in statuses.most_common())])


if __name__ == "__main__":
    main()
