"""About a megabyte of a log, with ways to look at many places in it at once."""

from collections.abc import Iterator, Sequence

import numpy as np

from pymiopen.support.types import Array

WORD_BYTES = 8  # this many bytes are fetched and compared at once, as one integer

_MARGIN = 128  # bytes of blanks around the text, so that no test near its ends reads outside the array
_MARK_BYTES = 7
_MIXER = np.uint32(0x9E3779B1)  # an odd number with well-mixed bits
_HASH_BITS = 16


def as_word(text: bytes) -> int:
    return int.from_bytes(text, "little")


class Block:
    """Some whole lines of a log. Positions are indices into `text`, which has a margin at each end."""

    def __init__(self, lines: bytes | memoryview, first_line: int, offset: int) -> None:
        # The first margin ends in a newline, so that every line has one before it.
        self.text = b"".join((b"\n".rjust(_MARGIN), lines, b" " * _MARGIN))
        self.start = _MARGIN
        self.end = len(self.text) - _MARGIN
        self.offset = offset  # added to a position, it gives a number that grows through all blocks of all files
        self._first_line = first_line
        self.array = np.frombuffer(self.text, np.uint8)
        self.words = self.overlapping("<u8")
        self.newlines = np.flatnonzero(self.array == ord("\n"))

    def overlapping(self, dtype: str) -> Array:
        """An array whose item i is the bytes from position i on. The items overlap, and nothing is copied."""
        count = len(self.text) - np.dtype(dtype).itemsize + 1
        return np.ndarray(count, dtype, self.text, strides=(1,))

    @property
    def line_count(self) -> int:
        """How many lines end in the block."""
        return len(self.newlines) - 1

    def line_number(self, position: int) -> int:
        """In the whole log."""
        newlines_before = int(self.newlines.searchsorted(position)) - 1  # not counting the margin's
        return self._first_line + newlines_before

    def line_start(self, position: int, not_before: int) -> int:
        """The start of the line with that position. A carriage return starts a line too, as on a terminal."""
        start = self.text.rfind(b"\n", not_before, position) + 1 or not_before
        return self.text.rfind(b"\r", start, position) + 1 or start

    def line_starts(self, positions: Array) -> Array:
        """After the last newline before each position."""
        starts: Array = self.newlines.take(self.newlines.searchsorted(positions) - 1) + 1
        return starts

    def rest_of_line(self, position: int) -> bytes:
        end = self.text.find(b"\n", position)
        return self.text[position : self.end if end == -1 else end]

    def rests_of_lines(self, positions: Array) -> Iterator[tuple[Array, list[bytes]]]:
        """The text from each position to the end of its line, which must have a newline. They come in groups."""
        breaks = self.newlines
        if b"\r" in self.text:
            breaks = np.flatnonzero((self.array == ord("\n")) | (self.array == ord("\r")))
        lengths = breaks.take(breaks.searchsorted(positions)) - positions
        # Texts of one length can be cut out at once, which is far quicker than a slice for each.
        for length in set(lengths.tolist()):
            group = positions[lengths == length]
            yield group, self.overlapping(f"V{length}")[group].tolist()

    def has_text(self, positions: Array, text: bytes) -> Array:
        """For each position, whether the text stands there. Only the text's first eight bytes are compared."""
        text = text[:WORD_BYTES]
        words = self.words[positions]
        if len(text) < WORD_BYTES:
            words &= np.uint64(256 ** len(text) - 1)  # keeps the first len(text) bytes of each
        found: Array = words == np.uint64(as_word(text))
        return found


def _hashes(quartets: Array) -> Array:
    hashes: Array = quartets * _MIXER
    hashes >>= 32 - _HASH_BITS
    return hashes


class Finder:
    """Finds several marks of seven bytes each, in about the time that `bytes.find` takes for one.

    Wherever seven bytes stand, they cover four that start at a multiple of four. Only such quartets are looked up.
    """

    def __init__(self, marks: Sequence[bytes]) -> None:
        assert all(len(mark) == _MARK_BYTES for mark in marks)
        self._marks = np.array([as_word(mark) for mark in marks], np.uint64)
        quartets = np.array([as_word(mark[start : start + 4]) for mark in marks for start in range(4)], np.uint32)
        self._has_hash = np.zeros(2**_HASH_BITS, bool)
        self._has_hash[_hashes(quartets)] = True

    def find(self, block: Block) -> list[Array]:
        """For each mark, where it starts."""
        quartets = np.frombuffer(block.text, "<u4", len(block.text) // 4)
        places = 4 * np.flatnonzero(self._has_hash.take(_hashes(quartets)))
        places = places[(places >= block.start) & (places < block.end)]
        starts = (places[:, np.newaxis] - np.arange(3, -1, -1)).ravel()
        words = block.words[starts] & np.uint64(256**_MARK_BYTES - 1)
        return [starts[words == mark] for mark in self._marks]
