"""Comparing a back end's outputs with the float64 reference."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from pymiopen.devices.array import Array
from pymiopen.ops.rnn.problem import Pass, Problem
from pymiopen.ops.rnn.reference import Evaluation, ReluRule, Tanh
from pymiopen.ops.rnn.weights import blocks

TOLERANCES = {"float32": 1e-4, "float16": 1e-2, "bfloat16": 6e-2}
_ROUNDING = {"float32": 2.0**-24, "float16": 2.0**-11, "bfloat16": 2.0**-8}
_SMALLEST_NORMAL = {"float32": 2.0**-126, "float16": 2.0**-14, "bfloat16": 2.0**-126}
_LARGEST = {"float32": 3.4e38, "float16": 65504, "bfloat16": 3.39e38}
_ROW_FACTOR = 4  # the worst of many rows strays further than their mean
_NUDGE = 4  # rounding errors: a back end rounds at every step, and the probe moves the weights once
_EXCUSE_FACTOR = 2
_NEIGHBOURHOOD = 64  # values
_FAINTEST = 0.01  # of a tensor's typical row


@dataclass
class Observation:
    """What one run of the passes gave. `masks` and `gates` come from the plan's two inspection methods."""

    outputs: dict[str, Array]
    masks: Array | None = None
    gates: Array | None = None


@dataclass
class Verdict:
    status: str  # ok, mismatch or unverified
    errors: dict[str, float] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)  # for each tensor that failed, why
    message: str = ""


def tolerance_of(problem: Problem, name: str) -> float:
    """`dw` is a sum over all rows, which a library may keep in the data's own type, as MIOpen's fp16 GRU does.

    The rounding errors of such a sum grow with the root of its length. The cap keeps a missing term visible.
    """
    dtype = problem.network.dtype
    summed = min(_ROUNDING[dtype] * math.sqrt(problem.batch.rows) / 4, max(TOLERANCES.values()))
    return max(TOLERANCES[dtype], float(f"{summed:.1e}") if name == "dw" else 0)


def evaluate(
    problem: Problem,
    inputs: Mapping[str, Array],
    masks: Array | None = None,
    relu: ReluRule | None = None,
    tanh: Tanh = np.tanh,
) -> dict[str, Array]:
    """The reference's outputs for the passes that the problem needs."""
    evaluation = Evaluation(problem, inputs["w"], masks, relu, tanh)
    with np.errstate(all="ignore"):
        outputs = evaluation.forward(inputs["x"], inputs.get("hx"), inputs.get("cx"))
        if Pass.BACKWARD_DATA in problem.needed_passes:
            outputs |= evaluation.backward_data(inputs["dy"], inputs.get("dhy"), inputs.get("dcy"))
        if Pass.BACKWARD_WEIGHTS in problem.needed_passes:
            outputs |= evaluation.backward_weights()
    return outputs


def _relu_rule(problem: Problem, seen: Observation, flip_unseen: bool) -> ReluRule | None:
    """ReLU's derivative jumps at zero, so a tie that rounding broke the other way changes whole gradient rows.

    Within the tolerance of zero, and only there, the reference follows the back end. Where the back end's gates
    cannot be read, `flip_unseen` takes the opposite choice at each near-tie, to learn how much it matters.
    """
    net = problem.network
    if net.mode != "relu" or problem.passes is Pass.FORWARD:
        return None
    typical = [0.0] * net.num_layers

    def rule(layer: int, rows: slice, columns: slice, z: Array) -> Array:
        typical[layer] = max(typical[layer], float(np.sqrt(np.mean(z * z))))
        if seen.gates is not None:
            return np.where(abs(z) <= TOLERANCES[net.dtype] * typical[layer], seen.gates[layer, rows, columns], z > 0)
        tied = abs(z) <= max(_NUDGE * _ROUNDING[net.dtype], 4e-6) * typical[layer]
        is_open: Array = (z > 0) ^ (tied & flip_unseen)
        return is_open

    return rule


def _parts(problem: Problem, name: str, array: Array) -> Iterator[tuple[str, Array]]:
    """A tensor as matrices of like rows. Each block of `dw` stands alone, so that large ones hide no small one."""
    if name != "dw":
        yield name, array.reshape(-1, array.shape[-1])
        return
    for block in blocks(problem.network):
        yield (
            f"dw ({block.name})",
            block.of(array).reshape(-1, block.shape[1] if block.shape[1:] else problem.network.hidden_size),
        )


def _squares(rows: Array) -> Array:
    squares: Array = np.einsum("ij,ij->i", rows, rows)
    return squares


def _typical_nearby(sizes: Array, width: int, typical: float, least: float) -> Array:
    """For each row, the mean squared size of the rows around it, between `least` and `typical`.

    In a deep network the gradients of the early steps and low layers are far smaller than the rest, and so are their
    errors.
    """
    group = -(-_NEIGHBOURHOOD // width)
    starts = np.arange(0, len(sizes), group)
    sums, counts = np.add.reduceat(sizes, starts), np.add.reduceat(sizes > 0, starts, dtype=np.int64)  # not padding
    means = np.where(counts * width >= _NEIGHBOURHOOD / 2, sums / np.maximum(counts, 1), typical)
    return np.repeat(np.clip(means, min(least, typical), typical), group)[: len(sizes)]


def _compare(problem: Problem, name: str, got: Array, expected: Array, shaken: Array | None) -> tuple[float, str]:
    """The relative L2 error, and what is wrong, if anything. `shaken` excuses what rounding alone can cause."""
    tolerance, floor = tolerance_of(problem, name), _SMALLEST_NORMAL[problem.network.dtype] ** 2
    difference = got.astype(np.float64)
    if count := np.count_nonzero(~np.isfinite(difference)):
        shared = ", and so has the reference: check the inputs" * (not np.isfinite(expected).all())
        return float("inf"), f"{name} has NaN or infinity in {count} of its {got.size} values{shared}"
    if not np.isfinite(expected).all():
        return float("inf"), f"the reference's {name} has NaN or infinite values, and the back end's has none"
    if not got.size:
        return 0.0, ""
    difference -= expected
    excuse = np.broadcast_to(0.0, got.shape) if shaken is None else _EXCUSE_FACTOR * (shaken - expected)
    mean_square = max(float(np.vdot(expected, expected)) / expected.size, floor)
    error = float(np.sqrt(np.vdot(difference, difference) / expected.size / mean_square))
    excused = 0.0 if shaken is None else float(np.sqrt(np.vdot(excuse, excuse) / expected.size / mean_square))
    if not error <= max(tolerance, excused):
        return error, f"{name} is off by {error:.1e}"
    for (label, wrong), (_, right), (_, allowed) in zip(
        *(_parts(problem, name, a) for a in (difference, expected, excuse)), strict=True
    ):
        sizes = _squares(right)
        # A row is measured against its own size, or its part's typical row if that is larger. A part of a few values
        # may cancel to nearly nothing by chance, so the whole tensor has the weight of four more.
        typical = max((sizes.sum() + 4 * mean_square) / (right.size + 4), floor) * right.shape[1]
        # Some GPUs flush subnormal numbers, so an error of that size must pass in a faint row.
        least = max(_FAINTEST**2 * typical, floor * right.shape[1] / (_ROW_FACTOR * tolerance) ** 2)
        # A row that comes from very few values may be faint by chance.
        is_local = name != "dw" and min(right.shape[1], problem.network.hidden_size) >= 4
        sizes = np.maximum(sizes, _typical_nearby(sizes, right.shape[1], typical, least) if is_local else typical)
        row_errors = np.sqrt(_squares(wrong) / sizes)
        limit = max(_ROW_FACTOR * tolerance, np.sqrt(np.max(_squares(allowed) / sizes)))
        bad = np.flatnonzero(~(row_errors <= limit))
        if bad.size:
            worst = bad[np.argmax(row_errors[bad])]
            return (
                error,
                f"row {worst} of {label} is off by {row_errors[worst]:.1e} ({bad.size} of {len(right)} rows are bad)",
            )
    return error, ""


def _compare_all(
    problem: Problem, got: Mapping[str, Array], expected: Mapping[str, Array], shaken: Mapping[str, Array]
) -> Verdict:
    verdict = Verdict("ok")
    with np.errstate(all="ignore"):
        for name in expected:
            verdict.errors[name], fault = _compare(problem, name, got[name], expected[name], shaken.get(name))
            if fault:
                verdict.status, verdict.faults[name] = "mismatch", fault
    verdict.message = "; ".join(verdict.faults.values())
    return verdict


def _check_rate(problem: Problem, masks: Array) -> str:
    """Outputs that agree with a mask prove little if the mask is not a draw at the right rate."""
    keep, count = 1 - problem.network.dropout, masks[0].size
    for kept in map(np.count_nonzero, masks):
        if abs(kept - keep * count) > 7 * math.sqrt(count * keep * (1 - keep)) + 7:
            return f"the dropout mask keeps {kept / count:.1%} of the values, not {keep:.1%}"
    return ""


def _overflowing(problem: Problem, expected: Mapping[str, Array], faults: Mapping[str, str]) -> str | None:
    """A tensor whose right values do not fit the type, if no pass before its own is wrong."""
    for step in problem.needed_passes:
        for name in problem.outputs(step):
            if _LARGEST[problem.network.dtype] < np.abs(expected[name]).max(initial=0) < math.inf:
                return name
        if faults.keys() & problem.outputs(step):
            break
    return None


def _shaken(problem: Problem, inputs: Mapping[str, Array], seen: Observation) -> dict[str, Array]:
    """The reference with weights and activations moved by rounding errors. Those swamp a saturated gate's slope."""
    random, rounding = np.random.default_rng(0), _ROUNDING[problem.network.dtype]

    def nudged(values: Array, units: int) -> Array:
        result: Array = values * (1 + random.choice([-units, units], values.shape) * rounding)
        return result

    inputs = {**inputs, "w": nudged(inputs["w"].astype(np.float64), _NUDGE)}
    relu = _relu_rule(problem, seen, flip_unseen=True)
    return evaluate(problem, inputs, seen.masks, relu, lambda z: nudged(np.tanh(z), 2))


def verify(problem: Problem, inputs: Mapping[str, Array], seen: Observation) -> Verdict:
    """Check every output of the problem's passes, at full size."""
    if problem.drops and seen.masks is None:
        # Without the mask there is no reference, but a NaN is wrong under any mask.
        verdict = _compare_all(
            problem,
            seen.outputs,
            {n: np.nan_to_num(a.astype(np.float64), posinf=0, neginf=0) for n, a in seen.outputs.items()},
            {},
        )
        if verdict.faults:
            return Verdict("mismatch", faults=verdict.faults, message=verdict.message)
        return Verdict("unverified", message="this back end's dropout mask cannot be read")
    expected = evaluate(problem, inputs, seen.masks, _relu_rule(problem, seen, flip_unseen=False))
    verdict = _compare_all(problem, seen.outputs, expected, {})
    if seen.masks is not None and (fault := _check_rate(problem, seen.masks)):
        faults = verdict.faults | {"y": fault}
        faults = {name: faults[name] for name in expected if name in faults}
        return Verdict("mismatch", verdict.errors, faults, "; ".join(faults.values()))
    if verdict.faults and (name := _overflowing(problem, expected, verdict.faults)):
        return Verdict("unverified", verdict.errors, message=f"the right {name} overflows {problem.network.dtype}")
    if verdict.status == "ok" or not np.isfinite(list(verdict.errors.values())).all():
        return verdict
    # Before blaming the back end, ask whether any back end could do better.
    if _compare_all(problem, seen.outputs, expected, _shaken(problem, inputs, seen)).faults:
        return verdict
    message = f"{verdict.message}; but on this data rounding alone can do that, so the comparison proves nothing"
    return Verdict("unverified", verdict.errors, message=message)
