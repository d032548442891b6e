"""The verdict on a back end's outputs, from comparing them with the operation's reference.

The first look allows the error that rounding causes on well-conditioned data. Only if that fails does a second look
compute the reference again with rounding errors, to learn how much they grow on this data.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from pymiopen.driver.allowance import miscounted_term, with_equal_terms
from pymiopen.driver.bench import Observation
from pymiopen.driver.findings import Findings, Part, PieceError, compare, summary
from pymiopen.driver.overflow import largest_value
from pymiopen.driver.progress import Progress, no_progress
from pymiopen.ops.base import BaseProblem, Pass, tolerance_of
from pymiopen.ops.calculator import MEMORY, Calculator, RoundingCalculator, Tf32Calculator
from pymiopen.ops.catalog import operation_of
from pymiopen.ops.pieces import Piece, Terms
from pymiopen.results.record import Status
from pymiopen.support.arrays import non_finite_values, repeats_a_value
from pymiopen.support.threads import call, threaded_map
from pymiopen.support.types import FLOAT_FORMATS, Array, Arrays

# How many rounded evaluations the second look makes, up to each cost in flops. Small tensors need the most.
_SAMPLES = ((5e8, 16), (5e10, 4), (math.inf, 2))
_QUICK_FLOPS = 2e10  # of one pass
_VALUES_AT_ONCE = 6 << 20  # that threads compare; each takes about 40 bytes meanwhile
_FEWEST_FOR_THREADS = 1 << 18
_FEW_VALUES = 32
_HOPELESS_NOISE = 0.25
_LOST_ERROR = 0.5
_MOST_THAT_CANCEL = 3  # values; more are hardly ever all near zero by chance
_NO_PROOF = "but on this data rounding alone can do that, so the comparison proves nothing"


@dataclass
class Verdict:
    status: Status  # OK, MISMATCH or UNVERIFIED
    errors: dict[str, float] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)  # for each tensor that failed, why
    message: str = ""
    tolerances: dict[str, float] = field(default_factory=dict)  # for each of `errors`, what rounding can explain


def _is_large(pieces: list[Piece]) -> bool:
    return sum(piece.values.size for piece in pieces) >= _FEWEST_FOR_THREADS


class _Comparison:
    def __init__(self, problem: BaseProblem, inputs: Arrays, seen: Observation, on_progress: Progress) -> None:
        self._problem = problem
        self._operation = operation_of(problem)
        self._inputs = inputs
        self._outputs = seen.outputs
        self._choices = self._operation.evident_choices(problem, seen.outputs) | seen.choices
        self._on_progress = on_progress

    def _passes_of(self, names: Iterable[str]) -> Pass:
        return Pass(sum({self._problem.pass_of(name) for name in names}))

    def _reporter(self, task: str, passes: Pass) -> Callable[[int], None]:
        problem = self._problem
        asked = [step for step in problem.needed_passes if step in passes]
        computed = [step for step in problem.needed_passes if any(step in problem.depends_on(each) for each in asked)]
        total = sum(map(problem.flops_of, computed))
        done = 0

        def on_work(flops: int) -> None:
            nonlocal done
            done += flops
            self._on_progress(task, min(done / max(total, 1), 1.0))

        return on_work

    def _new_findings(self, names: Iterable[str]) -> dict[str, Findings]:
        return {name: Findings(self._problem.tensors[name]) for name in names}

    def _compare(self, piece: Piece, noise: Array | None = None) -> PieceError:
        dtype = self._problem.tensors[piece.tensor].dtype.name
        return compare(piece, self._outputs[piece.tensor], dtype, self._problem.precision, noise)

    def _compare_all(self, pieces: list[Piece], findings: dict[str, Findings]) -> None:
        for found in threaded_map(self._compare, pieces) if _is_large(pieces) else map(self._compare, pieces):
            findings[found.piece.tensor].add(found)

    def _batches(self, pieces: Iterator[Piece | Terms], findings: dict[str, Findings]) -> Iterator[list[Piece]]:
        """The pieces to compare, some at a time. Samples of terms are searched on the way."""
        waiting: list[Piece] = []
        waiting_values = 0
        for piece in pieces:
            if piece.tensor not in findings:
                continue
            if isinstance(piece, Piece):
                if waiting and waiting_values + piece.values.size > _VALUES_AT_ONCE:
                    yield waiting
                    waiting, waiting_values = [], 0
                waiting.append(piece)
                waiting_values += piece.values.size
            elif miscount := miscounted_term(piece, self._outputs[piece.tensor]):
                findings[piece.tensor].miscounts.append(miscount)
        yield waiting

    def first_look(self, names: list[str]) -> dict[str, Findings]:
        """float32 is several times as fast as float64, and far more exact than the allowance of any type.

        fp32 data still gets float64 where that is quick, so that the error shown is the back end's alone.
        """
        passes = self._passes_of(names)
        is_quick = self._problem.flops_of(Pass.FORWARD) <= _QUICK_FLOPS
        is_integer = self._problem.dtype == "int8"  # then the sums must be exact
        dtype = np.float64 if is_integer or (self._problem.dtype == "float32" and is_quick) else np.float32
        calculator = Calculator(dtype, MEMORY, self._reporter("verifying", passes))
        findings = self._new_findings(names)
        pieces = self._operation.evaluate(self._problem, self._inputs, self._choices, passes, calculator)
        batches = self._batches(pieces, findings)
        batch = next(batches)
        while batch:
            # This thread computes the next batch while others compare this one.
            tasks: list[Callable[[], Any]] = [partial(next, batches, []), partial(self._compare_all, batch, findings)]
            batch, _ = threaded_map(call, tasks) if _is_large(batch) else map(call, tasks)
        return findings

    def _pieces(self, names: list[str], calculator: Calculator) -> Iterator[Piece]:
        passes = self._passes_of(names)
        for piece in self._operation.evaluate(self._problem, self._inputs, self._choices, passes, calculator):
            if isinstance(piece, Piece) and piece.tensor in names:
                yield piece

    def second_look(self, names: list[str]) -> dict[str, Findings]:
        cost = self._operation.reference_cost(self._problem)
        samples = next(count for most, count in _SAMPLES if cost <= most)
        memory = MEMORY // samples
        reporter = self._reporter("checking whether rounding explains the error", self._passes_of(names))
        is_large = samples == _SAMPLES[-1][1]
        dtype = np.float32 if is_large and self._problem.dtype != "float32" else np.float64
        calculators = [Calculator(dtype, memory, reporter)]
        if self._problem.precision == "tf32":
            calculators += [Tf32Calculator(sample, memory) for sample in range(samples)]
        else:
            calculators += [RoundingCalculator(self._problem.dtype, sample, memory, dtype) for sample in range(samples)]
        findings = self._new_findings(names)
        has_equal_terms = any(map(repeats_a_value, self._inputs.values()))
        for exact, *rounded in zip(*(self._pieces(names, calculator) for calculator in calculators), strict=True):
            furthest = np.max([abs(piece.values - exact.values) for piece in rounded], axis=0)
            # The furthest of n samples lies about sqrt(log2(n)) standard deviations out.
            deviation = furthest.astype(np.float64) / math.sqrt(math.log2(samples))
            findings[exact.tensor].add(self._compare(with_equal_terms(exact) if has_equal_terms else exact, deviation))
        return findings


def _non_finite_input(problem: BaseProblem, name: str, array: Array) -> str:
    """A message that says where the input has a NaN or an infinity. Empty if it has none."""
    if non_finite_values(array):
        for label, part in operation_of(problem).input_parts(problem, name, array):
            if found := non_finite_values(part):
                return f"the input {label} has {found}, so there is no right answer to compare with"
    return ""


def _without_reference(problem: BaseProblem, inputs: Arrays, outputs: Arrays, missing_choice: str) -> Verdict:
    """A NaN is wrong whatever the back end chose, unless the values are too large for their type."""
    faults = {name: f"{name} has {found}" for name, array in outputs.items() if (found := non_finite_values(array))}
    if faults and not largest_value(problem, inputs, {}).is_near_limit:
        return Verdict(Status.MISMATCH, {}, faults, "; ".join(faults.values()))
    return Verdict(Status.UNVERIFIED, message=f"this back end's {missing_choice} cannot be read")


def _is_swamped(part: Part) -> bool:
    """Whether rounding changes the part so much that even its rough size is in doubt. NaN noise counts too."""
    return not part.noise <= _HOPELESS_NOISE**2 * part.size


class _Judge:
    """It collects faults, and doubts that keep outputs from being judged."""

    def __init__(self, problem: BaseProblem, outputs: Arrays) -> None:
        self._problem = problem
        self.names = [name for name in problem.tensors if name in outputs]  # still to be judged
        self.findings: dict[str, Findings] = {}
        self.faults: dict[str, str] = {}
        self.doubts: list[str] = []

    def _give_up(self, spoilt: list[str], reason: str) -> None:
        """The other outputs are still judged."""
        self.names = [name for name in self.names if name not in spoilt]
        self.doubts.append(reason)

    def check_inputs(self, inputs: Arrays) -> None:
        problem = self._problem
        for name, array in inputs.items():
            spoilt = [output for output in self.names if name in problem.inputs(problem.pass_of(output))]
            if spoilt and (reason := _non_finite_input(problem, name, array)):
                self._give_up(spoilt, reason)

    def _check_overflow(self) -> None:
        problem = self._problem
        for name in list(self.names):
            if name in self.names and self.findings[name].overflows:
                step = problem.pass_of(name)
                spoilt = [output for output in self.names if step in problem.depends_on(problem.pass_of(output))]
                self._give_up(spoilt, f"the right {name} overflows {problem.tensors[name].dtype}")

    def take_first_look(self, findings: dict[str, Findings]) -> list[str]:
        """Returns the tensors that are wrong unless rounding explains it."""
        self.findings = findings
        self._check_overflow()
        suspects: list[str] = []
        for name in self.names:
            wrong = findings[name].wrong_parts
            if findings[name].doubt:
                self.doubts.append(findings[name].doubt)
            if any(part.is_beyond_rounding for part in wrong):
                self.faults[name] = summary([part.fault() for part in wrong])
            elif wrong or findings[name].miscounts:
                suspects.append(name)
        return suspects

    def _proves_nothing(self, name: str, part: Part) -> bool:
        """Whether an error that rounding explains is still too large to call the part right."""
        tolerance = tolerance_of(self._problem.tensors[name].dtype.name, self._problem.precision)
        if part.terms:
            # Even a float32 sum may have terms that were rounded to the data's type, as in PyTorch's bf16 batch norm.
            tolerance = max(tolerance, 2 * FLOAT_FORMATS[self._problem.dtype].rounding)
            return part.error > tolerance**2 * part.terms
        # A few values may all cancel by chance. So may a large part that is computed from a few, as `dw` is from `y`.
        first_output = self._problem.tensors[self._problem.outputs(self._problem.needed_passes[0])[0]]
        if min(part.count, math.prod(first_output.shape)) < _FEW_VALUES:
            return False
        return part.error > tolerance**2 * part.size

    def _true_miscounts(self, name: str, second: Findings) -> list[str]:
        """A term may also be lost because it is too small for the type, and that is no fault."""
        messages = []
        for miscount in self.findings[name].miscounts:
            part = second.parts[miscount.label]
            if miscount.stands_out_of(part.noise / part.count):
                messages.append(miscount.message)
        return messages

    def take_second_look(self, findings: dict[str, Findings]) -> None:
        doubts = []
        for name, second in findings.items():
            faults = []
            for suspect in self.findings[name].wrong_parts:
                part = second.parts[suspect.label]
                if part.is_wrong and not _is_swamped(part):
                    faults.append(part.fault())
                elif part.is_wrong or self._proves_nothing(name, part):
                    doubts.append(suspect.fault())
            # A miscounted term says more than the error's size, unless it comes from a wrong output before it.
            if not self.faults:
                faults = self._true_miscounts(name, second) or faults
            if faults:
                self.faults[name] = summary(faults)
        self.findings |= findings
        if doubts:
            self.doubts.append(f"{doubts[0]}; {_NO_PROOF}")

    def doubt_what_is_lost_in_rounding(self) -> None:
        """So large an error passes where the right values cancel or underflow, but then zeros would pass too."""
        for name in self.names:
            error = self.findings[name].error
            may_cancel = math.prod(self._problem.tensors[name].shape) <= _MOST_THAT_CANCEL
            if error > _LOST_ERROR and not may_cancel and not self.doubts:
                self.doubts.append(f"{name} is off by {error:.1e}; {_NO_PROOF}")

    def excuse_inner_overflow(self, inputs: Arrays, seen: Observation) -> None:
        """A lower layer may overflow although every right output fits. Then a NaN is no fault of the library."""
        spoilt = [name for name in self.faults if non_finite_values(seen.outputs[name])]
        if not spoilt or any(map(non_finite_values, inputs.values())):
            return
        largest = largest_value(self._problem, inputs, seen.choices)
        if largest.overflows:
            self.faults = {name: fault for name, fault in self.faults.items() if name not in spoilt}
            self.doubts.append(f"the data overflows: {largest}")

    def verdict(self) -> Verdict:
        faults = {name: self.faults[name] for name in self._problem.tensors if name in self.faults}
        if faults:
            status, message = Status.MISMATCH, "; ".join(faults.values())
        else:
            status, message = Status.UNVERIFIED if self.doubts else Status.OK, "; ".join(self.doubts)
        errors = {name: findings.error for name, findings in self.findings.items()}
        tolerance = tolerance_of(self._problem.dtype, self._problem.precision)
        tolerances = {
            name: float(f"{findings.allowed_error:.1e}") if 0 < findings.allowed_error < math.inf else tolerance
            for name, findings in self.findings.items()
        }
        return Verdict(status, errors, faults, message, tolerances)


def verify(problem: BaseProblem, inputs: Arrays, seen: Observation, on_progress: Progress = no_progress) -> Verdict:
    """Check every value of the outputs that were seen."""
    operation = operation_of(problem)
    judge = _Judge(problem, seen.outputs)
    with np.errstate(all="ignore"):
        judge.check_inputs(inputs)
        if not judge.names:
            return judge.verdict()
        if missing := operation.missing_choice(problem, seen.choices):
            return _without_reference(problem, inputs, {name: seen.outputs[name] for name in judge.names}, missing)
        comparison = _Comparison(problem, inputs, seen, on_progress)
        if suspects := judge.take_first_look(comparison.first_look(judge.names)):
            judge.take_second_look(comparison.second_look(suspects))
        judge.doubt_what_is_lost_in_rounding()
        if operation.rounds_inner_values:
            judge.excuse_inner_overflow(inputs, seen)
    judge.faults |= operation.choice_faults(problem, seen.choices)
    return judge.verdict()
