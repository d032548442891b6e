"""Showing a program's own output, and handing all of it to the log reader. Nothing is stored."""

import contextlib
import os
import re
import select
import threading
from collections.abc import Callable, Mapping
from typing import BinaryIO

from pymiopen.ops import catalog

_READ_BYTES = 1 << 16
_QUIET_SECONDS = 0.05  # after which an unfinished line, such as a prompt, is shown
_LONGEST_LINE = 1 << 20  # bytes
_TAG = b"Command ["

_PREFIXED = (
    rb"(?:(?m:^)[\w.-]* ?\d+ )?"  # MIOPEN_ENABLE_LOGGING_MPMT's host and thread
    rb"MIOpen[^\n\[]{0,80}: Command \[\w+\] \S*MIOpenDriver\S* [^\n]*\n"
)
_BARE_COPIES = [
    rb"%s\w* -\w [-\w., ]+%s[-\w. ]*\n" % (entry.name.encode(), re.escape(entry.dialect.ending.encode()))
    for entry in catalog.ENTRIES
    if entry.dialect.has_bare_copy
]
_COMMAND = b"|".join([_PREFIXED, *_BARE_COPIES])
# A launcher's label, such as "[rank0]: ", goes with the line. A progress bar that the line was glued to stays.
_LOGGED = re.compile(rb"(?:(?m:^)\S{1,40}: ?)?(?:%s)" % _COMMAND)


class _Output:
    """One of the program's two."""

    def __init__(self, shown_on: int, hides_commands: bool) -> None:
        self._shown_on = shown_on
        self._hides_commands = hides_commands
        self._unshown = b""
        self._unread = b""

    def _show(self, text: bytes) -> None:
        if self._hides_commands:
            text = _LOGGED.sub(b"", text)
        with contextlib.suppress(OSError):  # the program goes on even if nobody reads our output
            while text:
                text = text[os.write(self._shown_on, text) :]

    def take(self, chunk: bytes) -> bytes:
        """Returns the lines that are now whole. The two outputs must not be mixed within a line."""
        text = self._unshown + chunk
        end = max(text.rfind(b"\n"), text.rfind(b"\r"), len(text) - _LONGEST_LINE) + 1
        self._show(text[:end])
        self._unshown = text[end:]
        text = self._unread + chunk
        end = max(text.rfind(b"\n"), len(text) - _LONGEST_LINE) + 1
        self._unread = text[end:]
        return text[:end]

    def show_rest(self) -> None:
        self._show(self._unshown)
        self._unshown = b""

    def finish(self) -> bytes:
        self.show_rest()
        return self._unread and self._unread + b"\n"


class Passthrough(threading.Thread):
    """`pipes` has, for each of the program's outputs, the file descriptor on which we show it."""

    def __init__(
        self, pipes: Mapping[int, int], to_reader: BinaryIO, hides_commands: bool, on_command: Callable[[], None]
    ) -> None:
        super().__init__(daemon=True)
        self.last_command = b""  # from `Command [` on
        self.lines = 0
        self.must_stop = False
        self._outputs = {pipe: _Output(shown_on, hides_commands) for pipe, shown_on in pipes.items()}
        self._to_reader = to_reader
        self._on_command = on_command

    def _hand_on(self, lines: bytes) -> None:
        self.lines += lines.count(b"\n")
        if (start := lines.rfind(_TAG)) != -1:
            self.last_command = lines[start:].partition(b"\n")[0]
            self._on_command()
        with contextlib.suppress(BrokenPipeError):
            self._to_reader.write(lines)

    def run(self) -> None:
        try:
            while self._outputs and not self.must_stop:
                ready, _, _ = select.select(list(self._outputs), [], [], _QUIET_SECONDS)
                for pipe, output in list(self._outputs.items()):
                    if pipe not in ready:
                        output.show_rest()
                    elif chunk := os.read(pipe, _READ_BYTES):
                        self._hand_on(output.take(chunk))
                    else:
                        self._hand_on(self._outputs.pop(pipe).finish())
            for output in self._outputs.values():
                self._hand_on(output.finish())
        finally:
            with contextlib.suppress(BrokenPipeError):
                self._to_reader.close()
