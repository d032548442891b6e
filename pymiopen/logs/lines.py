"""Finding the commands in one line of a log, among prefixes, prompts, shell syntax and prose.

In the examples, `op` stands for a subcommand's name.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from pymiopen.logs import context, shell
from pymiopen.logs.context import BARE, Form, Origin
from pymiopen.logs.patterns import (
    NAME,
    OPERATIONS,
    PATTERNS_OF_FUNCTION,
    PATTERNS_OF_NAME,
    TYPE_SUFFIXES,
    Patterns,
    any_of,
    whole_seed,
)
from pymiopen.logs.reading import CACHED_LINES, Reading, read
from pymiopen.ops.settings import Settings

NO_START = "the line is torn: its start is missing"

_LONGEST_COMMAND = 10_000_000  # characters; the longest canonical command fits
_QUOTED_CHARACTERS = 40  # of the text, in a message
_COLOUR_RESET = b"\x1b[0m"

# What follows a subcommand's name.

# " -x", " -x4", " -! 4" or " --long", but not a word of five letters or more, as in " -based"
_FIRST_FLAG = re.compile(r" (?:-[A-Za-z](?![A-Za-z]\w{4})|--[a-z]|-[!@$#^_%] \d)")
# "op", "op > log", "op 2>&1 | tee log"
_NO_ARGUMENTS = re.compile(r"\w+(?: ?(?:[|;&#]|\d?>).*)?")
_UNREADABLE_ARGUMENTS = re.compile(
    r"""\w+[ ](?:
        "?\$                        # a shell variable: op "$@"
      | \S+[ ]\S+[ ]-[A-Za-z][ ]    # a first flag without its dash: op x 4 -y 8
      | (?:\\|--?)$                 # a continuation or a dash that nothing follows
    )""",
    re.VERBOSE,
)

# What comes before a subcommand's name.

# What makes the name another program's argument, or the end of a longer word: "--model ", "./train_", "model="
_OTHER_USE = re.compile(r"(?:(?:^| )--?[A-Za-z][\w-]* |[\w/=.])$")
# What makes it a flag's value, if it can be one: "-m ", "--mode=", "-m"
_FLAG_BEFORE_VALUE = re.compile(r"(?:^| )(?:-[A-Za-z] ?|--[a-z]\w+[ =])$")
_LONGEST_FLAG = 30  # characters
# Anything that could make a logged command a comment, a counted line or a typed one: "# ", "7\t", "$ MIOpenDriver "
_MEANINGFUL_PREFIX = re.compile(rb"[#\t\x1b\x80-\xff]|//|Driver|Command|pymiopen|^\W*\d+\s+$|[A-Z\d]=")
# "Command [LogCmdOp] ./bin/MIOpenDriver op -a 4 -b word", with nothing after it
_PLAIN_LOGGED_LINE = re.compile(r"Command \[(?P<function>\w+)\] \S+ +(?P<text>(?P<name>\w+) [-\w., ]+)", re.ASCII)

# "[LogCmdOp", and the command after it if we lack its type: "] ./bin/MIOpenDriver opfp64 -", or "???" for the name
_ANNOUNCEMENT = re.compile(
    rf"\[(?P<function>{any_of(PATTERNS_OF_FUNCTION)})"
    rf"(?:\] \S+ (?P<typed_name>{any_of(PATTERNS_OF_NAME)}{any_of(TYPE_SUFFIXES)}+|\?\?\?) -)?"
)
# A line that has only flags and values: "4 -b 8 -z 1"
_ONLY_FLAGS = re.compile(rb"[-\w.,+ ]{1,8192}")


class Mention(NamedTuple):
    """One command in a line."""

    form: Form
    reading: Reading
    seed: int = 0  # the seed that was taken out of the text before it was read
    calls: int = 1
    doubtful_calls: int = 1  # a number before it with no tab: its count in a list, but a process id in a log
    variables: shell.Assignments = ()  # that the line sets for it
    settings: Settings = ()  # those of all its variables that a replay takes
    is_pieced: bool = False  # whether pieces of other lines could have formed it, if the log has torn lines


def _invalid(origin: Origin, patterns: Patterns, error: str) -> Mention:
    return Mention(origin.form, Reading(patterns, origin, error=error))


@dataclass(slots=True)
class _Candidate:
    """A subcommand's name in a cleaned line, with a flag after it or a program's name before it."""

    name: str
    patterns: Patterns
    has_flags: bool
    start: int
    prefix: str
    text: str  # from the name up to the next candidate


def _is_name(word: str, prefix: str) -> bool:
    """A bare copy may be glued to any output. Any other command starts a word, and is not a flag's value."""
    dialect = PATTERNS_OF_NAME[word].dialect
    if dialect.has_bare_copy:
        return True
    is_value = word in dialect.word_values and _FLAG_BEFORE_VALUE.search(prefix[-_LONGEST_FLAG:])
    return not is_value and not prefix[-1:].isalnum()


def _candidates(line: str) -> list[_Candidate]:
    found = []
    end = len(line)
    # Going backwards, it is already known where each candidate's text ends.
    for name in reversed(list(NAME.finditer(line))):
        start = name.start()
        prefix = line[max(start - context.LONGEST_PREFIX, 0) : start]
        has_flags = _FIRST_FLAG.match(line, name.end()) is not None
        if (has_flags or context.ends_in_program(prefix)) and _is_name(name[0], prefix):
            text = line[start:end].rstrip()
            found.append(_Candidate(name[0], PATTERNS_OF_NAME[name[0]], has_flags, start, prefix, text))
            end = start
    found.reverse()
    return found


def _mention(origin: Origin, candidate: _Candidate) -> Mention | None:
    patterns = candidate.patterns
    text = candidate.text
    if origin.function or patterns.dialect.has_bare_copy:
        text = patterns.without_trailing_output(text)
    if len(text) > _LONGEST_COMMAND:
        return _invalid(origin, patterns, f"the line goes on for over {_LONGEST_COMMAND:,} characters")
    seed = 0
    if patterns.seed and patterns.seed.low_flag in text:
        text, seed = patterns.seed.zeroed(text)
    reading = read(candidate.name, text, origin)
    return None if reading is None else Mention(origin.form, reading, seed)


def _bare_mention(candidate: _Candidate, raw_line: str) -> Mention | None:
    """With no program before it, the name may be an ordinary word. The odder the prefix, the more proof is needed."""
    prefix = candidate.prefix
    text = candidate.text
    patterns = candidate.patterns
    if context.COMMENT.search(prefix):
        return None
    mention = _mention(BARE, candidate)
    if mention is None:
        return None
    reading = mention.reading
    # A bare copy may be damaged in any way, and must then be reported.
    if not patterns.dialect.has_bare_copy and not reading.has_plausible_flag:
        return None
    if patterns.is_end_after_mode(candidate.name, reading.flags):
        return _invalid(BARE, patterns, NO_START)
    if context.LIST_MARKS.match(prefix):
        return mention
    if calls := context.sure_count(prefix, raw_line):
        return mention._replace(calls=calls)
    if (count := context.COUNT.match(prefix)) and reading.is_listed:
        return mention._replace(doubtful_calls=int(count[1]))

    starts_as_logged = patterns.dialect.has_bare_copy and patterns.logged_start.match(text)
    if starts_as_logged and patterns.logged_end.search(text):
        return mention
    has_several_known_flags = len(reading.flags) > 1 and reading.has_only_known_flags
    if (starts_as_logged or has_several_known_flags) and not _OTHER_USE.search(prefix):
        return mention
    return None


def _mention_after_program(origin: Origin, candidate: _Candidate) -> Mention | None:
    text = candidate.text
    if candidate.has_flags:
        return _mention(origin, candidate)
    # With no flags, the two words may be part of a sentence.
    if not context.runs_program(candidate.prefix):
        return None
    if _UNREADABLE_ARGUMENTS.match(text):
        error = f"the command's flags cannot be read: {text[:_QUOTED_CHARACTERS]!r}"
        return _invalid(origin, candidate.patterns, error)
    if _NO_ARGUMENTS.fullmatch(text):
        return _mention(origin, candidate)
    return None


def _announced(line: str) -> list[Patterns]:
    """For each `Command [...]` in the line that a command of ours should follow, that operation's patterns."""
    if "Command [" not in line:
        return []
    return [
        PATTERNS_OF_FUNCTION[match["function"]]
        for match in _ANNOUNCEMENT.finditer(line)
        if match["typed_name"] is None or match["typed_name"] in PATTERNS_OF_NAME
    ]


def mentions(raw_line: str) -> Iterator[Mention]:
    """The commands of the catalog's operations in a line, valid or not."""
    line = context.cleaned(raw_line)
    unanswered = _announced(line)
    for candidate in _candidates(line):
        origin = context.origin_of(candidate.prefix)
        if origin.function:
            if candidate.patterns in unanswered:
                unanswered.remove(candidate.patterns)
            mention = _mention(origin, candidate)
        elif origin.form is Form.BARE:
            mention = _bare_mention(candidate, raw_line)
        else:
            mention = _mention_after_program(origin, candidate)
        if mention and not origin.function and ("=" in line or "unset " in line or "env -u " in line):
            prefix = line[max(candidate.start - shell.LONGEST_PREFIX, 0) : candidate.start]
            mention = mention._replace(variables=shell.variables(prefix))
        if mention:
            yield mention
    for patterns in dict.fromkeys(unanswered):
        yield _invalid(Origin(Form.LIBRARY), patterns, "the line is cut short before its command")


def torn_first_line(text: bytes, start: int) -> Mention | None:
    """An invalid mention if the text starts inside a logged command, as after `tail -c` or a log's rotation."""
    match = _ONLY_FLAGS.match(text, start)
    words = match[0].decode() if match else ""
    flags = tuple(re.findall(r"(?<!\S)--?[A-Za-z]\w*", words))
    if not flags or _candidates(words):
        return None
    for patterns in OPERATIONS:
        if flags in patterns.form_ends or flags[1:] in patterns.form_ends:  # the first flag may be cut in two
            return _invalid(BARE, patterns, NO_START)
    return None


@lru_cache(CACHED_LINES)
def _plain_mention(before_seed: bytes, has_seed: bool) -> Mention | None:
    text = before_seed.decode(errors="replace")
    name = NAME.match(text)
    if name is None:
        return None
    patterns = PATTERNS_OF_NAME[name[0]]
    if patterns.operation in text[name.end() :] or NAME.search(text, name.end()):  # a second command may be glued on
        return None
    if has_seed and patterns.seed:
        is_plain = patterns.seed.plain_before_seed.fullmatch(text)
        text += patterns.seed.zero
    else:
        is_plain = patterns.plain_command.fullmatch(text)
    if not is_plain:
        return None
    reading = read(name[0], text, BARE)
    if reading is None or not reading.is_logged:
        return None
    return Mention(Form.BARE, reading)


def is_plain_prefix(prefix: bytes) -> bool:
    """Whether it changes nothing about a bare copy that follows it."""
    return not prefix or not _MEANINGFUL_PREFIX.search(prefix)


def plain_copy(patterns: Patterns, rest: bytes) -> Mention | None:
    """A quick way to what `mentions` gives for the library's bare copy of a command. None for any other line.

    `rest` follows a plain prefix, and starts with the name of the operation with those patterns.
    """
    command = rest.rstrip().removesuffix(_COLOUR_RESET)
    seed = patterns.seed
    if seed is None:
        return _plain_mention(command, False)
    before_seed, low_flag, after_low_flag = command.partition(seed.low_flag_bytes)
    mention = _plain_mention(before_seed, bool(low_flag))
    if mention is None or not low_flag:
        return mention
    value = whole_seed(seed.halves.fullmatch(after_low_flag))
    return None if value is None else Mention(mention.form, mention.reading, value)


def plain_logged_line(line: str) -> Mention | None:
    """A quick way to what `mentions` gives for a whole logged command, from `Command [` on. None for any other line."""
    match = _PLAIN_LOGGED_LINE.fullmatch(line)
    patterns = PATTERNS_OF_NAME.get(match["name"]) if match else None
    if match is None or patterns is None or PATTERNS_OF_FUNCTION.get(match["function"]) is not patterns:
        return None
    text, seed = patterns.seed.zeroed(match["text"]) if patterns.seed else (match["text"], 0)
    origin = context.library_origin(match["function"])
    reading = read(match["name"], text, origin)
    if reading is None or not reading.is_logged or reading.text != text or not reading.meaning.problem:
        return None
    return Mention(origin.form, reading, seed)
