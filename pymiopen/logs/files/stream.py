"""Bytes that are read once, from front to back."""

from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

PIECE_BYTES = 1 << 20
HEAD_BYTES = 1 << 14  # enough to tell what a file is


class DamagedError(Exception):
    """The data ends early or is corrupt. Everything before the damage has been handed out."""


class Stream:
    """A binary file made of pieces, which may end in a DamagedError.

    A read is short only at the end or before the damage. From there on, each read raises the error.
    """

    def __init__(self, pieces: Iterator[bytes], seekable_file: BinaryIO | None = None) -> None:
        self.seekable_file = seekable_file  # with the same content from its start, if there is such a file
        self._pieces = pieces
        self._piece = b""
        self._used = 0  # bytes of `_piece`
        self._position = 0
        self._damage: str | None = None

    @classmethod
    def of_file(cls, file: BinaryIO) -> "Stream":
        can_seek = hasattr(file, "seekable") and file.seekable() and file.tell() == 0
        return cls(_pieces_of(file), file if can_seek else None)

    def peek(self, size: int) -> bytes:
        """The next bytes, which stay unread. It never raises for damage: the read that gets there does."""
        parts = [self._piece[self._used :]]
        available = len(parts[0])
        while available < size and (piece := self._next_piece()):
            parts.append(piece)
            available += len(piece)
        self._piece = b"".join(parts)
        self._used = 0
        return self._piece[:size]

    def read(self, size: int) -> bytes:
        parts = []
        missing = size
        while missing:
            if self._used == len(self._piece):
                self._piece = self._next_piece()
                self._used = 0
                if not self._piece:
                    break
            part = self._piece[self._used : self._used + missing]
            parts.append(part)
            self._used += len(part)
            missing -= len(part)
        if size and not parts and self._damage is not None:
            raise DamagedError(self._damage)
        self._position += size - missing
        return b"".join(parts)

    def pieces(self, size: int = PIECE_BYTES) -> Iterator[bytes]:
        return iter(partial(self.read, size), b"")

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        """Skip forward."""
        if position < self._position:
            raise DamagedError("it points back to an earlier place")
        if self.seekable_file and position - self._position > PIECE_BYTES:
            self.seekable_file.seek(position)
            self._pieces = _pieces_of(self.seekable_file)
            self._used = len(self._piece)
            self._position = position
        while self._position < position:
            if not self.read(min(position - self._position, PIECE_BYTES)):
                break

    def _next_piece(self) -> bytes:
        try:
            return next(filter(None, self._pieces), b"")
        except DamagedError as error:
            self._damage = str(error)
            return b""


def _pieces_of(file: BinaryIO) -> Iterator[bytes]:
    # Of a file that is no log, only the head is read. After the second piece, each matches a read and needs no copy.
    first_sizes = iter([HEAD_BYTES, PIECE_BYTES - HEAD_BYTES])
    try:
        while piece := file.read(next(first_sizes, PIECE_BYTES)):
            yield piece
    except OSError as error:
        raise DamagedError(error.strerror or str(error)) from None
