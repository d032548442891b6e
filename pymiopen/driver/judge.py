"""Verifying outputs that were recorded elsewhere. Nothing runs, so it needs no device."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from pymiopen.driver.bench import Observation
from pymiopen.driver.progress import Progress, no_progress
from pymiopen.driver.run import blank_record, verified, versions
from pymiopen.driver.verify import verify
from pymiopen.ops.base import Command
from pymiopen.ops.casefile import Recording, checked_recording
from pymiopen.ops.catalog import operation_of, parse
from pymiopen.results.record import Record


def judge_recording(command: Command, recording: Recording, on_progress: Progress) -> Record:
    problem = command.problem
    if absent := [name for name in problem.needed_outputs if name not in recording.outputs]:
        warnings.warn(f"not judged, since the recording lacks them: {' '.join(absent)}", RuntimeWarning, stacklevel=3)
    if recording.unasked:
        names = " ".join(recording.unasked)
        warnings.warn(f"not judged, since this command does not compute them: {names}", RuntimeWarning, stacklevel=3)
    for caveat in operation_of(problem).judging_caveats(problem, recording.choices):
        warnings.warn(caveat, RuntimeWarning, stacklevel=3)
    record = blank_record(command, "none", "none", 0, versions())
    record.engine = "recorded outputs"
    seen = Observation(recording.outputs, recording.choices)
    return verified(record, problem, lambda: verify(problem, recording.inputs, seen, on_progress))


def judge(
    command: Command | str | Sequence[str], arrays: Mapping[str, Any], *, on_progress: Progress = no_progress
) -> Record:
    """The verdict on the outputs in `arrays`, which also holds every input that they depend on.

    Raises ValueError if an array is missing or does not fit the command.
    """
    command = command if isinstance(command, Command) else parse(command)
    return judge_recording(command, checked_recording(command.problem, arrays), on_progress)
