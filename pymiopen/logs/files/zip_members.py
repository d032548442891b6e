"""The members of a zip file. Its index is at its end, which a pipe cannot reach and a cut file lacks."""

import io
import lzma
import re
import stat
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

from pymiopen.logs.files.folders import natural_order
from pymiopen.logs.files.omissions import Omissions, Reason
from pymiopen.logs.files.stream import PIECE_BYTES, DamagedError, Stream
from pymiopen.support import forks

_MOST_HELD_BYTES = 64 << 20  # of a zip file that cannot seek
_ENCRYPTED_FLAG = 1
_STEP_BYTES = 1 << 16
_UNBOUNDED_STEP_BYTES = 1 << 12  # with bzip2 and LZMA, zipfile decompresses all that it has read at once
_ERRORS = (zipfile.BadZipFile, EOFError, OSError, ValueError, OverflowError, zlib.error, lzma.LZMAError)


class _StoppedError(Exception):
    """Why a zip file cannot be read further without its index."""


def members(name: str, stream: Stream, omissions: Omissions) -> Iterator[tuple[str, Stream]]:
    file = stream.seekable_file
    if file is None:
        file = io.BytesIO()
        try:
            while file.tell() <= _MOST_HELD_BYTES and (piece := stream.read(PIECE_BYTES)):
                file.write(piece)
        except DamagedError as error:
            omissions.fail(name, f"the zip file is damaged or cut short: {error}")
        if file.tell() > _MOST_HELD_BYTES:
            obstacle = f"it is over {_MOST_HELD_BYTES >> 20} MiB and comes from a pipe or another archive"
            try:
                yield from _without_index(name, _joined(file, stream))
            except _StoppedError as error:
                omissions.fail(name, f"the zip file is not read in full: {obstacle}, and {error}")
            return
    if archive := _indexed(file):
        with archive:
            yield from _by_index(name, archive, omissions)
        return
    file.seek(0)
    try:
        yield from _without_index(name, Stream.of_file(file).pieces())
    except _StoppedError as error:
        raise DamagedError(str(error)) from None
    raise DamagedError("its index cannot be used")


def _joined(start: BinaryIO, rest: Stream) -> Iterator[bytes]:
    with start:
        start.seek(0)
        yield from Stream.of_file(start).pieces()
    yield from rest.pieces()


def _indexed(file: BinaryIO) -> zipfile.ZipFile | None:
    try:
        archive = zipfile.ZipFile(file)
    except (*_ERRORS, NotImplementedError):
        return None
    # In a cut file, zipfile can find the index of a zip file that is one of its members.
    first_offset = min((member.header_offset for member in archive.infolist()), default=0)
    return archive if first_offset == 0 else None


def _by_index(name: str, archive: zipfile.ZipFile, omissions: Omissions) -> Iterator[tuple[str, Stream]]:
    for member in sorted(archive.infolist(), key=lambda member: natural_order(member.filename)):
        member_name = f"{name}/{member.filename}"
        if member.filename.endswith("/") and not member.file_size:
            continue
        if stat.S_ISLNK(member.external_attr >> 16):
            omissions.leave_out(member_name, Reason.LINK)
            continue
        if member.flag_bits & _ENCRYPTED_FLAG:
            omissions.fail(member_name, "not read: it is encrypted")
            continue
        try:
            file = archive.open(member)
        except (*_ERRORS, NotImplementedError) as error:
            omissions.fail(member_name, f"not read: {error}")
            continue
        is_bounded = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        with file:
            assert isinstance(file, zipfile.ZipExtFile)
            yield member_name, Stream(_content(file, _STEP_BYTES if is_bounded else _UNBOUNDED_STEP_BYTES))


def _content(file: zipfile.ZipExtFile, step: int) -> Iterator[bytes]:
    try:
        yield from iter(partial(file.read1, step), b"")
    except _ERRORS as error:
        raise DamagedError(str(error) or "the zip file ends inside this member") from None


def _without_index(name: str, pieces: Iterator[bytes]) -> Iterator[tuple[str, Stream]]:
    """The members from front to back, up to the first that cannot be read."""
    try:
        with forks.postponed():
            import stream_unzip
    except ImportError:
        raise _StoppedError("reading it without its index needs pymiopen[zip]") from None

    def content(member_pieces: Iterator[bytes]) -> Iterator[bytes]:
        try:
            yield from member_pieces
        except stream_unzip.UnzipError as error:
            raise DamagedError(_in_words(error)) from None

    try:
        for raw_name, _, member_pieces in stream_unzip.stream_unzip(pieces):
            member = Stream(content(member_pieces))
            if not raw_name.endswith(b"/"):
                yield f"{name}/{raw_name.decode(errors='replace')}", member
            for _ in member.pieces():  # the next member starts where this one ends
                pass
    except stream_unzip.MissingPasswordError:
        raise _StoppedError("reading stopped at an encrypted member") from None
    except stream_unzip.UnzipError as error:
        raise _StoppedError(f"reading stopped: {_in_words(error)}") from None
    except DamagedError as error:
        raise _StoppedError(f"reading stopped: {error}") from None


def _in_words(error: Exception) -> str:
    """stream_unzip's errors have no message, but names such as TruncatedDataError."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", type(error).__name__).lower()
