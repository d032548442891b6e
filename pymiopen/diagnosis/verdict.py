"""The report's first lines: what is wrong or slow, and what to try."""

import re

from pymiopen.diagnosis.findings import TRYING_WAYS_ROUND, CaseFinding, Cause, Diagnosis, Fault, Speedup
from pymiopen.diagnosis.markdown import code
from pymiopen.logs.evidence import LoggedError
from pymiopen.results.families import layer_of
from pymiopen.results.log_errors import times_seen
from pymiopen.results.pairing import without_seed
from pymiopen.results.record import Status
from pymiopen.results.text import counted, shortened

_FAULT_TITLES = {
    Status.MISMATCH: "Wrong results",
    Status.CRASH: "A crash",
    Status.TIMEOUT: "A hang",
    Status.ERROR: "An error",
}
CAUSE_TITLES = {
    Cause.LIBRARY: "a library's fault",
    Cause.OVERFLOW: "a true overflow, and no fault of a library",
    Cause.NEAR_OVERFLOW: "probably an overflow on the way",
    Cause.INPUT: "an input that is not finite, and no fault of a library",
    Cause.RIGHT: "right",
    Cause.UNKNOWN: "not judged",
}

_MOST_OF_A_KIND = 3
_LONGEST_QUOTE = 160  # characters
_AGAINST_OVERFLOW = "Try bfloat16 or float32 for this layer, a lower loss scale, or smaller values."
# What to try against an error in the log that the replay does not repeat, by a part of its text.
_ADVICE = {
    r"(?:nans|infs)=1|checkNumerics": "Save the call with `pymiopen.torch.capture`, since it depends on the data.",
    r"(?i)build|compil": "Check that machine's compiler and headers, and try an empty `MIOPEN_CUSTOM_CACHE_DIR`.",
}
_OTHER_ADVICE = "A GPU reports a fault late, so log again with `AMD_SERIALIZE_KERNEL=3` to find the call at fault."


def _quote(text: str) -> str:
    line = text.partition("\n")[0]
    return code(line if len(line) <= _LONGEST_QUOTE else line[:_LONGEST_QUOTE] + "...")


def fault_title(fault: Fault) -> str:
    """Only a second, longer run tells a hang from a slow first call."""
    is_unsure = fault.status is Status.TIMEOUT and not fault.repeats
    return "Perhaps a hang" if is_unsure else _FAULT_TITLES[fault.status]


def _fault_line(fault: Fault) -> str:
    line = f"**{fault_title(fault)}** in {code(fault.family)}: {_quote(fault.message)}."
    if fault.tries and not fault.repeats:
        return f"{line} It did not repeat."
    if fault.remedies:
        return f"{line} To avoid it, {fault.remedies[0].advice} (tested)."
    if TRYING_WAYS_ROUND in fault.unfinished or not fault.tries:
        return f"{line} There was no time to look for a way round; run it again, or raise `--budget`."
    return f"{line} No way round was found."


def _case_line(case: CaseFinding) -> str:
    line = f"**The captured call {code(case.name)} is {CAUSE_TITLES[case.cause]}**: {_quote(case.detail)}."
    is_overflow = case.cause in (Cause.OVERFLOW, Cause.NEAR_OVERFLOW, Cause.INPUT)
    return f"{line} {_AGAINST_OVERFLOW}" if is_overflow else line


def replayed_status(diagnosis: Diagnosis, command: str | None) -> Status | None:
    if command is None or diagnosis.replay is None:
        return None
    wanted = without_seed(command)
    return next((record.status for record in diagnosis.replay.records if without_seed(record.command) == wanted), None)


def _error_line(diagnosis: Diagnosis, error: LoggedError) -> str:
    line = f"**The log shows {counted(times_seen(diagnosis.log.errors), 'error')}**, first {_quote(error.text)}"
    line += f", after {code(layer_of(error.command).family)}." if error.command else "."
    status = replayed_status(diagnosis, error.command)
    if status in _FAULT_TITLES:
        return f"{line} That command fails in the replay too."
    if status is Status.OK:
        line += " That command is right in the replay, on generated data."
    advice = next((text for pattern, text in _ADVICE.items() if re.search(pattern, error.text)), _OTHER_ADVICE)
    return f"{line} {advice}" if error.command else line


def _end_line(diagnosis: Diagnosis) -> str:
    line = f"{diagnosis.program_end[0].upper()}{diagnosis.program_end[1:]}."
    return f"{line} Its last call was {code(shortened(diagnosis.last_command))}." if diagnosis.last_command else line


def _speed_line(speedup: Speedup) -> str:
    line = f"**Slow**: {code(speedup.family)} has {speedup.share:.0%} of the time"
    if not speedup.faster:
        return f"{line}, on MIOpen's naive solver. No right solver is much faster; try another layout or type."
    line += f", and {code(speedup.faster)} is right and {speedup.chosen_ms / speedup.faster_ms:.1f} times as fast"
    line += f" as MIOpen's choice, {code(speedup.chosen)}."
    return f"{line} To get it, {speedup.advice} (tested)." if speedup.advice else line


def _coverage_line(diagnosis: Diagnosis) -> str:
    total = counted(len(diagnosis.log.commands), "distinct command")
    if diagnosis.replay is None:
        return f"None of the {total} was run, so nothing is known of their results or times."
    right = sum(record.status is Status.OK for record in diagnosis.replay.records)
    has_trouble = diagnosis.program_end or any(case.cause is not Cause.RIGHT for case in diagnosis.cases)
    if not right or diagnosis.found_fault:
        line = f"{right} of {total} replayed right."
    elif has_trouble or diagnosis.earlier_report:
        line = f"The replay, on generated data, shows no fault: {right} of {total} were right."
    elif right == len(diagnosis.log.commands):
        line = f"**No fault found**: {right} of {total} replayed right."
    else:
        line = f"**No fault found so far**, but only {right} of {total} could be checked."
    if diagnosis.log.invalid_lines or diagnosis.log.skipped or not diagnosis.log.complete:
        line += " Some of the log was left out."
    return line


def verdict_lines(diagnosis: Diagnosis) -> list[str]:
    """Each is an item of a list, in Markdown."""
    lines = list(map(_fault_line, diagnosis.faults[:_MOST_OF_A_KIND]))
    if more := len(diagnosis.faults[_MOST_OF_A_KIND:]):
        lines.append(f"{counted(more, 'more fault')}, below.")
    lines += map(_case_line, sorted(diagnosis.cases, key=lambda case: case.cause.value)[:_MOST_OF_A_KIND])
    if diagnosis.log.errors:
        lines.append(_error_line(diagnosis, diagnosis.log.errors[0]))
    if diagnosis.program_end and all(error.text != diagnosis.program_end for error in diagnosis.log.errors[:1]):
        lines.append(_end_line(diagnosis))
    slow = [speedup for speedup in diagnosis.speedups if speedup.faster or speedup.is_naive]
    lines += map(_speed_line, sorted(slow, key=lambda speedup: not speedup.faster)[:2])
    lines.append(_coverage_line(diagnosis))
    if diagnosis.earlier_report and not diagnosis.found_fault:
        lines.append(
            f"An earlier diagnosis of other commands or another setup found a fault: {code(diagnosis.earlier_report)}."
        )
    if diagnosis.risks and not diagnosis.faults:
        lines.append(
            f"Some commands may meet {counted(len(diagnosis.risks), 'known fault')} of MIOpen's, listed below."
        )
    if diagnosis.shares and not slow and diagnosis.shares[0].share != "-":
        first = diagnosis.shares[0]
        lines.append(f"The most {'time' if diagnosis.replay else 'work'} goes to {code(first.family)}: {first.share}.")
    return [*lines, diagnosis.where]
