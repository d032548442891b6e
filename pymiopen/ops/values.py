"""Reading the values of a command's flags. Each error names the flag."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence

from pymiopen.ops.base import BaseProblem, Command
from pymiopen.ops.syntax import Subcommand
from pymiopen.support.checks import INT_MAX, checked_int

_LONGEST_LIST = 2**20  # the canonical form writes lists out, so a few typed digits must not become gigabytes
_INTEGER = re.compile(r"[+-]?[0-9]{1,30}")
_SMALL_NUMBERS = {str(number): number for number in range(4097)}  # most values are among them, and need no parsing
_PLAIN_LIST = re.compile(r"[0-9]{1,30}(?:,[0-9]{1,30})*")


def check_list_size(letter: str, size: int) -> None:
    if size > _LONGEST_LIST:
        raise ValueError(f"-{letter} would list {size} values; the most is {_LONGEST_LIST}")


class FlagValues:
    """The text of each flag, by letter."""

    def __init__(self, subcommand: Subcommand, texts: Mapping[str, str]) -> None:
        self._labels = subcommand.labels
        self._texts = texts

    def __contains__(self, letter: str) -> bool:
        return letter in self._texts

    def text(self, letter: str) -> str:
        return self._texts[letter]

    def word(self, letter: str, allowed: Sequence[str]) -> str:
        text = self._texts[letter]
        if text not in allowed:
            raise ValueError(f"{self._labels[letter]} must be one of {', '.join(allowed)}, not {text[:40]!r}")
        return text

    def _integer(self, letter: str, text: str, low: int, high: int) -> int:
        if not _INTEGER.fullmatch(text):
            raise ValueError(f"{self._labels[letter]} needs a whole number, not {text[:40]!r}")
        return checked_int(self._labels[letter], int(text), low, high)

    def integer(self, letter: str, low: int, high: int = INT_MAX) -> int:
        text = self._texts[letter]
        value = _SMALL_NUMBERS.get(text)
        return value if value is not None and low <= value <= high else self._integer(letter, text, low, high)

    def sizes(self, letters: Iterable[str], low: int = 1) -> tuple[int, ...]:
        """The values of several flags, such as "nchw"."""
        return tuple(self.integer(letter, low) for letter in letters)

    def integers(self, letter: str, low: int, high: int = INT_MAX) -> list[int]:
        """A list such as 4,3,1."""
        text = self._texts[letter]
        check_list_size(letter, text.count(",") + 1)
        if _PLAIN_LIST.fullmatch(text):  # a log may have millions of items, so they are checked together
            values = list(map(int, text.split(",")))
            if low <= min(values) and max(values) <= high:
                return values
        return [self._integer(letter, item.strip(), low, high) for item in text.split(",")]

    def switch(self, letter: str) -> bool:
        return bool(self.integer(letter, 0, 1))

    def _float(self, letter: str) -> float:
        text = self._texts[letter]
        try:
            return float(text)
        except ValueError:
            raise ValueError(f"{self._labels[letter]} needs a number, not {text[:40]!r}") from None

    def number(self, letter: str) -> float:
        value = self._float(letter)
        if not math.isfinite(value):
            raise ValueError(f"{self._labels[letter]} needs a number that is finite, not {value}")
        return value

    def fraction(self, letter: str) -> float:
        """A number from 0 to 1."""
        value = self._float(letter)
        if not 0 <= value <= 1:
            raise ValueError(f"{self._labels[letter]} must be between 0 and 1, not {value}")
        return value

    def command(self, problem: BaseProblem, warnings: Iterable[str] = ()) -> Command:
        """The problem with the values of `RUN_FLAGS`."""
        # These two change nothing, but a bad value is still a mistake.
        self.switch("t")
        self.integer("w", 0, 3)
        iterations = self.integer("i", 1) if "i" in self else None
        return Command(problem, verify=self.switch("V"), iterations=iterations, warnings=tuple(warnings))
