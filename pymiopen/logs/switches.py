"""The variables under which a log's commands ran, and which of them a replay takes."""

from collections.abc import Callable

from pymiopen.logs import shell
from pymiopen.logs.context import Form
from pymiopen.logs.lines import Mention
from pymiopen.ops.settings import Settings, from_log, refusal_in_log

MARK = b"MIOPEN_"

_MOST_NAMES = 200  # that are followed in one file
_QUOTED_CHARACTERS = 60


class Switches:
    """Those of one file. `warn` takes a line's number and a message."""

    def __init__(self, warn: Callable[[int, str], None]) -> None:
        self._warn = warn
        self._exported: dict[str, str | None] = {}
        self._first_lines: dict[tuple[str, str], int] = {}  # of each switch that a replay could take, with its value
        self._applied: set[tuple[str, str]] = set()

    def read_line(self, line: str, number: int) -> None:
        """Take a cleaned line's exports, after its own commands have been given their settings."""
        for name, value in shell.exports(line):
            if name in self._exported or len(self._exported) < _MOST_NAMES:
                self._exported[name] = value
        for switch in shell.assignments_in(line):
            if len(self._first_lines) < _MOST_NAMES and not refusal_in_log(*switch):
                self._first_lines.setdefault(switch, number)

    def matter_to(self, mention: Mention) -> bool:
        """Exports reach only commands that name a program. A bare one says all about itself."""
        if mention.reading.origin.function:
            return False
        is_reached = bool(self._exported) and mention.form is not Form.BARE
        return is_reached or bool(mention.variables or mention.reading.assignments)

    def settings_of(self, mention: Mention, line: int) -> Settings:
        variables = {} if mention.form is Form.BARE else dict(self._exported)
        variables.update(mention.variables)
        variables.update(mention.reading.assignments)
        settings, left_out = from_log((name, value) for name, value in variables.items() if value is not None)
        for name, reason in left_out.items():
            self._warn(line, f"{name[:_QUOTED_CHARACTERS]} is left out, since {reason}")
        self._applied.update(settings)
        return settings

    def finish(self) -> None:
        for (name, value), line in self._first_lines.items():
            if (name, value) not in self._applied:
                message = f"{name}={value} is left out, since it belongs to no single command; export it to replay so"
                self._warn(line, message)
