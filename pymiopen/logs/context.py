"""What stands before a command in a line, which tells who wrote it.

In the examples, `op` stands for a subcommand's name.
"""

import enum
import re
from typing import NamedTuple

from pymiopen.logs import shell
from pymiopen.logs.patterns import SEARCH_FUNCTIONS

LONGEST_PREFIX = 500  # characters before a command that are looked at
_LONGEST_PROGRAM = 20  # characters; the longest match of _PROGRAM fits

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

# What comes before a subcommand's name.

# "Command [LogCmdOp] ./bin/MIOpenDriver "
_LIBRARY_PREFIX = re.compile(r"Command \[(?P<function>[^][]*)\] (?:\S+ )?$")
# "miopenOpForward: ./bin/MIOpenDriver "
_OLD_LIBRARY_PREFIX = re.compile(r"(?P<function>miopen[A-Z]\w+): \./bin/MIOpenDriver $")
# "MIOpenDriver ", "MIOpenDriver: ", 'MIOpenDriver.exe" ', "pymiopen "
_PROGRAM = re.compile(r"(?:(?P<name>MIOpenDriver(?:\.exe)?|pymiopen)[\"']?|(?P<echo>MIOpenDriver):) $")
# The marks of a list, a quotation or a prompt, and nothing else: "", "> - ", "1. `"
LIST_MARKS = re.compile(r"(?:[-*>$`\"' ]|\d+[.)] )*$")
# "12 " or "> 12 ". Not 0, which is a rank, nor ten digits, which are a time stamp
COUNT = re.compile(r"\W*([1-9]\d{0,8}) $")
# "12\t", at the start of a line that has not been cleaned
_NUMBER_AND_TAB = re.compile(r"\W*\d+ *\t")
# "## ", "x = 1 # was ", "// "
COMMENT = re.compile(r"^#+(?: |$)|(?:^| )(?:#|//)(?: |$)")

# What comes before a program's name.

# "./bin/", "$ ", "+ ", "PS> "
_PATH_OR_PROMPT = r"(?:[/\\]|[$+%!\u276f][ ]?|[^> ]>[ ]?)$"
# Signs that somebody typed the line, so that it is not the driver's echo of its arguments
_TYPED = re.compile(
    rf"""
      {_PATH_OR_PROMPT}
    | [`'\#][ ]?$           # a quote or a root prompt
    | (?<!:)"$              # a double quote, but not that of a JSON log's "log":"
    | \b[A-Z][A-Z\d_]*=\S*[ ]$ # a setting: MIOPEN_LOG_LEVEL=6
    | \btime[ ]$
    | [$\u276f\u279c][ ]    # from here on, anywhere before the name: a prompt
    | ^[\#+%][ ]            # a prompt that counts only at the start of the line
    | @\S+\#[ ]             # root@host:~#
    | &&[ ] | ;[ ]?$
    | \b(?:sudo|srun|mpirun|rocprof\w*|gdb|valgrind|docker[ ]run)[ ]
    """,
    re.VERBOSE,
)
# A place where a program is run, and not just spoken of: a path, a prompt, or the start of a line, quoted or not
_COMMAND_POSITION = re.compile(rf"{_PATH_OR_PROMPT}|^[> ]*$")


class Form(enum.Enum):
    LIBRARY = enum.auto()  # the prefix of a function that makes a call
    SEARCH = enum.auto()  # the prefix of one that only looks for a way to make it
    TYPED = enum.auto()  # a program's name, with a path or a prompt
    ECHO = enum.auto()  # a plain `MIOpenDriver`: the driver repeats its arguments
    NOTICE = enum.auto()  # a shell's or a program's word on a command that it started, as when that crashed
    BARE = enum.auto()  # no program's name: a line of a list, or the library's copy of a command on stdout


class Origin(NamedTuple):
    form: Form
    function: str = ""  # the library's, if it logged the command
    is_ours: bool = False  # whether the program is pymiopen


BARE = Origin(Form.BARE)


def _plain_dash(typeset: re.Match[str]) -> str:
    return "--" if typeset["second_letter"] else "-"


def without_escapes(line: str) -> str:
    return _INVISIBLE.sub("", line)


def cleaned(line: str) -> str:
    """Without terminal escapes, with plain dashes and single spaces, and with argument lists written as commands."""
    if not (line.isascii() and line.isprintable()):
        line = without_escapes(line)
        line = _TYPESET_DASH.sub(_plain_dash, line)
    line = " ".join(line.split())
    return shell.with_lists_as_commands(line) if "'," in line or '",' in line else line


def sure_count(prefix: str, raw_line: str) -> int | None:
    """The number of calls that a list gives before a bare command, with a tab after it."""
    count = COUNT.match(prefix)
    return int(count[1]) if count and _NUMBER_AND_TAB.match(raw_line) else None


def ends_in_program(prefix: str) -> bool:
    return _PROGRAM.search(prefix[-_LONGEST_PROGRAM:]) is not None


def _before_program(prefix: str) -> str:
    start = max(len(prefix) - _LONGEST_PROGRAM, 0)
    program = _PROGRAM.search(prefix, start)
    return prefix[: program.start()] if program else prefix


def runs_program(prefix: str) -> bool:
    """Whether the program's name at the end of the prefix stands where it is run, and not in a sentence."""
    return _COMMAND_POSITION.search(_before_program(prefix)) is not None


def library_origin(function: str) -> Origin:
    return Origin(Form.SEARCH if function in SEARCH_FUNCTIONS else Form.LIBRARY, function)


def origin_of(prefix: str) -> Origin:
    """From the cleaned text before a subcommand's name."""
    library = _LIBRARY_PREFIX.search(prefix) if "Command [" in prefix else None
    if library := library or _OLD_LIBRARY_PREFIX.search(prefix):
        return library_origin(library["function"] or "?")
    program = _PROGRAM.search(prefix[-_LONGEST_PROGRAM:])
    if program is None:
        return BARE
    is_ours = program["name"] == "pymiopen"
    before_program = _before_program(prefix)
    if not program["echo"] and shell.is_notice(before_program):
        return Origin(Form.NOTICE, is_ours=is_ours)
    if is_ours:
        return Origin(Form.TYPED, is_ours=True)
    is_typed = not program["echo"] and _TYPED.search(before_program)
    return Origin(Form.TYPED if is_typed else Form.ECHO)
