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

from pymiopen.logs.block import WORD_BYTES, Block, as_word
from pymiopen.logs.patterns import (
    ALL_STEMS,
    FOREIGN_STEMS,
    PATTERNS_OF_FUNCTION,
    PATTERNS_OF_NAME,
    SEARCH_FUNCTIONS,
    TYPE_SUFFIXES,
    WORD_VALUES,
    Patterns,
)
from pymiopen.support.types import Array

_PIECE_BYTES = 2**18  # the first stage takes this many at a time, so that its arrays stay in the processor's cache
_REACH = 8  # the farthest that the first stage looks from a position


def _byte_table(members: Iterable[int]) -> Array:
    """A table with an entry for each byte value, so that `table.take(data)` tells which bytes are members."""
    table = np.zeros(256, bool)
    table[list(members)] = True
    return table


# In UTF-8, these start a terminal escape, a no-break space and a typeset dash.
_ESCAPE = b"\x1b"
_NO_BREAK_SPACE = b"\xc2"
_TYPESET_DASH = b"\xe2"
_IS_PROGRAM_LETTER = _byte_table(b"Dy")
_IS_BLANK = _byte_table(b" \t\r\n")  # a command may be wrapped right after its name
_IS_INDENTATION = _byte_table(b" \t>")
_MOST_BLANKS = 64  # that are passed over between a name and its first flag
# After those, one of these does not rule flags out: more blanks, a continuation mark, or one of the three above.
_MAY_HIDE_FLAGS = _byte_table(b" \t\\^" + _ESCAPE + _NO_BREAK_SPACE + _TYPESET_DASH)
_ENDS_PLAIN_DASH = _byte_table(b"0123456789. >\r\n")  # after a dash that starts no flag
_ODD_GAP_MARKS = (b"\\", b"^", _ESCAPE)  # the first stage needs another step for a block that has one

# What a subcommand's name can end in. Each is kept as the last bytes of a word, with a mask for those bytes.
_TYPED_NAMES = [stem + suffix for stem in ALL_STEMS for suffix in TYPE_SUFFIXES]
_ENDINGS = {name.encode()[-WORD_BYTES:] for name in (*PATTERNS_OF_NAME, *FOREIGN_STEMS, *_TYPED_NAMES)}
_ENDING_WORDS = np.array([as_word(ending.rjust(WORD_BYTES, b"\0")) for ending in _ENDINGS], np.uint64)
_ENDING_MASKS = np.array([2**64 - 256 ** (WORD_BYTES - len(ending)) for ending in _ENDINGS], np.uint64)
_IS_LAST_LETTER = _byte_table(ending[-1] for ending in _ENDINGS)
_IS_LAST_LETTER_BUT_ONE = _byte_table(ending[-2] for ending in _ENDINGS)
_NAMES_THAT_ARE_VALUES = [name.encode() for name in PATTERNS_OF_NAME if name in WORD_VALUES]

_TAG = b"Command ["
_HEAD_BYTES = 64  # after the tag
# "LogCmdOp] ./bin/MIOpenDriver opfp16 -"
_HEAD = re.compile(
    rb"(?P<function>\w+)\] (?:\./bin/MIOpen(?P<unix>Driver)|MIOpen(?P<windows>Driver)\.exe)"
    rb" +(?P<name>[A-Za-z]\w{1,23}) +-[-A-Za-z]"
)
# Odd numbers with well-mixed bits, one for each word of a head
_HASH_FACTORS = np.cumprod(np.full(_HEAD_BYTES // WORD_BYTES, 0x9E3779B97F4A7C15, np.uint64))


def _at(piece: Array, distance: int) -> Array:
    """For each position of a piece of text, the byte at that distance. The piece has `_REACH` more at each end."""
    return piece[_REACH + distance : len(piece) - _REACH + distance]


def _mark_tags(piece: Array, marks: Array) -> None:
    """Where `Command [` may start."""
    np.equal(_at(piece, 0), _TAG[0], out=marks)
    marks &= _at(piece, len(_TAG) - 1) == _TAG[-1]


def _mark_names(piece: Array, marks: Array, has_odd_gaps: bool) -> None:
    """The end of each word that no other word or number follows; the D of MIOpenDriver; and the y of pymiopen."""
    signed = piece.view(np.int8)  # so that bytes beyond ASCII are less than a blank
    is_gap = signed <= ord(" ")
    np.less_equal(_at(signed, 1), ord("-"), out=marks)
    if has_odd_gaps:
        marks |= (_at(piece, 1) - np.uint8(ord("["))) <= ord("^") - ord("[")  # one of [ \ ] ^
    marks &= _at(is_gap, 0) > _at(is_gap, -2)
    marks &= _at(signed, -3) >= ord("A")  # this rules out the values of flags
    marks |= _at(piece, 0) == ord("D")
    marks |= (_at(piece, 0) == ord("y")) & (_at(piece, 1) == ord("m"))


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
    return Head(
        patterns.subcommands[name] if patterns else name,
        function in SEARCH_FUNCTIONS,
        len(_TAG) + driver,
        len(_TAG) + match.end("name"),
    )


class LoggedLines(NamedTuple):
    """The `Command [...]` lines of a block that have a usual head, a newline, no second `Command [`, and no sequel."""

    positions: Array  # of `Command [`, rising
    kinds: Array  # for each, an index into `heads`
    heads: list[Head]

    def where(self, is_kept: Array) -> "LoggedLines":
        if is_kept.all():
            return self
        return LoggedLines(self.positions[is_kept], self.kinds[is_kept], self.heads)

    def for_each_line(self, of_each_head: list[int] | list[bool]) -> Array:
        return np.array(of_each_head, np.intp).take(self.kinds)

    def outside(self, starts: list[int], ends: list[int]) -> "LoggedLines":
        """Those that lie in none of these rising ranges."""
        if not starts:
            return self
        is_inside = np.searchsorted(starts, self.positions, "right") > np.searchsorted(ends, self.positions, "right")
        return self.where(~is_inside)

    def of(self, patterns: Patterns) -> Array:
        """The positions of one operation's lines."""
        is_its = [head.name in patterns.subcommands for head in self.heads]
        positions: Array = self.positions[self.for_each_line(is_its) != 0] if any(is_its) else self.positions[:0]
        return positions

    def calls(self) -> Counter[str]:
        """How many are not searches, by subcommand."""
        calls = Counter[str]()
        for head, count in zip(self.heads, np.bincount(self.kinds).tolist(), strict=False):
            if count and not head.is_search:
                calls[head.name] += count
        return calls


def _first_stage(block: Block) -> tuple[Array, Array]:
    """For each position, whether `_mark_tags` marks it, and whether `_mark_names` does."""
    is_tag, is_name = marks = np.empty((2, len(block.text)), bool)
    marks[:, : block.start] = marks[:, block.end + 1 :] = False
    has_odd_gaps = any(mark in block.text for mark in _ODD_GAP_MARKS)
    for start in range(block.start, block.end + 1, _PIECE_BYTES):
        stop = min(start + _PIECE_BYTES, block.end + 1)
        piece = block.array[start - _REACH : stop + _REACH]
        _mark_tags(piece, is_tag[start:stop])
        _mark_names(piece, is_name[start:stop], has_odd_gaps)
    return is_tag, is_name


def sift(block: Block) -> tuple[LoggedLines, list[int]]:
    """The library's usual lines; and, in order, each other position near which a command may be."""
    is_tag, is_name = _first_stage(block)
    tags = np.flatnonzero(is_tag)
    logged, unusual_tags = _logged_lines(block, tags[block.has_text(tags, _TAG)])
    is_name[logged.positions + logged.for_each_line([head.driver_offset for head in logged.heads])] = False
    is_name[logged.positions + logged.for_each_line([head.name_end_offset for head in logged.heads])] = False
    places = np.flatnonzero(is_name)
    candidates = np.concatenate([unusual_tags, _programs(block, places), _name_ends(block, places)])
    return logged, np.sort(candidates).tolist()


def _programs(block: Block, places: Array) -> Array:
    """Those of the places that are in a program's name."""
    letters = places[_IS_PROGRAM_LETTER.take(block.array.take(places))]
    is_driver = block.has_text(letters - len(b"MIOpen"), b"MIOpenDriver")
    found: Array = letters[is_driver | block.has_text(letters - len(b"p"), b"pymiopen")]
    return found


def _logged_lines(block: Block, tags: Array) -> tuple[LoggedLines, Array]:
    """The lines with a usual head, and the positions of the other tags.

    A log may have millions of such lines, but few that start differently. So they are grouped by a hash of their
    first bytes, and the head is parsed once for each group.
    """
    if not tags.size:
        return LoggedLines(tags, tags, []), tags
    first_bytes = block.overlapping(f"V{_HEAD_BYTES}")[tags + len(_TAG)]
    hashes = first_bytes.view("<u8").reshape(-1, len(_HASH_FACTORS)) @ _HASH_FACTORS
    rising = np.sort(hashes)  # with the next two lines, np.unique's result in half of its time
    distinct = np.concatenate([rising[:1], rising[1:][rising[1:] != rising[:-1]]])
    groups = distinct.searchsorted(hashes)
    examples = np.empty(len(distinct), np.intp)
    examples[groups] = np.arange(len(tags))
    head_of_group = [_head(text) for text in first_bytes[examples].tolist()]
    heads = list(dict.fromkeys(head for head in head_of_group if head))
    kind_of_head = {head: kind for kind, head in enumerate(heads)}
    kinds = np.array([kind_of_head[head] if head else -1 for head in head_of_group], np.intp).take(groups)
    is_usual = (kinds >= 0) & _has_line_to_itself(block, tags)
    is_usual[is_usual] = ~_may_go_on(block, tags[is_usual])
    return LoggedLines(tags, kinds, heads).where(is_usual), tags[~is_usual]


def _has_line_to_itself(block: Block, positions: Array) -> Array:
    """For each position, whether no other is in its line, and that line has a newline."""
    # The last line gets the number that follows all, so if it is unfinished, it counts as shared.
    lines = np.concatenate([[-1], block.newlines.searchsorted(positions), [len(block.newlines)]])
    is_new_line = lines[1:] != lines[:-1]
    alone: Array = is_new_line[:-1] & is_new_line[1:]
    return alone


def _after_blanks(block: Block, positions: Array, is_blank_byte: Array) -> Array:
    ends = positions.copy()
    moving = np.arange(len(ends))
    for _ in range(_MOST_BLANKS):
        moving = moving[is_blank_byte.take(block.array.take(ends[moving]))]
        if not moving.size:
            break
        ends[moving] += 1
    return ends


def _may_go_on(block: Block, positions: Array) -> Array:
    """For each position, whether the next line starts with a dash, as the rest of a wrapped command may."""
    next_lines = block.newlines.take(block.newlines.searchsorted(positions)) + 1
    found: Array = block.array.take(_after_blanks(block, next_lines, _IS_INDENTATION)) == ord("-")
    return found


def _name_ends(block: Block, ends: Array) -> Array:
    """Those of the places that end a subcommand's name, which flags may follow."""
    ends = ends[_IS_LAST_LETTER.take(block.array.take(ends - 1))]
    for name in _NAMES_THAT_ARE_VALUES:
        ends = ends[~block.has_text(ends - len(b"-m " + name), b"-m " + name)]
    ends = ends[_IS_LAST_LETTER_BUT_ONE.take(block.array.take(ends - 2))]
    if not ends.size:
        return ends
    last_words = block.words[ends - WORD_BYTES]
    named: Array = ends[((last_words[:, None] & _ENDING_MASKS) == _ENDING_WORDS).any(axis=1)]
    flagged: Array = named[_may_have_flags(block, named)]
    return flagged


def _may_have_flags(block: Block, name_ends: Array) -> Array:
    """For each name, whether flags may follow it. They do not in "op  0.25", "op -0.25" or "op - done"."""
    starts = _after_blanks(block, name_ends, _IS_BLANK)
    first, second = block.array.take(starts), block.array.take(starts + 1)
    is_flag = (first == ord("-")) & ~_ENDS_PLAIN_DASH.take(second)
    found: Array = is_flag | _MAY_HIDE_FLAGS.take(first)
    return found
