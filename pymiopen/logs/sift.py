"""Picking the few places in a block of text where a command may be.

This looks at every byte of a log, where a Python loop or a regular expression would be too slow. So each search has
two stages. First, NumPy compares the whole block with one or two letters, which gives an array of positions. Then
further tests drop positions from that array, the cheapest test first.
"""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from pymiopen.logs.patterns import AFTER_TAG, OPERATIONS, Patterns
from pymiopen.ops import catalog
from pymiopen.support.types import Array

_MARGIN = 64  # bytes of blanks around the text, so that no test near its ends reads outside the array
_WORD_BYTES = 8  # this many bytes are fetched and compared at once, as one integer
_LOWER_CASE_BIT = 0x20  # setting it turns an ASCII capital into its small letter
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)  # odd, and with well-mixed bits
_HASHED_WORDS = 3


def _byte_table(members: Iterable[int]) -> Array:
    """A table with an entry for each byte value, so that `table.take(data)` tells which bytes are members."""
    return np.isin(np.arange(256), list(members))


# In UTF-8, these start a terminal escape, a no-break space and a typeset dash.
_ESCAPE = b"\x1b"
_NO_BREAK_SPACE = b"\xc2"
_TYPESET_DASH = b"\xe2"
_IS_BLANK = _byte_table(b" \t")
# After a subcommand's name and a blank: a flag's dash, more blanks, or a continuation mark.
_MAY_START_FLAGS = _byte_table(b"- \t\\^" + _ESCAPE + _NO_BREAK_SPACE + _TYPESET_DASH)

# The last eight bytes of each program's name and the blank after it.
_PROGRAMS = [program[-_WORD_BYTES:] for program in (b"MIOpenDriver ", b"MIOpenDriver.exe ", b"pymiopen ")]
_IS_LAST_LETTER_OF_PROGRAM = _byte_table(program.rstrip()[-1] for program in _PROGRAMS)

# The commands of operations that are not in the catalog are only counted.
# "Driver convfp16 -", "Driver.exe bnorm -"
_NAME_AFTER_DRIVER = re.compile(rb"Driver(?:\.exe)?[ \t]+(?P<name>[A-Za-z]\w{1,23})[ \t]+-")
# With no program before it, a name counts only at the start of a line, and only if it is one of these.
_BARE_STEMS = (b"conv", b"bnorm", b"pool", b"activ", b"softmax", b"gemm", b"dropout", b"reduce")
# "convfp16 -n", "pool --in_h"
_BARE_NAME = re.compile(rb"(?P<name>(?:%s)(?:b?fp16|int8)?) -[-a-zA-Z]" % b"|".join(_BARE_STEMS))
_IS_BARE_INITIAL = _byte_table(stem[0] for stem in _BARE_STEMS)
# The first four letters of each, as one integer. They form a column, to be compared with a row of lines.
_BARE_HEADS = np.array([[int.from_bytes(stem[:4], "little")] for stem in _BARE_STEMS], np.uint32)


class _Search:
    """What to look for to find one operation's commands."""

    def __init__(self, patterns: Patterns) -> None:
        self.patterns = patterns
        stem = patterns.dialect.stem.encode()
        tag = patterns.dialect.tag.encode()
        self.stem_length = len(stem)
        # Both the stem and the tag contain the stem's last two letters, so one pass over a block finds both.
        self.pair = stem[-2:]
        self.stem_before_pair = stem[:-2]
        self.tag_before_pair = tag[: tag.lower().rindex(self.pair)]
        # How the library's own prefix ends, with the stem after it, and how far that is from the start of the tag.
        tag_to_stem = tag + AFTER_TAG.encode() + stem
        self.usual_end = tag_to_stem[-_WORD_BYTES:]
        self.usual_end_offset = len(tag_to_stem) - _WORD_BYTES
        # Right after the stem, any of these may be part of a command.
        suffixes = [name.encode().removeprefix(stem) for name in patterns.names]
        initials = b"".join(suffix[:1] for suffix in suffixes)
        self.may_follow_stem = _byte_table(initials + _ESCAPE + _NO_BREAK_SPACE)


_SEARCHES = [_Search(patterns) for patterns in OPERATIONS]


class Block:
    """Some whole lines of a log. Positions are indices into `text`, which has a margin at each end."""

    def __init__(self, lines: bytes, first_line: int) -> None:
        # The first margin ends in a newline, so that every line has one before it.
        self.text = b"".join((b"\n".rjust(_MARGIN), lines, b" " * _MARGIN))
        self.end = len(self.text) - _MARGIN
        self._first_line = first_line
        self._bytes = np.frombuffer(self.text, np.uint8)
        # `_words[i]` is the eight bytes from position i on, as one integer. The items overlap, and nothing is copied.
        word_count = len(self.text) - _WORD_BYTES + 1
        self._words: Array = np.ndarray(word_count, "<u8", self.text, strides=(1,))
        self._newlines = np.flatnonzero(self._bytes == ord("\n"))

    @property
    def line_count(self) -> int:
        """How many lines end in the block."""
        return len(self._newlines) - 1

    def line_number(self, position: int) -> int:
        """In the whole log."""
        newlines_before = int(np.searchsorted(self._newlines, position)) - 1  # not counting the margin's
        return self._first_line + newlines_before

    def line_start(self, position: int, not_before: int) -> int:
        """The start of the line with that position. A carriage return starts a line too, as on a terminal."""
        start = self.text.rfind(b"\n", not_before, position) + 1 or not_before
        return self.text.rfind(b"\r", start, position) + 1 or start

    def _has_text(self, positions: Array, text: bytes) -> Array:
        """For each position, whether the text stands there. Only the text's first eight bytes are compared."""
        text = text[:_WORD_BYTES]
        words = self._words[positions]
        if len(text) < _WORD_BYTES:
            words &= np.uint64(256 ** len(text) - 1)  # keeps the first len(text) bytes of each
        found: Array = words == np.uint64(int.from_bytes(text, "little"))
        return found

    # Commands of the catalog's operations

    def candidates(self) -> dict[int, Patterns]:
        """Each position where a command may start or the library announces one, with that operation's patterns."""
        found: dict[int, Patterns] = {}
        for search in _SEARCHES:
            pairs = self._letter_pairs(search.pair)
            for positions in self._possible_names(search, pairs), self._unusual_tags(search, pairs):
                found |= dict.fromkeys(positions.tolist(), search.patterns)
        return found

    def _letter_pairs(self, pair: bytes) -> Array:
        """The positions of two letters, in upper or lower case."""
        first, second = pair
        lower_case = self._bytes | _LOWER_CASE_BIT
        is_first = lower_case == first
        is_second = is_first if second == first else lower_case == second
        del lower_case  # its memory, which is in the processor's cache, then serves the next array
        return np.flatnonzero(is_first[:-1] & is_second[1:])

    def _starts_before(self, positions: Array, text: bytes) -> Array:
        """Where the text starts, in those places where it ends at one of the positions."""
        possible = positions - len(text)
        # Single bytes are far cheaper to fetch than words, so the first letter is tested first.
        starts: Array = possible[self._bytes.take(possible) == text[0]]
        if len(text) == 1:
            return starts
        confirmed: Array = starts[self._has_text(starts, text)]
        return confirmed

    def _possible_names(self, search: _Search, pairs: Array) -> Array:
        """The positions of the stem, apart from those where it is an ordinary word."""
        stems = self._starts_before(pairs, search.stem_before_pair)
        next_byte = self._bytes.take(stems + search.stem_length)
        byte_after_next = self._bytes.take(stems + (search.stem_length + 1))
        may_have_flags = _IS_BLANK.take(next_byte) & _MAY_START_FLAGS.take(byte_after_next)
        is_possible = search.may_follow_stem.take(next_byte) | may_have_flags

        # After a program's name, a command needs no flags.
        before_blank = self._bytes.take(stems - 2)
        undecided = np.flatnonzero(~is_possible & _IS_LAST_LETTER_OF_PROGRAM.take(before_blank))  # indices into `stems`
        if undecided.size:
            for program in _PROGRAMS:
                is_possible[undecided] |= self._has_text(stems[undecided] - len(program), program)
        possible: Array = stems[is_possible]
        return possible

    def _unusual_tags(self, search: _Search, pairs: Array) -> Array:
        """The positions of the tags that no command follows in the usual place. Their lines may be cut short."""
        tags = self._starts_before(pairs, search.tag_before_pair)
        has_command = self._has_text(tags + search.usual_end_offset, search.usual_end)
        unusual: Array = tags[~has_command]
        return unusual

    # Commands of other operations

    def other_operations(self) -> Counter[str]:
        """How many commands of each operation outside the catalog there are, by name."""
        drivers = np.flatnonzero(self._bytes == ord("D"))
        drivers = drivers[self._has_text(drivers - len(b"MIOpen"), b"MIOpenDriver")]
        after_driver = self._count_names(drivers, _NAME_AFTER_DRIVER, name_offset=len(b"Driver"))

        line_starts = self._newlines + 1
        line_starts = line_starts[_IS_BARE_INITIAL[self._bytes[line_starts]]]
        heads = self._words[line_starts].astype(np.uint32)  # the cast keeps the first four bytes
        line_starts = line_starts[(heads == _BARE_HEADS).any(axis=0)]
        return after_driver + self._count_names(line_starts, _BARE_NAME, name_offset=0)

    def _count_names(self, positions: Array, pattern: re.Pattern[bytes], name_offset: int) -> Counter[str]:
        """The names that the pattern finds at those positions.

        A log may have millions of such commands, but few that start differently. So the positions are grouped by a
        hash of the 24 bytes from `name_offset` on, and the pattern runs once for each group.
        """
        names = Counter[str]()
        if not positions.size:
            return names
        hashes = self._words[positions + name_offset]
        for word in range(1, _HASHED_WORDS):
            hashes = hashes * _HASH_FACTOR + self._words[positions + (name_offset + word * _WORD_BYTES)]
        _, first_of_group, group_sizes = np.unique(hashes, return_index=True, return_counts=True)
        for position, size in zip(positions[first_of_group].tolist(), group_sizes.tolist(), strict=True):
            if match := pattern.match(self.text, position):
                name = match["name"].decode()
                if name not in catalog.SUBCOMMANDS:
                    names[name] += size
        return names
