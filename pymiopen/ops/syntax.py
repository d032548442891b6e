"""The form of a driver command: its name, its flags and its line in a log.

`--help` needs only this, so it must not import NumPy.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from pymiopen.support import forks


class Flag(NamedTuple):
    letter: str  # a flag with no short form has its long name here
    names: tuple[str, ...]  # its long forms, without the dashes
    default: str | None
    help: str
    metavar: str = "N"
    # Why a value other than the default gets a warning, or an error. Each ends a sentence: "-G is ignored: ..."
    ignored: str = ""
    refused: str = ""

    @property
    def spellings(self) -> list[str]:
        short = [f"-{self.letter}"] if len(self.letter) == 1 else []
        return [*short, *(f"--{name}" for name in self.names)]

    @property
    def label(self) -> str:
        """Its name in a message. Nobody would recognise a short form such as -$."""
        return f"-{self.letter}" if len(self.letter) == 1 and self.letter.isalpha() else f"--{self.names[0]}"


def ignored_flag(letter: str, name: str, default: str | None, reason: str, metavar: str = "N") -> Flag:
    """One of MIOpenDriver's flags that cannot change the result."""
    return Flag(letter, (name,), default, f"Ignored: {reason}.", metavar, ignored=reason)


def refused_flag(letter: str, name: str, default: str | None, reason: str, metavar: str = "N") -> Flag:
    """One of MIOpenDriver's flags that would change the result in a way that we cannot follow."""
    return Flag(letter, (name,), default, f"Refused: {reason}.", metavar, refused=reason)


NO_FILES = "a command's files are never opened; --load takes arrays"
TYPE_SUFFIXES = {"float32": "", "float16": "fp16", "bfloat16": "bfp16", "int8": "int8"}
VERIFY = Flag("V", ("verify",), "1", "1 compares every output with a reference; 0 does not.")
ITERATIONS = Flag("i", ("iter",), None, "Timed calls after the first. Without it, as many as fit a short budget.")
TIME = Flag("t", ("time",), "1", "Accepted because logs carry it. Timing is always on.")
WALL = Flag("w", ("wall",), "0", "Accepted, 0 to 3. Wall time is always reported.")
RUN_FLAGS = (VERIFY, ITERATIONS, TIME, WALL)  # `FlagValues.command` reads them
BUFFER_CHECK = ignored_flag("~", "gpubuffer_check", "0", "buffers have no guard pages")
TUNING_POLICY = ignored_flag("&", "tuning_policy", "0", "MIOPEN_FIND_ENFORCE does the same")
SHAPE_FLAGS = (
    Flag("n", ("batchsize",), "100", "Number of images."),
    Flag("c", ("in_channels",), "3", "Number of channels."),
    Flag("H", ("in_h",), "32", "Height."),
    Flag("W", ("in_w",), "32", "Width."),
)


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
    def labels(self) -> dict[str, str]:
        return {flag.letter: flag.label for flag in self.flags}

    @forks.cached_property
    def defaults(self) -> dict[str, str]:
        return {flag.letter: flag.default for flag in self.flags if flag.default is not None}

    def unheeded_flags(self, given: Mapping[str, str]) -> list[str]:
        """A warning for each given flag that is ignored. Raises ValueError for one that is refused."""
        warnings = []
        for flag in self.flags:
            if given.get(flag.letter, flag.default) == flag.default:
                continue
            if flag.refused:
                raise ValueError(f"{self.name} cannot honour {' or '.join(flag.spellings)}: {flag.refused}")
            if flag.ignored:
                warnings.append(f"{flag.label} is ignored: {flag.ignored}")
        return warnings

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


def typed_subcommands(stem: str, dtypes: Iterable[str]) -> dict[str, str]:
    """The data type that each of an operation's subcommands names: {"conv": "float32", "convfp16": "float16"}."""
    return {stem + TYPE_SUFFIXES[dtype]: dtype for dtype in dtypes}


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
