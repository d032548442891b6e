"""Commands that take several lines: continued with a backslash or a caret, or wrapped by an editor or a terminal."""

import re

from pymiopen.logs.patterns import FLAG_SPELLINGS, WORD_VALUES

# `lines` reports a command that ends in this as cut short.
_CUT_MARK = b" \\"
_MOST_LINES_BACK = 100
_LOOKED_AT_LINE_END = 80  # bytes, in which a continuation mark is sought
_KNOWN_FLAGS = {spelling.encode() for spelling in FLAG_SPELLINGS}

# A flag's value: "16", "4,3,1", "0.5", or a word from the catalog
_VALUE = "|".join([r"[\d,.]+", *WORD_VALUES]).encode()
# A flag, and the first character of its value: "-x 1", "--long=1"
_FLAG_WITH_VALUE = rb"(?P<flag>--?[A-Za-z]\w*)[ \t=]+\S"
# A line break, and the indentation or the marks of a quotation after it: "\n> "
_LINE_BREAK = rb"\r?\n[ \t>]*"

# The end of a line, or of the text
_LINE_END = re.compile(rb"[\r\n]|\Z")
# The next line that is not blank, without its indentation and prompts: "-x 16" in "\n\n> -x 16"
_NEXT_LINE = re.compile(rb"\s*(?:>[ \t]*)*(?P<text>[^\r\n]*)")
# "\n  -x 16"
_BREAK_BEFORE_FLAG = re.compile(_LINE_BREAK + _FLAG_WITH_VALUE)
# "\n  16 -y 2"
_BREAK_BEFORE_VALUE = re.compile(rb"%s(?:%s)[ \t]+%s" % (_LINE_BREAK, _VALUE, _FLAG_WITH_VALUE))
# The start of a line that could belong to the line before it: "  -x", "> 16 -y", or a blank line
_MAY_CONTINUE = re.compile(rb"[ \t>]*(?:(?:(?:%s)[ \t]+)?--?[A-Za-z]|[\r\n])" % _VALUE)


def _has_known_flag(line_break: re.Match[bytes] | None) -> bool:
    return line_break is not None and line_break["flag"] in _KNOWN_FLAGS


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
            is_wrapped = _has_known_flag(_BREAK_BEFORE_FLAG.match(text, end))
            if _has_known_flag(_BREAK_BEFORE_VALUE.match(text, end)):
                last_word = stripped.rpartition(b" ")[2]
                if last_word not in _KNOWN_FLAGS:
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
        if not before.endswith((b"\\", b"^")) and not _MAY_CONTINUE.match(text, start):
            break
    return start
