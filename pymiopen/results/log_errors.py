"""The errors that a log itself shows, beside what the replay found for their commands."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from pymiopen.logs.evidence import LoggedError
from pymiopen.logs.scan import Log
from pymiopen.results.families import layer_of
from pymiopen.results.pairing import without_seed
from pymiopen.results.record import NotRun, Record
from pymiopen.results.text import counted, printable, shortened, without_numbers

_MOST_SHOWN_SINGLY = 12
_MOST_GROUPS = 12


def times_seen(errors: Iterable[LoggedError]) -> int:
    return sum(error.count for error in errors)


def _place_and_text(error: LoggedError) -> str:
    repeats = f" ({error.count} times)" if error.count > 1 else ""
    doubt = " (the line does not say which process it is from)" if error.may_be_other_process else ""
    return f"  {error.file}:{error.line}: {error.text}{repeats}{doubt}"


class _Findings:
    """What a replay found for each command. A log's error may name a command with another dropout seed."""

    def __init__(self, records: Iterable[Record], not_run: Iterable[NotRun]) -> None:
        self._found = {without_seed(entry.command): "not run within the budget" for entry in not_run}
        self._found |= {without_seed(record.command): str(record.status) for record in records}

    def of(self, command: str) -> str:
        return self._found.get(without_seed(command), "not run")


def _command_lines(command: str | None, findings: _Findings | None) -> list[str]:
    if command is None:
        return ["    after no command that was read"]
    replayed = f" (in the replay: {findings.of(command)})" if findings else ""
    return [f"    after {shortened(command)}{replayed}"]


def _single_lines(errors: Sequence[LoggedError], findings: _Findings | None) -> list[str]:
    """Neighbouring errors of one command name it once."""
    by_command = defaultdict(list)
    for error in errors:
        by_command[error.command].append(error)
    lines = []
    for command, its_errors in by_command.items():
        lines += [*map(_place_and_text, its_errors), *_command_lines(command, findings)]
    return lines


def _group_lines(errors: Sequence[LoggedError], findings: _Findings | None) -> list[str]:
    first, *others = errors
    lines = [_place_and_text(first), *_command_lines(first.command, findings)]
    if not others:
        return lines
    line = f"    and {times_seen(others)} more like it"
    if commands := {error.command for error in others if error.command}:
        line += f", after {counted(len(commands), 'command')} of that family"
        if findings:
            found = Counter(map(findings.of, sorted(commands)))
            line += f" (in the replay: {', '.join(f'{count} {status}' for status, count in found.most_common())})"
    return [*lines, line]


def _grouped_lines(errors: Sequence[LoggedError], findings: _Findings | None) -> list[str]:
    """One group for each wording and family. If they do not all fit, each wording is shown before any is repeated."""
    groups = defaultdict(list)
    for error in errors:
        family = layer_of(error.command).family if error.command else None
        groups[without_numbers(error.text), family].append(error)
    seen: Counter[str] = Counter()
    turns = {}
    for wording, family in groups:
        turns[wording, family] = seen[wording]
        seen[wording] += 1
    ordered = [groups[key] for key in sorted(groups, key=lambda key: turns[key])]
    lines = []
    for group in ordered[:_MOST_GROUPS]:
        lines += _group_lines(group, findings)
    if left_out := sum(map(times_seen, ordered[_MOST_GROUPS:])):
        lines.append(f"  and {left_out} more; `pymiopen replay --list` shows each")
    return lines


def _heading(log: Log) -> str:
    return f"the log itself shows {counted(times_seen(log.errors), 'error')}"


def error_lines(log: Log) -> list[str]:
    """Every error of a log that was not replayed, ready to print."""
    if not log.errors:
        return []
    return [printable(line) for line in (f"{_heading(log)}:", *_single_lines(log.errors, None))]


def replayed_error_lines(log: Log, records: Iterable[Record], not_run: Iterable[NotRun]) -> list[str]:
    """Ready to print. Many errors are grouped."""
    if not log.errors:
        return []
    findings = _Findings(records, not_run)
    describe = _single_lines if len(log.errors) <= _MOST_SHOWN_SINGLY else _grouped_lines
    heading = f"{_heading(log)}, which a replay with other data or on another machine may not meet:"
    return [printable(line) for line in (heading, *describe(log.errors, findings))]
