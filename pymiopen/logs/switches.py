"""The variables under which a log's commands ran, and which of them a replay takes."""

from collections.abc import Callable, Collection

from pymiopen.logs import shell
from pymiopen.logs.context import Form
from pymiopen.logs.lines import Mention
from pymiopen.ops.settings import Settings, from_log, refusal_in_log

MARK = b"MIOPEN_"

_NOT_FOR_LOGGED_CALLS = "this command's settings do not reach any other command that MIOpen logged in this file"
_MOST_NAMES = 200  # that are followed in one file
_QUOTED_CHARACTERS = 60


class Switches:
    """Those of one file. `warn` takes a line's number and a message."""

    def __init__(self, warn: Callable[[int, str], None]) -> None:
        self._warn = warn
        self._exported: dict[str, str | None] = {}
        self._traced: dict[str, str] = {}  # for the command in the line after `_last_traced`
        self._last_traced = -1
        self._waiting: dict[tuple[str, str], int] = {}  # switches for later commands, each with its line
        self._first_applied: int | None = None  # a line

    def read_line(self, line: str, number: int, applied: Collection[tuple[str, str]]) -> None:
        """Take a cleaned line's variables, after its own commands have been given the `applied` settings."""
        for_later = list(shell.exports(line))
        for name, value in for_later:
            if name in self._exported or len(self._exported) < _MOST_NAMES:
                self._exported[name] = value
        if traced := shell.traced_variable(line):
            if number != self._last_traced + 1:
                self._traced.clear()
            self._traced.update([traced])
            self._last_traced = number
            for_later.append(traced)
        for switch in shell.assignments_in(line):
            if switch in applied or refusal_in_log(*switch):
                continue
            if switch in for_later and len(self._waiting) < _MOST_NAMES:
                self._waiting.setdefault(switch, number)
            else:
                self._leave_out(switch, number)

    def _leave_out(self, switch: tuple[str, str], line: int) -> None:
        self._warn(
            line, f"{'='.join(switch)} is left out, since it belongs to no single command; export it to replay so"
        )

    def matter_to(self, mention: Mention) -> bool:
        """Exports reach only commands that name a program. A bare one says all about itself."""
        if mention.reading.origin.function:
            return False
        is_reached = bool(self._exported or self._traced) and mention.form is not Form.BARE
        return is_reached or bool(mention.variables or mention.reading.assignments)

    def settings_of(self, mention: Mention, line: int) -> Settings:
        variables = {} if mention.form is Form.BARE else dict(self._exported)
        if line == self._last_traced + 1:
            variables.update(self._traced)
        variables.update(mention.variables)
        variables.update(mention.reading.assignments)
        settings, left_out = from_log((name, value) for name, value in variables.items() if value is not None)
        for name, reason in left_out.items():
            self._warn(line, f"{name[:_QUOTED_CHARACTERS]} is left out, since {reason}")
        for switch in settings:
            self._waiting.pop(switch, None)
        if settings and mention.form is not Form.BARE:
            self._first_applied = self._first_applied or line
        return settings

    def finish(self, has_logged_calls: bool) -> None:
        for switch, line in self._waiting.items():
            self._leave_out(switch, line)
        if has_logged_calls and self._first_applied:
            self._warn(self._first_applied, _NOT_FOR_LOGGED_CALLS)
