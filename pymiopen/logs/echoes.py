"""Telling a command's further mentions from further runs: the driver repeats its arguments, and so does a shell."""

from collections import Counter
from collections.abc import Hashable

from pymiopen.logs.context import Form


class Echoes:
    """It takes one file's mentions that lack the library's prefix, in their order."""

    def __init__(self) -> None:
        self._unanswered = Counter[Hashable]()  # the commands typed in a row, as in a chain, that have no echo yet
        self._is_typing = False
        self._started: set[Hashable] = set()

    def awaits(self, command: Hashable) -> bool:
        return command in self._unanswered

    def is_repeat(self, form: Form, command: Hashable) -> bool:
        """Whether the mention only tells of a run that was counted. Equal commands must be equal, however spelled."""
        if form is Form.NOTICE:
            return command in self._started
        if form is Form.ECHO and self.awaits(command):
            self._is_typing = False
            self._unanswered[command] -= 1
            if not self._unanswered[command]:
                del self._unanswered[command]
            return True
        if form is not Form.TYPED or not self._is_typing:
            self._unanswered.clear()
        self._is_typing = form is Form.TYPED
        if self._is_typing:
            self._unanswered[command] += 1
        if form is not Form.BARE:
            self._started.add(command)
        return False
