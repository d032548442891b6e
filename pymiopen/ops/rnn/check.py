"""What verification needs to know of RNNs: the right answer, and what a back end is free to choose.

A back end reports up to three choices. Each is one `[rows, directions * H]` array a layer, with rows in packed order:

- "masks": true where dropout kept a value, for each layer but the last;
- "reverse_masks": the same for the reverse direction's input, if it has masks of its own, as in cuDNN;
- "gates": true where a ReLU network lets the gradient through, for each layer, or for the last alone.
"""

import math
from collections.abc import Iterator

import numpy as np

from pymiopen.ops.base import Pass
from pymiopen.ops.calculator import Calculator
from pymiopen.ops.draws import generator
from pymiopen.ops.pieces import Piece, Terms
from pymiopen.ops.rnn.problem import Problem
from pymiopen.ops.rnn.reference import Evaluation
from pymiopen.ops.rnn.weights import blocks
from pymiopen.support.types import Array, Arrays, Shape

_MOST_DEVIATIONS = 7  # of a mask's count of kept values from its mean
_RANDOM_MASKS = 2
_FLOPS_A_STEP = 2_000_000  # NumPy could do about as many in the time that Python takes for a step's calls


def evaluate(
    problem: Problem, inputs: Arrays, choices: Arrays, passes: Pass, calculator: Calculator
) -> Iterator[Piece | Terms]:
    evaluation = Evaluation(problem, inputs, choices, calculator)
    training = passes is not Pass.FORWARD
    yield from evaluation.forward(training)
    if training:
        yield from evaluation.backward(inputs, with_weights=Pass.BACKWARD_WEIGHTS in passes)


def reference_cost(problem: Problem) -> int:
    net = problem.network
    steps = problem.batch.longest * net.num_layers * net.directions
    return len(problem.needed_passes) * (problem.flops + _FLOPS_A_STEP * steps)


def input_parts(problem: Problem, name: str, array: Array) -> Iterator[tuple[str, Array]]:
    if name == "w":
        for block in blocks(problem.network):
            yield f"w ({block.name})", block.of(array)
    elif name in ("x", "dy") and array.ndim == 3:
        without_padding = array.copy()
        without_padding[problem.batch.is_padding] = 0
        yield name, without_padding
    else:
        yield name, array


def choice_shapes(problem: Problem) -> dict[str, Shape]:
    net = problem.network
    shapes: dict[str, Shape] = {}
    if problem.drops:
        shapes["masks"] = (net.num_layers - 1, problem.batch.rows, net.output_size)
        if net.bidirectional:
            shapes["reverse_masks"] = shapes["masks"]
    if net.mode == "relu" and problem.passes is not Pass.FORWARD:
        shapes["gates"] = (net.num_layers, problem.batch.rows, net.output_size)
    return shapes


def evident_choices(problem: Problem, outputs: Arrays) -> dict[str, Array]:
    """The last layer's ReLU gates are open where `y` is positive."""
    if "gates" not in choice_shapes(problem) or "y" not in outputs:
        return {}
    return {"gates": problem.batch.pack(outputs["y"] > 0)[np.newaxis]}


def missing_choice(problem: Problem, choices: Arrays) -> str | None:
    return "dropout mask (`masks`)" if problem.drops and "masks" not in choices else None


def stand_in_choices(problem: Problem) -> Iterator[dict[str, Array]]:
    """Masks that keep every value, and random ones, under which terms that cancel may no longer do so."""
    shape = choice_shapes(problem)["masks"]
    yield {"masks": np.ones(shape, bool)}
    for seed in range(_RANDOM_MASKS):
        yield {"masks": generator(seed).random(shape, np.float32) >= problem.network.dropout}


def judging_caveats(problem: Problem, choices: Arrays) -> list[str]:
    if "gates" not in choice_shapes(problem) or "gates" in choices or problem.network.num_layers == 1:
        return []
    return ["without `gates`, a small fault in the gradients of a ReLU network's lower layers may pass for rounding"]


def choice_faults(problem: Problem, choices: Arrays) -> dict[str, str]:
    """Outputs that agree with a mask prove little unless the mask was drawn at the right rate."""
    share = 1 - problem.network.dropout
    for mask in [*choices.get("masks", ()), *choices.get("reverse_masks", ())]:
        kept = np.count_nonzero(mask)
        deviation = math.sqrt(mask.size * share * (1 - share))
        if abs(kept - share * mask.size) > _MOST_DEVIATIONS * (deviation + 1):
            return {"y": f"the dropout mask keeps {kept / mask.size:.1%} of the values, not {share:.1%}"}
    return {}
