"""The members of a tar file, in its own order, with no step back."""

import tarfile
from collections.abc import Iterator
from functools import partial
from typing import Any

from pymiopen.logs.files.omissions import Omissions, Reason
from pymiopen.logs.files.stream import HEAD_BYTES, PIECE_BYTES, DamagedError, Stream


class _Header(tarfile.TarInfo):
    """Tells the archive of what tarfile passes over in silence."""

    @classmethod
    def fromtarfile(cls, archive: Any) -> Any:
        try:
            header = super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                archive.is_at_end_mark = True
            elif isinstance(error, tarfile.InvalidHeaderError):  # type: ignore[attr-defined]
                archive.has_bad_header = True
            raise
        archive.is_at_end_mark = False
        return header


class _Archive(tarfile.TarFile):
    tarinfo = _Header
    ignore_zeros = True  # go on after a bad header, and into the next of several joined archives
    is_at_end_mark = False
    has_bad_header = False


def members(name: str, stream: Stream, omissions: Omissions) -> Iterator[tuple[str, Stream]]:
    file: Any = stream
    try:
        archive: Any = _Archive(fileobj=file)
        while member := archive.next():
            archive.members.clear()  # or it would keep them all
            member_name = f"{name}/{member.name.removeprefix('./')}"
            if member.issym() or member.islnk():
                omissions.leave_out(member_name, Reason.LINK)
            elif member.isdev():
                omissions.leave_out(member_name, Reason.SPECIAL)
            elif member.issparse():
                yield member_name, Stream(_sparse_content(archive, member))
            elif not member.isdir():
                yield member_name, Stream(_content(stream, member.size))
    except (tarfile.TarError, ValueError, IndexError) as error:  # the last two are from a damaged sparse member
        raise DamagedError(str(error)) from None
    if archive.has_bad_header:
        omissions.fail(name, "the tar file has a damaged header, so a member may be missing")
    if not archive.is_at_end_mark:
        raise DamagedError("its end mark is missing")


def _content(stream: Stream, size: int) -> Iterator[bytes]:
    """The archive's next bytes. `extractfile` would drop those just before a cut."""
    step = HEAD_BYTES
    while size > 0:
        piece = stream.read(min(size, step))
        if not piece:
            raise DamagedError("the tar file ends inside this member")
        yield piece
        size -= len(piece)
        step = PIECE_BYTES


def _sparse_content(archive: Any, member: tarfile.TarInfo) -> Iterator[bytes]:
    try:
        yield from iter(partial(archive.extractfile(member).read1, HEAD_BYTES), b"")
    except tarfile.TarError as error:
        raise DamagedError(str(error)) from None
