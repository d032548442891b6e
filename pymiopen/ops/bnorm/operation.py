"""Batch norm as an Operation."""

import math

from pymiopen.ops.base import Operation, Pass
from pymiopen.ops.bnorm import command, data, family, faults, reference
from pymiopen.ops.bnorm.flags import EPSILON, INPUTS, MOMENTUM
from pymiopen.ops.bnorm.problem import NEW_RUNNING, SAVED, BatchNormProblem
from pymiopen.ops.search import Search
from pymiopen.support.types import Array, Arrays

_COST_OF_A_VALUE = 2000  # NumPy's matrix products do about this many flops while the reference handles one value


def _sweep(search: Search[BatchNormProblem]) -> None:
    """The type, the mode and the call never change: another one would run other code, with other faults."""
    search.change(saved=False)
    if not search.best.inference:  # without running statistics, MIOpen's inference runs the training kernels
        search.change(running=False, momentum=MOMENTUM)
    search.change(momentum=MOMENTUM)
    search.change(epsilon=EPSILON)
    search.change(channels_last=False)
    search.change(image=search.best.image[-2:])
    for field in "batch", "channels", "image":
        search.lower_field(field)


class BatchNormOperation(Operation[BatchNormProblem]):
    inputs = INPUTS
    outputs = ("y", "dx", "dscale", "dbias", *SAVED, *NEW_RUNNING)
    self_test = (
        "bnorm -n 2 -c 4 -H 4 -W 4 -m 1 -F 1 -s 1 -r 1 -i 1",
        "bnorm -n 2 -c 4 -H 4 -W 4 -m 1 -b 1 -s 1 -i 1",
    )

    from_flags = staticmethod(command.from_flags)
    canonical = staticmethod(command.canonical)
    for_driver = staticmethod(command.for_driver)
    driver_caveats = staticmethod(command.driver_caveats)
    label = staticmethod(command.label)
    layer = staticmethod(family.layer)
    known_faults = staticmethod(faults.known_faults)
    value_range = staticmethod(data.parameter_range)
    evaluate = staticmethod(reference.evaluate)

    def logged(self, problem: BatchNormProblem, step: Pass, seed: int) -> str:
        return f"Command [LogCmdBNorm] ./bin/MIOpenDriver {command.logged(problem)}"

    def shrink(self, search: Search[BatchNormProblem]) -> None:
        search.repeat(_sweep)

    def generate(self, problem: BatchNormProblem, seed: int, given: Arrays) -> dict[str, Array]:
        images: dict[str, Array] = {
            name: data.images(problem, name, [seed, INPUTS.index(name)])
            for name in ("x", "dy")
            if name in problem.needed_inputs and name not in given
        }
        inputs = super().generate(problem, seed, {**given, **images})
        if problem.is_backward and problem.saved:
            inputs |= reference.saved_statistics(problem, inputs["x"])
        return inputs

    def check_inputs(self, problem: BatchNormProblem, inputs: Arrays) -> None:
        if problem.inference and "running_var" in inputs and (inputs["running_var"] < 0).any():
            raise ValueError("running_var has negative values, and inference takes its square root")

    def why_absent(self, name: str) -> str:
        return f"{name} needs -r 1"

    def reference_cost(self, problem: BatchNormProblem) -> int:
        return _COST_OF_A_VALUE * math.prod(problem.shape)
