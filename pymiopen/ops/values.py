"""Reading the values of a command's flags. Each error names the flag."""

import re
from collections.abc import Mapping

from pymiopen.support.checks import INT_MAX, checked_int

_LONGEST_LIST = 2**20  # the canonical form writes lists out, so a few typed digits must not become gigabytes
_INTEGER = re.compile(r"[+-]?[0-9]{1,30}")


def check_list_size(letter: str, size: int) -> None:
    if size > _LONGEST_LIST:
        raise ValueError(f"-{letter} would list {size} values; the most is {_LONGEST_LIST}")


def _integer(letter: str, text: str, low: int, high: int) -> int:
    if not _INTEGER.fullmatch(text):
        raise ValueError(f"-{letter} needs a whole number, not {text[:40]!r}")
    return checked_int(f"-{letter}", int(text), low, high)


class FlagValues:
    """The text of each flag, by letter."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts

    def __contains__(self, letter: str) -> bool:
        return letter in self._texts

    def text(self, letter: str) -> str:
        return self._texts[letter]

    def integer(self, letter: str, low: int, high: int = INT_MAX) -> int:
        return _integer(letter, self._texts[letter], low, high)

    def integers(self, letter: str, low: int, high: int = INT_MAX) -> list[int]:
        """A list such as 4,3,1."""
        text = self._texts[letter]
        check_list_size(letter, text.count(",") + 1)
        return [_integer(letter, item.strip(), low, high) for item in text.split(",")]

    def switch(self, letter: str) -> bool:
        return bool(self.integer(letter, 0, 1))

    def fraction(self, letter: str) -> float:
        """A number from 0 to 1."""
        try:
            value = float(self._texts[letter])
        except ValueError:
            raise ValueError(f"-{letter} needs a number, not {self._texts[letter][:40]!r}") from None
        if not 0 <= value <= 1:
            raise ValueError(f"-{letter} must be between 0 and 1, not {value}")
        return value
