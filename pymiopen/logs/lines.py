"""Finding the RNN commands in one line of a log, among prefixes, prompts, shell syntax and prose."""

import enum
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from pymiopen.ops.rnn.command import Command, canonical, parse
from pymiopen.ops.rnn.flags import FLAG_LETTERS

_CACHED_LINES = 8192
_LONGEST_COMMAND = 10_000_000  # the longest canonical command fits
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|\([0-B])|[\0\ufeff\u200b]")
_TYPESET_DASH = re.compile(r"(?<!\S)[\u2010-\u2015\u2212](?=[A-Za-z](\w)?)")
_START = re.compile(r"rnn(?:_seq)?(?:b?fp16)?(?![\w/-])")
_FIRST_FLAG = re.compile(r" (?:-[A-Za-z](?![A-Za-z]\w{4})|--[a-z])")
_LIBRARY = re.compile(r"Command \[[^]]*\] (?:\S+ )?$")
_PROGRAM = re.compile(r"(?:(MIOpenDriver)(?:\.exe)?|pymiopen)[\"']? $")
# Before a program's name that was typed, and not echoed: a path or a prompt, or earlier a prompt or launcher.
_AT_PROMPT = r"(?:[/\\]|[$+%!\u276f] ?|[^> ]> ?)$"
_TYPED = re.compile(
    _AT_PROMPT + r"|(?:[`'#] ?|(?<!:)\"|\b[A-Z_]+=\S* |\btime )$|[$\u276f\u279c] |^[#+%] |@\S+# |&& "
    r"|\b(?:sudo|srun|mpirun|rocprof\w*|gdb|valgrind|docker run) "
)
_ALONE = re.compile(_AT_PROMPT + r"|^[> ]*$")
_NO_ARGUMENTS = re.compile(r"\w+(?: ?(?:[|;&#]|\d?>).*)?")
_MANGLED_ARGUMENTS = re.compile(r"\w+ (?:\"?\$|\S+ \S+ -[A-Za-z] |\\$)")
_LINE_START = re.compile(r"(?:[-*>$`\"' ]|\d+[.)] )*$")
_COUNT = re.compile(r"\W*([1-9]\d{0,8}) $")  # 0 is a rank, and ten digits are a time stamp
_COMMENT = re.compile(r"^#+(?: |$)|(?:^| )(?:#|//)(?: |$)")
_ARGUMENT = re.compile(r"(?:(?:^| )--?[A-Za-z][\w-]* |[\w/=.])$")
_SEED = re.compile(r" -L (\d{1,10}) -M (\d{1,10})(?!\d)")
_LOGGED_END = re.compile(r" -t 1 -w 1(?: -U 1 -P [\d.]+ -L \d+ -M \d+)?")
_LOGGED_START = re.compile(r"\w+ -n [\d,]+ -W ")
_FLAG = re.compile(r" (--?[A-Za-z][\w-]*)")
_VALUE = re.compile(r"""[ =](?:"([^"]*)"|'([^']*)'|((?:\d+ ?, ?(?=\d))*[^ `"'|;&<>()\[\]\\]+))""")
_SHELL_END = re.compile(r"[`|;&]| #")
_ELLIPSIS = re.compile(r" ?[\[(]?(?:\.\.\.|\u2026)|(?: --?| ?\\)$")
_STRAY = re.compile(r" -?\d[\d.,]*(?![\d>%:])(?! [A-Za-z]{2})| ?,\d")
# The letters of a logged line, and of any start of one.
_LOGGED_ORDERS = re.compile(r"nWHlbmpr(?:q?k|kKaI)c?F?tw(?:UPLM)?")
_WHOLE_ORDERS = [f"nWHlbmpr{middle}{passes}twUPLM" for middle in ("k", "qk", "kKaI") for passes in ("c", "cF", "F")]
_PLAIN_LINE = re.compile(r"rnn\w* -n [-\w, ]+ -t 1 -w 1( -U 1 -P [\d.]+)?")
_PLAIN_SEED = re.compile(rb"(\d{1,10}) -M (\d{1,10})")
_TELLING_PREFIX = re.compile(rb"[#\t\x1b\x80-\xff]|//|Driver|Command|pymiopen|^\W*\d+\s+$")
_OUR_OPTIONS = ("--backend", "--device", "--seed", "--load", "--save")


class Form(enum.Enum):
    LIBRARY = enum.auto()  # after `Command [...]`
    TYPED = enum.auto()  # after a program's name, with a path or a prompt
    ECHO = enum.auto()  # after a plain `MIOpenDriver`, as the driver repeats its arguments
    BARE = enum.auto()


@dataclass(frozen=True)
class Reading:
    """What the text from an operation's name onwards says. Its dropout seed is 0."""

    command: Command | None  # None if it is invalid
    key: str = ""  # the canonical command
    error: str = ""
    text: str = ""
    letters: str = ""  # of its flags, in order

    @cached_property
    def is_logged(self) -> bool:
        """Whether it has all the flags of a line that the library wrote, in their order."""
        return bool(_LOGGED_ORDERS.fullmatch(self.letters))

    @cached_property
    def is_unfinished_echo(self) -> bool:
        """Whether it could be the start of such a line."""
        return not self.is_logged and any(order.startswith(self.letters) for order in _WHOLE_ORDERS)

    @property
    def is_listed(self) -> bool:
        """Whether `--list` could have printed it."""
        return self.text in (self.key, self.key.replace(" -t 1", ""))

    @cached_property
    def is_library_echo(self) -> bool:
        """Whether it has what only the library writes: `-q 0`, or a backward pass with no `-c`."""
        return " -q 0 -k " in self.text or "Ftw" in self.letters.replace("cF", "")


class Mention(NamedTuple):
    form: Form
    reading: Reading
    dropout_seed: int = 0
    calls: int = 1
    doubtful_calls: int = 1  # a number before it with no tab: its count in a list, but a process id in a log


def _cleaned(line: str) -> str:
    """Without terminal escapes, with plain dashes, and with single spaces between words."""
    if not (line.isascii() and line.isprintable()):
        line = _TYPESET_DASH.sub(lambda dash: "--" if dash[1] else "-", _ESCAPES.sub("", line))
    return " ".join(line.split())


def _words(operation: str, text: str) -> tuple[list[str], str]:
    """The flags and values at the start of the text, and the rest of it."""
    words, at = list[str](), 0
    while flag := _FLAG.match(text, at):
        name, at = flag[1], flag.end()
        if name in ("-h", "--help"):
            return [], "help"
        if name[1] != "-" and name[2:]:  # -n4,3
            text, name, at = f"{text[: flag.start() + 3]} {text[flag.start() + 3 :]}", name[:2], flag.start() + 3
        if name == "--json":
            continue
        if not (value := _VALUE.match(text, at)):
            return [*words, name], text[at:]
        word, at = value[value.lastindex or 0].replace(" ", ""), value.end()
        # A sentence's punctuation may follow the last value. A comma that ends the line after a list is a cut.
        cut_list = at == len(text) and word.endswith(",") and FLAG_LETTERS[operation].get(name) in ("n", "K")
        if not cut_list and not _FLAG.match(text, at):
            stripped = word.rstrip(".,:!?*\u2026\u201d\u2019")
            word, at = stripped, at - (len(word) - len(stripped))
        words += [] if name in _OUR_OPTIONS else [name, word]
    return words, text[at:]


def _check_rest(operation: str, rest: str) -> None:
    """What follows the last flag must not be more of the command."""
    if _ELLIPSIS.match(rest):
        raise ValueError("the command is cut short")
    if re.match(r""" "?\$[\w@*{(]""", rest):
        raise ValueError("the command has a shell variable in place of its flags")
    rest = _SHELL_END.split(rest, 1)[0]
    if _STRAY.match(rest) or (rest[:2] != ". " and any(f in FLAG_LETTERS[operation] for f in _FLAG.findall(rest))):
        raise ValueError(f"the command is torn at {rest.strip()[:30]!r}")


def _check_logged(words: list[str], letters: str, command: Command) -> None:
    """The library writes every flag and every value of a list, so a line with fewer has lost some."""
    batch, given = command.problem.batch, dict(zip(letters, words[1::2], strict=True))
    needed = "nWHlbmprk" + "KI" * command.problem.sequence_api + "PLM" * ("U" in letters)
    if missing := [letter for letter in needed if letter not in given]:
        raise ValueError(f"the line is torn: it has no -{missing[0]}")
    listed = given["K" if command.problem.sequence_api else "n"].count(",") + 1
    if len(given) < len(letters) or listed not in ((batch.size,) if command.problem.sequence_api else (1, batch.steps)):
        raise ValueError("the line is torn: it has parts of two commands")


@lru_cache(_CACHED_LINES)
def _read(text: str, from_library: bool) -> Reading | None:
    operation = _START.match(text)[0]  # type: ignore[index]
    words, rest = _words(operation, text[len(operation) :])
    if rest == "help":
        return None
    letters = "".join(FLAG_LETTERS[operation].get(name, "?") for name in words[::2])
    try:
        if from_library and " -t 1 -w 1" not in text:
            raise ValueError("the line is cut short: it does not reach `-t 1 -w 1`")
        _check_rest(operation, rest)
        command = parse([operation, *words])
        if from_library or _LOGGED_ORDERS.fullmatch(letters):
            _check_logged(words, letters, command)
    except ValueError as error:
        return Reading(None, error=str(error), letters=letters)
    key = canonical(command.problem.with_dropout_seed(0))
    return Reading(command, key, "", " ".join([operation, *words]), letters)


def _mention(form: Form, text: str) -> Mention | None:
    # Whatever the program wrote next may be glued to the end of a logged line.
    if (end := _LOGGED_END.search(text)) and not re.search(r"^ -| -U 1 -P ", text[end.end() :]):
        text = text[: end.end()]
    if len(text) > _LONGEST_COMMAND:
        return Mention(form, Reading(None, error=f"the line goes on for over {_LONGEST_COMMAND:,} characters"))
    # The seed is taken out first, so that lines which differ only in it are parsed once.
    seed = _SEED.search(text) if " -L " in text and text.count(" -L ") == text.count(" -M ") == 1 else None
    low, high = map(int, seed.groups()) if seed else (2**32, 0)
    if seed and max(low, high) < 2**32:
        text = f"{text[: seed.start()]} -L 0 -M 0{text[seed.end() :]}"
    reading = _read(text, form is Form.LIBRARY)
    if reading is None or reading.command is None:
        return None if reading is None else Mention(form, reading)
    return Mention(form, reading, reading.command.problem.dropout_seed or (low < 2**32) * (high << 32 | low))


def _bare_mention(prefix: str, text: str, tabbed: bool) -> Mention | None:
    """With no program's name, `rnn` may be any word, so the further from a logged line, the more it must prove."""
    if _COMMENT.search(prefix):
        return None
    mention = _mention(Form.BARE, text)
    if mention is None or _LINE_START.match(prefix):
        return mention
    if (count := _COUNT.match(prefix)) and tabbed:
        return mention._replace(calls=int(count[1]))
    if count and mention.reading.is_listed:
        return mention._replace(doubtful_calls=int(count[1]))
    if _LOGGED_START.match(text) and (_LOGGED_END.search(text) or not _ARGUMENT.search(prefix)):
        return mention
    letters = mention.reading.letters
    return mention if len(letters) > 1 and "?" not in letters and not _ARGUMENT.search(prefix) else None


def _after_program(prefix: str, name: str, text: str, has_flags: bool) -> Mention | None:
    """`prefix` ends before the program's name. With no flags, the words are a command only where one would stand."""
    form = Form.TYPED if name == "pymiopen" or _TYPED.search(prefix) else Form.ECHO
    if has_flags:
        return _mention(form, text)
    if not _ALONE.search(prefix):
        return None
    if _MANGLED_ARGUMENTS.match(text):
        return Mention(form, Reading(None, error=f"the command's flags cannot be read: {text[:40]!r}"))
    return _mention(form, text) if _NO_ARGUMENTS.fullmatch(text) else None


@lru_cache(_CACHED_LINES)
def _read_plain(head: bytes, has_seed: bool, from_library: bool) -> Mention | None:
    text = head.decode(errors="replace")
    if not (match := _PLAIN_LINE.fullmatch(text)) or bool(match[1]) != has_seed or text.count("rnn") > 1:
        return None
    reading = _read(text + " -L 0 -M 0" * has_seed, from_library)
    if reading is None or not reading.is_logged:
        return None
    return Mention(Form.LIBRARY if from_library else Form.BARE, reading)


def plain_logged_line(prefix: bytes, rest: bytes) -> Mention | None:
    """A quick way to what `mentions` would give, for nearly all lines of a real log. `rest` starts at `rnn`."""
    from_library = prefix.endswith(b"Command [LogCmdRNN] ./bin/MIOpenDriver ")
    if prefix and not from_library and _TELLING_PREFIX.search(prefix):
        return None
    head, has_seed, tail = rest.rstrip().removesuffix(b"\x1b[0m").partition(b" -L ")
    mention = _read_plain(head, bool(has_seed), from_library)
    if mention is None or not has_seed:
        return mention
    if not (seed := _PLAIN_SEED.fullmatch(tail)) or (low := int(seed[1])) >> 32 or (high := int(seed[2])) >> 32:
        return None
    return Mention(mention.form, mention.reading, high << 32 | low)


def mentions(raw: str) -> Iterator[Mention]:
    """The commands in a line, valid or not."""
    line = _cleaned(raw)
    starts = [
        (match.start(), bool(_FIRST_FLAG.match(line, match.end())))
        for match in _START.finditer(line)
        if _FIRST_FLAG.match(line, match.end()) or _PROGRAM.search(line[max(match.start() - 20, 0) : match.start()])
    ]
    unclaimed = line.count("[LogCmdRNN")
    for index, (start, has_flags) in enumerate(starts):
        prefix = line[max(start - 500, 0) : start]
        text = line[start : starts[index + 1][0]].rstrip() if index + 1 < len(starts) else line[start:]
        if "Command [" in prefix and _LIBRARY.search(prefix):
            mention, unclaimed = _mention(Form.LIBRARY, text), unclaimed - 1
        elif program := _PROGRAM.search(prefix[-20:]):
            mention = _after_program(prefix[: -len(program[0])], program[1] or "pymiopen", text, has_flags)
        else:
            mention = _bare_mention(prefix, text, bool(re.match(r"\W*\d+ *\t", raw)))
        if mention:
            yield mention
    if unclaimed > 0 and "Command [LogCmdRNN" in line:
        yield Mention(Form.LIBRARY, Reading(None, error="the line is cut short before its command"))
