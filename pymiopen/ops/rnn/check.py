"""What verification needs to know of RNNs: the reference's outputs, tolerances, and the parts of each tensor.

A back end reports up to two choices. Each is one `[rows, directions * H]` array a layer, with rows in packed order:

- "masks": true where dropout kept a value, for each layer but the last;
- "gates": true where a ReLU network lets the gradient through.
"""

import math
from collections.abc import Iterator

import numpy as np

from pymiopen.ops.base import TOLERANCES, Part, Pass
from pymiopen.ops.rnn.problem import Problem
from pymiopen.ops.rnn.reference import Evaluation, ReluRule, Tanh
from pymiopen.ops.rnn.weights import blocks
from pymiopen.support.types import FLOAT_FORMATS, Array, Arrays

# In units of one rounding error. A back end rounds at every step, while the weights are disturbed only once.
_WEIGHT_NOISE = 4
_ACTIVATION_NOISE = 2
_NARROWEST_TIE = 4e-6  # relative to a typical pre-activation
_MOST_DEVIATIONS = 7  # of a mask's count of kept values from its mean


def tolerance(problem: Problem, name: str) -> float:
    """`dw` is a sum over all rows, which a library may keep in the data's own type, as MIOpen's fp16 GRU does.

    The rounding error of such a sum grows with the root of its length. It is capped, so that a missing term shows.
    """
    if name != "dw":
        return TOLERANCES[problem.dtype]
    of_the_sum = FLOAT_FORMATS[problem.dtype].rounding * math.sqrt(problem.batch.rows) / 4
    capped = min(of_the_sum, max(TOLERANCES.values()))
    return max(TOLERANCES[problem.dtype], float(f"{capped:.1e}"))


def parts(problem: Problem, name: str, array: Array) -> Iterator[Part]:
    hidden = problem.network.hidden_size
    if name != "dw":
        # A row that has few values, or comes from few, may be small by chance.
        width = array.shape[-1]
        yield Part(name, array.reshape(-1, width), varies_smoothly=min(width, hidden) >= 4)
        return
    # Each block stands alone, so that the large ones cannot hide an error in a small one.
    for block in blocks(problem.network):
        width = hidden if block.is_bias else block.shape[1]
        yield Part(f"dw ({block.name})", block.of(array).reshape(-1, width))


def _relu_rule(problem: Problem, gates: Array | None, flip_ties: bool) -> ReluRule | None:
    """ReLU's derivative jumps at zero, so a near-tie that rounding broke the other way changes whole gradient rows.

    Within the tolerance of zero, and only there, the reference follows the back end's `gates`. Without those,
    `flip_ties` takes the opposite side at each near-tie, to show how much the ties matter.
    """
    net = problem.network
    if net.mode != "relu" or problem.passes is Pass.FORWARD:
        return None
    typical = [0.0] * net.num_layers  # the largest root mean square of a step so far
    tie_width = max(_WEIGHT_NOISE * FLOAT_FORMATS[net.dtype].rounding, _NARROWEST_TIE)

    def rule(layer: int, rows: slice, columns: slice, z: Array) -> Array:
        typical[layer] = max(typical[layer], float(np.sqrt(np.mean(z * z))))
        if gates is not None:
            return np.where(abs(z) <= TOLERANCES[net.dtype] * typical[layer], gates[layer, rows, columns], z > 0)
        is_open: Array = z > 0
        if flip_ties:
            is_open ^= abs(z) <= tie_width * typical[layer]
        return is_open

    return rule


def _outputs(
    problem: Problem, inputs: Arrays, masks: Array | None, relu: ReluRule | None, tanh: Tanh = np.tanh
) -> dict[str, Array]:
    evaluation = Evaluation(problem, inputs["w"], masks, relu, tanh)
    with np.errstate(all="ignore"):
        outputs = evaluation.forward(inputs["x"], inputs.get("hx"), inputs.get("cx"))
        if Pass.BACKWARD_DATA in problem.needed_passes:
            outputs |= evaluation.backward_data(inputs["dy"], inputs.get("dhy"), inputs.get("dcy"))
        if Pass.BACKWARD_WEIGHTS in problem.needed_passes:
            outputs |= evaluation.backward_weights()
    return outputs


def evaluate(problem: Problem, inputs: Arrays, choices: Arrays) -> dict[str, Array]:
    relu = _relu_rule(problem, choices.get("gates"), flip_ties=False)
    return _outputs(problem, inputs, choices.get("masks"), relu)


def evaluate_with_rounding(problem: Problem, inputs: Arrays, choices: Arrays) -> dict[str, Array]:
    """The activations are disturbed too: a saturated gate's derivative is tiny, so rounding changes it greatly."""
    random = np.random.default_rng(0)
    rounding = FLOAT_FORMATS[problem.dtype].rounding

    def disturbed(values: Array, units: int) -> Array:
        result: Array = values * (1 + random.choice([-units, units], values.shape) * rounding)
        return result

    def noisy_tanh(z: Array) -> Array:
        return disturbed(np.tanh(z), _ACTIVATION_NOISE)

    inputs = {**inputs, "w": disturbed(inputs["w"].astype(np.float64), _WEIGHT_NOISE)}
    relu = _relu_rule(problem, choices.get("gates"), flip_ties=True)
    return _outputs(problem, inputs, choices.get("masks"), relu, noisy_tanh)


def missing_choice(problem: Problem, choices: Arrays) -> str | None:
    return "dropout mask" if problem.drops and "masks" not in choices else None


def choice_faults(problem: Problem, choices: Arrays) -> dict[str, str]:
    """Outputs that agree with a mask prove little unless the mask was drawn at the right rate."""
    share = 1 - problem.network.dropout
    for mask in choices.get("masks", ()):
        kept = np.count_nonzero(mask)
        deviation = math.sqrt(mask.size * share * (1 - share))
        if abs(kept - share * mask.size) > _MOST_DEVIATIONS * (deviation + 1):
            return {"y": f"the dropout mask keeps {kept / mask.size:.1%} of the values, not {share:.1%}"}
    return {}
