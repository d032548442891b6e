#!/usr/bin/env python3
"""Print the microseconds that Python adds to a repeated call on the miopen back end.

The library's pass functions are swapped for a C function that does nothing, with the same arguments, so the figures
include ctypes and nothing of MIOpen. That makes them the same on a GPU and on the host rig.
"""

import ctypes
import ctypes.util
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import pymiopen
from pymiopen import backends
from pymiopen.driver.run import Bench
from pymiopen.ops.catalog import parse
from pymiopen.ops.rnn.data import generate_inputs
from pymiopen.results.text import table

LIBM = ctypes.CDLL(ctypes.util.find_library("m"))


class IdlePasses(ctypes.CDLL):
    def __getitem__(self, name: str) -> Any:
        if name.startswith("miopenRNN"):
            return LIBM["fegetround"]  # returns 0, which is success
        return super().__getitem__(name)


def microseconds(*calls: Callable[[], object]) -> list[str]:
    """The median of each call, made in turn."""
    samples: list[list[float]] = [[] for _ in calls]
    for _ in range(20_000):
        for call, times in zip(calls, samples, strict=True):
            started = time.perf_counter()
            call()
            times.append(time.perf_counter() - started)
    return [f"{statistics.median(times) * 1e6:.1f}" for times in samples]


def main() -> None:
    backend = backends.open_backend("miopen")
    library = pymiopen.load_library()
    library._dll = IdlePasses(library.path)
    rows = [["", "forward", "backward data", "backward weights", "RNN call"]]
    rnn = pymiopen.RNN("lstm", 32, 32, backend="miopen")
    for operation in "rnn", "rnn_seq":
        for steps in 1, 100, 10_000:
            problem = parse(f"{operation} -m lstm -b 1 -k {steps}").problem
            bench = Bench(backend, problem, generate_inputs(problem, 0, {}))
            passes = bench.plan.forward, bench.plan.backward_data, bench.plan.backward_weights
            x = bench.call.x.view((steps, 4, 32))
            whole = partial(rnn, x, lengths=[steps] * 4 if problem.sequence_api else None)
            cells = microseconds(*(partial(run, bench.call) for run in passes)) + microseconds(whole)
            rows.append([f"{operation} -k {steps}", *cells])
    print("\n".join(table(rows, "<>>>>")))


if __name__ == "__main__":
    try:
        main()
    except pymiopen.PymiopenError as error:
        sys.exit(f"benchmark-overhead: {error}")
