"""What the log reader searches for, built from the catalog. The examples use a made-up operation, `op`."""

import re
from collections.abc import Iterable
from typing import Any

from pymiopen.ops import catalog

# What the library writes between its tag and a command.
AFTER_TAG = "] ./bin/MIOpenDriver "
# A seed is logged as two numbers of 32 bits.
_SEED_HALF = 2**32

_ENTRIES = [entry for entry in catalog.ENTRIES if entry.dialect]
WORD_VALUES = tuple(word for entry in _ENTRIES for word in entry.dialect.word_values)
FLAG_SPELLINGS = frozenset(
    spelling for subcommand in (s for e in _ENTRIES for s in e.subcommands.values()) for spelling in subcommand.letters
)


def _any_name(names: Iterable[str]) -> str:
    """A regular expression for those names. One that is also a value, as in `-m conv`, does not match after a flag."""
    return "|".join(rf"(?<! -\w ){name}" if name in WORD_VALUES else name for name in names)


# A subcommand's name that is not the start of a longer word or a path: "opfp16", but not "op_loss" or "op/data"
NAME = re.compile(rf"(?:{_any_name(s for e in _ENTRIES for s in e.subcommands)})(?![\w/-])")
# The start of any subcommand's name: "op" in "opfp16" or "op_loss"
STEM = re.compile(_any_name(entry.dialect.stem for entry in _ENTRIES))


def whole_seed(halves: re.Match[Any] | None) -> int | None:
    """The seed from a match of its low and high half. None if there is no match, or a half is too large."""
    if halves is None:
        return None
    low = int(halves[1])
    high = int(halves[2])
    if low >= _SEED_HALF or high >= _SEED_HALF:
        return None
    return high * _SEED_HALF + low


class Patterns:
    """One operation's LogDialect, compiled.

    In the examples, a logged command is "op -a 4 -b 8 -z 1", and "-R 0.5 -S 77 -T 0" may follow with a rate and a seed.
    """

    def __init__(self, entry: catalog.Entry) -> None:
        dialect = entry.dialect
        self.dialect = dialect
        self.names = tuple(entry.subcommands)
        self.library_prefix = f"Command [{dialect.tag}{AFTER_TAG}".encode()
        first_flag, second_flag = dialect.first_flags
        # "op -a 4,3 -b "
        self.logged_start = re.compile(rf"\w+ {first_flag} [\d,]+ {second_flag} ")
        self.logged_letters = re.compile(dialect.logged_letters)
        self.without_start = re.compile(dialect.without_start.encode())

        ending = re.escape(dialect.ending)
        # "op -a 4 -b 8 -z 1"
        plain = rf"\w+ {first_flag} [-\w, ]+{ending}"
        self.plain_command = re.compile(plain)
        # " -z 1"
        self.logged_end = re.compile(ending)
        self.seed: SeedPatterns | None = None
        if dialect.seed_flags:
            before_rate, low, high = dialect.seed_flags
            rate = rf"{re.escape(before_rate)}[\d.]+"
            # " -z 1", or " -z 1 -R 0.5 -S 77 -T 0"
            self.logged_end = re.compile(rf"{ending}(?:{rate} {low} \d+ {high} \d+)?")
            self.seed = SeedPatterns(low, high, plain + rate)

    def without_trailing_output(self, text: str) -> str:
        """Cuts the text at the end of a logged command, since the program's next output may be glued to it."""
        end = self.logged_end.search(text)
        if end is None:
            return text
        after = text[end.end() :]
        seed_flags = self.dialect.seed_flags
        has_more_flags = after.startswith(" -") or (seed_flags is not None and seed_flags.before_rate in after)
        return text if has_more_flags else text[: end.end()]

    def before_seed(self, text: str) -> str:
        """A command up to its seed; all of it if it has none."""
        return text.partition(self.seed.low_flag)[0] if self.seed else text


class SeedPatterns:
    """Takes the seed out of a command. Each logged call has another seed, and would otherwise be parsed anew."""

    def __init__(self, low: str, high: str, plain_before_seed: str) -> None:
        self.low_flag = f" {low} "
        self.low_flag_bytes = self.low_flag.encode()
        self._high_flag = f" {high} "
        self.zero = f" {low} 0 {high} 0"
        # "op -a 4 -b 8 -z 1 -R 0.5"
        self.plain_before_seed = re.compile(plain_before_seed)
        # "77 -T 0"
        halves = rf"(\d{{1,10}}) {high} (\d{{1,10}})"
        self.halves = re.compile(halves.encode())
        # " -S 77 -T 0"
        self._flags = re.compile(rf" {low} {halves}(?!\d)")

    def zeroed(self, text: str) -> tuple[str, int]:
        """The text with its seed set to 0, and the seed. A seed that is not written as in a log stays in the text."""
        if text.count(self.low_flag) != 1 or text.count(self._high_flag) != 1:
            return text, 0
        flags = self._flags.search(text)
        seed = whole_seed(flags)
        if flags is None or seed is None:
            return text, 0
        return text[: flags.start()] + self.zero + text[flags.end() :], seed


OPERATIONS = tuple(Patterns(entry) for entry in _ENTRIES)
PATTERNS_OF_NAME = {name: patterns for patterns in OPERATIONS for name in patterns.names}
