#!/usr/bin/env python3
"""Time `pymiopen replay --list` on generated logs.

In the first table, one line in 100 is an RNN command. In the second, every line is a convolution (`--ops all`).
In the third, a job with variable lengths logs three new commands at each of 33,334 steps, each with its bare copy.

The whole process is timed, on a file in the page cache; the median of five runs counts. The reading rate leaves out
the start-up, which is the time for a log of 100 lines.
"""

import random
import shlex
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import click
import numpy as np

from timing import ProcessRun, median_run, print_table, run_process

RUNS = 5
RAGGED_RUNS = 3
RAGGED_STEPS = 33_334
DEFAULT_MEGABYTES = (100, 1000)
DISTINCT_COMMANDS = 300
DISTINCT_CONVOLUTIONS = (300, 5000)
OTHER_LINES_PER_COMMAND = 99
DISTINCT_FILLERS = 50  # a filler is the other lines between two commands; reusing them makes a log quick to write
PREFIX = "MIOpen(HIP): Command [{}] ./bin/MIOpenDriver "
CONVOLUTION = "convfp16 -n {} -c 3 -H 32 -W 32 -k 16 -y 3 -x 3 -p 1 -q 1 -u 1 -v 1 -l 1 -j 1 -m conv -g 1 -F 1 -t 1\n"

LineMaker = Callable[[int], str]  # from a line's number to its text
LogWriter = Callable[[Path, int], int]  # writes at least that many bytes, and returns the number of calls


def progress(line: int) -> str:
    return f"epoch {line // 999} step {line}: rnn loss -{line % 97 / 97:.4f}, learning rate 0.001, grad norm 1.5\n"


def convolution(line: int) -> str:
    return PREFIX.format("LogCmdConvolution") + CONVOLUTION.format(line % 64 + 1)


def half_of_each(line: int) -> str:
    return convolution(line) if line % 2 else progress(line)


OTHER_LINES: dict[str, LineMaker] = {
    "training output": progress,
    "convolution commands": convolution,
    "half of each": half_of_each,
}


def rnn_line(index: int, dropout_seed: int) -> str:
    """Each has its own time stamp and dropout seed, so no two lines are equal."""
    steps = index % DISTINCT_COMMANDS + 1
    flags = f"-n 32 -W 80 -H 512 -l 3 -b 1 -m lstm -p 0 -r 1 -q 0 -k {steps} -c 0 -F 1 -t 1 -w 1"
    dropout = f"-U 1 -P 0.100000 -L {dropout_seed} -M 0"
    return f"[{index / 100:.2f}] {PREFIX.format('LogCmdRNN')}rnn {flags} {dropout}\n"


def write_log(path: Path, nbytes: int, other_line: LineMaker) -> int:
    """Write at least that many bytes. Returns the number of RNN lines."""
    fillers = []
    for index in range(DISTINCT_FILLERS):
        first = index * OTHER_LINES_PER_COMMAND
        fillers.append("".join(other_line(first + line) for line in range(OTHER_LINES_PER_COMMAND)))
    seeds = random.Random(0)
    rnn_lines = 0
    with path.open("w") as file:
        while file.tell() < nbytes:
            file.write(fillers[rnn_lines % DISTINCT_FILLERS] + rnn_line(rnn_lines, seeds.getrandbits(32)))
            rnn_lines += 1
    return rnn_lines


def write_convolutions(path: Path, nbytes: int, distinct: int) -> int:
    """Write at least that many bytes, each line with its own time stamp. Returns the number of calls."""
    commands = [
        CONVOLUTION.format(index % 64 + 1).replace("-k 16", f"-k {index // 64 + 1}") for index in range(distinct)
    ]
    lines = [PREFIX.format("LogCmdConvolution") + command for command in commands]
    calls = 0
    with path.open("w") as file:
        while file.tell() < nbytes:
            steps = range(calls, calls + OTHER_LINES_PER_COMMAND + 1)
            for step in steps:
                if step < distinct:  # a search comes before each command's first call
                    file.write(PREFIX.format("LogCmdFindConvolution") + commands[step])
                file.write(f"[{step / 100:.2f}] {lines[step % distinct]}")
            calls += len(steps)
    return calls


def full_batch(lengths: Sequence[int], step: int) -> str:
    """The batch size and the number of steps vary."""
    return f"rnn -n {step % 128 + 1} -W 80 -H 512 -l 3 -b 1 -m lstm -p 0 -r 1 -q 0 -k {step // 128 + 1}"


def listed_lengths(lengths: Sequence[int], step: int) -> str:
    listed = ",".join(map(str, lengths))
    return f"rnn_seq -n {len(lengths)} -W 80 -H 512 -l 3 -b 1 -m lstm -p 0 -r 1 -k {lengths[0]} -K {listed} -a 0 -I 1"


def listed_batch_sizes(lengths: Sequence[int], step: int) -> str:
    """As PyTorch logs a packed batch."""
    sizes = (np.array(lengths) > np.arange(lengths[0])[:, np.newaxis]).sum(axis=1)
    return f"rnn -n {','.join(map(str, sizes))} -W 80 -H 512 -l 3 -b 1 -m lstm -p 0 -r 1 -q 0 -k {lengths[0]}"


# Each with the most steps of a sequence.
RAGGED = {
    "batch and steps vary": (full_batch, 1),
    "32 lengths": (listed_lengths, 300),
    "up to 60 batch sizes": (listed_batch_sizes, 60),
    "up to 300 batch sizes": (listed_batch_sizes, 300),
}


def ragged_row(start_of_command: Callable[[Sequence[int], int], str], longest: int) -> list[str]:
    generator = random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "train.log")
        with path.open("w") as file:
            for step in range(RAGGED_STEPS):
                lengths = sorted((generator.randint(1, longest) for _ in range(32)), reverse=True)
                start = start_of_command(lengths, step)
                for passes in "-c 0 -F 1", "-F 2", "-F 4":
                    command = f"{start} {passes} -t 1 -w 1 -U 1 -P 0.100000 -L {generator.getrandbits(32)} -M 0\n"
                    file.write(PREFIX.format("LogCmdRNN") + command + command)
        calls = 3 * RAGGED_STEPS
        run = median_run(list_log(path, calls, calls, ()) for _ in range(RAGGED_RUNS))
        return [f"{path.stat().st_size / 1e6:.0f}", f"{run.seconds:.1f}", f"{run.peak_megabytes / 1.048576:.0f}"]


def list_log(path: Path, calls: int, distinct: int, options: Sequence[str]) -> ProcessRun:
    """The listing goes to a file. A process's peak memory starts at its parent's, so this one must stay small."""
    listing = path.with_suffix(".txt")
    words = [sys.executable, "-m", "pymiopen", "replay", "--list", *options, str(path)]
    run = run_process(["sh", "-c", f"exec {shlex.join(words)} > {shlex.quote(str(listing))}"])
    with listing.open() as lines:  # each is a count, a tab and a command
        counts = [int(line.partition("\t")[0]) for line in lines]
    if len(counts) != min(distinct, calls) or sum(counts) != calls:
        raise click.ClickException("the listing is wrong")
    return run


def measure(nbytes: int, write: LogWriter, distinct: int, options: Sequence[str]) -> ProcessRun:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "train.log")
        calls = write(path, nbytes)
        return median_run(list_log(path, calls, distinct, options) for _ in range(RUNS))


def row(size: int, write: LogWriter, distinct: int, options: Sequence[str] = ()) -> list[str]:
    start_up = measure(1, write, distinct, options)  # the shortest log
    run = measure(size * 10**6, write, distinct, options)
    figures = size / (run.seconds - start_up.seconds), size / run.seconds, run.peak_megabytes
    return [str(size), f"{run.seconds:.2f}", *(f"{figure:.0f}" for figure in figures)]


@click.command(help=__doc__)
@click.argument("megabytes", nargs=-1, type=int)
def main(megabytes: tuple[int, ...]) -> None:
    sizes = megabytes or DEFAULT_MEGABYTES
    columns = ["MB", "seconds", "reading, MB/s", "with start-up, MB/s", "peak memory, MB"]
    rows = [["the other 99 lines", *columns]]
    for kind, other_line in OTHER_LINES.items():
        rows += [[kind, *row(size, partial(write_log, other_line=other_line), DISTINCT_COMMANDS)] for size in sizes]
    print_table(rows)

    rows = [["distinct convolutions", *columns]]
    for distinct in DISTINCT_CONVOLUTIONS:
        write = partial(write_convolutions, distinct=distinct)
        rows += [[str(distinct), *row(size, write, distinct, ["--ops", "all"])] for size in sizes]
    print_table(rows)

    rows = [[kind, *ragged_row(*how)] for kind, how in RAGGED.items()]
    print_table([["100,002 distinct commands", "MB", "seconds", "peak memory, MiB"], *rows])


if __name__ == "__main__":
    main()
