"""Parsing one command out of text that goes on after it, and noticing where the command is torn or cut short."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from pymiopen.logs.context import Form, Origin
from pymiopen.logs.patterns import PATTERNS_OF_NAME, Flags, Patterns
from pymiopen.logs.shell import Assignments
from pymiopen.ops import catalog, settings
from pymiopen.ops.base import BaseProblem, Command
from pymiopen.ops.syntax import Correction, LoggedLine

CACHED_LINES = 2048

_HELP_FLAGS = ("-h", "--help")
# A pasted `pymiopen` command may have these. They do not change the problem.
_OUR_SWITCHES = ("--json", "--judge", "--solvers", "--for-driver")
_OUR_OPTIONS = ("--backend", "--device", "--seed", "--load", "--save")
_PUNCTUATION = ".,:!?*\N{HORIZONTAL ELLIPSIS}\N{RIGHT DOUBLE QUOTATION MARK}\N{RIGHT SINGLE QUOTATION MARK}"
_QUOTED_CHARACTERS = 30  # of the text, in a message

_FLAG = re.compile(
    r"""[ ](?:
        (?P<plain>--?[A-Za-z][\w-]*)                        # -x, --long_name, or -x4 with its value attached
      | ['"]?-\\?(?P<symbol>[!@$\#^_%~&])['"]?(?=[ ]|$)     # -$, which a shell may need as '-$' or -\$
    )""",
    re.VERBOSE,
)
# " 16", "=16", " 'word'", or a list with spaces in it: " 4, 3, 1"
_VALUE = re.compile(
    r"""[ =](?:
        "(?P<double_quoted>[^"]*)"
      | '(?P<single_quoted>[^']*)'
      | (?P<unquoted>
            [A-Za-z]\w*<[\d-]+>\w*    # a solver's name with its parameters
          | (?:\d+[ ]?,[ ]?(?=\d))*   # a list's items, up to the last
            [^ `"'|;&<>()\[\]\\]+     # anything up to a space or shell syntax
        )
    )""",
    re.VERBOSE,
)
# " NAME=VALUE" after `--set`. A solver's name may have angle brackets
_SETTING = re.compile(r"""[ =]['"]?(?P<name>[^ =]+)=(?P<value>\w+<[\d-]+>\w*|[^ `"']*)['"]?""")
# Nothing but a name, flags and plain values: "op -a 4,3 --long word"
_PLAIN = re.compile(r"\w+(?: --?[A-Za-z]\w* [\w.,]+(?<=\w))+", re.ASCII)

# These five look at what follows the last flag and value.
# " ...", " [...]", or a last " -" or " \"
_CUT_MARK = re.compile(r" ?[\[(]?(?:\.\.\.|\u2026)|(?: --?|\.? ?\\)$")
# " $FLAGS", ' "$@"', " $(cat flags)"
_SHELL_VARIABLE = re.compile(r""" "?\$[\w@*{(]""")
# Where a shell would end the command: "| tee log", "; ls", " # a comment"
_SHELL_END = re.compile(r"[`|;&]| #")
# " 6" or ",3", the rest of a broken value. Not " 2>log", " 40%", " 12:00" or " 3 times"
_STRAY_NUMBER = re.compile(r" -?\d[\d.,]*(?![\d>%:])(?! [A-Za-z]{2})| ?,\d")
# Nothing, or what closes a quoted line: a quote, a JSON log's "\n", a comment, a full stop
_LINE_CLOSED = re.compile(r"""$|["'`]|\\[nr]| #|[.)](?: |$)""")


class _Arguments(NamedTuple):
    words: list[str]  # flags and values in turn. The last flag may lack its value
    rest: str  # the text after them
    assignments: Assignments = ()  # from `--set`


def _spelling(flag: re.Match[str]) -> str:
    return flag["plain"] or f"-{flag['symbol']}"


def _arguments(name: str, text: str) -> _Arguments | None:
    """The flags and values at the start of the text, which follows the name. None if they ask for help."""
    letter_of = catalog.SUBCOMMANDS[name].letters
    list_letters = PATTERNS_OF_NAME[name].dialect.list_letters
    words: list[str] = []
    assignments = []
    position = 0
    while flag_match := _FLAG.match(text, position):
        flag = _spelling(flag_match)
        position = flag_match.end()
        if flag in _HELP_FLAGS:
            return None
        if flag in _OUR_SWITCHES:
            continue
        if flag == settings.FLAG and (setting := _SETTING.match(text, position)):
            assignments.append((setting["name"], setting["value"]))
            position = setting.end()
            continue
        if not flag.startswith("--") and len(flag) > len("-x"):
            # The value is attached, as in "-x4". Put a space before it.
            flag = flag[: len("-x")]
            position = flag_match.start("plain") + len(flag)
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
        # One of our options may share its name with a switch of the driver's.
        if flag not in _OUR_OPTIONS or (flag in letter_of and value in ("0", "1")):
            words += [flag, value]
    return _Arguments(words, text[position:], tuple(assignments))


def _logged_arguments(patterns: Patterns, text: str) -> _Arguments | None:
    """A quick way to what `_arguments` gives for a command that is just as the library writes it. Else None."""
    words = text.split(" ")[1:]
    return _Arguments(words, "") if tuple(words[::2]) in patterns.whole_forms and _PLAIN.fullmatch(text) else None


def _check_rest(name: str, rest: str) -> None:
    """What follows the last flag and value must not be more of the command."""
    if _CUT_MARK.match(rest):
        raise ValueError("the command is cut short")
    if _SHELL_VARIABLE.match(rest):
        raise ValueError("the command has a shell variable in place of its flags")
    if shell_end := _SHELL_END.search(rest):
        rest = rest[: shell_end.start()]
    is_new_sentence = rest.startswith(". ")
    has_more_flags = any(_spelling(flag) in catalog.SUBCOMMANDS[name].letters for flag in _FLAG.finditer(rest))
    if _STRAY_NUMBER.match(rest) or (has_more_flags and not is_new_sentence):
        raise ValueError(f"the command is torn at {rest.strip()[:_QUOTED_CHARACTERS]!r}")


class Meaning(NamedTuple):
    """What a command asks for."""

    problem: BaseProblem | None  # None if it is invalid
    error: str = ""  # why it is invalid
    key: BaseProblem | None = None  # the problem with seed 0
    warnings: tuple[str, ...] = ()
    # For a line with the library's prefix:
    shows_mended: bool | None = None  # what it shows of its release
    depends_on_release: bool = False  # whether it would be read otherwise if that were known


@lru_cache(CACHED_LINES)
def _command(name: str, flags: tuple[tuple[str, str], ...]) -> Command:
    """A logged line and its bare copy share one, which saves time and memory."""
    return catalog.from_flags(name, dict(flags))


@dataclass(slots=True)
class Reading:
    """The words from a subcommand's name onwards. Parsing them is slow, and waits until `meaning` is asked for."""

    patterns: Patterns  # of its operation
    origin: Origin
    name: str = ""  # the subcommand's. Empty if there is nothing to read
    text: str = ""  # the name, flags and values as they were written, with single spaces
    flags: Flags = ()
    values: Sequence[str] = ()  # the last flag may lack its value
    error: str = ""  # why it is invalid, if that is plain before it is parsed
    assignments: Assignments = ()  # from `--set`
    is_logged: bool = False  # whether it has all the flags of a command that the library logged, in their order
    _meaning: Meaning | None = None

    @property
    def meaning(self) -> Meaning:
        if self._meaning is None:
            self._meaning = self.meaning_in_release(None)
        return self._meaning

    @property
    def may_be_cut_copy(self) -> bool:
        """Whether it could be the library's bare copy of a command, cut short."""
        patterns = self.patterns
        return patterns.dialect.has_bare_copy and not self.is_logged and self.flags in patterns.unfinished_forms

    @property
    def may_be_spliced_copy(self) -> bool:
        """Whether it could be the start of one bare copy and the end of another."""
        patterns = self.patterns
        if self.is_logged or not patterns.dialect.has_bare_copy or not patterns.logged_start.match(self.text):
            return False
        end = patterns.logged_end.search(self.text)
        return end is not None and end.end() == len(self.text) and not self.is_listed

    @property
    def may_be_unfinished(self) -> bool:
        """Whether it is a logged command, or its copy, whose end is missing or may be."""
        if self.is_logged and not self.meaning.error:
            return self.flags in self.patterns.unfinished_forms
        return bool(self.origin.function) or self.may_be_cut_copy

    @property
    def only_library_writes(self) -> bool:
        return self.patterns.dialect.only_library_writes(self.text, self.flags)

    @property
    def is_canonical(self) -> bool:
        key = self.meaning.key
        return key is not None and self.text == catalog.canonical(key)

    @property
    def is_listed(self) -> bool:
        """Whether `--list` may have printed it, with or without `--for-driver`. An invalid one may be such, damaged."""
        problem = self.meaning.key
        if problem is None:
            return True
        listed = catalog.canonical(problem)
        return self.text in (listed, listed.replace(" -t 1", ""), catalog.operation_of(problem).for_driver(problem))

    @property
    def has_only_known_flags(self) -> bool:
        letters = catalog.SUBCOMMANDS[self.name].letters
        return all(flag in letters for flag in self.flags)

    @property
    def has_plausible_flag(self) -> bool:
        """Whether any flag is the operation's own, and has a value such as its flags take."""
        pairs = zip(self.flags, self.values, strict=False)
        words = self.patterns.dialect.word_values
        return any(flag in self.patterns.letters and (value[:1].isdigit() or value in words) for flag, value in pairs)

    def meaning_in_release(self, mended: bool | None) -> Meaning:
        """`mended` tells whether the log's release has the newer logger; None if that is not known."""
        if self.error:
            return Meaning(None, self.error)
        try:
            return self._parse(mended)
        except ValueError as error:
            return Meaning(None, str(error))

    def _given(self) -> dict[str, str]:
        """The flags' values, by letter."""
        subcommand = catalog.SUBCOMMANDS[self.name]
        letters = self.patterns.whole_forms.get(self.flags)
        if letters and len(self.values) == len(letters) and subcommand.labels.keys() >= set(letters):
            return dict(zip(letters, self.values, strict=True))
        words = [word for pair in zip(self.flags, self.values, strict=False) for word in pair]
        return subcommand.read_flags([*words, *self.flags[len(self.values) :]])

    def _parse(self, mended: bool | None) -> Meaning:
        given = self._given()
        if not self.origin.function and not self.is_logged:
            return self._from_flags(given, Correction())

        dialect = self.patterns.dialect
        line = LoggedLine(given, self.origin.function, mended)
        self._check_whole(line)
        correction = dialect.correction(line)
        if not line.function:
            is_as_written = self.origin.is_ours or (correction != Correction() and self._is_canonical(given))
            return self._from_flags(given, Correction() if is_as_written else correction)
        in_each_release = [dialect.correction(line._replace(mended=each)) for each in (False, True)]
        return self._from_flags(given, correction)._replace(
            shows_mended=dialect.shows_mended(line), depends_on_release=in_each_release[0] != in_each_release[1]
        )

    def _from_flags(self, given: Mapping[str, str], correction: Correction) -> Meaning:
        if correction.values:
            given = {letter: value for letter, value in {**given, **correction.values}.items() if value is not None}
        command = _command(self.name, tuple(given.items()))
        warnings = (correction.warning, *command.warnings) if correction.warning else command.warnings
        return Meaning(command.problem, "", self.patterns.dialect.with_seed(command.problem, 0), warnings)

    def _is_canonical(self, given: Mapping[str, str]) -> bool:
        """Whether it stands in a list just as we write it. Then it means itself, even if the library writes it too."""
        try:
            key = self._from_flags(given, Correction()).key
        except ValueError:
            return False
        return self.origin.form is Form.BARE and key is not None and catalog.canonical(key) == self.text

    def _check_whole(self, line: LoggedLine) -> None:
        """The library writes each of its flags, and each once. Any other logged line is torn."""
        dialect = self.patterns.dialect
        required: Sequence[str] | None = dialect.required_letters(self.name, line)
        if required is None and not self.is_logged:
            required = self.patterns.required_letters(list(line.values))
        for letter in required or ():
            if letter not in line.values:
                label = catalog.SUBCOMMANDS[self.name].labels[letter]
                raise ValueError(f"the line is torn or cut short: it has no {label}")
        if len(line.values) < len(self.flags):
            raise ValueError("the line is torn: it has parts of two commands")
        dialect.check_whole(self.name, line)


def _check_logged_end(patterns: Patterns, text: str, flags: Flags, rest: str) -> None:
    """A line with the library's prefix must reach its end, and not be cut short by other output."""
    ending = patterns.dialect.ending
    if ending and ending not in text:
        raise ValueError(f"the line is cut short: it does not reach `{ending.strip()}`")
    if ending or _LINE_CLOSED.match(rest):
        return
    # With no fixed ending, the other output may stand in place of further digits or flags.
    if not rest.startswith(" ") or flags in patterns.unfinished_forms:
        raise ValueError(f"the line may be cut short by {rest.strip()[:_QUOTED_CHARACTERS]!r}")


@lru_cache(CACHED_LINES)
def read(name: str, text: str, origin: Origin) -> Reading | None:
    """Read text that starts with the subcommand `name`. None if the command only asks for help."""
    patterns = PATTERNS_OF_NAME[name]
    subcommand = patterns.subcommands[name]
    arguments = _logged_arguments(patterns, text) or _arguments(subcommand, text.removeprefix(name))
    if arguments is None:
        return None
    flags = tuple(arguments.words[::2])
    error = ""
    try:
        if origin.function:
            _check_logged_end(patterns, text, flags, arguments.rest)
        if arguments.rest:
            _check_rest(subcommand, arguments.rest)
    except ValueError as fault:
        error = str(fault)
    written = " ".join([name, *arguments.words])
    values = arguments.words[1::2]
    is_logged = flags in patterns.whole_forms
    return Reading(patterns, origin, subcommand, written, flags, values, error, arguments.assignments, is_logged)
