#!/usr/bin/env python3
"""How the CPU engine holds up away from its best case: odd sizes, long sequences, denormals and busy cores."""

import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import click
import numpy as np

import pymiopen
from pymiopen.ops.catalog import parse
from pymiopen.results.text import number, table

MODES = ("inference", "training")
RAGGED = "-n 32 -K " + ",".join(str(50 - 7 * i % 45) for i in range(32)) + " -I 2"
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


def command(flags: str) -> str:
    return f"rnn_seq -b 1 -k 50 {flags}"


def call_of(flags: str, mode: str, scale: float = 1, side: str = "pymiopen") -> Callable[[], Any]:
    """`scale` multiplies x, dy and the biases."""
    problem = parse(command(flags)).problem
    net, batch = problem.network, problem.batch
    x, dy = (
        np.random.default_rng(0).random((batch.steps, batch.size, n), "f") for n in (net.input_size, net.output_size)
    )
    x *= scale
    dy *= scale
    if side == "PyTorch":
        import torch

        module = getattr(torch.nn, net.mode.upper())(net.input_size, net.hidden_size, net.num_layers)
        leaves = [torch.from_numpy(x).requires_grad_(), *module.parameters()]
        if mode == "inference":
            return torch.inference_mode()(lambda: module(leaves[0]))
        return lambda: torch.autograd.grad(module(leaves[0])[0], leaves, torch.from_numpy(dy))
    rnn = pymiopen.RNN(
        net.mode, net.input_size, net.hidden_size, net.num_layers, True, net.bidirectional, backend="cpu"
    )
    if scale != 1:
        rnn.load_state_dict({name: w * scale if "bias" in name else w for name, w in rnn.state_dict().items()})
    lengths = None if batch.is_full else batch.lengths.tolist()
    if mode == "inference":
        return lambda: rnn(x, lengths=lengths)
    return lambda: rnn.forward_training(x, lengths=lengths)[1].backward(dy)


def milliseconds(call: Callable[[], Any], seconds: float = 0.04) -> float:
    """The mean, so that rare long stalls count."""
    call()
    started, calls = time.perf_counter(), 0
    while time.perf_counter() - started < seconds:
        call()
        calls += 1
    return (time.perf_counter() - started) / calls * 1e3


def ratio(first: Callable[[], Any], second: Callable[[], Any]) -> float:
    """The second's time over the first's, as the median of nine turns."""
    return statistics.median(1 / milliseconds(first) * milliseconds(second) for _ in range(9))


def odd_sizes() -> Iterator[list[str]]:
    yield ["round shape", "odd neighbour", *(f"its share of the GFLOP/s, {mode}" for mode in MODES)]
    for flags, change in NEIGHBOURS:
        both = flags, f"{flags} {change}"
        work = parse(command(both[1])).problem.flops / parse(command(flags)).problem.flops
        shares = (work / ratio(*(call_of(each, mode) for each in both)) for mode in MODES)
        yield [flags, "ragged" if change == RAGGED else change, *(f"{share:.0%}" for share in shares)]


def ten_times(flags: str) -> str:
    return f"{flags} -k {10 * parse(command(flags)).problem.batch.steps}"


def times() -> Iterator[list[str]]:
    yield ["shape", "mode", "time at 10x the steps", "time on denormal data"]
    for flags in SIZES:
        for mode in MODES:
            others = call_of(ten_times(flags), mode), call_of(flags, mode, 1e-40)
            yield [flags, mode, *(f"{ratio(call_of(flags, mode), other):.2f}x" for other in others)]


def print_peak_megabytes(flags: str, mode: str, side: str) -> None:
    """The whole process's; and in brackets its rise since a tiny call, which leaves the libraries' code out."""

    def status(name: str) -> float:
        return int(re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1000

    call_of(f"{flags} -n 2 -k 2 -W 16 -H 16", mode, side=side)()
    before, call = status("VmRSS"), call_of(flags, mode, side=side)
    for _ in range(3):
        call()
    click.echo(f"{status('VmHWM'):.0f} ({status('VmHWM') - before:.0f})")


def memory() -> Iterator[list[str]]:
    yield ["shape", "mode", "peak MB", "PyTorch's", "at 10x the steps", "PyTorch's"]
    for flags in SIZES:
        for mode in MODES:
            cases = [(each, mode, side) for each in (flags, ten_times(flags)) for side in ("pymiopen", "PyTorch")]
            commands = ([sys.executable, __file__, "--child", *case] for case in cases)
            yield [flags, mode, *(subprocess.check_output(words, text=True).strip() for words in commands)]


@contextmanager
def cores_busy() -> Iterator[None]:
    with ExitStack() as stack:
        for _ in os.sched_getaffinity(0):
            hog = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(hog.kill)
        yield


def crowded() -> Iterator[list[str]]:
    yield ["shape, inference", "ms", "with a busy process on each core"]
    for flags in SIZES:
        alone = milliseconds(call := call_of(flags, "inference"), 1)
        with cores_busy():
            yield [flags, number(alone), f"{milliseconds(call, 2) / alone:.1f}x"]


PARTS = {part.__name__.replace("_", "-"): part for part in (odd_sizes, times, memory, crowded)}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--child", nargs=3, hidden=True)
def main(parts: tuple[str, ...], child: tuple[str, str, str] | None) -> None:
    if child:
        print_peak_megabytes(*child)
        return
    for part in parts or PARTS:
        rows = list(PARTS[part]())
        click.echo("\n".join([*table(rows, "<<" + ">" * (len(rows[0]) - 2)), ""]))


if __name__ == "__main__":
    main()
