"""A case is a problem's inputs, from `--load`, `run(inputs=...)` or `RNN.save_case`. A recording adds outputs."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pymiopen.ops.base import BaseProblem
from pymiopen.ops.catalog import canonical, operation_of, parse
from pymiopen.ops.settings import Settings
from pymiopen.support.checks import converted
from pymiopen.support.npz import opened_npz, save_npz
from pymiopen.support.types import Array, FilePath, Shape

_SAVED_BY = "pymiopen "


def checked_inputs(problem: BaseProblem, arrays: Mapping[str, Any]) -> dict[str, Array]:
    """A case's inputs in the problem's types. Outputs are skipped, so that what `--save` wrote can be loaded."""
    operation = operation_of(problem)
    inputs = {}
    for name in arrays:
        if name in operation.outputs or name in operation.choices:
            continue
        if name not in operation.inputs:
            raise ValueError(f"there is no input named {name!r}; the inputs are {' '.join(operation.inputs)}")
        if name not in problem.tensors:
            raise ValueError(operation.why_absent(name))
        tensor = problem.tensors[name]
        inputs[name] = converted(name, arrays[name], tensor.dtype)
        if inputs[name].shape != tensor.shape:
            raise ValueError(f"{name} must have shape {tensor.shape}, not {inputs[name].shape}")
    operation.check_inputs(problem, inputs)
    return inputs


def _shapes(problem: BaseProblem) -> dict[str, Shape]:
    shapes = {name: tensor.shape for name, tensor in problem.tensors.items()}
    return shapes | operation_of(problem).choice_shapes(problem)


def load_case(path: FilePath, problem: BaseProblem) -> dict[str, Array]:
    with opened_npz(path, _shapes(problem)) as arrays:
        return checked_inputs(problem, arrays)


class Recording(NamedTuple):
    inputs: dict[str, Array]
    outputs: dict[str, Array]
    choices: dict[str, Array]
    unasked: tuple[str, ...] = ()  # outputs that were there too, but that the problem does not compute


def _recorded(name: str, value: Any, shape: Shape) -> Array:
    """It keeps its type: narrowing an output could round its error away."""
    array = np.ascontiguousarray(value)
    if array.dtype.kind not in "fiub" and array.dtype.name != "bfloat16":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
    return array


def checked_recording(problem: BaseProblem, arrays: Mapping[str, Any], is_partial: bool = False) -> Recording:
    """No input is made up, since any guess would make right outputs look wrong.

    A partial recording may lack its choices, and all its outputs.
    """
    inputs = checked_inputs(problem, arrays)
    shapes = _shapes(problem)
    wanted = problem.needed_outputs
    outputs = {name: _recorded(name, arrays[name], shapes[name]) for name in wanted if name in arrays}
    if not outputs and not is_partial:
        raise ValueError(f"there is nothing to judge: none of {' '.join(wanted)} is there")
    for name, array in outputs.items():
        if array.itemsize < problem.tensors[name].dtype.itemsize:
            raise ValueError(f"{name} is {array.dtype}, which is too coarse for a {problem.dtype} command")
    needed = {
        name for output in (wanted if is_partial else outputs) for name in problem.inputs(problem.pass_of(output))
    }
    if missing := [name for name in problem.tensors if name in needed and name not in inputs]:
        raise ValueError(
            f"a verdict needs every input, and it lacks {' '.join(missing)}; store zeros where a call had none"
        )
    operation = operation_of(problem)
    choices = {}
    for name, shape in operation.choice_shapes(problem).items():
        if name in arrays:
            choices[name] = operation.recorded_choice(problem, name, _recorded(name, arrays[name], shape))
    if not is_partial and (missing_choice := operation.missing_choice(problem, choices)):
        raise ValueError(f"a verdict needs the {missing_choice}, and the recording lacks it")
    read = [name for name, tensor in problem.tensors.items() if not tensor.written_by]
    unasked = tuple(name for name in operation.outputs if name in arrays and name not in (*wanted, *read))
    return Recording(inputs, outputs, choices, unasked)


def _what_is_computed(problem: Any) -> dict[str, object]:
    fields = (field.name for field in dataclasses.fields(problem))
    return {name: getattr(problem, name) for name in fields if name not in problem.only_how}


def _check_command(saved_by: str, problem: BaseProblem) -> None:
    """Under another command, right outputs would look wrong. Only how it is run may differ."""
    other = parse(saved_by)
    if _what_is_computed(other.problem) != _what_is_computed(problem):
        raise ValueError(f"another command saved it, so judge it with that: {canonical(other.problem, other.settings)}")


def load_recording(path: FilePath, problem: BaseProblem, is_partial: bool = False) -> Recording:
    with opened_npz(path, _shapes(problem)) as arrays:
        if arrays.comment.startswith(_SAVED_BY):
            _check_command(arrays.comment.removeprefix(_SAVED_BY), problem)
        return checked_recording(problem, arrays, is_partial)


def save_recording(path: FilePath, problem: BaseProblem, recording: Recording, settings: Settings = ()) -> None:
    """The command goes into the zip file's comment, where NumPy does not see it."""
    arrays = recording.inputs | recording.outputs
    for name, choice in recording.choices.items():
        arrays[name] = choice.view(np.uint8) if choice.dtype == bool else choice
    save_npz(path, arrays, _SAVED_BY + canonical(problem, settings))
