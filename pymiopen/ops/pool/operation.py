"""Pooling as an Operation."""

import math
from dataclasses import replace

from pymiopen.ops.base import Operation, Pass
from pymiopen.ops.pool import command, family, faults, reference
from pymiopen.ops.pool.flags import INPUTS
from pymiopen.ops.pool.problem import INDEX_BITS, PoolProblem
from pymiopen.ops.search import Search
from pymiopen.support.types import Array, Arrays

_UNIT_VARIANCE = math.sqrt(3)  # values spread evenly up to this have it
_LARGEST_DY_SCALE = 1000
_FLOPS_A_VALUE = 1000  # a matrix product does about this many while the reference handles one value


def _flattened(problem: PoolProblem) -> PoolProblem:
    """Without its depth."""
    return replace(
        problem,
        image=problem.image[-2:],
        window=problem.window[-2:],
        padding=problem.padding[-2:],
        stride=problem.stride[-2:],
        extra_output=problem.extra_output[-2:],
    )


def _sweep(search: Search[PoolProblem]) -> None:
    """The type and the mode never change: another one would run other code, with other faults."""
    search.change(passes=Pass.FORWARD)
    search.change(channels_last=False)
    search.change(extra_output=(0,) * len(search.best.image))
    search.take(_flattened, search.best)
    for field in "batch", "channels", "image", "window", "stride":
        search.lower_field(field)
    search.lower_field("padding", least=0)
    search.change(image_indices=False)
    search.change(index_bits=INDEX_BITS[0])


class PoolOperation(Operation[PoolProblem]):
    inputs = INPUTS
    outputs = ("y", "dx")
    self_test = ("pool --input 2x3x8x8 -y 3 -x 3 -p 1 -q 1 -v 2 -u 2 -i 1",)

    from_flags = staticmethod(command.from_flags)
    canonical = staticmethod(command.canonical)
    for_driver = staticmethod(command.for_driver)
    driver_caveats = staticmethod(faults.driver_caveats)
    known_faults = staticmethod(faults.known_faults)
    label = staticmethod(command.label)
    layer = staticmethod(family.layer)
    evaluate = staticmethod(reference.evaluate)

    def logged(self, problem: PoolProblem, step: Pass, seed: int) -> str:
        return f"Command [Pooling_logging_cmd] ./bin/MIOpenDriver {command.logged(problem, step)}"

    def shrink(self, search: Search[PoolProblem]) -> None:
        search.repeat(_sweep)

    def value_range(self, problem: PoolProblem, name: str) -> tuple[float, float]:
        if problem.mode == "max" and name == "x":
            return -3.5, 0.5  # many maxima are negative, so padding that counts as zero shows
        if problem.mode == "max":
            return 0.25, 2  # no gradient is so small that it could go astray unseen
        if name == "x":
            return -_UNIT_VARIANCE, _UNIT_VARIANCE
        # Divided by a large window's size, dy must not underflow fp16.
        largest = _UNIT_VARIANCE * min(math.sqrt(math.prod(problem.window)), _LARGEST_DY_SCALE)
        return -largest, largest

    def reference_cost(self, problem: PoolProblem) -> int:
        return _FLOPS_A_VALUE * problem.tensors["x"].size

    def evident_choices(self, problem: PoolProblem, outputs: Arrays) -> dict[str, Array]:
        """`evaluate` reads off dx which of a window's equal maxima got its gradient."""
        return {"dx": outputs["dx"]} if "dx" in outputs else {}
