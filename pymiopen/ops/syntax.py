"""The form of a driver command: its name, its flags and its line in a log.

`--help` needs only this, so it must not import NumPy.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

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
LAYOUTS = ("NCHW", "NHWC", "NCDHW", "NDHWC")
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


class LoggedLine(NamedTuple):
    """A command in the form that the library logs."""

    values: Mapping[str, str]  # by letter, in the line's order. They are not checked yet, so any may be no number
    function: str  # the one that logged it. Empty if the line has no prefix: then somebody may have written it
    mended: bool | None = None  # whether its release has the newer logger, if the log shows that


class Correction(NamedTuple):
    """What to change so that a logged line's flags mean to MIOpenDriver what the call was."""

    values: Mapping[str, str | None] = {}  # by letter. None takes the flag away
    warning: str = ""  # it should not vary from line to line, so that it is given once


class LogDialect:
    """How MIOpen logs an operation's commands. The log reader finds them by it, and tells whole ones from torn ones.

    Only `functions` and `forms` are needed. A dialect's module is imported for `--help`, so it must not import NumPy.
    """

    # Those that log it: "Command [function] ./bin/MIOpenDriver", or before MIOpen 2.0 "function: ./bin/MIOpenDriver"
    functions: tuple[str, ...]
    search_functions: tuple[str, ...] = ()  # those whose lines are not calls
    # The flags of a whole logged command as some release spells and orders them. Those in brackets may be absent.
    forms: tuple[str, ...]
    ending: str = ""  # the last flags that are always logged, if their values never change
    other_names: ClassVar[Mapping[str, str]] = {}  # the subcommand that each means
    has_bare_copy: bool = False  # whether the library also writes each command to stdout, with no prefix
    seed_flags: SeedFlags | None = None
    list_letters: tuple[str, ...] = ()  # of the flags that take a list, such as 4,3,1
    size_flags: tuple[str, ...] = ()  # those that `resized` takes, as they are logged
    word_values: tuple[str, ...] = ()  # the values of flags that are not numbers

    def required_letters(self, name: str, line: LoggedLine) -> str | None:
        """The flags that this line must have. With None, it must have those of one of `forms`."""
        return None

    def check_whole(self, name: str, line: LoggedLine) -> None:
        """Raises ValueError if the library cannot have written these values. The line has all its required flags."""

    def correction(self, line: LoggedLine) -> Correction:
        """Undoes the logger's mistakes."""
        return Correction()

    def shows_mended(self, line: LoggedLine) -> bool | None:
        """True if only the newer logger writes this line, False if only the older one does."""
        return None

    def resized(self, problem: Any, sizes: Mapping[str, str]) -> Any:
        """The problem of a line that is like this problem's, but has these values for `size_flags`.

        If that line would get an error, a warning or another correction, this returns None or raises ValueError.
        """
        return None

    def as_searched(self, problem: Any) -> Any:
        """The problem that the line of a search for this call has."""
        return problem

    def only_library_writes(self, text: str, flags: Sequence[str]) -> bool:
        """Whether a whole bare copy differs from any canonical command, so that it must come from the library."""
        return False

    def with_seed(self, problem: Any, seed: int) -> Any:
        """The same problem with another value for `seed_flags`."""
        return problem


def logged_number(text: str) -> int | None:
    """A value of a LoggedLine, if it is a whole number as the library writes them."""
    return int(text) if re.fullmatch(r"[0-9]{1,20}", text) else None


def has_misplaced_channel(layout: str | None, channels: int | None) -> bool:
    """A logged layout has the axes in the order of their strides, so a lone channel may stand anywhere, as in NHCW."""
    if layout is None or channels != 1 or layout in LAYOUTS:
        return False
    return layout.replace("C", "", 1) in ("NHW", "NDHW")


def without_stray_lengths(line: LoggedLine) -> Correction:
    """The logger prints four lengths whatever the tensor has. Those past its last come from neighbouring memory."""
    if not line.function:
        return Correction()
    cause = "MIOpen logs stray numbers for a tensor with fewer than four lengths"
    lengths = {letter: logged_number(line.values[letter]) for letter in "cHW"}
    for index, length in enumerate(lengths.values()):
        if length is not None and not 0 < length < 2**31:
            stray = list(lengths)[index:]
            return Correction(dict.fromkeys(stray, "1"), f"{cause}; those that are impossible are read as 1")
    # The fourth is usually the size of glibc's next block of memory, plus 1. But real images have such widths too.
    height, width = lengths["H"], lengths["W"]
    if width is not None and width >= 33 and width % 16 == 1 and height not in (1, width):
        return Correction(warning=f"{cause}, and -H and -W look like such; they are read as they stand")
    return Correction()
