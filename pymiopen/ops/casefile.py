"""A case: a problem's inputs, from `--load`, `run(inputs=...)` or `RNN.save_case`."""

from collections.abc import Mapping
from typing import Any

from pymiopen.ops.base import BaseProblem
from pymiopen.ops.catalog import operation_of
from pymiopen.support.checks import converted
from pymiopen.support.npz import opened_npz
from pymiopen.support.types import Array, FilePath


def checked_inputs(problem: BaseProblem, arrays: Mapping[str, Any]) -> dict[str, Array]:
    """A case's inputs in the problem's types. Outputs are skipped, so that what `--save` wrote can be loaded."""
    operation = operation_of(problem)
    inputs = {}
    for name in arrays:
        if name in operation.outputs:
            continue
        if name not in operation.inputs:
            raise ValueError(f"there is no input named {name!r}; the inputs are {' '.join(operation.inputs)}")
        if name not in problem.tensors:
            raise ValueError(operation.why_absent(name))
        tensor = problem.tensors[name]
        inputs[name] = converted(name, arrays[name], tensor.dtype)
        if inputs[name].shape != tensor.shape:
            raise ValueError(f"{name} must have shape {tensor.shape}, not {inputs[name].shape}")
    return inputs


def load_case(path: FilePath, problem: BaseProblem) -> dict[str, Array]:
    shapes = {name: tensor.shape for name, tensor in problem.tensors.items()}
    with opened_npz(path, shapes) as arrays:
        return checked_inputs(problem, arrays)
