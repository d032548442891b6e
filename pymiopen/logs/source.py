"""A log's bytes as blocks of whole UTF-8 lines, however it was compressed and encoded."""

import bz2
import codecs
import gzip
import io
import itertools
import json
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from pymiopen.logs.wrapping import safe_split

_READ_BYTES = 1 << 20
_HOLE = bytes(4)
_LONGEST_LINE = 24 << 20  # bytes. Half of it is still too long to pass as a whole command
_LARGE_ALLOCATION_READS = 24

# By a regular expression for a file's first bytes.
_OPENERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh[1-9]1AY": bz2.open,  # "BZh91AY": the digit is the compression level
    b"\xfd7zXZ\0": lzma.open,
}
# By a file's first bytes.
_UNREADABLE_FORMATS = {b"PK\x03\x04": "zip", b"\x28\xb5\x2f\xfd": "zstd"}


class DamagedError(Exception):
    """Compressed data ends early or is corrupt. Everything before the damage has been handed out."""


class _Rewound(io.RawIOBase):
    """A stream with its first bytes put back, since a pipe cannot seek."""

    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        self._head = head
        self._rest = rest

    def read(self, size: int = -1) -> bytes:
        if not self._head:
            return self._rest.read(size)
        part = self._head[:size]
        self._head = self._head[size:]
        return part


def _decompressed(stream: io.BufferedIOBase) -> Iterator[bytes]:
    chunk = bytearray()
    try:
        # Unlike `read`, `read1` loses nothing that came before an error.
        while piece := stream.read1(_READ_BYTES):
            chunk += piece
            if len(chunk) >= _READ_BYTES:
                yield bytes(chunk)
                chunk.clear()
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        yield bytes(chunk)
        raise DamagedError(str(error)) from None
    yield bytes(chunk)


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    """The file's content, decompressed if need be. There is always a first chunk, even if it is empty."""
    head = file.read(_READ_BYTES)
    for magic, name in _UNREADABLE_FORMATS.items():
        if head.startswith(magic):
            raise ValueError(f"it is a {name} file; unpack it first, or pipe it in")
    for magic, opener in _OPENERS.items():
        if re.match(magic, head):
            yield from _decompressed(opener(_Rewound(head, file)))
            return
    yield head
    yield from iter(lambda: file.read(_READ_BYTES), b"")


def _as_utf8(file: BinaryIO) -> Iterator[bytes]:
    chunks = _chunks(file)
    head = next(chunks)
    chunks = itertools.chain([head], chunks)
    # A log that was rotated while its writer had it open starts with a hole of zeros, which is no text.
    encoding = "utf-8" if head.startswith(_HOLE) else json.detect_encoding(head)
    if encoding in ("utf-8", "utf-8-sig"):
        # Decoding all of it would be slow. The few lines that hold commands are decoded later.
        return chunks
    decoder = codecs.getincrementaldecoder(encoding)(errors="replace")
    return (decoder.decode(chunk).encode() for chunk in chunks)


def _block_end(text: bytes) -> int:
    end = safe_split(text)
    if len(text) - end <= _LONGEST_LINE:
        return end
    # This is a progress bar or binary data. Split it anyway, or memory would grow with the log.
    return max(text.rfind(b"\r"), text.rfind(b"\n"), len(text) - _LONGEST_LINE // 2) + 1


def blocks(file: BinaryIO) -> Iterator[bytes | memoryview]:
    """The log in blocks of about a megabyte. No command is split between two blocks."""
    # Once glibc has freed one large allocation, it keeps smaller ones for reuse and does not return them to the system.
    # Without this, page faults take a third of the time.
    bytes(_LARGE_ALLOCATION_READS * _READ_BYTES)
    held_back = b""
    has_newlines = False
    try:
        for chunk in _as_utf8(file):
            has_newlines = has_newlines or b"\n" in chunk
            if not has_newlines:  # then its lines may end in carriage returns alone
                chunk = chunk.replace(b"\r", b"\n")
            text = held_back + chunk
            end = _block_end(text)
            held_back = text[end:]
            yield memoryview(text)[:end]
    except DamagedError:
        # The last line may stop anywhere, so it must not be read as a command.
        yield held_back[: held_back.rfind(b"\n") + 1]
        raise
    yield held_back
