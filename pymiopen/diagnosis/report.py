"""The text of report.md. Each function gives paragraphs."""

import shlex
from collections.abc import Iterator

from pymiopen.diagnosis.findings import Diagnosis, Fault
from pymiopen.diagnosis.markdown import block, bullets, code, table
from pymiopen.diagnosis.verdict import CAUSE_TITLES, fault_title
from pymiopen.ops import catalog, settings
from pymiopen.results.first_calls import first_call_lines
from pymiopen.results.log_errors import replayed_error_lines
from pymiopen.results.text import counted, number, shortened

_MOST_FAULTS_IN_FULL = 8  # GitHub takes 65,536 characters
_MOST_ROWS = 30
_LONGEST_LINE = 2000  # characters of a command


def _fitting(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else f"# {shortened(line)}  (commands.txt has its whole list)"


def _driver_lines(text: str) -> list[str]:
    command = catalog.parse(text)
    operation = catalog.operation_of(command.problem)
    arguments = shlex.join(operation.for_driver(command.problem).split())
    line = settings.for_driver(command.settings, arguments) if command.settings else f"MIOpenDriver {arguments}"
    return [_fitting(line), *(f"# {caveat}" for caveat in operation.driver_caveats(command.problem))]


def _fault_facts(fault: Fault) -> Iterator[str]:
    if fault.tries:
        yield f"It failed again in {fault.repeats} of {counted(fault.tries, 'further run')}, each in a new process."
    for known in fault.known:
        yield f"It meets a known fault: {code(known)}."
    if fault.solvers:
        yield f"The solvers, each alone: {', '.join(map(code, fault.solvers))}."
    if fault.no_help:
        yield f"It does not help to {', or to '.join(fault.no_help)}."
    if fault.on_torch:
        yield fault.on_torch
    if fault.case_file:
        yield f"{code(fault.case_file)} has the smallest command's arrays, for `--load`."
    if fault.unfinished:
        yield f"Not finished within the budget: {', '.join(fault.unfinished)}."


def _fault(index: int, fault: Fault) -> Iterator[str]:
    yield f"### {index}. {fault_title(fault)} in {code(fault.family)}"
    yield f"{counted(fault.commands, 'command fails', 'commands fail')} this way, such as:"
    yield block([_fitting(fault.line)], "sh")
    yield block(f"{fault.status}: {fault.message}".split("\n"))
    if fault.smallest and fault.smallest != fault.command:
        yield "The smallest command found that fails like it, for pymiopen and for MIOpenDriver:"
        yield block([_fitting(fault.smallest_line), *_driver_lines(fault.smallest)], "sh")
        yield block(f"{fault.status}: {fault.smallest_message}".split("\n")[:1])
    else:
        yield "For MIOpenDriver:"
        yield block(_driver_lines(fault.command), "sh")
    yield bullets(_fault_facts(fault))
    for remedy in fault.remedies:
        yield f"**Workaround**: {remedy.advice}. This ran, and was right:"
        yield block([_fitting(remedy.line)], "sh")


def _faults(diagnosis: Diagnosis) -> Iterator[str]:
    yield "## Faults"
    for index, fault in enumerate(diagnosis.faults[:_MOST_FAULTS_IN_FULL], 1):
        yield from _fault(index, fault)
    if others := diagnosis.faults[_MOST_FAULTS_IN_FULL:]:
        yield f"### {counted(len(others), 'more fault')}, all in results.jsonl"
        rows = [[fault_title(each), str(each.commands), code(shortened(each.line))] for each in others[:_MOST_ROWS]]
        yield table(["Fault", "Commands", "Such as"], rows, "<><")


def _cases(diagnosis: Diagnosis) -> Iterator[str]:
    yield "## Captured calls"
    for case in diagnosis.cases[:_MOST_ROWS]:
        recorded = f", recorded with {code(case.device)}," if case.device else ""
        replayed = f" Run here on the same data, its status is `{case.replayed}`." if case.replayed else ""
        yield f"{code(case.name)}{recorded} is {CAUSE_TITLES[case.cause]}: {code(case.detail)}.{replayed}"
        if case.command:
            yield block([_fitting(f"pymiopen {case.command} --load {shlex.quote(case.name + '.npz')}")], "sh")


def _errors(diagnosis: Diagnosis) -> Iterator[str]:
    yield "## Errors in the log"
    replay = diagnosis.replay
    lines = replayed_error_lines(diagnosis.log, replay.records if replay else [], replay.not_run if replay else [])
    yield block(lines)


def _risks(diagnosis: Diagnosis) -> Iterator[str]:
    yield "## Known faults that these commands may meet"
    yield bullets(
        f"{code(risk.text)}: {counted(risk.commands, 'command')}, such as {code(shortened(risk.example))}."
        for risk in diagnosis.risks[:_MOST_ROWS]
    )


def _time(diagnosis: Diagnosis) -> Iterator[str]:
    rows = [[share.share, f"{share.calls:,}", share.note, code(share.family)] for share in diagnosis.shares]
    replay = diagnosis.replay
    if replay is None:
        yield "## Each family's share of the work"
        yield "Nothing was timed. Work is counted in flops, which understates the layers that wait for memory."
        yield table(["Share", "Calls", "GFLOP", "Family"], rows, ">>><")
        return
    yield "## Where the time goes"
    estimated = f" A `~` marks a share that is partly estimated: {number(replay.estimated_ms)} ms more are."
    yield f"The calls that ran take {number(replay.total_ms)} ms of device time.{estimated if replay.not_run else ''}"
    yield table(["Share", "Calls", "Commands", "Family"], rows, ">><<")
    if diagnosis.plot:
        yield f"![The families by time]({diagnosis.plot})"
    if first_calls := first_call_lines(replay.records):
        yield block(first_calls)
    for speedup in diagnosis.speedups:
        choice = f"In {code(speedup.family)}, MIOpen chooses {code(speedup.chosen)}, at {number(speedup.chosen_ms)} ms."
        if speedup.faster:
            yield f"{choice} {code(speedup.faster)} is right, and takes {number(speedup.faster_ms)} ms:"
            yield block([f"pymiopen {shlex.join(speedup.command.split())}"], "sh")
        else:
            yield f"{choice} No solver that is right is much faster."


def _paragraphs(diagnosis: Diagnosis) -> Iterator[str]:
    yield f"# Diagnosis of {code(diagnosis.subject)}"
    yield "## Verdict"
    yield bullets(diagnosis.verdict)
    sections = (
        (diagnosis.faults, _faults),
        (diagnosis.cases, _cases),
        (diagnosis.log.errors, _errors),
        (diagnosis.risks, _risks),
        (diagnosis.shares, _time),
    )
    for content, section in sections:
        if content:
            yield from section(diagnosis)
    yield "## Machine" if diagnosis.replay else "## The machine that read the log"
    yield block(f"{name}: {value}" for name, value in diagnosis.machine.items())
    yield "## Not checked"
    yield bullets(diagnosis.unchecked)


def report_text(diagnosis: Diagnosis) -> str:
    return "\n\n".join(filter(None, _paragraphs(diagnosis))) + "\n"
