"""Picking the few interesting lines out of a block of text. This sees every byte, so it works on NumPy arrays."""

import re
from collections import Counter

import numpy as np

from pymiopen.devices.array import Array
from pymiopen.ops.rnn.flags import FLAG_LETTERS, OPERATIONS

_MARGIN = 40  # bytes around the text, so that no look near a position falls outside
_STANDARD_GAP = len(b"NN] ./bin/MIOpenDriver ")
_DRIVER_OPERATION = re.compile(rb"Driver(?:\.exe)?[ \t]+([A-Za-z]\w{1,23})[ \t]+-")
_BARE_NAMES = (b"conv", b"bnorm", b"pool", b"activ", b"softmax", b"gemm", b"dropout", b"reduce")
_BARE_OPERATION = re.compile(rb"((?:%s)(?:b?fp16|int8)?) -[-a-zA-Z]" % b"|".join(_BARE_NAMES))
_LINE_END = re.compile(rb"[\r\n]|\Z")
_NEXT_LINE = re.compile(rb"\s*(?:>[ \t]*)*([^\r\n]*)")
_WRAPPED_FLAG = re.compile(rb"\r?\n[ \t>]*(--?[A-Za-z]\w*)[ \t=]+\S")
_WRAPPED_VALUE = re.compile(rb"\r?\n[ \t>]*(?:[\d,.]+|relu|tanh|lstm|gru)[ \t]+(--?[A-Za-z]\w*)[ \t=]+\S")
_ANY_FLAG = {spelling.encode() for letters in FLAG_LETTERS.values() for spelling in letters}


def _byte_set(members: bytes) -> Array:
    return np.isin(np.arange(256), list(members))


def _word(text: bytes) -> np.uint64:
    return np.uint64(int.from_bytes(text, "little"))


# What may follow `rnn` in a command: a suffix, a terminal escape or a no-break space; or blanks and then a dash
# (typeset, perhaps) or a continuation mark.
_SUFFIX, _BLANK, _AFTER_BLANK = _byte_set(b"_fb\x1b\xc2"), _byte_set(b" \t"), _byte_set(b"- \t\\^\x1b\xc2\xe2")
# After a program's name, a command needs no flags.
_ENDS_PROGRAM, _PROGRAMS = _byte_set(b"rne"), np.array([_word(b"nDriver "), _word(b"ymiopen "), _word(b"ver.exe ")])
_BARE_INITIALS = _byte_set(bytes(name[0] for name in _BARE_NAMES))
_BARE_HEADS = np.array([int.from_bytes(name[:4], "little") for name in _BARE_NAMES], np.uint32)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Block:
    """Some whole lines of a log."""

    def __init__(self, lines: bytes) -> None:
        self.text = b"".join((b"\n".rjust(_MARGIN), lines, b" " * _MARGIN))
        self.end = len(self.text) - _MARGIN
        self._bytes = np.frombuffer(self.text, np.uint8)
        self._words: Array = np.ndarray(
            len(self.text) - 7, "<u8", self.text, strides=(1,)
        )  # 8 bytes from each position
        self._newlines = np.flatnonzero(self._bytes == ord("\n"))

    @property
    def line_count(self) -> int:
        return len(self._newlines) - 1

    def lines_before(self, position: int) -> int:
        return int(np.searchsorted(self._newlines, position)) - 1

    def _count_names(self, positions: Array, pattern: re.Pattern[bytes], skip: int) -> Counter[str]:
        """The names that a pattern finds at those positions. It runs once for each distinct start of a command."""
        words, names = self._words, Counter[str]()
        if not positions.size:
            return names
        at = positions + skip
        digest = (words[at] * _MIXER + words[at + 8]) * _MIXER + words[at + 16]
        _, firsts, counts = np.unique(digest, return_index=True, return_counts=True)
        for position, count in zip(positions[firsts].tolist(), counts.tolist(), strict=True):
            if (match := pattern.match(self.text, position)) and (name := match[1].decode()) not in OPERATIONS:
                names[name] += count
        return names

    def other_operations(self) -> Counter[str]:
        after_driver = np.flatnonzero(self._bytes == ord("D"))
        after_driver = after_driver[self._words[after_driver - 6] == _word(b"MIOpenDr")]
        starts = self._newlines + 1
        starts = starts[_BARE_INITIALS[self._bytes[starts]]]
        starts = starts[(self._words[starts].astype(np.uint32) == _BARE_HEADS[:, None]).any(axis=0)]
        return self._count_names(after_driver, _DRIVER_OPERATION, 6) + self._count_names(starts, _BARE_OPERATION, 0)

    def candidates(self) -> list[int]:
        """In order, every position where an RNN command may start, or where the library says that one should."""
        data, words = self._bytes, self._words
        is_n = (data | 0x20) == ord("n")
        doubled = np.flatnonzero(is_n[:-1] & is_n[1:])
        before = data.take(doubled - 1)  # single bytes first: they are far cheaper to fetch than words
        names, marks = doubled[before == ord("r")] - 1, doubled[before == ord("R")]
        first, second = data.take(names + 3), data.take(names + 4)
        wanted = _SUFFIX.take(first) | (_BLANK.take(first) & _AFTER_BLANK.take(second))
        others = np.flatnonzero(~wanted & _ENDS_PROGRAM.take(data.take(names - 2)))
        wanted[others] = (words[names[others] - 8] == _PROGRAMS[:, None]).any(axis=0)
        names = names[wanted]
        marks = marks[words[marks - 7] == _word(b"LogCmdRN")]
        marks = marks[words[marks + _STANDARD_GAP - 5] != _word(b"iver rnn")]  # those are among the names
        positions: list[int] = np.sort(np.concatenate([names, marks])).tolist()
        return positions

    def line_start(self, position: int, not_before: int) -> int:
        start = self.text.rfind(b"\n", not_before, position) + 1 or not_before
        return self.text.rfind(b"\r", start, position) + 1 or start

    def whole_line(self, start: int, position: int) -> tuple[bytes, int]:
        """The line from `start` on, joined with those that continue it, and where it ends."""
        text = self.text
        end = _LINE_END.search(text, position, self.end).start()  # type: ignore[union-attr]
        line = text[start:end]
        while True:
            continued = line.rstrip().endswith((b"\\", b" ^"))
            wrapped = _WRAPPED_FLAG.match(text, end)
            if not continued and (value := _WRAPPED_VALUE.match(text, end)) and value[1] in _ANY_FLAG:
                if line.rstrip().rpartition(b" ")[2] not in _ANY_FLAG:  # broken inside a number, or perhaps not
                    return line + b" \\", end
                wrapped = value
            if not continued and not (wrapped and wrapped[1] in _ANY_FLAG and b"Command [" not in line):
                return line, end
            following = _NEXT_LINE.match(text, end, self.end)
            if following is None or not following[1]:
                return line.rstrip().rstrip(b"^\\") + b" \\", end
            stem = line.rstrip()[:-1] if continued else line
            # As in a shell, a backslash within a list joins its halves.
            line, end = stem + (b"" if stem.endswith(b",") else b" ") + following[1], following.end()
