"""The CTC loss as an Operation."""

from collections.abc import Iterator

from pymiopen.ops.base import HostBytes, Operation, Pass
from pymiopen.ops.ctc import command, family, reference, smaller
from pymiopen.ops.ctc.flags import INPUTS
from pymiopen.ops.ctc.labels import check_labels, drawn_labels
from pymiopen.ops.ctc.problem import CtcProblem
from pymiopen.support.types import Array, Arrays

_TIME_OF_A_FLOP = 20  # most are logarithms and exponentials, which take far longer than a matrix product's flops
_BYTES_A_TABLE_VALUE = 64
_TABLES_AT_ONCE = 16


class CtcOperation(Operation[CtcProblem]):
    inputs = INPUTS
    outputs = ("loss", "dx")
    self_test = ("ctc -n 2 -c 5 -l 3,2 -k 10,7 -i 1",)

    from_flags = staticmethod(command.from_flags)
    canonical = staticmethod(command.canonical)
    label = staticmethod(command.label)
    layer = staticmethod(family.layer)
    shrink = staticmethod(smaller.shrink)
    evaluate = staticmethod(reference.evaluate)

    def logged(self, problem: CtcProblem, step: Pass, seed: int) -> str:
        return f"Command [miopenCTCLoss] ./bin/MIOpenDriver {command.logged(problem)}"

    def driver_caveats(self, problem: CtcProblem) -> list[str]:
        caveats = []
        lengths = zip(problem.input_lengths, problem.label_lengths, strict=True)
        if any(2 * labels - 1 > steps for steps, labels in lengths):
            caveats.append("MIOpenDriver draws its own labels, and fails if their repeats need more steps than -k")
        if 0 in problem.label_lengths:
            caveats.append("MIOpen reads stray memory for a sequence without labels")
        return caveats

    def check_inputs(self, problem: CtcProblem, inputs: Arrays) -> None:
        if "labels" in inputs:
            check_labels(inputs["labels"], problem.label_lengths, problem.input_lengths, problem.classes, problem.blank)

    def generate(self, problem: CtcProblem, seed: int, given: Arrays) -> dict[str, Array]:
        if "labels" not in given:
            given = {**given, "labels": drawn_labels(problem, [seed, INPUTS.index("labels")])}
        inputs = super().generate(problem, seed, given)
        if "x" not in given and not problem.apply_softmax:
            for step in inputs["x"]:
                step[:] = reference.log_softmax(step)
        return inputs

    def value_range(self, problem: CtcProblem, name: str) -> tuple[float, float]:
        return -1, 3

    def input_parts(self, problem: CtcProblem, name: str, array: Array) -> Iterator[tuple[str, Array]]:
        """Nothing reads x past a sequence's end."""
        for sequence, steps in enumerate(problem.input_lengths):
            yield f"{name} (sequence {sequence})", array[:steps, sequence]

    def reference_cost(self, problem: CtcProblem) -> int:
        return _TIME_OF_A_FLOP * problem.flops_of(Pass.FORWARD)

    def host_bytes(self, problem: CtcProblem, runs_on_host: bool) -> HostBytes:
        """The reference needs the whole table of a sequence, however large."""
        sizes = super().host_bytes(problem, runs_on_host)
        tables = _BYTES_A_TABLE_VALUE * reference.largest_table(problem) * min(problem.batch, _TABLES_AT_ONCE)
        return sizes._replace(reference=sizes.reference + tables)
