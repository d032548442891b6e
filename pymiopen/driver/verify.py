"""The verdict on a back end's outputs, from comparing them with the operation's float64 reference."""

import math
from dataclasses import dataclass, field

import numpy as np

from pymiopen.driver.bench import Observation
from pymiopen.driver.distance import distance, non_finite_fault
from pymiopen.ops.base import BaseProblem
from pymiopen.ops.catalog import operation_of
from pymiopen.results.record import Status
from pymiopen.support.types import FLOAT_FORMATS, Arrays


@dataclass
class Verdict:
    status: Status  # OK, MISMATCH or UNVERIFIED
    errors: dict[str, float] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)  # for each tensor that failed, why
    message: str = ""


def _verdict_of(errors: dict[str, float], faults: dict[str, str]) -> Verdict:
    return Verdict(Status.MISMATCH if faults else Status.OK, errors, faults, "; ".join(faults.values()))


def _compare(problem: BaseProblem, got: Arrays, expected: Arrays, disturbed: Arrays) -> Verdict:
    errors, faults = {}, {}
    with np.errstate(all="ignore"):
        for name in expected:
            errors[name], fault = distance(problem, name, got[name], expected[name], disturbed.get(name))
            if fault:
                faults[name] = fault
    return _verdict_of(errors, faults)


def _without_reference(outputs: Arrays, missing_choice: str) -> Verdict:
    """A NaN is wrong whatever the back end chose."""
    faults = {name: fault for name, array in outputs.items() if (fault := non_finite_fault(name, array))}
    if faults:
        return _verdict_of({}, faults)
    return Verdict(Status.UNVERIFIED, message=f"this back end's {missing_choice} cannot be read")


def _overflowing(problem: BaseProblem, expected: Arrays, faults: dict[str, str]) -> str | None:
    """A tensor whose right values do not fit the type, if no pass before its own is wrong."""
    for step in problem.needed_passes:
        for name in problem.outputs(step):
            if FLOAT_FORMATS[problem.dtype].largest < np.abs(expected[name]).max(initial=0) < math.inf:
                return name
        if faults.keys() & problem.outputs(step):
            break
    return None


def verify(problem: BaseProblem, inputs: Arrays, seen: Observation) -> Verdict:
    """Check every output of the problem's passes, at full size."""
    operation = operation_of(problem)
    if missing := operation.missing_choice(problem, seen.choices):
        return _without_reference(seen.outputs, missing)
    expected = operation.evaluate(problem, inputs, seen.choices)
    verdict = _compare(problem, seen.outputs, expected, {})
    if choice_faults := operation.choice_faults(problem, seen.choices):
        faults = verdict.faults | choice_faults
        return _verdict_of(verdict.errors, {name: faults[name] for name in expected if name in faults})
    if verdict.status is Status.OK:
        return verdict
    if name := _overflowing(problem, expected, verdict.faults):
        return Verdict(Status.UNVERIFIED, verdict.errors, message=f"the right {name} overflows {problem.dtype}")
    if not all(map(math.isfinite, verdict.errors.values())):
        return verdict
    # Before blaming the back end, ask whether any back end could do better.
    disturbed = operation.evaluate_with_rounding(problem, inputs, seen.choices)
    if _compare(problem, seen.outputs, expected, disturbed).faults:
        return verdict
    message = f"{verdict.message}; but on this data rounding alone can do that, so the comparison proves nothing"
    return Verdict(Status.UNVERIFIED, verdict.errors, message=message)
