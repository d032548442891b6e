"""What a diagnosis did not check, as items in Markdown."""

from collections import Counter

from pymiopen.diagnosis.markdown import code
from pymiopen.diagnosis.privacy import Scrubber
from pymiopen.diagnosis.subject import Subject
from pymiopen.logs.scan import Log
from pymiopen.results.record import Record, Status
from pymiopen.results.report import Report
from pymiopen.results.text import counted, shortened, without_numbers

_MOST_EXAMPLES = 5


def is_fault(record: Record) -> bool:
    """A command that the back end declines, or that lacks memory here, shows nothing wrong with the library."""
    return record.failed and record.status is not Status.UNSUPPORTED and not record.out_of_memory


def _of_log(log: Log, scrub: Scrubber) -> list[str]:
    items = []
    if not log.complete:
        items.append("The rest of the log: the budget ended while it was being read.")
    if log.invalid_lines:
        first = next((note for note in log.notes if note.invalid), None)
        example = (
            f", such as {code(f'{scrub.file_name(first.file)}:{first.line}: {scrub(first.message)}')}" if first else ""
        )
        items.append(f"{counted(log.invalid_lines, 'line')} that could not be read{example}.")
    if log.skipped:
        kinds = ", ".join(f"{count} {code(name)}" for name, count in log.skipped.most_common(2 * _MOST_EXAMPLES))
        items.append(f"Calls of operations that pymiopen does not run: {kinds}.")
    warnings = [note for note in log.notes if not note.invalid][:_MOST_EXAMPLES]
    return items + [f"A doubt about the log: {code(scrub(note.message))}." for note in warnings]


def _of_replay(report: Report, scrub: Scrubber) -> list[str]:
    items = []
    if report.not_run:
        items.append(f"{counted(len(report.not_run), 'command')} for which there was no time. Run it again to go on.")
    stopped = [entry for entry in report.not_run if entry.stopped_after_s is not None]
    for entry in stopped[:_MOST_EXAMPLES]:
        items.append(f"{code(shortened(entry.command))} was stopped after {entry.stopped_after_s:.0f} s, and may hang.")
    without_verdict = [record for record in report.records if record.status is not Status.OK and not is_fault(record)]
    reasons = [f"{record.status}: {record.message.partition(chr(10))[0]}" for record in without_verdict]
    examples = {without_numbers(reason): reason for reason in reasons}
    for kind, count in Counter(map(without_numbers, reasons)).most_common(_MOST_EXAMPLES):
        items.append(f"{counted(count, 'command')} without a verdict: {code(scrub(examples[kind]))}.")
    return items


def unchecked(subject: Subject, report: Report | None, scrub: Scrubber) -> list[str]:
    items = ["Any result or time on your GPU: nothing was run."] if report is None else _of_replay(report, scrub)
    items += _of_log(subject.log, scrub)
    items += [f"From the capture: {code(note)}." for note in subject.capture_notes[: 2 * _MOST_EXAMPLES]]
    if not subject.cases and not subject.saved.cases:
        items.append("Your data. A log has only shapes; `pymiopen.torch.capture` saves a call that makes a NaN.")
    items.append(
        "Whatever the program does outside MIOpen, and faults that need other work on the GPU at the same time."
    )
    return items
