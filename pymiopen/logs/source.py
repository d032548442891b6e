"""A log's bytes as blocks of whole UTF-8 lines, however it was compressed and encoded."""

import bz2
import codecs
import gzip
import io
import itertools
import lzma
import re
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

_READ_BYTES = 1 << 20
_LONGEST_LINE = 24 << 20  # half of it is still too long to pass as a whole command
_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh[1-9]1AY": bz2.open, b"\xfd7zXZ\0": lzma.open}
_UNREADABLE = {b"PK\x03\x04": "zip", b"\x28\xb5\x2f\xfd": "zstd"}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_MAY_CONTINUE = re.compile(rb"[ \t>]*(?:(?:(?:[\d,.]+|relu|tanh|lstm|gru)[ \t]+)?--?[A-Za-z]|[\r\n])")


class DamagedError(Exception):
    """Compressed data ends early or is corrupt. Everything before the damage has been handed out."""


class _Rewound(io.RawIOBase):
    """A stream with its first bytes put back, since a pipe cannot seek."""

    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        self._head, self._rest = head, rest

    def read(self, size: int = -1) -> bytes:
        if not self._head:
            return self._rest.read(size)
        part, self._head = self._head[:size], self._head[size:]
        return part


def _decompressed(file: BinaryIO) -> Iterator[bytes]:
    head = file.read(_READ_BYTES)
    for magic, name in _UNREADABLE.items():
        if head.startswith(magic):
            raise ValueError(f"it is a {name} file; unpack it first, or pipe it in")
    opener = next((opener for magic, opener in _OPENERS.items() if re.match(magic, head)), None)
    if opener is None:
        yield head
        yield from iter(lambda: file.read(_READ_BYTES), b"")
        return
    stream, pieces = opener(_Rewound(head, file)), bytearray()
    try:
        while piece := stream.read1(_READ_BYTES):  # unlike read, it loses nothing that came before an error
            pieces += piece
            if len(pieces) >= _READ_BYTES:
                yield bytes(pieces)
                pieces.clear()
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        yield bytes(pieces)
        raise DamagedError(str(error)) from None
    yield bytes(pieces)


def _wide_encoding(head: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    # With no byte-order mark, mostly-ASCII UTF-16 shows as a zero in every other byte.
    even, odd = head[:4096:2], head[1:4096:2]
    for zeros, letters, encoding in (odd, even, "utf-16-le"), (even, odd, "utf-16-be"):
        if zeros.count(0) > len(zeros) / 2 and letters.count(0) < len(letters) / 10:
            return encoding
    return None


def _as_utf8(file: BinaryIO) -> Iterator[bytes]:
    chunks = _decompressed(file)
    head = next(chunks)
    encoding = _wide_encoding(head)
    decode = codecs.getincrementaldecoder(encoding or "utf-8")("replace").decode
    for chunk in itertools.chain([head], chunks):
        yield decode(chunk).encode() if encoding else chunk


def _safe_end(text: bytes) -> int:
    """The start of a line near the end that does not carry on from the line before it; 0 if there is none."""
    start = text.rfind(b"\n") + 1
    for _ in range(100):
        start = text.rfind(b"\n", 0, max(start - 1, 0)) + 1
        if not _MAY_CONTINUE.match(text, start) and not text[max(start - 80, 0) : start].rstrip().endswith(
            (b"\\", b"^")
        ):
            break
    return start


def blocks(file: BinaryIO) -> Iterator[bytes]:
    """No command is split between two blocks."""
    # Freeing one large block makes glibc keep smaller ones for reuse. Without it, page faults take a third of the time.
    bytes(24 * _READ_BYTES)
    held, seen_newline = b"", False
    try:
        for chunk in _as_utf8(file):
            seen_newline = seen_newline or b"\n" in chunk
            text = held + (chunk if seen_newline else chunk.replace(b"\r", b"\n"))
            end = _safe_end(text)
            if len(text) - end > _LONGEST_LINE:  # a progress bar, or binary data
                end = max(text.rfind(b"\r"), text.rfind(b"\n"), len(text) - _LONGEST_LINE // 2) + 1
            held = text[end:]
            yield text[:end]
    except DamagedError:
        # The last line may stop anywhere, so it must not be read as a command.
        yield held[: held.rfind(b"\n") + 1]
        raise
    yield held
