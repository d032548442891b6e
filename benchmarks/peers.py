#!/usr/bin/env python3
"""Time each shape of a file on a back end and on its peers, in one run, and print the ratios.

All sides go through their public Python interface, on the same weights and data, and are timed on the wall clock
until the device is idle. They take turns, so that a change in the machine's speed reaches all of them. Training is
the forward pass and the gradients of x and of the weights. A ratio above 1 means that pymiopen is faster.

The cuda back end is also compared with the cudnn back end, and † marks the lines that it hands to cuDNN. PyTorch and
ONNX Runtime sit out the shapes that have skip input, dropout, unequal lengths or batch-first data.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
import torch

import pymiopen
import pymiopen.torch
import sides
from peak import peak_gflops
from pymiopen import backends
from pymiopen.ops.base import TOLERANCES
from pymiopen.ops.catalog import parse
from pymiopen.ops.rnn.problem import Problem
from pymiopen.results.text import number
from timing import ROUNDS, Call, Sampler, SteadyCalls, geometric_mean, medians_in_turn, print_table, read_shapes

OURS = "pymiopen"
PASSES = {"inference": 1, "training": 3}  # each is `problem.flops` of work
MODES = (*PASSES, "training step")
MIDDLE_HIDDEN_SIZES = range(256, 1024 + 1)


@dataclass
class Result:
    """Of one shape in one mode."""

    milliseconds: dict[str, float]  # by side
    peak_gflops: float | None = None  # on the cpu back end
    share_of_peak: float | None = None  # on the cpu back end, for the modes in PASSES
    is_handed: bool = False  # by the cuda back end, to cuDNN

    def speed_up(self, peers: list[str]) -> float | None:
        """The time of the fastest of those peers over ours; None if none of them ran."""
        times = [self.milliseconds[peer] for peer in peers if peer in self.milliseconds]
        return min(times) / self.milliseconds[OURS] if times else None


def race(calls: dict[str, Call], rnn: pymiopen.RNN, seconds: float) -> Result:
    """On the cpu back end, the peak is measured directly after each of our turns."""
    samplers: dict[str, Sampler] = {}
    for side, call in calls.items():
        samplers[side] = SteadyCalls(call, rnn.device.synchronize, seconds / ROUNDS)
        if side == OURS and rnn.backend == "cpu":
            samplers["peak"] = lambda: [peak_gflops()]
    medians = medians_in_turn(samplers)
    peak = medians.pop("peak", None)
    return Result(medians, peak)


def check_agreement(calls_of_side: dict[str, sides.Calls], dtype: str) -> None:
    y = sides.as_float64(calls_of_side[OURS]["inference"]())
    for side, calls in calls_of_side.items():
        distance = np.linalg.norm(sides.as_float64(calls["inference"]()) - y)
        if not distance <= TOLERANCES[dtype] * np.linalg.norm(y):  # written so that NaN fails
            raise ValueError(f"{side} and pymiopen give different results")


def cpu_flops(problem: Problem, mode: str) -> int:
    """The work that the CPU engine does. It skips the first step's product with a zero state."""
    net = problem.network
    skipped = 2 * problem.batch.size * net.num_layers * net.gates * net.output_size * net.hidden_size
    return PASSES[mode] * problem.flops - skipped


def measure(problem: Problem, backend: str, seconds: float, layers: bool) -> dict[str, Result]:
    """One shape's results, by mode."""
    case = sides.case_of(problem, backend)
    calls_of_side = {OURS: sides.ours(case)}
    for peer, set_up in sides.PEERS.items():
        if calls := set_up(case):
            calls_of_side[peer] = calls
    if len(calls_of_side) == 1:
        raise ValueError("the peers are not set up for skip input, dropout, unequal lengths or batch-first data")
    check_agreement(calls_of_side, problem.dtype)

    results = {}
    for mode in PASSES:
        result = race({side: calls[mode] for side, calls in calls_of_side.items() if mode in calls}, case.rnn, seconds)
        if result.peak_gflops is not None:
            gflops = cpu_flops(problem, mode) / result.milliseconds[OURS] / 1e6
            result.share_of_peak = gflops / result.peak_gflops
        result.is_handed = sides.is_handed(case, training=mode == "training")
        results[mode] = result
    if layers and case.is_plain:
        steps = {
            OURS: sides.training_step(case, pymiopen.torch, backend=backend),
            "PyTorch": sides.training_step(case, torch.nn),
        }
        results["training step"] = race(steps, case.rnn, seconds)
    return results


class Report:
    """The table of one mode: a row for each shape, then the summaries of the ratios."""

    def __init__(self, mode: str, results: dict[str, Result]) -> None:
        self._mode = mode
        self._results = results  # by shape
        self._peers = [peer for peer in sides.PEERS if any(peer in r.milliseconds for r in results.values())]
        # For each column of ratios, the peers whose fastest it compares us with.
        self._comparisons = {f"vs {peer}": [peer] for peer in self._peers}
        if "ORT" in self._peers:
            self._comparisons["vs the faster"] = self._peers
        self._shows_peak = all(result.share_of_peak is not None for result in results.values())

    def rows(self) -> list[list[str]]:
        titles = [f"{self._mode}, ms", OURS, *self._peers, *self._comparisons]
        if self._shows_peak:
            titles += ["peak GFLOP/s", "share"]
        rows = [titles, *(self._shape_row(shape) for shape in self._results)]

        shapes = list(self._results)
        middle = [shape for shape in shapes if parse(shape).problem.network.hidden_size in MIDDLE_HIDDEN_SIZES]
        rows.append(self._summary_row("geometric mean", geometric_mean, shapes))
        if middle and "cuDNN" in self._peers:
            rows.append(self._summary_row("the same, for H from 256 to 1024", geometric_mean, middle))
        rows.append(self._summary_row("lowest", min, shapes))
        return rows

    def _shape_row(self, shape: str) -> list[str]:
        result = self._results[shape]
        row = [f"{shape} †" if result.is_handed else shape]
        for side in OURS, *self._peers:
            row.append(number(result.milliseconds[side]) if side in result.milliseconds else "")
        for peers in self._comparisons.values():
            ratio = result.speed_up(peers)
            row.append("" if ratio is None else f"{ratio:.2f}")
        if self._shows_peak:
            row += [f"{result.peak_gflops:.0f}", f"{result.share_of_peak:.0%}"]
        return row

    def _summary_row(self, title: str, summarise: Callable[[Iterable[float]], float], shapes: list[str]) -> list[str]:
        row = [title]
        row += ["" for _ in (OURS, *self._peers)]  # times are not summarised
        for peers in self._comparisons.values():
            ratios = [self._results[shape].speed_up(peers) for shape in shapes]
            known = [ratio for ratio in ratios if ratio is not None]
            row.append(f"{summarise(known):.2f}" if known else "")
        if self._shows_peak:
            row += ["", ""]
        return row


def set_up_backend(name: str) -> str:
    """Open a back end, give PyTorch the same precision and threads, and say what will run. Returns its name."""
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    backend = backends.open_backend(name)
    if backend.name not in sides.HOST_BACKENDS and not torch.cuda.is_available():
        raise ValueError(f"this PyTorch has no GPU to compare {backend.name} with; try --backend cpu")
    environment = backend.environment()
    torch.set_num_threads(int(environment.get("threads", torch.get_num_threads())))
    click.echo(f"{backend.name} on {backend.device.name}: {environment}; PyTorch {torch.__version__}")
    return backend.name


@click.command(help=__doc__)
@click.argument("shapes", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--backend", default="auto", help="cpu is compared on the CPU, and the others on PyTorch's GPU.")
@click.option("--layers", is_flag=True, help="Also time a whole training step of pymiopen.torch and torch.nn.")
@click.option("--seconds", default=0.6, show_default=True, help="How long each side runs each shape and mode.")
def main(shapes: Path, backend: str, layers: bool, seconds: float) -> None:
    try:
        backend = set_up_backend(backend)
        commands = read_shapes(shapes)
    except (ValueError, pymiopen.PymiopenError) as error:
        raise click.ClickException(str(error)) from None

    results: dict[str, dict[str, Result]] = {mode: {} for mode in MODES}
    for command in commands:
        click.echo(command, err=True)
        try:
            for mode, result in measure(parse(command).problem, backend, seconds, layers).items():
                results[mode][command] = result
        except (ValueError, pymiopen.PymiopenError) as error:
            raise click.ClickException(f"{command}: {error}") from None

    for mode in MODES:
        if results[mode]:
            click.echo()
            print_table(Report(mode, results[mode]).rows())


if __name__ == "__main__":
    main()
