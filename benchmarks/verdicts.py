#!/usr/bin/env python3
"""Count the verdicts on random commands. On a back end that is right, every mismatch is a false one.

A third of the commands are tiny, since that is where `shrink` ends up and where single values cancel.
"""

import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import click

import pymiopen
from random_commands import MAKERS, random_command
from timing import print_table


def verdict(operation: str, backend: str, number: int) -> tuple[str, str]:
    """The status, and a line about it. A library's known fault is counted apart, since that mismatch is a true one."""
    command = random_command(operation, number)
    with warnings.catch_warnings(record=True) as faults:
        warnings.simplefilter("always")
        record = pymiopen.run(f"{command} -i 1", backend, seed=number).record
    status = f"{record.status}, with a known fault" if faults and record.wrong else str(record.status)
    return status, f"{status}: {command} --seed {number}: {record.message}"


@click.command(help=__doc__)
@click.option("--operation", type=click.Choice(list(MAKERS)), default="rnn", show_default=True)
@click.option("--backend", default="cpu", show_default=True)
@click.option("--count", type=click.IntRange(1), default=2000, show_default=True, help="Commands that it supports.")
@click.option("--first", type=click.IntRange(0), default=0, show_default=True, help="The first command's seed.")
@click.option("--processes", type=click.IntRange(1), default=1, show_default=True)
def main(operation: str, backend: str, count: int, first: int, processes: int) -> None:
    statuses: Counter[str] = Counter()
    with ProcessPoolExecutor(processes, get_context("spawn")) as pool:
        while left := count - (statuses.total() - statuses["unsupported"]):
            for status, line in pool.map(partial(verdict, operation, backend), range(first, first + left)):
                statuses[status] += 1
                if status not in ("ok", "unsupported"):
                    click.echo(line, err=True)
            first += left
    print_table([["status", "commands"], *([status, str(total)] for status, total in statuses.most_common())])


if __name__ == "__main__":
    main()
