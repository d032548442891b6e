"""All the commands in one line, as the counters take them."""

from functools import lru_cache
from typing import NamedTuple

from pymiopen.logs.block import Block
from pymiopen.logs.context import Form
from pymiopen.logs.lines import Mention, mentions, plain_logged_line
from pymiopen.logs.skipping import Skipped, foreign_commands, skipped
from pymiopen.logs.wrapping import whole_line

_LONGEST_CACHED_LINE = 1024  # bytes
_CACHED_LINES = 2048


class Line(NamedTuple):
    mentions: tuple[Mention, ...]
    skipped: tuple[Skipped, ...]  # every command in it, for the case that its operation is not read


def _parse(line: bytes, is_wrapped: bool) -> Line:
    text = line.decode(errors="replace")
    if not is_wrapped and (plain := plain_logged_line(text)):
        return Line((plain,), (skipped(plain),))
    found = list(mentions(text))
    foreign = list(foreign_commands(text))
    # The driver's echo has a line to itself, so any other command was typed.
    if is_wrapped or len(found) + len(foreign) > 1:
        found = [each._replace(form=Form.TYPED) if each.form is Form.ECHO else each for each in found]
        foreign = [each._replace(form=Form.TYPED) if each.form is Form.ECHO else each for each in foreign]
    if is_wrapped:
        found = [each._replace(is_pieced=each.form is not Form.TYPED) for each in found]
    return Line(tuple(found), (*map(skipped, found), *foreign))


_parse_short_line = lru_cache(_CACHED_LINES)(_parse)


def parsed(line: bytes, is_wrapped: bool = False) -> Line:
    """`is_wrapped` tells that it was joined from several."""
    return _parse_short_line(line, is_wrapped) if len(line) <= _LONGEST_CACHED_LINE else _parse(line, is_wrapped)


def line_at(block: Block, start: int) -> tuple[Line, bytes, int]:
    """The line that starts there, with those that continue it; their joined text; and where they end."""
    text, end = whole_line(block.text, start, block.end)
    return parsed(text, is_wrapped=block.text.find(b"\n", start, end) != -1), text, end
