"""Finding the commands in one line of a log, among prefixes, prompts, shell syntax and prose.

In the examples, `op` stands for a subcommand's name.
"""

import enum
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from pymiopen.logs.patterns import NAME, OPERATIONS, PATTERNS_OF_NAME, STEM, Patterns, whole_seed
from pymiopen.logs.reading import CACHED_LINES, UNKNOWN_LETTER, Reading, read

_LONGEST_COMMAND = 10_000_000  # characters; the longest canonical command fits
_LONGEST_PREFIX = 500  # characters before a command that are looked at
_LONGEST_PROGRAM = 20  # characters; the longest match of _PROGRAM fits
_QUOTED_CHARACTERS = 40  # of the text, in a message
_COLOUR_RESET = b"\x1b[0m"

# Cleaning a line.

_INVISIBLE = re.compile(
    r"""
      \x1b\[[0-?]*[ -/]*[@-~]               # a colour or a cursor movement: ESC [01;31m
    | \x1b\][^\x07\x1b]*(?:\x07|\x1b\\)     # a window title or a link: ESC ]0;title BEL
    | \x1b\([0-B]                           # a choice of character set: ESC (B
    | [\0\ufeff\u200b]                      # a zero byte, a byte-order mark or a zero-width space
    """,
    re.VERBOSE,
)
# What a word processor makes of the "-" of "-x", or of the "--" of "--long"
_TYPESET_DASH = re.compile(r"(?<!\S)[\u2010-\u2015\u2212](?=[A-Za-z](?P<second_letter>\w)?)")

# What follows a subcommand's name.

# " -x", " -x4" or " --long", but not a word of five letters or more, as in " -based"
_FIRST_FLAG = re.compile(r" (?:-[A-Za-z](?![A-Za-z]\w{4})|--[a-z])")
# "op", "op > log", "op 2>&1 | tee log"
_NO_ARGUMENTS = re.compile(r"\w+(?: ?(?:[|;&#]|\d?>).*)?")
_UNREADABLE_ARGUMENTS = re.compile(
    r"""\w+[ ](?:
        "?\$                        # a shell variable: op "$@"
      | \S+[ ]\S+[ ]-[A-Za-z][ ]    # a first flag without its dash: op x 4 -y 8
      | \\$                         # a continuation that nothing follows
    )""",
    re.VERBOSE,
)

# What comes before a subcommand's name.

# "Command [LogCmdOp] ./bin/MIOpenDriver "
_LIBRARY_PREFIX = re.compile(r"Command \[[^]]*\] (?:\S+ )?$")
# "MIOpenDriver ", 'MIOpenDriver.exe" ', "pymiopen "
_PROGRAM = re.compile(r"(?P<name>MIOpenDriver(?:\.exe)?|pymiopen)[\"']? $")
# The marks of a list, a quotation or a prompt, and nothing else: "", "> - ", "1. `"
_LIST_MARKS = re.compile(r"(?:[-*>$`\"' ]|\d+[.)] )*$")
# "12 " or "> 12 ". Not 0, which is a rank, nor ten digits, which are a time stamp
_COUNT = re.compile(r"\W*([1-9]\d{0,8}) $")
# "12\t", at the start of a line that has not been cleaned
_NUMBER_AND_TAB = re.compile(r"\W*\d+ *\t")
# "## ", "x = 1 # was ", "// "
_COMMENT = re.compile(r"^#+(?: |$)|(?:^| )(?:#|//)(?: |$)")
# What makes the name another program's argument, or the end of a longer word: "--model ", "./train_", "model="
_OTHER_USE = re.compile(r"(?:(?:^| )--?[A-Za-z][\w-]* |[\w/=.])$")
# Anything that could make a logged command a comment, a counted line or a typed one: "# ", "7\t", "$ MIOpenDriver "
_MEANINGFUL_PREFIX = re.compile(rb"[#\t\x1b\x80-\xff]|//|Driver|Command|pymiopen|^\W*\d+\s+$")

# What comes before a program's name.

# "./bin/", "$ ", "+ ", "PS> "
_PATH_OR_PROMPT = r"(?:[/\\]|[$+%!\u276f][ ]?|[^> ]>[ ]?)$"
# Signs that somebody typed the line, so that it is not the driver's echo of its arguments
_TYPED = re.compile(
    rf"""
      {_PATH_OR_PROMPT}
    | [`'\#][ ]?$           # a quote or a root prompt
    | (?<!:)"$              # a double quote, but not that of a JSON log's "log":"
    | \b[A-Z_]+=\S*[ ]$     # a setting: MIOPEN_LOG_LEVEL=6
    | \btime[ ]$
    | [$\u276f\u279c][ ]    # from here on, anywhere before the name: a prompt
    | ^[\#+%][ ]            # a prompt that counts only at the start of the line
    | @\S+\#[ ]             # root@host:~#
    | &&[ ]
    | \b(?:sudo|srun|mpirun|rocprof\w*|gdb|valgrind|docker[ ]run)[ ]
    """,
    re.VERBOSE,
)
# A place where a program is run, and not just spoken of: a path, a prompt, or the start of a line, quoted or not
_COMMAND_POSITION = re.compile(rf"{_PATH_OR_PROMPT}|^[> ]*$")


class Form(enum.Enum):
    """What stands before a command, which tells who wrote it."""

    LIBRARY = enum.auto()  # `Command [...]`
    TYPED = enum.auto()  # a program's name, with a path or a prompt
    ECHO = enum.auto()  # a plain `MIOpenDriver`: the driver repeats its arguments
    BARE = enum.auto()  # no program's name: a line of a list, or the library's copy of a command on stdout


class Mention(NamedTuple):
    """One command in a line."""

    form: Form
    reading: Reading
    seed: int = 0  # the seed that was taken out of the text before it was read
    calls: int = 1
    doubtful_calls: int = 1  # a number before it with no tab: its count in a list, but a process id in a log


def _invalid(form: Form, patterns: Patterns, error: str) -> Mention:
    return Mention(form, Reading(patterns, None, error=error))


def _plain_dash(typeset: re.Match[str]) -> str:
    return "--" if typeset["second_letter"] else "-"


def _cleaned(line: str) -> str:
    """Without terminal escapes, with plain dashes, and with single spaces between words."""
    if not (line.isascii() and line.isprintable()):
        line = _INVISIBLE.sub("", line)
        line = _TYPESET_DASH.sub(_plain_dash, line)
    return " ".join(line.split())


@dataclass(slots=True)
class _Candidate:
    """A subcommand's name in a cleaned line, with a flag after it or a program's name before it."""

    name: str
    patterns: Patterns
    has_flags: bool
    prefix: str
    text: str  # from the name up to the next candidate


def _candidates(line: str) -> list[_Candidate]:
    found = []
    end = len(line)
    # Going backwards, it is already known where each candidate's text ends.
    for name in reversed(list(NAME.finditer(line))):
        start = name.start()
        prefix = line[max(start - _LONGEST_PREFIX, 0) : start]
        has_flags = _FIRST_FLAG.match(line, name.end()) is not None
        if has_flags or _PROGRAM.search(prefix[-_LONGEST_PROGRAM:]):
            text = line[start:end].rstrip()
            found.append(_Candidate(name[0], PATTERNS_OF_NAME[name[0]], has_flags, prefix, text))
            end = start
    found.reverse()
    return found


def _mention(form: Form, candidate: _Candidate) -> Mention | None:
    patterns = candidate.patterns
    text = patterns.without_trailing_output(candidate.text)
    if len(text) > _LONGEST_COMMAND:
        return _invalid(form, patterns, f"the line goes on for over {_LONGEST_COMMAND:,} characters")
    seed = 0
    if patterns.seed and patterns.seed.low_flag in text:
        text, seed = patterns.seed.zeroed(text)
    reading = read(candidate.name, text, form is Form.LIBRARY)
    return None if reading is None else Mention(form, reading, seed)


def _bare_mention(candidate: _Candidate, raw_line: str) -> Mention | None:
    """With no program before it, the name may be an ordinary word. The odder the prefix, the more proof is needed."""
    prefix = candidate.prefix
    text = candidate.text
    if _COMMENT.search(prefix):
        return None
    mention = _mention(Form.BARE, candidate)
    if mention is None or _LIST_MARKS.match(prefix):
        return mention
    if count := _COUNT.match(prefix):
        if _NUMBER_AND_TAB.match(raw_line):
            return mention._replace(calls=int(count[1]))
        if mention.reading.is_listed:
            return mention._replace(doubtful_calls=int(count[1]))

    starts_as_logged = candidate.patterns.logged_start.match(text)
    if starts_as_logged and candidate.patterns.logged_end.search(text):
        return mention
    letters = mention.reading.letters
    has_several_known_flags = len(letters) > 1 and UNKNOWN_LETTER not in letters
    if (starts_as_logged or has_several_known_flags) and not _OTHER_USE.search(prefix):
        return mention
    return None


def _mention_after_program(candidate: _Candidate, program: re.Match[str]) -> Mention | None:
    text = candidate.text
    before_program = candidate.prefix.removesuffix(program[0])
    is_typed = program["name"] == "pymiopen" or _TYPED.search(before_program)
    form = Form.TYPED if is_typed else Form.ECHO
    if candidate.has_flags:
        return _mention(form, candidate)
    # With no flags, the two words may be part of a sentence.
    if not _COMMAND_POSITION.search(before_program):
        return None
    if _UNREADABLE_ARGUMENTS.match(text):
        error = f"the command's flags cannot be read: {text[:_QUOTED_CHARACTERS]!r}"
        return _invalid(form, candidate.patterns, error)
    if _NO_ARGUMENTS.fullmatch(text):
        return _mention(form, candidate)
    return None


def mentions(raw_line: str) -> Iterator[Mention]:
    """The commands in a line, valid or not."""
    line = _cleaned(raw_line)
    from_library = []  # the Patterns of each command that follows `Command [...]`
    for candidate in _candidates(line):
        if "Command [" in candidate.prefix and _LIBRARY_PREFIX.search(candidate.prefix):
            from_library.append(candidate.patterns)
            mention = _mention(Form.LIBRARY, candidate)
        elif program := _PROGRAM.search(candidate.prefix[-_LONGEST_PROGRAM:]):
            mention = _mention_after_program(candidate, program)
        else:
            mention = _bare_mention(candidate, raw_line)
        if mention:
            yield mention
    if "Command [" not in line:
        return
    for patterns in OPERATIONS:
        tag = f"[{patterns.dialect.tag}"
        if line.count(tag) > from_library.count(patterns) and f"Command {tag}" in line:
            yield _invalid(Form.LIBRARY, patterns, "the line is cut short before its command")


@lru_cache(CACHED_LINES)
def _plain_mention(before_seed: bytes, has_seed: bool, from_library: bool) -> Mention | None:
    text = before_seed.decode(errors="replace")
    name = NAME.match(text)
    if name is None or STEM.search(text, name.end()):  # a second command may be glued to the first
        return None
    patterns = PATTERNS_OF_NAME[name[0]]
    if has_seed and patterns.seed:
        is_plain = patterns.seed.plain_before_seed.fullmatch(text)
        text += patterns.seed.zero
    else:
        is_plain = patterns.plain_command.fullmatch(text)
    if not is_plain:
        return None
    reading = read(name[0], text, from_library)
    if reading is None or not reading.is_logged:
        return None
    return Mention(Form.LIBRARY if from_library else Form.BARE, reading)


def plain_logged_line(patterns: Patterns, prefix: bytes, rest: bytes) -> Mention | None:
    """A quick way to what `mentions` gives for a line just as the library wrote it. None for any other line.

    The line is `prefix + rest`, and `rest` starts where a command of the operation with those patterns may start.
    """
    from_library = prefix.endswith(patterns.library_prefix)
    if prefix and not from_library and _MEANINGFUL_PREFIX.search(prefix):
        return None
    command = rest.rstrip().removesuffix(_COLOUR_RESET)
    seed = patterns.seed
    if seed is None:
        return _plain_mention(command, False, from_library)
    before_seed, low_flag, after_low_flag = command.partition(seed.low_flag_bytes)
    mention = _plain_mention(before_seed, bool(low_flag), from_library)
    if mention is None or not low_flag:
        return mention
    value = whole_seed(seed.halves.fullmatch(after_low_flag))
    return None if value is None else Mention(mention.form, mention.reading, value)
