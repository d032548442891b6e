#!/usr/bin/env python3
"""Fit the prices in the cuda back end's cost.py to measured times.

For each command in the SHAPES files it times many tilings, and appends the results to TIMINGS. It then fits the prices
to everything in TIMINGS, so with no SHAPES it needs no GPU. It prints the new prices, and how much slower the rule's
choice is than the fastest tiling timed. New prices may favour tilings that have not been timed, so repeat until that
figure settles.
"""

import json
import math
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from pymiopen import DeviceArray, PymiopenError
from pymiopen.backends.cuda import cost
from pymiopen.backends.cuda.bulk_tiling import AnyTiling, BulkTiling
from pymiopen.backends.cuda.choice import MOST_WAVE_LAYERS, candidates
from pymiopen.backends.cuda.helpers import NO_DROPOUT
from pymiopen.backends.cuda.launch import recurrence_source
from pymiopen.backends.cuda.recurrence import LayerJob, Room
from pymiopen.backends.cuda.schedule import Schedule
from pymiopen.backends.cuda.stack import recurrence_for
from pymiopen.backends.cuda.tiling import EXCHANGES, SAVED, Chip, Sweep, Tiling
from pymiopen.backends.cuda.tools import Tools
from pymiopen.devices.base import Device
from pymiopen.ops.catalog import parse
from pymiopen.ops.rnn.problem import Batch, Network

# Which tilings are timed.
CHEAPEST_TILINGS = 8
MOST_TILINGS = 20
HOPELESS = 1.4  # times the lowest predicted cost
VARIED_FIELDS = ("cell_warps", "blocks", "product_threads")
VARIED_BULK_FIELDS = ("warpgroups", "parts", "batch", "loads_late")

# How they are timed.
STEPS = 64
REPEATS = 3
LAUNCH_NANOSECONDS = 4000  # every tiling pays this, so it is subtracted

# The fit.
LOWEST_PRICE = 0.1
# The hardware's rate. Batches that are too large to be timed here run into it, so the fit may not go below it.
LOWEST_PRICES = {"multiply-add": 2.3}
ITERATIONS = 1500
LEARNING_RATE = 0.01
SHARPNESS = 25  # how strongly the smoothed choice prefers the tiling with the lowest predicted time
ACCURACY_WEIGHT = 2  # of predicting times well, against choosing well


class Case(NamedTuple):
    sweep: Sweep
    sequences: int


Timings = dict[tuple[Case, Chip], dict[AnyTiling, float]]  # nanoseconds a step


class Sample(NamedTuple):
    """The timed tilings of one case on one chip."""

    counts: np.ndarray  # [tilings, terms], with the terms in the order of cost.NANOSECONDS
    nanoseconds: np.ndarray  # [tilings]


def worth_timing(case: Case, chip: Chip) -> list[AnyTiling]:
    """The tilings that the rule finds cheapest, and then the cheapest of each other kind that is not hopeless."""
    costs = {
        tiling: cost.step_nanoseconds(tiling, case.sequences, chip)
        for tiling in candidates(case.sweep, case.sequences, chip, EXCHANGES)
    }
    ranked = sorted(costs, key=lambda tiling: costs[tiling])
    cheapest_of_kind: dict[object, AnyTiling] = {}
    for tiling in ranked:
        if costs[tiling] >= HOPELESS * costs[ranked[0]]:
            break
        for field in VARIED_BULK_FIELDS if isinstance(tiling, BulkTiling) else VARIED_FIELDS:
            kind = tiling.exchange, field, getattr(tiling, field)
            cheapest_of_kind.setdefault(kind, tiling)
    distinct = dict.fromkeys([*ranked[:CHEAPEST_TILINGS], *cheapest_of_kind.values()])
    return list(distinct)[:MOST_TILINGS]


def layer_job(sweep: Sweep, inputs: int, outputs: list[int]) -> LayerJob:
    """Only time matters, so arrays share their memory."""
    first, second, states = outputs
    if sweep.backward:
        fields = {"saved": inputs, "dhy": 0, "dcy": 0}
        fields |= {"dhx": states, "dcx": states, "d_input": first, "d_recurrent": second, "d_biases": states}
    else:
        fields = {f"biases {index}": inputs for index in range(2 * sweep.directions)}
        fields |= {"hx": 0, "cx": 0, "y": first, "hy": states, "cy": states, "saved": second}
    return LayerJob(inputs, [inputs] * sweep.directions, inputs, tuple(fields.values()), inputs, NO_DROPOUT)


def random_array(device: Device, size: int, dtype: str) -> DeviceArray:
    """At least `size` small values. They repeat, since copies on the device are much quicker than from the host."""
    piece = DeviceArray.from_numpy(np.random.default_rng(0).uniform(-0.02, 0.02, 1 << 20).astype(dtype), device)
    pieces = math.ceil(size / piece.size)
    array = DeviceArray(pieces * piece.size, dtype, device)
    for index in range(pieces):
        device.copy(array.pointer + index * piece.nbytes, piece.pointer, piece.nbytes, 0)
    device.synchronize()
    return array


def measure(tools: Tools, case: Case, tilings: list[AnyTiling]) -> list[float]:
    """Each tiling's nanoseconds a step, with its share of loading the weights."""
    sweep, sequences = case
    device = tools.device
    saved_size = STEPS * sequences * sweep.directions * sweep.hidden * SAVED[sweep.mode]
    weights_size = 8 * sweep.directions * (sweep.hidden + 32) ** 2  # ample for any cell's, padded to whole chunks
    size = max(saved_size, weights_size)
    inputs = random_array(device, size, sweep.dtype)
    rows = STEPS * sequences
    outputs = [DeviceArray(size, sweep.dtype, device) for _ in range(3)]
    jobs = [layer_job(sweep, inputs.pointer, [array.pointer for array in outputs])] * sweep.layers
    net = Network(sweep.mode, sweep.hidden, sweep.hidden, dtype=sweep.dtype)
    schedule = Schedule(Batch.uniform(sequences, STEPS), device)
    timer = device.create_timer()
    stream = 0

    tools.kernels.load(map(recurrence_source, tilings))
    results = []
    for tiling in tilings:
        recurrence = recurrence_for(tools, net, tiling, sequences, torch_order=False)
        mailboxes = DeviceArray.zeros(recurrence.mailbox_bytes, np.uint8, device)
        scratch = DeviceArray(recurrence.scratch_bytes(STEPS, rows), np.uint8, device)
        room = Room(mailboxes.pointer, scratch.pointer)
        milliseconds = []
        for _ in range(REPEATS):
            # The first launch keeps the GPU busy while the timed one is queued.
            recurrence(stream, schedule.fields, rows, room, jobs)
            timer.start(stream)
            recurrence(stream, schedule.fields, rows, room, jobs)
            milliseconds.append(timer.stop(stream))
        results.append((min(milliseconds) * 1e6 - LAUNCH_NANOSECONDS) / STEPS)
    return results


def loss_gradient(sample: Sample, prices: np.ndarray) -> np.ndarray:
    """The gradient of one sample's loss with respect to the logarithms of the prices.

    The loss has two parts. One is the regret of the rule's choice, smoothed so that every tiling has some chance of
    being chosen. The other is the squared error of the log of each predicted time, weighted towards fast tilings.
    """
    predicted = sample.counts @ prices
    regret = np.log(sample.nanoseconds / sample.nanoseconds.min())
    chance = (predicted.min() / predicted) ** SHARPNESS
    chance /= chance.sum()
    # These two are derivatives with respect to the log of each predicted time.
    of_choice = -SHARPNESS * chance * (regret - chance @ regret)
    of_error = 2 * np.log(predicted / sample.nanoseconds) * np.exp(-2 * regret) / len(regret)
    return ((ACCURACY_WEIGHT * of_error + of_choice) / predicted) @ sample.counts * prices


def fit(samples: list[Sample], prefixes: tuple[str, ...]) -> dict[str, float]:
    """Prices that make the fastest tiling look cheapest, and that predict the times of those near it.

    It runs Adam, without bias correction, on the logarithms of the prices, starting from the present ones. Only the
    terms whose names start with one of the `prefixes` change.
    """
    is_free = np.array([name.startswith(prefixes) for name in cost.NANOSECONDS])
    lowest_logs = np.log([LOWEST_PRICES.get(name, LOWEST_PRICE) for name in cost.NANOSECONDS])
    logs = np.log(np.maximum(list(cost.NANOSECONDS.values()), LOWEST_PRICE))
    mean = np.zeros_like(logs)
    mean_square = np.zeros_like(logs)
    for _ in range(ITERATIONS):
        prices = np.exp(logs)
        gradient = is_free * sum(loss_gradient(sample, prices) for sample in samples)
        mean = 0.9 * mean + 0.1 * gradient
        mean_square = 0.99 * mean_square + 0.01 * gradient**2
        logs = np.maximum(logs - LEARNING_RATE * mean / (np.sqrt(mean_square) + 1e-9), lowest_logs)
    return dict(zip(cost.NANOSECONDS, np.exp(logs).round(2).tolist(), strict=True))


def slowdown(sample: Sample, prices: dict[str, float]) -> float:
    """The time of the tiling that these prices choose, over the time of the fastest."""
    chosen = np.argmin(sample.counts @ list(prices.values()))
    return sample.nanoseconds[chosen] / sample.nanoseconds.min()


def append_timings(path: Path, tools: Tools, cases: list[Case]) -> None:
    """Each line is JSON: [tiling, sequences, chip, nanoseconds]."""
    chip = tools.kernels.chip
    with path.open("a") as file:
        for case in cases:
            tilings = worth_timing(case, chip)
            if not tilings:
                continue
            for tiling, nanoseconds in zip(tilings, measure(tools, case, tilings), strict=True):
                print(json.dumps([tiling, case.sequences, chip, nanoseconds]), file=file, flush=True)


def read_timings(path: Path) -> Timings:
    timings: Timings = defaultdict(dict)
    if not path.exists():
        return timings
    for line in path.read_text().splitlines():
        tiling_fields, sequences, chip_fields, nanoseconds = json.loads(line)
        sweep_fields, *other_fields = tiling_fields
        kind = Tiling if other_fields[0] in EXCHANGES else BulkTiling
        tiling = kind(Sweep(*sweep_fields), *other_fields)
        architecture, multiprocessors, shared_bytes, clusters = chip_fields
        chip = Chip(architecture, multiprocessors, shared_bytes, tuple(clusters))
        timings[Case(tiling.sweep, sequences), chip][tiling] = nanoseconds
    return timings


def samples_of(timings: Timings) -> list[Sample]:
    samples = []
    for (case, chip), timed in timings.items():
        counts = []
        for tiling in timed:
            terms = cost.terms(tiling, case.sequences, chip)
            counts.append([terms.get(name, 0) for name in cost.NANOSECONDS])
        samples.append(Sample(np.array(counts, float), np.array(list(timed.values()))))
    return samples


def cases_in(shapes: tuple[Path, ...]) -> list[Case]:
    """The distinct forward and backward sweeps of the commands in those files."""
    cases = []
    for path in shapes:
        for line in map(str.strip, path.read_text().splitlines()):
            if not line or line.startswith("#"):
                continue
            problem = parse(line).problem
            if problem.network.dtype == "bfloat16":
                continue  # it costs the same as fp16
            for backward in False, True:
                sweep = Sweep.of(problem.network, backward)
                cases.append(Case(sweep, problem.batch.size))
                if sweep.directions == 1 and 1 < problem.network.num_layers <= MOST_WAVE_LAYERS:
                    cases.append(Case(sweep._replace(layers=problem.network.num_layers), problem.batch.size))
    return list(dict.fromkeys(cases))


@click.command(help=__doc__)
@click.argument("timings", type=click.Path(dir_okay=False, path_type=Path))
@click.argument("shapes", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--only", multiple=True, default=[""], metavar="PREFIX", help="Fit only the terms whose names start so.")
def main(timings: Path, shapes: tuple[Path, ...], only: tuple[str, ...]) -> None:
    if shapes:
        try:
            cases = cases_in(shapes)
            tools = Tools(0)
        except (ValueError, PymiopenError) as error:
            raise click.ClickException(str(error)) from None
        append_timings(timings, tools, cases)
    samples = samples_of(read_timings(timings))
    if not samples:
        raise click.UsageError(f"{timings} has no timings; name some SHAPES")

    fitted = fit(samples, only)
    click.echo(f"NANOSECONDS = {json.dumps(fitted, indent=4)}")
    tilings = sum(len(sample.nanoseconds) for sample in samples)
    click.echo(f"{tilings} tilings of {len(samples)} cases. The choice over the best:")
    for title, prices in ("now", cost.NANOSECONDS), ("with these prices", fitted):
        ratios = [slowdown(sample, prices) for sample in samples]
        geometric_mean = math.prod(ratios) ** (1 / len(ratios))
        click.echo(f"  {title}: {geometric_mean:.3f}, and at worst {max(ratios):.2f}")


if __name__ == "__main__":
    main()
