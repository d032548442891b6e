"""Parsing one command out of text that goes on after it, and noticing where the command is torn or cut short."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from pymiopen.logs.patterns import PATTERNS_OF_NAME, Patterns
from pymiopen.ops import catalog
from pymiopen.ops.base import BaseProblem, Command
from pymiopen.support import forks

CACHED_LINES = 8192
UNKNOWN_LETTER = "?"  # stands for a flag that the subcommand does not have

_HELP_FLAGS = ("-h", "--help")
# A pasted `pymiopen` command may have these. They do not change the problem.
_OUR_SWITCHES = ("--json",)
_OUR_OPTIONS = ("--backend", "--device", "--seed", "--load", "--save")
_PUNCTUATION = ".,:!?*\N{HORIZONTAL ELLIPSIS}\N{RIGHT DOUBLE QUOTATION MARK}\N{RIGHT SINGLE QUOTATION MARK}"
_QUOTED_CHARACTERS = 30  # of the text, in a message

# " -x", " --long_name", or " -x4" with its value attached
_FLAG = re.compile(r" (--?[A-Za-z][\w-]*)")
# " 16", "=16", " 'word'", or a list with spaces in it: " 4, 3, 1"
_VALUE = re.compile(
    r"""[ =](?:
        "(?P<double_quoted>[^"]*)"
      | '(?P<single_quoted>[^']*)'
      | (?P<unquoted>
            (?:\d+[ ]?,[ ]?(?=\d))*   # a list's items, up to the last
            [^ `"'|;&<>()\[\]\\]+     # anything up to a space or shell syntax
        )
    )""",
    re.VERBOSE,
)

# These four look at what follows the last flag and value.
# " ...", " [...]", or a last " -" or " \"
_CUT_MARK = re.compile(r" ?[\[(]?(?:\.\.\.|\u2026)|(?: --?| ?\\)$")
# " $FLAGS", ' "$@"', " $(cat flags)"
_SHELL_VARIABLE = re.compile(r""" "?\$[\w@*{(]""")
# Where a shell would end the command: "| tee log", "; ls", " # a comment"
_SHELL_END = re.compile(r"[`|;&]| #")
# " 6" or ",3", the rest of a broken value. Not " 2>log", " 40%", " 12:00" or " 3 times"
_STRAY_NUMBER = re.compile(r" -?\d[\d.,]*(?![\d>%:])(?! [A-Za-z]{2})| ?,\d")


@dataclass(frozen=True)
class Reading:
    """What the text from a subcommand's name onwards says."""

    patterns: Patterns  # of its operation
    command: Command | None  # None if it is invalid
    error: str = ""  # why it is invalid
    key: str = ""  # the canonical command, with seed 0
    text: str = ""  # the name, flags and values as they were written, with single spaces
    letters: str = ""  # of its flags, in order

    @forks.cached_property
    def is_logged(self) -> bool:
        """Whether it has all the flags of a command that the library logged, in their order."""
        return bool(self.patterns.logged_letters.fullmatch(self.letters))

    @forks.cached_property
    def is_start_of_logged(self) -> bool:
        """Whether it could be a logged command that was cut short."""
        if self.is_logged:
            return False
        return any(letters.startswith(self.letters) for letters in self.patterns.dialect.longest_letters)

    @forks.cached_property
    def only_library_writes(self) -> bool:
        return self.patterns.dialect.only_library_writes(self.text, self.letters)

    @property
    def is_listed(self) -> bool:
        """Whether `--list` could have printed it. With `--for-driver`, it leaves out the timing flag."""
        return self.text in (self.key, self.key.replace(" -t 1", ""))


class _Arguments(NamedTuple):
    words: list[str]  # flags and values in turn. The last flag may lack its value
    rest: str  # the text after them


def _arguments(name: str, text: str) -> _Arguments | None:
    """The flags and values at the start of the text, which follows the name. None if they ask for help."""
    letter_of = catalog.SUBCOMMANDS[name].letters
    list_letters = PATTERNS_OF_NAME[name].dialect.list_letters
    words: list[str] = []
    position = 0
    while flag_match := _FLAG.match(text, position):
        flag = flag_match[1]
        position = flag_match.end()
        if flag in _HELP_FLAGS:
            return None
        if flag in _OUR_SWITCHES:
            continue
        if not flag.startswith("--") and len(flag) > len("-x"):
            # The value is attached, as in "-x4". Put a space before it.
            flag = flag[: len("-x")]
            position = flag_match.start(1) + len(flag)
            text = f"{text[:position]} {text[position:]}"

        value_match = _VALUE.match(text, position)
        if value_match is None:
            words.append(flag)
            break
        value = value_match["unquoted"] or value_match["double_quoted"] or value_match["single_quoted"] or ""
        value = value.replace(" ", "")
        position = value_match.end()

        # A sentence's punctuation may follow the last value. But a list that ends the line with a comma was cut.
        is_cut_list = position == len(text) and value.endswith(",") and letter_of.get(flag) in list_letters
        if not is_cut_list and not _FLAG.match(text, position):
            stripped = value.rstrip(_PUNCTUATION)
            position -= len(value) - len(stripped)
            value = stripped
        if flag not in _OUR_OPTIONS:
            words += [flag, value]
    return _Arguments(words, text[position:])


def _check_rest(name: str, rest: str) -> None:
    """What follows the last flag and value must not be more of the command."""
    if _CUT_MARK.match(rest):
        raise ValueError("the command is cut short")
    if _SHELL_VARIABLE.match(rest):
        raise ValueError("the command has a shell variable in place of its flags")
    if shell_end := _SHELL_END.search(rest):
        rest = rest[: shell_end.start()]
    is_new_sentence = rest.startswith(". ")
    has_more_flags = any(flag in catalog.SUBCOMMANDS[name].letters for flag in _FLAG.findall(rest))
    if _STRAY_NUMBER.match(rest) or (has_more_flags and not is_new_sentence):
        raise ValueError(f"the command is torn at {rest.strip()[:_QUOTED_CHARACTERS]!r}")


def _check_logged(patterns: Patterns, problem: BaseProblem, letters: str, values: list[str]) -> None:
    """The library writes each flag once, and every item of a list. Any other logged line is torn."""
    value_of = dict(zip(letters, values, strict=True))
    for letter in patterns.dialect.required_letters(problem, letters):
        if letter not in value_of:
            raise ValueError(f"the line is torn: it has no -{letter}")
    repeats_a_flag = len(value_of) < len(letters)
    if repeats_a_flag or not patterns.dialect.has_whole_lists(problem, value_of):
        raise ValueError("the line is torn: it has parts of two commands")


@lru_cache(CACHED_LINES)
def read(name: str, text: str, from_library: bool) -> Reading | None:
    """Read text that starts with the subcommand `name`. None if the command only asks for help."""
    arguments = _arguments(name, text.removeprefix(name))
    if arguments is None:
        return None
    patterns = PATTERNS_OF_NAME[name]
    dialect = patterns.dialect
    flags = arguments.words[::2]
    values = arguments.words[1::2]
    letter_of = catalog.SUBCOMMANDS[name].letters
    letters = "".join(letter_of.get(flag, UNKNOWN_LETTER) for flag in flags)
    words = [name, *arguments.words]
    try:
        if from_library and dialect.ending not in text:
            raise ValueError(f"the line is cut short: it does not reach `{dialect.ending.strip()}`")
        _check_rest(name, arguments.rest)
        command = catalog.parse(words)
        if from_library or patterns.logged_letters.fullmatch(letters):
            _check_logged(patterns, command.problem, letters, values)
    except ValueError as error:
        return Reading(patterns, None, error=str(error), letters=letters)
    key = catalog.canonical(dialect.with_seed(command.problem, 0))
    return Reading(patterns, command, key=key, text=" ".join(words), letters=letters)
