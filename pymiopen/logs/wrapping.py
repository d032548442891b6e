"""Commands that take several lines: continued with a backslash or a caret, or wrapped by an editor or a terminal."""

import re

from pymiopen.logs.patterns import OPERATIONS, PATTERNS_OF_NAME, WORD_VALUES, any_of

# `lines` reports a command that ends in this as cut short.
_CUT_MARK = b" \\"
_MOST_LINES_BACK = 100
_LOOKED_AT_LINE_END = 80  # bytes, in which a continuation mark is sought

# A flag's value: "16", "4,3,1", "0.5", "2x3x8x8", or a word from the catalog
_NUMBERS = rb"[\d,.]+(?:x[\d,x]*)?"
_VALUE = rb"%s|%s" % (_NUMBERS, any_of(WORD_VALUES).encode())
_FLAG = rb"(?:--?[A-Za-z]\w*|-[!@$#^_%])"
# A flag, and the first character of its value: "-x 1", "--long=1"
_FLAG_WITH_VALUE = rb"(?P<flag>%s)[ \t=]+\S" % _FLAG
# A line break, and the indentation or the marks of a quotation after it: "\n> "
_LINE_BREAK = rb"\r?\n[ \t>]*"

# The end of a line, or of the text
_LINE_END = re.compile(rb"[\r\n]|\Z")
# The next line that is not blank, without its indentation and prompts: "-x 16" in "\n\n> -x 16"
_NEXT_LINE = re.compile(rb"\s*(?:>[ \t]*)*(?P<text>[^\r\n]*)")
# "\n  -x 16"
_BREAK_BEFORE_FLAG = re.compile(_LINE_BREAK + _FLAG_WITH_VALUE)
# "\n  16 -y 2"
_BREAK_BEFORE_VALUE = re.compile(rb"%s(?P<value>%s)[ \t]+%s" % (_LINE_BREAK, _VALUE, _FLAG_WITH_VALUE))
# The start of a line that could belong to the line before it: "  -x", "> 16 -y", or a blank line
_MAY_CONTINUE = re.compile(rb"[ \t>]*(?:(?:(?P<value>%s)[ \t]+)?%s|[\r\n])" % (_VALUE, _FLAG))
_MODE_FLAGS = (b" -m", b" --mode")


def _is_flag_of(line: bytes, word: bytes) -> bool:
    """Whether the word is a flag of an operation that the line names."""
    flag = word.decode(errors="replace")
    return any(flag in patterns.letters and patterns.stem in line for patterns in OPERATIONS)


def _goes_on_with_flag(line: bytes, line_break: re.Match[bytes] | None) -> bool:
    return line_break is not None and _is_flag_of(line, line_break["flag"])


def _is_name(value: bytes | None) -> bool:
    """Such a value starts a command of its own, unless the line before it ends in one of `_MODE_FLAGS`."""
    return value is not None and value.decode() in PATTERNS_OF_NAME


def whole_line(text: bytes, start: int, text_end: int) -> tuple[bytes, int]:
    """The line that begins at `start`, joined with those that continue it; and where the last of them ends."""
    line_end = _LINE_END.search(text, start, text_end)
    assert line_end is not None
    end = line_end.start()
    line = text[start:end]
    while True:
        stripped = line.rstrip()
        if stripped.endswith((b"\\", b" ^")):
            first_part = stripped[:-1]
        else:
            is_wrapped = _goes_on_with_flag(line, _BREAK_BEFORE_FLAG.match(text, end))
            before_value = _BREAK_BEFORE_VALUE.match(text, end)
            if before_value and _is_name(before_value["value"]):
                is_wrapped = stripped.endswith(_MODE_FLAGS)
            elif _goes_on_with_flag(line, before_value):
                if not _is_flag_of(line, stripped.rpartition(b" ")[2]):
                    # The break may be inside a number, as in "-x 10\n24 -y 3", so neither reading is safe.
                    return line + _CUT_MARK, end
                is_wrapped = True
            # The library never wraps its own lines.
            if not is_wrapped or b"Command [" in line:
                return line, end
            first_part = line

        following = _NEXT_LINE.match(text, end, text_end)
        if following is None or not following["text"]:
            return stripped.rstrip(b"^\\") + _CUT_MARK, end
        # As in a shell, a backslash within a list joins its halves.
        separator = b"" if first_part.endswith(b",") else b" "
        line = first_part + separator + following["text"]
        end = following.end()


def safe_split(text: bytes) -> int:
    """The start of a line near the end that does not continue the line before it; 0 if there is none."""
    start = text.rfind(b"\n") + 1
    for _ in range(_MOST_LINES_BACK):
        # The first step back passes over the last line, which may be unfinished.
        start = text.rfind(b"\n", 0, max(start - 1, 0)) + 1
        before = text[max(start - _LOOKED_AT_LINE_END, 0) : start].rstrip()
        if before.endswith((b"\\", b"^", *_MODE_FLAGS)):
            continue
        continuation = _MAY_CONTINUE.match(text, start)
        if continuation is None or _is_name(continuation["value"]):
            break
    return start
