"""What the log reader searches for, built from the catalog. The examples use a made-up operation, `op`."""

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

from pymiopen.ops import catalog
from pymiopen.ops.syntax import SeedFlags
from pymiopen.support import forks

Flags = tuple[str, ...]  # as they are spelled, in their order: ("-a", "--long")

# A seed is logged as two numbers of 32 bits.
_SEED_HALF = 2**32
_VALID_HALF = r"(?:\d{1,9}|[1-3]\d{9}|4[01]\d{8}|42[0-8]\d{7}|429[0-3]\d{6})"  # all below 4,294,000,000
# Every operation's logged line has this flag. A line's end is not recognised without it, nor with fewer flags.
_MODE_FLAG = "-m"
_FEWEST_FLAGS_OF_END = 3

# MIOpenDriver's operations that are not in the catalog. These are known even with no program's name before them...
FOREIGN_STEMS = (
    *("CAInfer", "CBAInfer", "addlayernorm", "dropout", "gemm", "groupnorm", "layernorm", "lrn", "reduce"),
    *("reducecalculation", "reduceextreme", "t5layernorm", "tensorop", "getitem", "kthvalue", "prelu"),
)
# ...and these only after one, or with a type, since they are also shell commands or common words.
_AMBIGUOUS_FOREIGN_STEMS = ("adam", "adamw", "ampadam", "ampadamw", "cat", "glu", "rope", "sum")
ALL_STEMS = (*(entry.name for entry in catalog.ENTRIES), *FOREIGN_STEMS, *_AMBIGUOUS_FOREIGN_STEMS)
TYPE_SUFFIXES = ("fp16", "bfp16", "fp32", "fp64", "int8", "fp8", "bfp8")


def any_of(words: Iterable[str]) -> str:
    """A regular expression for those words. It prefers the longest."""
    return "(?:" + "|".join(sorted(words, key=len, reverse=True)) + ")"


def _spelled_out(form: str) -> list[Flags]:
    """Each sequence of flags that a form allows: "-a [-b -c]" gives ("-a",) and ("-a", "-b", "-c")."""
    choices = []
    for optional, required in re.findall(r"\[(.*?)\]|(\S+)", form):
        choices.append([[required]] if required else [[], optional.split()])
    return [tuple(itertools.chain(*choice)) for choice in itertools.product(*choices)]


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
        self.operation = entry.name  # each of its subcommands' names starts with this
        self.dialect = dialect
        # The subcommand that each name in a log means.
        self.subcommands = {name: name for name in entry.subcommands} | dict(dialect.other_names)
        # The letter of each spelling, in any of the subcommands.
        self.letters = {flag: letter for each in entry.subcommands.values() for flag, letter in each.letters.items()}
        self.forms = [flags for form in dialect.forms for flags in _spelled_out(form)]
        self.stem = entry.name.encode()

        first_flag, second_flag = self.forms[0][:2]
        ending = re.escape(dialect.ending)
        # "op -a 4 -b 8 -z 1"
        self._plain = rf"\w+ {first_flag} [-\w, ]+{ending}"
        # "op -a 4,3 -b "
        self._start = rf"\w+ {first_flag} [\d,]+ {second_flag} "
        # " -z 1"
        self._end = ending
        self.seed: SeedPatterns | None = None
        if dialect.seed_flags:
            before_rate, low, high = dialect.seed_flags
            rate = rf"{re.escape(before_rate)}[\d.]+"
            # " -z 1", or " -z 1 -R 0.5 -S 77 -T 0"
            self._end = rf"{ending}(?:{rate} {low} \d+ {high} \d+)?"
            self.seed = SeedPatterns(dialect.seed_flags, dialect.ending, self._plain + rate)

    # Most logs have few of the operations, so these are built when they are first needed.

    @forks.cached_property
    def plain_command(self) -> re.Pattern[str]:
        return re.compile(self._plain)

    @forks.cached_property
    def logged_start(self) -> re.Pattern[str]:
        return re.compile(self._start)

    @forks.cached_property
    def logged_end(self) -> re.Pattern[str]:
        return re.compile(self._end)

    @forks.cached_property
    def unfinished_forms(self) -> frozenset[Flags]:
        """The starts of logged commands, which more flags may follow."""
        return frozenset(flags[:end] for flags in self.forms for end in range(len(flags)))

    @forks.cached_property
    def form_ends(self) -> frozenset[Flags]:
        """The ends of logged commands that are long enough to be told from other text."""
        ends = (flags[start:] for flags in self.forms for start in range(len(flags)))
        return frozenset(flags for flags in ends if _MODE_FLAG in flags and len(flags) >= _FEWEST_FLAGS_OF_END)

    @forks.cached_property
    def whole_forms(self) -> dict[Flags, list[str]]:
        """Each of `forms`, with its flags' letters."""
        return {flags: [self.letters.get(flag, flag) for flag in flags] for flags in self.forms}

    def required_letters(self, given: Sequence[str]) -> Sequence[str]:
        """The letters of the logged form that is nearest to those given. People may have added others."""
        return min(self.whole_forms.values(), key=lambda form: (len(set(given).difference(form)), len(form)))

    def is_end_after_mode(self, name: str, flags: Flags) -> bool:
        """Whether a name and its flags are really the end of a logged command, as "op -z 1" is of "-m op -z 1"."""
        return name in self.dialect.word_values and (_MODE_FLAG, *flags) in self.form_ends

    def without_trailing_output(self, text: str) -> str:
        """Cuts the text at the end of a logged command, since the program's next output may be glued to it."""
        end = self.logged_end.search(text) if self.dialect.ending else None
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

    def __init__(self, flags: SeedFlags, ending: str, plain_before_seed: str) -> None:
        before_rate, low, high = flags
        self.mark = before_rate.strip().encode()
        self.before_mark = f"{ending} ".encode()[-len(self.mark) :]
        # "[rank1]: -R 0.5 -S 77 -T 0"
        lone_flags = rf"(?:\S+:|\[\d+\])?[ >]*{before_rate.lstrip()}[\d.]+ {low} \d+ {high} \d+ *"
        self.lone_flags = re.compile(lone_flags.encode())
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
        self._last_flags = re.compile(rf" {low} {_VALID_HALF} {high} {_VALID_HALF}$".encode(), re.MULTILINE)

    def each_zeroed(self, lines: list[bytes]) -> list[bytes]:
        """A quick way for many lines. It changes only those that end in a seed that is surely valid."""
        return self._last_flags.sub(self.zero.encode(), b"\n".join(lines)).split(b"\n")

    def zeroed(self, text: str) -> tuple[str, int]:
        """The text with its seed set to 0, and the seed. A seed that is not written as in a log stays in the text."""
        if text.count(self.low_flag) != 1 or text.count(self._high_flag) != 1:
            return text, 0
        flags = self._flags.search(text)
        seed = whole_seed(flags)
        if flags is None or seed is None:
            return text, 0
        return text[: flags.start()] + self.zero + text[flags.end() :], seed


OPERATIONS = tuple(Patterns(entry) for entry in catalog.ENTRIES)
PATTERNS_OF_NAME = {name: patterns for patterns in OPERATIONS for name in patterns.subcommands}
SEARCH_FUNCTIONS = {name: patterns for patterns in OPERATIONS for name in patterns.dialect.search_functions}
PATTERNS_OF_FUNCTION = {name: each for each in OPERATIONS for name in each.dialect.functions} | SEARCH_FUNCTIONS
WORD_VALUES = frozenset(word for patterns in OPERATIONS for word in patterns.dialect.word_values)

# A subcommand's name that is not the start of a longer word or a path: "opfp16", but not "op_loss" or "op/data"
NAME = re.compile(rf"{any_of(PATTERNS_OF_NAME)}(?![\w/-])")
