#!/usr/bin/env python3
"""Print the microseconds that Python adds to a repeated call on the miopen back end.

The library's pass functions are swapped for a C function that does nothing, with the same arguments, so the figures
include ctypes and nothing of MIOpen. That makes them the same on a GPU and on the host rig.
"""

import ctypes
import ctypes.util
import sys
from functools import partial
from typing import Any

import pymiopen
from pymiopen import backends
from pymiopen.driver.bench import Bench
from pymiopen.libraries.miopen import Library
from pymiopen.ops.catalog import parse
from pymiopen.ops.rnn.data import generate_inputs
from timing import median_seconds, print_table

ROUNDS = 20_000
BATCH = 4
WIDTH = 32
LIBM = ctypes.CDLL(ctypes.util.find_library("m"))


class IdlePasses(ctypes.CDLL):
    """libMIOpen, with a function that does nothing in place of each RNN pass."""

    def __getitem__(self, name: str) -> Any:
        if name.startswith("miopenRNN"):
            return LIBM["fegetround"]  # returns 0, which is success
        return super().__getitem__(name)


def make_passes_idle() -> None:
    """The passes are bound through `Library.prepare`, so that is what is replaced."""
    library = pymiopen.load_library()
    library.prepare = Library(IdlePasses(library.path), library.found_by).prepare


def microseconds(backend: backends.Backend, rnn: pymiopen.RNN, subcommand: str, steps: int) -> list[float]:
    """Of each pass of a plan, and then of a whole call of `rnn`."""
    problem = parse(f"{subcommand} -m lstm -b 1 -n {BATCH} -W {WIDTH} -H {WIDTH} -k {steps}").problem
    bench = Bench(backend, problem, generate_inputs(problem, 0, {}))
    passes = {
        "forward": partial(bench.plan.forward, bench.call),
        "backward data": partial(bench.plan.backward_data, bench.call),
        "backward weights": partial(bench.plan.backward_weights, bench.call),
    }
    x = bench.call.tensors["x"].view((steps, BATCH, WIDTH))
    lengths = [steps] * BATCH if problem.sequence_api else None
    seconds = median_seconds(passes, ROUNDS)
    seconds |= median_seconds({"RNN call": partial(rnn, x, lengths=lengths)}, ROUNDS)
    return [value * 1e6 for value in seconds.values()]


def main() -> None:
    backend = backends.open_backend("miopen")
    make_passes_idle()
    rnn = pymiopen.RNN("lstm", WIDTH, WIDTH, backend="miopen")
    rows = [["", "forward", "backward data", "backward weights", "RNN call"]]
    for subcommand in "rnn", "rnn_seq":
        for steps in 1, 100, 10_000:
            figures = microseconds(backend, rnn, subcommand, steps)
            rows.append([f"{subcommand} -k {steps}", *(f"{figure:.1f}" for figure in figures)])
    print_table(rows)


if __name__ == "__main__":
    try:
        main()
    except pymiopen.PymiopenError as error:
        sys.exit(f"overhead.py: {error}")
