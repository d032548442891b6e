"""Picking the places in a block of text where a command may be.

This looks at every byte of a log, where a Python loop or a regular expression would be too slow. So each search has
two stages. First, NumPy compares the whole block with a few letters, which gives an array of positions. Then further
tests drop positions from that array, the cheapest test first.

The examples use a made-up operation, `op`.
"""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pymiopen.logs.patterns import (
    FOREIGN_STEMS,
    PATTERNS_OF_FUNCTION,
    PATTERNS_OF_NAME,
    SEARCH_FUNCTIONS,
    TYPE_SUFFIXES,
    WORD_VALUES,
)
from pymiopen.support import forks
from pymiopen.support.types import Array

_MARGIN = 128  # bytes of blanks around the text, so that no test near its ends reads outside the array
_WORD_BYTES = 8  # this many bytes are fetched and compared at once, as one integer


def _byte_table(members: Iterable[int]) -> Array:
    """A table with an entry for each byte value, so that `table.take(data)` tells which bytes are members."""
    table = np.zeros(256, bool)
    table[list(members)] = True
    return table


def _as_word(text: bytes) -> int:
    return int.from_bytes(text, "little")


# In UTF-8, these start a terminal escape, a no-break space and a typeset dash.
_ESCAPE = b"\x1b"
_NO_BREAK_SPACE = b"\xc2"
_TYPESET_DASH = b"\xe2"
_IS_BLANK = _byte_table(b" \t")
_HIDES_FLAGS = _byte_table(_ESCAPE + _NO_BREAK_SPACE)  # right after a name; anything may follow
# After a subcommand's name and a blank: a flag's dash, more blanks, or a continuation mark.
_MAY_START_FLAGS = _byte_table(b"- \t\\^" + _ESCAPE + _NO_BREAK_SPACE + _TYPESET_DASH)

# What a subcommand's name can end in. Each is kept as the last bytes of a word, with a mask for those bytes.
_NAMES = (*PATTERNS_OF_NAME, *FOREIGN_STEMS)
_ENDINGS = {name.encode()[-_WORD_BYTES:] for name in (*_NAMES, *TYPE_SUFFIXES) if not name[1:].endswith(TYPE_SUFFIXES)}
_ENDING_WORDS = np.array([_as_word(ending.rjust(_WORD_BYTES, b"\0")) for ending in _ENDINGS], np.uint64)
_ENDING_MASKS = np.array([2**64 - 256 ** (_WORD_BYTES - len(ending)) for ending in _ENDINGS], np.uint64)
_IS_LAST_PAIR = np.zeros(2**16, bool)  # by an ending's last two letters
_IS_LAST_PAIR[[_as_word(ending[-2:]) for ending in _ENDINGS]] = True
_NAMES_THAT_ARE_VALUES = [name.encode() for name in PATTERNS_OF_NAME if name in WORD_VALUES]

_TAG = b"Command ["
_HEAD_BYTES = 64  # after the tag
# "LogCmdOp] ./bin/MIOpenDriver opfp16 -"
_HEAD = re.compile(
    rb"(?P<function>\w+)\] (?:\./bin/MIOpen(?P<unix>Driver)|MIOpen(?P<windows>Driver)\.exe)"
    rb" +(?P<name>[A-Za-z]\w{1,23}) +-[-A-Za-z]"
)
# Odd numbers with well-mixed bits, one for each word of a head
_HASH_FACTORS = np.cumprod(np.full(_HEAD_BYTES // _WORD_BYTES, 0x9E3779B97F4A7C15, np.uint64))


class Head(NamedTuple):
    """The start of a line in the library's usual form, from `Command [` to the command's first flag."""

    name: str  # the subcommand's
    is_search: bool
    # From the start of `Command [`:
    driver_offset: int  # to "Driver"
    name_end_offset: int


@lru_cache(4096)
def _head(after_tag: bytes) -> Head | None:
    """None if the head is unusual, as when the line is cut short or the name is not the function's."""
    match = _HEAD.match(after_tag)
    if match is None:
        return None
    function, name = match["function"].decode(), match["name"].decode()
    patterns = PATTERNS_OF_NAME.get(name)
    if PATTERNS_OF_FUNCTION.get(function, patterns) is not patterns:
        return None
    driver = max(match.start("unix"), match.start("windows"))
    return Head(name, function in SEARCH_FUNCTIONS, len(_TAG) + driver, len(_TAG) + match.end("name"))


class LoggedLines(NamedTuple):
    """The `Command [...]` lines of a block that have a usual head."""

    positions: Array  # of `Command [`, rising
    kinds: Array  # for each, an index into `heads`
    heads: list[Head]

    def where(self, is_kept: Array) -> "LoggedLines":
        return LoggedLines(self.positions[is_kept], self.kinds[is_kept], self.heads)

    def for_each_line(self, of_each_head: list[int] | list[bool]) -> Array:
        return np.array(of_each_head, np.intp).take(self.kinds)

    def outside(self, starts: list[int], ends: list[int]) -> "LoggedLines":
        """Those that lie in none of these rising ranges."""
        if not starts:
            return self
        is_inside = np.searchsorted(starts, self.positions, "right") > np.searchsorted(ends, self.positions, "right")
        return self.where(~is_inside)

    def calls(self) -> Counter[str]:
        """How many are not searches, by subcommand."""
        calls = Counter[str]()
        for head, count in zip(self.heads, np.bincount(self.kinds).tolist(), strict=False):
            if count and not head.is_search:
                calls[head.name] += count
        return calls


class Block:
    """Some whole lines of a log. Positions are indices into `text`, which has a margin at each end."""

    def __init__(self, lines: bytes, first_line: int, offset: int) -> None:
        # The first margin ends in a newline, so that every line has one before it.
        self.text = b"".join((b"\n".rjust(_MARGIN), lines, b" " * _MARGIN))
        self.start = _MARGIN
        self.end = len(self.text) - _MARGIN
        self.offset = offset  # added to a position, it gives a number that grows through all blocks of all files
        self._first_line = first_line
        self._bytes = np.frombuffer(self.text, np.uint8)
        self._pairs = self._overlapping("<u2")
        self._words = self._overlapping("<u8")

    def _overlapping(self, dtype: str) -> Array:
        """An array whose item i is the bytes from position i on. The items overlap, and nothing is copied."""
        count = len(self.text) - np.dtype(dtype).itemsize + 1
        return np.ndarray(count, dtype, self.text, strides=(1,))

    @forks.cached_property
    def _newlines(self) -> Array:
        return np.flatnonzero(self._bytes == ord("\n"))

    @property
    def line_count(self) -> int:
        """How many lines end in the block."""
        return int(np.count_nonzero(self._bytes == ord("\n"))) - 1

    def line_number(self, position: int) -> int:
        """In the whole log."""
        newlines_before = int(self._newlines.searchsorted(position)) - 1  # not counting the margin's
        return self._first_line + newlines_before

    def line_start(self, position: int, not_before: int) -> int:
        """The start of the line with that position. A carriage return starts a line too, as on a terminal."""
        start = self.text.rfind(b"\n", not_before, position) + 1 or not_before
        return self.text.rfind(b"\r", start, position) + 1 or start

    def line_ends(self, positions: Array) -> Array:
        """The end of the line with each position."""
        ends = self._newlines
        if b"\r" in self.text:
            ends = np.flatnonzero((self._bytes == ord("\n")) | (self._bytes == ord("\r")))
        return np.append(ends, self.end).take(ends.searchsorted(positions))

    def _has_text(self, positions: Array, text: bytes) -> Array:
        """For each position, whether the text stands there. Only the text's first eight bytes are compared."""
        text = text[:_WORD_BYTES]
        words = self._words[positions]
        if len(text) < _WORD_BYTES:
            words &= np.uint64(256 ** len(text) - 1)  # keeps the first len(text) bytes of each
        found: Array = words == np.uint64(_as_word(text))
        return found

    def _find(self, text: bytes, rare_letter: bytes, known: Array | None = None) -> Array:
        """The positions of the text's rare letter, wherever the text stands. Those that are `known` are left out."""
        if rare_letter not in self.text:  # this is quicker than any step of NumPy's
            return np.empty(0, np.intp)
        is_letter = self._bytes == ord(rare_letter)
        if known is not None:
            is_letter[known] = False
        letters = np.flatnonzero(is_letter)
        starts = letters - text.index(rare_letter)
        found: Array = letters[self._has_text(starts, text) & (self._bytes.take(starts + len(text) - 1) == text[-1])]
        return found

    def sift(self) -> tuple[LoggedLines, list[int]]:
        """The library's usual lines; and, in order, each other position near which a command may be."""
        tags = self._find(_TAG, b"[") - _TAG.index(b"[")
        logged, unusual_tags = self._logged_lines(tags)
        drivers = logged.positions + logged.for_each_line([head.driver_offset for head in logged.heads])
        # An operation with bare copies is read line by line, so its names stay among the candidates.
        in_bulk = logged.where(logged.for_each_line([_is_read_in_bulk(head) for head in logged.heads]) != 0)
        name_ends = in_bulk.positions + in_bulk.for_each_line([head.name_end_offset for head in in_bulk.heads])
        candidates = [
            unusual_tags,
            self._name_ends(name_ends),
            self._find(b"MIOpenDriver", b"D", drivers),
            self._find(b"pymiopen ", b"y"),
        ]
        return in_bulk, np.sort(np.concatenate(candidates)).tolist()

    def _logged_lines(self, tags: Array) -> tuple[LoggedLines, Array]:
        """The lines with a usual head, and the positions of the other tags.

        A log may have millions of such lines, but few that start differently. So they are grouped by a hash of their
        first bytes, and the head is parsed once for each group.
        """
        first_bytes = self._overlapping(f"V{_HEAD_BYTES}")[tags + len(_TAG)]
        hashes = first_bytes.view("<u8").reshape(-1, len(_HASH_FACTORS)) @ _HASH_FACTORS
        distinct, groups = np.unique(hashes, return_inverse=True)
        examples = np.empty(len(distinct), np.intp)
        examples[groups] = np.arange(len(tags))
        head_of_group = [_head(text) for text in first_bytes[examples].tolist()]
        heads = list(dict.fromkeys(head for head in head_of_group if head))
        kind_of_head = {head: kind for kind, head in enumerate(heads)}
        kinds = np.array([kind_of_head[head] if head else -1 for head in head_of_group], np.intp).take(groups)
        return LoggedLines(tags, kinds, heads).where(kinds >= 0), tags[kinds < 0]

    def _word_ends_before_gaps(self, known: Array) -> Array:
        """The ends of the words of three letters or more that no ordinary word or number follows."""
        signed = self._bytes.view(np.int8)  # so that bytes beyond ASCII are less than a blank
        is_gap = signed <= ord(" ")
        # For each position from 3 on, what is 3 and 2 before it, at it, and 1 after it.
        is_end = signed[:-4] >= ord("A")
        is_end &= is_gap[3:-1] > is_gap[1:-3]
        may_follow = signed[4:] < ord("0")
        if b"\\" in self.text or b"^" in self.text or _ESCAPE in self.text:
            may_follow |= (self._bytes[4:] - np.uint8(ord("["))) <= ord("^") - ord("[")  # one of [ \ ] ^
        is_end &= may_follow
        is_end[known - 3] = False
        ends: Array = np.flatnonzero(is_end) + 3
        return ends

    def _name_ends(self, known: Array) -> Array:
        """The ends of the subcommands' names that flags may follow. Those that are `known` are left out."""
        ends = self._word_ends_before_gaps(known)
        ends = ends[_IS_LAST_PAIR.take(self._pairs[ends - 2])]
        for name in _NAMES_THAT_ARE_VALUES:
            ends = ends[~self._has_text(ends - len(b"-m " + name), b"-m " + name)]
        next_byte = self._bytes.take(ends)
        byte_after_next = self._bytes.take(ends + 1)
        ends = ends[_HIDES_FLAGS.take(next_byte) | (_IS_BLANK.take(next_byte) & _MAY_START_FLAGS.take(byte_after_next))]
        last_words = self._words[ends - _WORD_BYTES]
        named: Array = ends[((last_words[:, None] & _ENDING_MASKS) == _ENDING_WORDS).any(axis=1)]
        return named


def _is_read_in_bulk(head: Head) -> bool:
    patterns = PATTERNS_OF_NAME.get(head.name)
    return patterns is None or not patterns.dialect.has_bare_copy
