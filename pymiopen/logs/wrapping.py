"""Commands that take several lines: continued with a backslash or a caret, or wrapped by an editor or a terminal."""

import re

from pymiopen.logs.patterns import OPERATIONS, PATTERNS_OF_NAME, WORD_VALUES, any_of
from pymiopen.logs.shell import LIST_START

# `lines` reports a command that ends in this as cut short.
_CUT_MARK = b" \\"
_MOST_LINES_BACK = 100
_LONGEST_LIST = 8192  # bytes of an argument list that takes several lines
_REACH_OF_PIECES = 16  # lines
_LOOKED_AT_LINE_END = 80  # bytes, in which a continuation mark is sought

# A flag's value: "16", "4,3,1", "0.5", "2x3x8x8", or a word from the catalog
_NUMBERS = rb"[\d,.]+(?:x[\d,x]*)?"
_VALUE = rb"%s|%s" % (_NUMBERS, any_of(WORD_VALUES).encode())
_FLAG = rb"(?:--?[A-Za-z]\w*|-[!@$#^_%])"
# A flag, and the first character of its value: "-x 1", "--long=1"
_FLAG_WITH_VALUE = rb"(?P<flag>%s)[ \t=]+\S" % _FLAG
# A line break, and the indentation or the marks of a quotation after it: "\n> "
_LINE_BREAK = rb"\r?\n[ \t>]*"
# The same with a blank line, as in a page that is copied from a browser
_BREAK_AND_BLANK_LINE = re.compile(_LINE_BREAK + _LINE_BREAK + _FLAG_WITH_VALUE)
# "\n24", which may be the end of a number
_BREAK_BEFORE_DIGITS = re.compile(rb"\r?\n\d+[ \t]*(?:[\r\n]|$)")
# "\nfp16", which may be the end of a word
_BREAK_BEFORE_WORD = re.compile(rb"\r?\n(?P<word>\w+)")
_WORDS = {word.encode() for word in (*PATTERNS_OF_NAME, *WORD_VALUES)}
_ENDINGS = tuple(patterns.dialect.ending.encode() for patterns in OPERATIONS if patterns.dialect.ending)

# The end of a line, or of the text
_LINE_END = re.compile(rb"[\r\n]|\Z")
# The next line that is not blank, without its indentation and prompts: "-x 16" in "\n\n> -x 16"
_NEXT_LINE = re.compile(rb"\s*(?:>[ \t]*)*(?P<text>[^\r\n]*)")
# "\n  -x 16"
_BREAK_BEFORE_FLAG = re.compile(_LINE_BREAK + _FLAG_WITH_VALUE)
# "\n  16 -y 2"
_BREAK_BEFORE_VALUE = re.compile(rb"%s(?P<value>%s)[ \t]+%s" % (_LINE_BREAK, _VALUE, _FLAG_WITH_VALUE))
# "\n  16", and nothing else in that line
_BREAK_BEFORE_LAST_VALUE = re.compile(rb"%s(?P<value>%s)[ \t]*(?:[\r\n]|$)" % (_LINE_BREAK, _VALUE))
# "\n5,3 -y 2" or "\n,5,3", the rest of a list
_BREAK_IN_LIST = re.compile(rb"%s(?P<items>,?\d[\d,x]*)(?:[ \t]+%s|[ \t]*(?:[\r\n]|$))" % (_LINE_BREAK, _FLAG))
# The start of a line that could belong to the line before it: "  -x", "> 16 -y", "16", or a blank line
_MAY_CONTINUE = re.compile(rb"[ \t>]*(?:(?P<value>%s)[ \t]*)?(?:%s|[\r\n])" % (_VALUE, _FLAG))
_MODE_FLAGS = (b" -m", b" --mode")
_TAG = b"Command ["
_ONCE_A_COMMAND = (_TAG, *(patterns.dialect.ending.encode() for patterns in OPERATIONS if patterns.seed))
# The rest of an argument list, through its bracket
_REST_OF_LIST = re.compile(rb"""(?:[\s,>]|"[^"\n]*"|'[^'\n]*'|[\d.])*[\])]""")
# A line whose first flag has no command's name before it: "6 -y 2 -z 1"
_LOOSE_END = re.compile(rb"(?P<before>.{0,8192}?)(?<!\S)%s" % _FLAG_WITH_VALUE)
_ANY_NAME = re.compile(any_of(PATTERNS_OF_NAME).encode() + rb" +$")


def _is_flag_of(line: bytes, word: bytes) -> bool:
    """Whether the word is a flag of an operation that the line names."""
    flag = word.decode(errors="replace")
    return any(flag in patterns.letters and patterns.stem in line for patterns in OPERATIONS)


def _goes_on_with_flag(line: bytes, line_break: re.Match[bytes] | None) -> bool:
    if line_break is None or not _is_flag_of(line, line_break["flag"]):
        return False
    # The library writes each flag once, so a flag that its line has already is another line's.
    return _TAG not in line or b" %s " % line_break["flag"] not in line


def _is_name(value: bytes | None) -> bool:
    """Such a value starts a command of its own, unless the line before it ends in one of `_MODE_FLAGS`."""
    return value is not None and value.decode() in PATTERNS_OF_NAME


def _joint(line: bytes, text: bytes, end: int) -> bytes | None:
    """What joins a line that ends there to the next, if it was wrapped. It may be `_CUT_MARK`."""
    if any(line.count(mark) > 1 for mark in _ONCE_A_COMMAND):  # the next line could belong to either command
        return None
    last_word = line.rpartition(b" ")[2]
    in_list = _BREAK_IN_LIST.match(text, end)
    if (
        in_list
        and re.fullmatch(rb"\d[\d,x]*", last_word)
        and last_word.endswith(b",") != in_list["items"].startswith(b",")
    ):
        return b""
    word = _BREAK_BEFORE_WORD.match(text, end)
    if word and last_word + word["word"] in _WORDS:
        return b""
    is_typed = b"Driver" in line and _TAG not in line and not line.endswith(_ENDINGS)
    if is_typed and last_word[-1:].isdigit() and _BREAK_BEFORE_DIGITS.match(text, end):
        return _CUT_MARK
    after_blank = _BREAK_AND_BLANK_LINE.match(text, end)
    if (
        is_typed
        and after_blank
        and _is_flag_of(line, after_blank["flag"])
        and b" %s " % after_blank["flag"] not in line
    ):
        return b" "
    ends_in_flag = _is_flag_of(line, last_word)
    before_value = _BREAK_BEFORE_VALUE.match(text, end)
    if before_value and _is_name(before_value["value"]):
        return b" " if line.endswith(_MODE_FLAGS) else None
    if _goes_on_with_flag(line, before_value):
        # The break may be inside a number, as in "-x 10\n24 -y 3", so neither reading is safe.
        return b" " if ends_in_flag else _CUT_MARK
    if ends_in_flag and _BREAK_BEFORE_LAST_VALUE.match(text, end):
        return b" "
    return b" " if _goes_on_with_flag(line, _BREAK_BEFORE_FLAG.match(text, end)) else None


def may_go_on(text: bytes, end: int) -> bool:
    """Whether a flag starts the line after the one that ends there."""
    return _BREAK_BEFORE_FLAG.match(text, end) is not None


def whole_line(text: bytes, start: int, text_end: int) -> tuple[bytes, int]:
    """The line that begins at `start`, joined with those that continue it; and where the last of them ends."""
    line_end = _LINE_END.search(text, start, text_end)
    assert line_end is not None
    end = line_end.start()
    line = text[start:end]
    if listed := LIST_START.search(line):
        after_program = start + listed.end("program")
        rest = _REST_OF_LIST.match(text, text.index(b",", after_program), after_program + _LONGEST_LIST)
        if rest and rest.end() > end:
            return re.sub(rb"\s*\n[\s>]*", b" ", text[start : rest.end()]), rest.end()
    while True:
        stripped = line.rstrip()
        joint: bytes | None
        is_powershell = stripped.endswith(b" `") and may_go_on(text, end)
        if stripped.endswith((b"\\", b" ^")) or is_powershell:
            first_part = stripped[:-1]
            joint = b"" if first_part.endswith(b",") else b" "  # as in a shell, the halves of a list are joined
        else:
            first_part = stripped
            joint = _joint(stripped, text, end)
        if joint is None:
            return line, end
        following = _NEXT_LINE.match(text, end, text_end)
        if joint == _CUT_MARK or following is None or not following["text"]:
            return first_part + _CUT_MARK, end
        line = first_part + joint + following["text"]
        end = following.end()


def has_loose_end(line: bytes, text: bytes, end: int) -> bool:
    """Whether the end of a command like the line's, without its start, stands in the few lines after `end`."""
    for following in text[end : end + _REACH_OF_PIECES * len(line)].split(b"\n")[1 : _REACH_OF_PIECES + 1]:
        match = _LOOSE_END.match(following)
        if match and _is_flag_of(line, match["flag"]) and not _ANY_NAME.search(match["before"]):
            return True
    return False


def safe_split(text: bytes) -> int:
    """The start of a line near the end that does not continue the line before it; 0 if there is none."""
    start = text.rfind(b"\n") + 1
    for _ in range(_MOST_LINES_BACK):
        # The first step back passes over the last line, which may be unfinished.
        start = text.rfind(b"\n", 0, max(start - 1, 0)) + 1
        before = text[max(start - _LOOKED_AT_LINE_END, 0) : start].rstrip()
        if before.endswith((b"\\", b"^", b",", *_MODE_FLAGS)):
            continue
        continuation = _MAY_CONTINUE.match(text, start)
        if continuation is None or _is_name(continuation["value"]):
            break
    return start
