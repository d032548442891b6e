"""The form of a driver command: its name, its flags and its line in a log.

`--help` needs only this, so it must not import NumPy.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from pymiopen.support import forks


class Flag(NamedTuple):
    letter: str
    names: tuple[str, ...]  # its long forms, without the dashes
    default: str | None
    help: str
    metavar: str = "N"

    @property
    def spellings(self) -> list[str]:
        return [f"-{self.letter}", *(f"--{name}" for name in self.names)]


@dataclass(frozen=True)
class Subcommand:
    """One of MIOpenDriver's command names. An operation has several, such as one for each data type."""

    name: str
    help: str
    flags: tuple[Flag, ...]
    inputs: tuple[str, ...]  # the tensors that `--load` can give

    @forks.cached_property
    def letters(self) -> dict[str, str]:
        """The letter of the flag that each spelling means."""
        return {spelling: flag.letter for flag in self.flags for spelling in flag.spellings}

    @forks.cached_property
    def defaults(self) -> dict[str, str]:
        return {flag.letter: flag.default for flag in self.flags if flag.default is not None}

    def read_flags(self, words: Iterable[str]) -> dict[str, str]:
        """The value of each flag in `words`, by letter. The last repeat of a flag wins."""
        remaining = iter(words)
        values = {}
        for word in remaining:
            value: str | None
            if word.startswith("--") and "=" in word:
                spelling, value = word.split("=", 1)
            else:
                spelling, value = word, next(remaining, None)
            if spelling not in self.letters:
                raise ValueError(f"{self.name} has no flag {spelling[:40]!r}")
            if value is None or value in self.letters:
                raise ValueError(f"{spelling} needs a value")
            values[self.letters[spelling]] = value
        return values


class SeedFlags(NamedTuple):
    """The flags that follow a logged line's ending if the call draws random numbers: " -U 1 -P 0.25 -L 77 -M 0"."""

    before_rate: str  # " -U 1 -P "
    low: str  # the flag for the seed's low 32 bits
    high: str


class LogDialect:
    """How MIOpen logs an operation's commands. The log reader finds them by it, and tells whole ones from torn ones.

    "Letters" are the letters of a command's flags, in their order: "nWH" for `rnn -n 4 -W 8 --hid_h 16`.
    """

    stem: str  # what the name of each of its subcommands starts with
    tag: str  # in `Command [tag]`. It must contain the stem, in upper or lower case
    first_flags: tuple[str, str]  # of every logged command. The first takes a number, or a list of them
    ending: str  # the last flags of every logged command, not counting `seed_flags`
    logged_letters: str  # a regular expression for the letters of a whole logged command
    longest_letters: tuple[str, ...]  # a command whose letters are the start of one of these may have been cut short
    without_start: str  # a regular expression for a logged command that has lost its name and first flags
    seed_flags: SeedFlags | None = None
    list_letters: tuple[str, ...] = ()  # of the flags that take a list, such as 4,3,1
    word_values: tuple[str, ...] = ()  # the values of flags that are not numbers

    def required_letters(self, problem: Any, letters: str) -> str:
        """The flags that the library always logs for this problem. `letters` are those that the line has."""
        return ""

    def has_whole_lists(self, problem: Any, values: Mapping[str, str]) -> bool:
        """Whether the lists among a logged line's values, given by letter, are as long as the library writes them."""
        return True

    def only_library_writes(self, text: str, letters: str) -> bool:
        """Whether a whole logged command differs from any canonical one, so that it must come from the library."""
        return False

    def with_seed(self, problem: Any, seed: int) -> Any:
        """The same problem with another value for `seed_flags`."""
        return problem
