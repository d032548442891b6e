"""What a shell, or a program that starts others, puts around a command: variables, notices and argument lists."""

import re
from collections.abc import Iterator

Assignments = tuple[tuple[str, str | None], ...]  # names and values, in their order. None unsets the variable

LONGEST_PREFIX = 8192  # characters before a command in which its variables are sought

# Variables.

_NAME = r"[A-Z][A-Z0-9_]*"
_VALUE = r"""(?:"[^"]*"|'[^']*'|[^ ;&|`"']*)"""
# "A=1" or 'A="x y"'
_ASSIGNMENT = re.compile(rf"(?<![\w./=-])(?P<name>{_NAME})=(?P<value>{_VALUE})")
# The same, or what ends a command. Both are sought together, so that a ";" within quotes ends nothing.
_ASSIGNMENT_OR_END = re.compile(rf"{_ASSIGNMENT.pattern}|;|&&|\|")
_EXPORT = re.compile(
    rf"""
    # The line's start, a prompt, a time stamp, or the end of another command
    (?:^[> ]*|(?<=[$%>+;&(\u276f])[ ]?|(?<=\S\#)[ ]|(?<=\dZ)[ ])
    (?:
        (?:export|set)(?P<assignments>(?:[ ]{_NAME}={_VALUE})+)     # export A=1 B=2
      | \$env:(?P<name>{_NAME})[ ]?=[ ]?(?P<value>{_VALUE})         # PowerShell's $env:A = "1"
      | unset(?P<names>(?:[ ]{_NAME})+)                             # unset A B
    )
    (?=[ ]?(?:$|[;&\#]))
    """,
    re.VERBOSE,
)
_UNSET_BY_ENV = re.compile(rf"\benv -u ({_NAME})")
# "+ A=1"
_TRACED = re.compile(rf"(?:^| )\++ {_ASSIGNMENT.pattern}$")
# What may follow a command's variables. After any other word they are part of a sentence.
_STARTS_PROGRAM = re.compile(
    r"""[ ]?(?:$
      | \S*(?:MIOpenDriver|pymiopen|python)
      | -                                      # a launcher's flag, as in: docker run -e A=1 -it
      | (?:\S*/)?(?:env|nice|nohup|numactl|stdbuf|sudo|taskset|time|timeout|mpirun|srun)[ ]
      | (?:\S*/)?(?:gdb|ltrace|perf|rocgdb|rocprof\S*|strace|valgrind)[ ]
    )""",
    re.VERBOSE,
)


def _unquoted(value: str) -> str:
    return value.strip("\"'")


def assignments_in(text: str) -> Iterator[tuple[str, str]]:
    """Each NAME=VALUE, wherever it stands."""
    for match in _ASSIGNMENT.finditer(text):
        yield match["name"], _unquoted(match["value"])


def exports(text: str) -> Assignments:
    """What some commands set or unset for those that follow them."""
    found: list[tuple[str, str | None]] = []
    for match in _EXPORT.finditer(text):
        if match["assignments"]:
            found += assignments_in(match["assignments"])
        elif match["name"]:
            found.append((match["name"], _unquoted(match["value"])))
        else:
            found += [(name, None) for name in match["names"].split()]
    return tuple(found)


def variables(prefix: str) -> Assignments:
    """What the cleaned text before a subcommand's name sets for that command."""
    own: list[tuple[str, str | None]] = []
    end = 0
    for match in _ASSIGNMENT_OR_END.finditer(prefix):
        if match["name"]:
            own.append((match["name"], _unquoted(match["value"])))
            end = match.end()
        else:
            own.clear()
    if not _STARTS_PROGRAM.match(prefix, end) and "docker run " not in prefix:
        own.clear()
    return (*exports(prefix), *((name, None) for name in _UNSET_BY_ENV.findall(prefix)), *own)


def traced_variable(line: str) -> tuple[str, str] | None:
    """`bash -x` prints each of a command's variables in a line of its own, just before the command."""
    match = _TRACED.search(line)
    return (match["name"], _unquoted(match["value"])) if match else None


# Notices: lines that tell of a command which was started earlier.

_NOTICE = re.compile(
    r"""
      (?:^|[ ])\[\d+\][ ]?[+-]?[ ](?:\d+[ ])?[A-Za-z]{3,}[ ]          # a job: "[1] 4242 abort", "[1]+ Done"
    | :[ ]line[ ]\d+:[ ]\d+[ ][A-Z]                                   # "run.sh: line 3: 4242 Aborted"
    | \(core[ ]dumped\)[ ]
    | ^(?:zsh:|fish:|Aborted|Killed|Terminated|Segmentation[ ]fault|Bus[ ]error)[ ]
    | \bCompletedProcess\(
    | \bCommand[ ]['"]                                                # Python's "Command '...' died with"
    | \bStarting[ ]program:[ ]                                        # gdb
    """,
    re.VERBOSE,
)


def is_notice(before_program: str) -> bool:
    return _NOTICE.search(before_program) is not None


# Argument lists, as Python or JSON prints them: ['/opt/rocm/bin/MIOpenDriver', 'op', '-n', '4']

_QUOTE = r"""\\?["']"""  # a JSON log escapes it
_PROGRAM_IN_LIST = rf"(?P<program>MIOpenDriver(?:\.exe)?|pymiopen){_QUOTE}"
LIST_START = re.compile(rf"""{_PROGRAM_IN_LIST}\s*,\s*(?:{_QUOTE}|$)""".encode())
_ITEM = re.compile(rf""", ?(?:{_QUOTE}(?P<quoted>[^"']*?){_QUOTE}|(?P<number>[\d.]+))""")
# The closing bracket. A list that something is added to is not closed.
_LIST_END = r" ?,? ?[\])](?! ?\+)"
_LIST = re.compile(rf"{_PROGRAM_IN_LIST}(?P<items>(?:{_ITEM.pattern})+)(?P<end>{_LIST_END})?")


def _as_command(match: re.Match[str]) -> str:
    words = [item["quoted"] or item["number"] or "''" for item in _ITEM.finditer(match["items"])]
    return " ".join([match["program"], *words, ";" if match["end"] else "... ;"])


def with_lists_as_commands(line: str) -> str:
    """A list that is not closed, or has more than plain strings and numbers, is marked as cut short."""
    return _LIST.sub(_as_command, line)
