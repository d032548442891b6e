"""A command's `--set NAME=VALUE`: MIOpen's environment variables, and which of them a log may choose.

`--help` imports this, so it must not import NumPy.
"""

import re
import shlex
from collections.abc import Iterable

Settings = tuple[tuple[str, str], ...]  # names and values, sorted by name, each name once
FLAG = "--set"

_QUOTED_CHARACTERS = 60  # of bad input, in a message
_LONGEST_IN_A_LOG = 200  # characters, of a name or a value
_NAME = re.compile(r"MIOPEN_\w+", re.ASCII)
_PLAIN_VALUE = re.compile(
    r"""-?\d+             # a number
      | \w+(?:,\w+)*      # a word, or a list of a kernel's parameters
      | \w+<[\d-]+>\w*    # a solver's name with its parameters
    """,
    re.ASCII | re.VERBOSE,
)
# The switches that choose which code runs.
_CHOOSES_CODE = re.compile(
    r"""MIOPEN_(?:
        DEBUG_\w+ | WORKAROUND_\w+
      | FIND_MODE | FIND_MODE_FUSION
      | GEMM_ENFORCE_BACKEND
      | RNN\w+ | MS_WA_FIX
    )""",
    re.ASCII | re.VERBOSE,
)
# A name with one of these words is refused, even a debug switch that only a later release of MIOpen has.
_REFUSED_WORDS = {
    "it names or writes files": {"PATH", "DIR", "FILE", "DUMP", "SAVE"},
    "it could change your databases": {"DB", "FINDDB", "PERFDB", "SQL", "TUNING"},
    # MIOpen would keep the kernels that it builds this way under the same names as its usual ones.
    "it could change your kernel cache": {
        "CACHE", "COMPILE", "COMPILER", "DEVICE", "OBJECT", "METADATA", "WAVE64", "SRAM", "SYMBOLS",
    },
    "it only adds messages": {"LOG", "LOGGING", "VERBOSE", "NUMERICS"},
}  # fmt: skip


def refusal_in_log(name: str, value: str) -> str | None:
    """Why a log may not set this variable, whether before the program's name or with `--set`. None if it may."""
    if len(name) > _LONGEST_IN_A_LOG or not _NAME.fullmatch(name):
        return "it is not one of MIOpen's switches"
    if name == "MIOPEN_FIND_ENFORCE":
        return None if value.upper() in ("1", "NONE") else "it could change your databases"
    if name != "MIOPEN_DEBUG_DISABLE_FIND_DB":
        words = name.upper().split("_")
        for reason, refused in _REFUSED_WORDS.items():
            if not refused.isdisjoint(words):
                return reason
    if not _CHOOSES_CODE.fullmatch(name):
        return "it is not one of MIOpen's solver, find or debug switches"
    if len(value) > _LONGEST_IN_A_LOG or not _PLAIN_VALUE.fullmatch(value):
        return "its value is not a plain number or word"
    return None


def from_log(assignments: Iterable[tuple[str, str]]) -> tuple[Settings, dict[str, str]]:
    """The settings that a log may choose, and by name why each other is left out. A name's last value counts."""
    taken = {}
    left_out = {}
    for name, value in dict(assignments).items():
        if reason := refusal_in_log(name, value):
            left_out[name] = reason
        else:
            taken[name] = value
    return tuple(sorted(taken.items())), left_out


def from_user(assignments: Iterable[str]) -> Settings:
    """From each NAME=VALUE that the user typed, who may set any of MIOpen's variables. Raises ValueError."""
    settings = {}
    for assignment in assignments:
        name, _, value = assignment.partition("=")
        if not _NAME.fullmatch(name) or not value:
            raise ValueError(f"{FLAG} takes MIOPEN_NAME=VALUE, not {assignment[:_QUOTED_CHARACTERS]!r}")
        if " " in value or not value.isprintable():
            raise ValueError(f"{FLAG} cannot take a value with spaces or control characters; export {name} instead")
        settings[name] = value
    return tuple(sorted(settings.items()))


def split_off(words: Iterable[str]) -> tuple[list[str], list[str]]:
    """A command's words without any `--set`, and the NAME=VALUE of each."""
    remaining = iter(words)
    others = []
    assignments = []
    for word in remaining:
        if word == FLAG:
            assignments.append(next(remaining, ""))
        elif word.startswith(f"{FLAG}="):
            assignments.append(word.removeprefix(f"{FLAG}="))
        else:
            others.append(word)
    return others, assignments


def as_flags(settings: Settings) -> str:
    """The end of a canonical command: " --set A=1 --set B=2", or nothing."""
    return "".join(f" {FLAG} {name}={value}" for name, value in settings)


def for_driver(settings: Settings, arguments: str) -> str:
    """MIOpenDriver has no `--set`. So with settings its arguments become a shell's line: "A=1 MIOpenDriver rnn ..."."""
    if not settings:
        return arguments
    assignments = [f"{name}={shlex.quote(value)}" for name, value in settings]
    return " ".join([*assignments, "MIOpenDriver", arguments])
