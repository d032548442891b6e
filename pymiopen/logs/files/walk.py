"""Each log inside a path or a stream."""

import os
import sys
from collections.abc import Callable, Generator, Iterator
from typing import Any, BinaryIO

from pymiopen.logs.files.compression import decompressed
from pymiopen.logs.files.folders import files_in
from pymiopen.logs.files.formats import LONG_HOLE, Kind, identify, may_be_log
from pymiopen.logs.files.omissions import Omissions, Reason
from pymiopen.logs.files.stream import HEAD_BYTES, PIECE_BYTES, DamagedError, Stream
from pymiopen.logs.notes import Note
from pymiopen.support import forks

Source = str | os.PathLike[str] | BinaryIO
_Logs = Iterator[tuple[str, Stream]]

_MOST_LAYERS = 8  # of archives and compression: a .tar.gz has two
_LONGEST_HOLE = 256 << 20  # bytes. A file that starts with more zeros is taken for weights


def logs_in(source: Source, on_note: Callable[[Note], None]) -> Generator[tuple[str, Stream], None, None]:
    """Each log's name, such as `ci.zip/rank0.log.gz`, and its content, which lasts until the next is asked for.

    `on_note` hears of all that is left out. A file that the caller opened stays open.
    """
    if isinstance(source, str | os.PathLike) and source != "-":
        name = os.fspath(source)
        omissions = Omissions(name, on_note)
        logs = _in_folder(name, omissions) if os.path.isdir(name) else _in_named_file(name, omissions)
    else:
        file: Any = sys.stdin.buffer if source == "-" else getattr(source, "buffer", source)
        if not hasattr(file, "read") or isinstance(file.read(0), str):
            raise TypeError(f"a log must be a path or a binary file, not {type(source).__name__}")
        name = str(getattr(file, "name", "<stream>"))
        omissions = Omissions(name, on_note)
        logs = _in_stream(name, Stream.of_file(file), omissions, is_named=True)
    found_log = False
    for log in logs:
        found_log = True
        yield log
    omissions.finish(found_log)


def _in_named_file(path: str, omissions: Omissions) -> _Logs:
    with open(path, "rb") as file:
        yield from _in_stream(path, Stream.of_file(file), omissions, is_named=True)


def _in_folder(folder: str, omissions: Omissions) -> _Logs:
    for path in files_in(folder, omissions):
        try:
            with open(path, "rb") as file:
                yield from _in_stream(path, Stream.of_file(file), omissions)
        except OSError as error:
            omissions.fail(path, f"not read: {error.strerror}")


def _in_stream(name: str, stream: Stream, omissions: Omissions, layers: int = 0, is_named: bool = False) -> _Logs:
    """A file that the user named is a log unless a magic number says otherwise. One that we found must be text."""
    kind, format_name = identify(stream.peek(HEAD_BYTES))
    if kind is Kind.UNKNOWN:
        if is_named or may_be_log(_head_after_hole(stream)):
            yield name, stream
        else:
            omissions.leave_out(name, Reason.NO_LOG)
    elif kind is Kind.NO_LOG:
        omissions.leave_out(name, Reason.NO_LOG)
    elif kind is Kind.UNSUPPORTED:
        advice = f"pymiopen does not read the {format_name} format; unpack it first"
        if is_named:
            raise ValueError(f"cannot read {name}: {advice}")
        omissions.fail(name, f"not read: {advice}")
    elif layers == _MOST_LAYERS:
        omissions.fail(name, f"not read: it has more than {_MOST_LAYERS} layers of archives and compression")
    elif kind is Kind.COMPRESSED:
        yield from _in_stream(name, decompressed(format_name, stream), omissions, layers + 1, is_named)
    else:
        yield from _in_archive(name, format_name, stream, omissions, layers + 1)


def _in_archive(name: str, format_name: str, stream: Stream, omissions: Omissions, layers: int) -> _Logs:
    with forks.postponed():
        if format_name == "zip":
            from pymiopen.logs.files.zip_members import members
        else:
            from pymiopen.logs.files.tar_members import members

    try:
        for member_name, member in members(name, stream, omissions):
            yield from _in_stream(member_name, member, omissions, layers)
    except DamagedError as error:
        omissions.fail(name, f"the {format_name} file is damaged or cut short, so members may be missing: {error}")


def _head_after_hole(stream: Stream) -> bytes:
    """A rotated log starts with zeros, and so can a file of weights. They hold no line, so most are skipped."""
    head = stream.peek(HEAD_BYTES)
    if not head.startswith(LONG_HOLE):
        return head
    zeros = bytes(PIECE_BYTES)
    while stream.tell() < _LONGEST_HOLE and stream.peek(PIECE_BYTES) == zeros:
        stream.read(PIECE_BYTES - len(LONG_HOLE))
    rest = stream.peek(PIECE_BYTES + HEAD_BYTES).lstrip(b"\0")
    return LONG_HOLE + rest[:HEAD_BYTES]
