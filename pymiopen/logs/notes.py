"""Passing on what is wrong with a log's lines: in their order, and each warning once."""

from collections.abc import Callable
from typing import NamedTuple

KEPT_NOTES = 1000


class Note(NamedTuple):
    """Something wrong with one line. An `invalid` line is not run; any other is, after a warning."""

    file: str
    line: int  # 0 if the note is about the whole file
    message: str
    invalid: bool = True

    def __str__(self) -> str:
        if not self.line:
            return f"{self.file}: {self.message}"
        return f"{self.file}:{self.line}: {self.message}"


class Notebook:
    """Keeps the first notes, and counts the invalid lines."""

    def __init__(self, on_note: Callable[[Note], None] = lambda note: None) -> None:
        self.kept: list[Note] = []
        self.invalid_lines = 0
        self._on_note = on_note
        self._warnings: set[str] = set()

    def add(self, note: Note) -> None:
        if note.invalid:
            self.invalid_lines += 1
        elif note.message in self._warnings:
            return
        else:
            self._warnings.add(note.message)
        if len(self.kept) < KEPT_NOTES:
            self.kept.append(note)
        self._on_note(note)

    def take(self, other: "Notebook") -> None:
        """Add the notes that another has kept, and count the invalid lines that it could not keep."""
        for note in other.kept:
            self.add(note)
        self.invalid_lines += other.invalid_lines - sum(note.invalid for note in other.kept)
