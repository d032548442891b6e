#!/usr/bin/env python3
"""Time many tilings of the cuda back end for each shape of some files, and price the terms of its cost rule.

The timings are added to TIMINGS, and the fit takes all that are there. With no SHAPES it needs no GPU. It prints the
prices for cost.py, and how much slower than the best timed tiling the rule's choice is. New prices favour tilings that
have not been timed, so repeat until that figure settles.
"""

import itertools
import json
import math
from collections import defaultdict
from pathlib import Path

import click
import numpy as np

from pymiopen import DeviceArray, PymiopenError
from pymiopen.backends.cuda import cost
from pymiopen.backends.cuda.choice import candidates
from pymiopen.backends.cuda.launch import recurrence_source
from pymiopen.backends.cuda.recurrence import Recurrence
from pymiopen.backends.cuda.schedule import Schedule
from pymiopen.backends.cuda.tiling import EXCHANGES, SAVED, Chip, Sweep, Tiling
from pymiopen.backends.cuda.tools import Tools
from pymiopen.ops.catalog import parse
from pymiopen.ops.rnn.problem import Batch

STEPS = 64
LAUNCH_NANOSECONDS = 4000  # that every tiling pays
FLOORS = {"multiply-add": 2.3}  # the hardware's rate, which batches too large to be timed this way run into
Case = tuple[Sweep, int]  # and the number of sequences
Timings = dict[tuple[Case, Chip], dict[Tiling, float]]


def worth_timing(case: Case, chip: Chip) -> list[Tiling]:
    """The rule's favourites, and the best of each other kind that is not hopeless."""
    prices = {tiling: cost.step_nanoseconds(tiling, case[1], chip) for tiling in candidates(*case, chip, EXCHANGES)}
    ranked, chosen = sorted(prices, key=prices.__getitem__), {}
    for tiling in ranked:
        for kind in ("cell_warps", "blocks", "product_threads") * (prices[tiling] < 1.4 * prices[ranked[0]]):
            chosen.setdefault((tiling.exchange, kind, getattr(tiling, kind)), tiling)
    return list(dict.fromkeys([*ranked[:8], *chosen.values()]))[:20]


def measure(tools: Tools, case: Case, tilings: list[Tiling]) -> list[float]:
    """Each tiling's nanoseconds a step, with its share of loading the weights."""
    (sweep, sequences), device = case, tools.device
    states = sequences * sweep.directions * sweep.hidden
    size = max(STEPS * states * SAVED[sweep.mode], 8 * sweep.directions * (sweep.hidden + 32) ** 2)
    values = np.random.default_rng(0).uniform(-0.02, 0.02, 1 << 16).astype(sweep.dtype)
    arrays = [DeviceArray.from_numpy(np.resize(values, size), device)]
    arrays += [DeviceArray(size, sweep.dtype, device) for _ in range(3)]
    given, first, second, small = (array.pointer for array in arrays)
    job = (given, given, given, 0, 0, small, small, first, second, small)
    job = job if sweep.backward else (given, given, given, 0, 0, first, small, small, second)
    schedule, timer, results = Schedule(Batch.uniform(sequences, STEPS), device), device.create_timer(), []
    tools.kernels.load(map(recurrence_source, tilings))
    for tiling in tilings:
        recurrence, times = Recurrence(tools.kernels, tiling, sequences), []
        mailboxes = DeviceArray.zeros(recurrence.mailbox_bytes, np.uint8, device)
        for _ in range(3):
            recurrence(0, schedule, mailboxes.pointer, *job)  # keeps the GPU busy while the next is queued
            timer.start(0)
            recurrence(0, schedule, mailboxes.pointer, *job)
            times.append(timer.stop(0))
        results.append((min(times) * 1e6 - LAUNCH_NANOSECONDS) / STEPS)
    return results


def fit(counts: list[np.ndarray], times: list[np.ndarray]) -> np.ndarray:
    """Prices that make the fastest tiling look cheapest, and that predict the times of those near it."""
    floors = np.log([FLOORS.get(name, 0.1) for name in cost.NANOSECONDS])
    logs = np.log(np.maximum(list(cost.NANOSECONDS.values()), 0.1))
    speed, spread = np.zeros_like(logs), np.zeros_like(logs)
    for _ in range(1500):
        gradient = np.zeros_like(logs)
        for matrix, measured in zip(counts, times, strict=True):
            predicted = matrix @ np.exp(logs)
            chance, loss = (predicted.min() / predicted) ** 25, np.log(measured / measured.min())
            chance /= chance.sum()
            slope = 4 * np.log(predicted / measured) * np.exp(-2 * loss) / len(loss)
            slope -= 25 * chance * (loss - chance @ loss)
            gradient += (slope / predicted) @ matrix * np.exp(logs)
        speed, spread = 0.9 * speed + 0.1 * gradient, 0.99 * spread + 0.01 * gradient**2
        logs = np.maximum(logs - 0.01 * speed / (np.sqrt(spread) + 1e-9), floors)
    return np.exp(logs)


def read(path: Path) -> Timings:
    timings: Timings = defaultdict(dict)
    for (sweep, *rest), sequences, (*sizes, clusters), nanoseconds in map(json.loads, path.read_text().splitlines()):
        tiling = Tiling(Sweep(*sweep), *rest)
        timings[(tiling.sweep, sequences), Chip(*sizes, tuple(clusters))][tiling] = nanoseconds
    return timings


def cases_in(shapes: tuple[Path, ...]) -> list[Case]:
    lines = [
        line for path in shapes for line in map(str.strip, path.read_text().splitlines()) if line and line[0] != "#"
    ]
    cases = (
        (Sweep.of(problem.network, backward), problem.batch.size)
        for problem, backward in itertools.product((parse(line).problem for line in lines), (False, True))
        if problem.network.dtype != "bfloat16"  # it costs what fp16 does
    )
    return list(dict.fromkeys(cases))


@click.command(help=__doc__)
@click.argument("timings", type=click.Path(dir_okay=False, path_type=Path))
@click.argument("shapes", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
def main(timings: Path, shapes: tuple[Path, ...]) -> None:
    try:
        cases, tools = cases_in(shapes), Tools(0) if shapes else None
    except (ValueError, PymiopenError) as error:
        raise click.ClickException(str(error)) from None
    with timings.open("a") as file:
        for case in cases:
            if tilings := worth_timing(case, chip := tools.kernels.chip):
                for tiling, nanoseconds in zip(tilings, measure(tools, case, tilings), strict=True):
                    print(json.dumps([tiling, case[1], chip, nanoseconds]), file=file, flush=True)
    if not (known := read(timings)):
        raise click.UsageError(f"{timings} has no timings; name some SHAPES")
    counts = [
        np.array([[cost.terms(t, case[1], chip).get(name, 0) for name in cost.NANOSECONDS] for t in timed], float)
        for (case, chip), timed in known.items()
    ]
    times = [np.array(list(timed.values())) for timed in known.values()]
    prices = dict(zip(cost.NANOSECONDS, fit(counts, times).round(1).tolist(), strict=True))
    click.echo(f"NANOSECONDS = {json.dumps(prices, indent=4)}")
    click.echo(f"{sum(map(len, times))} tilings of {len(times)} cases. The choice over the best:")
    for title, table in ("now", cost.NANOSECONDS), ("with these prices", prices):
        ratios = [t[np.argmin(c @ list(table.values()))] / t.min() for c, t in zip(counts, times, strict=True)]
        click.echo(f"  {title}: {math.prod(ratios) ** (1 / len(ratios)):.3f}, and at worst {max(ratios):.2f}")


if __name__ == "__main__":
    main()
