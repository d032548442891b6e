"""Judging a captured call: is a library at fault, or do the values truly overflow?"""

import time
from pathlib import Path

from pymiopen.diagnosis.findings import CaseFinding, Cause
from pymiopen.driver.bench import Observation
from pymiopen.driver.overflow import largest_value
from pymiopen.driver.progress import Progress
from pymiopen.driver.verify import verify
from pymiopen.ops import catalog
from pymiopen.ops.base import BaseProblem, Command
from pymiopen.ops.casefile import Recording, load_recording
from pymiopen.results.captured import Case
from pymiopen.results.record import Status
from pymiopen.support.arrays import non_finite_values

_LONGEST_COMMAND = 10 << 20  # bytes


def _command_of(folder: Path, case: Case) -> Command:
    with open(folder / f"{case.name}.txt", encoding="utf-8-sig", errors="replace") as file:
        return catalog.parse(file.read(_LONGEST_COMMAND))


def _cause(problem: BaseProblem, recording: Recording, case: Case, on_progress: Progress) -> tuple[Cause, str]:
    for name, array in recording.inputs.items():
        if found := non_finite_values(array):
            return Cause.INPUT, f"in {problem.tensors[name].dtype}, the input {name} has {found}"
    recorded = [
        f"{name} has {found}" for name, array in recording.outputs.items() if (found := non_finite_values(array))
    ]
    if recorded or case.non_finite:
        largest = largest_value(problem, recording.inputs, recording.choices, case.narrowed, on_progress)
        size = str(largest)
        if missing := catalog.operation_of(problem).missing_choice(problem, recording.choices):
            size += f", with guesses for the {missing}"
        if largest.overflows:
            return Cause.OVERFLOW, size
        if largest.is_near_limit:
            return Cause.NEAR_OVERFLOW, "an input's square does not fit float32" if largest.squares_overflow else size
        if recorded:
            return Cause.LIBRARY, f"{'; '.join(recorded)}, although {size}"
        return Cause.UNKNOWN, f"{', '.join(case.non_finite)} was not finite, but the file cannot hold it; {size}"
    if not recording.outputs:
        return Cause.UNKNOWN, "the file has no output"
    verdict = verify(problem, recording.inputs, Observation(recording.outputs, recording.choices), on_progress)
    if verdict.status is Status.OK:
        return Cause.RIGHT, "rounding explains every error"
    if verdict.status is Status.MISMATCH and case.tf32:
        return Cause.UNKNOWN, f"TF32 was allowed, which may be why {verdict.message}"
    return Cause.LIBRARY if verdict.status is Status.MISMATCH else Cause.UNKNOWN, verdict.message


def judge_case(folder: Path, case: Case, deadline: float, on_progress: Progress) -> CaseFinding:
    """It needs no device. A file that cannot be read is a finding too, so that the rest goes on."""

    def in_time(task: str, share: float) -> None:
        if time.monotonic() > deadline:
            raise TimeoutError("the budget had no time for it")
        on_progress(task, share)

    finding = CaseFinding(case.name, "", case.device, Cause.UNKNOWN, "")
    if not case.is_saved:
        finding.detail = f"{', '.join(case.non_finite)} was not finite, but max_bytes left no room to save the call"
        return finding
    try:
        command = _command_of(folder, case)
        finding.command = catalog.canonical(command.problem)
        recording = load_recording(folder / f"{case.name}.npz", command.problem, is_partial=True)
        finding.can_run = True
        finding.cause, finding.detail = _cause(command.problem, recording, case, in_time)
    except (OSError, ValueError, MemoryError) as error:
        finding.detail = str(error) or "out of memory"
    return finding
