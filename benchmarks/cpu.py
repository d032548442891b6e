#!/usr/bin/env python3
"""How the CPU engine holds up away from its best case: odd sizes, long sequences, denormals and busy cores."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import click
import numpy as np

import pymiopen
from pymiopen.ops.catalog import parse
from pymiopen.ops.rnn.problem import Problem
from pymiopen.results.text import number
from pymiopen.support.system import proc_bytes, usable_cpus
from timing import Call, mean_milliseconds, print_table, run_process, time_ratio

MODES = ("inference", "training")
DENORMAL_SCALE = 1e-40  # float32's smallest normal value is about 1e-38
RAGGED_LENGTHS = [50 - 7 * sequence % 45 for sequence in range(32)]  # from 6 to 50, unsorted
RAGGED = f"-n 32 -K {','.join(map(str, RAGGED_LENGTHS))} -I 2"
# A round shape, and the flags that change it to an odd one.
NEIGHBOURS = [
    ("-m lstm -n 16 -W 64 -H 64", "-W 67 -H 67"),
    ("-m lstm -n 16 -W 192 -H 192", "-W 200 -H 200"),
    ("-m gru -n 16 -W 640 -H 640", "-W 650 -H 650"),
    ("-m lstm -n 4 -W 256 -H 256", "-n 3"),
    ("-m lstm -n 16 -W 256 -H 256", "-n 20"),
    ("-m gru -n 96 -W 256 -H 256", "-n 100"),
    ("-m gru -n 32 -W 256 -H 256", "-n 31 -W 255 -H 257"),
    ("-m lstm -n 32 -W 256 -H 256", RAGGED),
    ("-m gru -n 32 -W 256 -H 256 -r 1", RAGGED),
]
SIZES = ["-m lstm -n 1 -W 128 -H 128 -k 100", "-m lstm -n 16 -W 256 -H 256 -l 2", "-m gru -n 32 -W 1024 -H 1024 -k 25"]
TINY = "-n 2 -k 2 -W 16 -H 16"


def problem_of(flags: str) -> Problem:
    """Of a repeated flag the last counts, so a shape is changed by appending flags to it."""
    return parse(f"rnn_seq -b 1 -k 50 {flags}").problem


def with_ten_times_the_steps(flags: str) -> str:
    return f"{flags} -k {10 * problem_of(flags).batch.steps}"


def random_rows(problem: Problem, width: int) -> np.ndarray:
    return np.random.default_rng(0).random((problem.batch.steps, problem.batch.size, width), np.float32)


def our_call(flags: str, mode: str, scale: float = 1) -> Call:
    """`scale` multiplies x, dy and the biases."""
    problem = problem_of(flags)
    net, batch = problem.network, problem.batch
    x = random_rows(problem, net.input_size)
    dy = random_rows(problem, net.output_size)
    rnn = pymiopen.RNN(
        net.mode, net.input_size, net.hidden_size, net.num_layers, bidirectional=net.bidirectional, backend="cpu"
    )
    if scale != 1:
        x *= scale
        dy *= scale
        rnn.load_state_dict({name: w * scale if "bias" in name else w for name, w in rnn.state_dict().items()})
    lengths = None if batch.is_full else batch.lengths.tolist()
    if mode == "inference":
        return lambda: rnn(x, lengths=lengths)
    # The forward pass's outputs are dropped before the backward pass, which only needs the tape.
    return lambda: rnn.forward_training(x, lengths=lengths)[1].backward(dy)


def pytorch_call(flags: str, mode: str) -> Call:
    import torch  # only here, so that it does not count towards our side's memory

    problem = problem_of(flags)
    net = problem.network
    x = torch.from_numpy(random_rows(problem, net.input_size)).requires_grad_()
    dy = torch.from_numpy(random_rows(problem, net.output_size))
    module = getattr(torch.nn, net.mode.upper())(net.input_size, net.hidden_size, net.num_layers)
    leaves = [x, *module.parameters()]

    @torch.inference_mode()
    def inference() -> object:
        return module(x)

    def training() -> object:
        y = module(x)[0]
        return torch.autograd.grad(y, leaves, dy)

    return inference if mode == "inference" else training


SIDES = {"pymiopen": our_call, "PyTorch": pytorch_call}


def odd_sizes() -> Iterator[list[str]]:
    yield ["round shape", "odd neighbour", *(f"its share of the GFLOP/s, {mode}" for mode in MODES)]
    for round_flags, change in NEIGHBOURS:
        odd_flags = f"{round_flags} {change}"
        work_ratio = problem_of(odd_flags).flops / problem_of(round_flags).flops
        row = [round_flags, "ragged" if change == RAGGED else change]
        for mode in MODES:
            share = work_ratio / time_ratio(our_call(round_flags, mode), our_call(odd_flags, mode))
            row.append(f"{share:.0%}")
        yield row


def times() -> Iterator[list[str]]:
    yield ["shape", "mode", "time at 10x the steps", "time on denormal data"]
    for flags in SIZES:
        for mode in MODES:
            longer = time_ratio(our_call(flags, mode), our_call(with_ten_times_the_steps(flags), mode))
            denormal = time_ratio(our_call(flags, mode), our_call(flags, mode, DENORMAL_SCALE))
            yield [flags, mode, f"{longer:.2f}x", f"{denormal:.2f}x"]


def status_megabytes(field: str) -> float:
    """A size in /proc/self/status, in thousands of its kB."""
    return proc_bytes("/proc/self/status", field) / 1024 / 1000


def print_peak_megabytes(flags: str, mode: str, side: str) -> None:
    """The whole process's peak, and in brackets its rise since a tiny call, which leaves out the libraries' code."""
    make_call = SIDES[side]
    make_call(f"{flags} {TINY}", mode)()
    before = status_megabytes("VmRSS")
    call = make_call(flags, mode)
    for _ in range(3):
        call()
    peak = status_megabytes("VmHWM")
    click.echo(f"{peak:.0f} ({peak - before:.0f})")


def memory() -> Iterator[list[str]]:
    """A process's peak never falls, so each figure comes from a new process."""
    yield ["shape", "mode", "peak MB", "PyTorch's", "at 10x the steps", "PyTorch's"]
    for flags in SIZES:
        for mode in MODES:
            row = [flags, mode]
            for shape in flags, with_ten_times_the_steps(flags):
                for side in SIDES:
                    child = run_process([sys.executable, __file__, "--child", shape, mode, side])
                    row.append(child.stdout.strip())
            yield row


@contextmanager
def cores_busy() -> Iterator[None]:
    with ExitStack() as stack:
        for _ in usable_cpus():
            hog = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(hog.kill)
        yield


def crowded() -> Iterator[list[str]]:
    yield ["shape, inference", "ms", "with a busy process on each core"]
    for flags in SIZES:
        call = our_call(flags, "inference")
        alone = mean_milliseconds(call, seconds=1)
        with cores_busy():
            in_a_crowd = mean_milliseconds(call, seconds=2)
        yield [flags, number(alone), f"{in_a_crowd / alone:.1f}x"]


PARTS = {"odd-sizes": odd_sizes, "times": times, "memory": memory, "crowded": crowded}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--child", nargs=3, hidden=True)
def main(parts: tuple[str, ...], child: tuple[str, str, str] | None) -> None:
    if child:
        print_peak_megabytes(*child)
        return
    for part in parts or PARTS:
        print_table(list(PARTS[part]()), label_columns=2)
        click.echo()


if __name__ == "__main__":
    main()
