"""A log's bytes as blocks of whole UTF-8 lines, however it was encoded."""

import codecs
from collections.abc import Iterator

from pymiopen.logs.files.formats import encoding_of
from pymiopen.logs.files.stream import DamagedError, Stream
from pymiopen.logs.wrapping import safe_split

_READ_BYTES = 1 << 20
_LONGEST_LINE = 24 << 20  # bytes. Half of it is still too long to pass as a whole command
_LARGE_ALLOCATION_READS = 24


def _as_utf8(file: Stream) -> Iterator[bytes]:
    encoding = encoding_of(file.peek(4))
    chunks = file.pieces(_READ_BYTES)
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


def blocks(file: Stream) -> Iterator[bytes | memoryview]:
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
            # A short file stays in one block, since its lines say something about each other.
            end = _block_end(text) if len(text) >= _READ_BYTES else 0
            held_back = text[end:]
            yield memoryview(text)[:end]
    except DamagedError:
        # The last line may stop anywhere, so it must not be read as a command.
        yield held_back[: held_back.rfind(b"\n") + 1]
        raise
    yield held_back
