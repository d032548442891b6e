"""Telling what a file is from its first bytes. Its name plays no part."""

import json
import re
from enum import Enum

_HOLE = bytes(4)
LONG_HOLE = bytes(64)  # text may have such runs of zeros, where binary data has short ones


class Kind(Enum):
    COMPRESSED = "compressed"
    ARCHIVE = "archive"
    UNSUPPORTED = "unsupported"  # it may hold logs, but we do not read it
    NO_LOG = "no log"
    UNKNOWN = "unknown"


# The first magic number that matches decides.
_FORMATS = [
    (Kind.ARCHIVE, "tar", rb".{257}ustar(\0|  \0)"),
    (Kind.ARCHIVE, "tar", rb"[^\0].{98}\0([0-7 ]{7}\0){3}"),  # the oldest form: a name, then mode, owner and group
    (Kind.NO_LOG, "PyTorch", rb"PK\x03\x04.{26}[^/]+/data\.pklFB"),  # a zip file with its own padding
    (Kind.ARCHIVE, "zip", rb"PK\x03\x04|PK\x05\x06"),
    (Kind.COMPRESSED, "gzip", rb"\x1f\x8b"),
    (Kind.COMPRESSED, "bzip2", rb"BZh[1-9](1AY|\x17rE)"),  # the digit is the compression level
    (Kind.COMPRESSED, "xz", rb"\xfd7zXZ\0"),
    (Kind.COMPRESSED, "zstd", rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),  # pzstd starts with a skippable frame
    (Kind.UNSUPPORTED, "7z", rb"7z\xbc\xaf\x27\x1c"),
    (Kind.UNSUPPORTED, "rar", rb"Rar!\x1a\x07"),
    (Kind.UNSUPPORTED, "lz4", rb"\x04\x22\x4d\x18|\x02\x21\x4c\x18"),
    (Kind.UNSUPPORTED, "lzip", rb"LZIP\x01"),
    (Kind.UNSUPPORTED, "lzma", rb"\x5d\0\0..\xff{8}"),
    (Kind.UNSUPPORTED, "lzop", rb"\x89LZO\0"),
    (Kind.UNSUPPORTED, "compress (.Z)", rb"\x1f\x9d"),
    (Kind.UNSUPPORTED, "split zip", rb"PK\x07\x08"),
    # These are large, or can start with so much text that they would pass for logs.
    (Kind.NO_LOG, "safetensors", rb'.{4}\0{4}\{"'),
    (Kind.NO_LOG, "pickle", rb"\x80\x02\x8a\x0a|\x80[\x04\x05]\x95"),
    (Kind.NO_LOG, "NumPy", rb"\x93NUMPY"),
    (Kind.NO_LOG, "HDF5", rb"\x89HDF\r\n"),
    (Kind.NO_LOG, "GGUF", rb"GGUF.\0\0\0"),
    (Kind.NO_LOG, "ELF", rb"\x7fELF"),
    (Kind.NO_LOG, "SQLite", rb"SQLite format 3\0"),
    (Kind.NO_LOG, "PDF", rb"%PDF-\d"),
    (Kind.NO_LOG, "PNG", rb"\x89PNG\r\n"),
    (Kind.NO_LOG, "JPEG", rb"\xff\xd8\xff[\xdb\xe0-\xef]"),
    (Kind.NO_LOG, "AppleDouble", rb"\0\x05\x16\x07"),  # macOS's `._` files, also in `__MACOSX`
]
_OUR_RESULTS = re.compile(rb'\{"schema": \d+, "command": ')
_NOT_IN_TEXT = bytes(byte for byte in range(32) if byte not in b"\a\b\t\n\v\f\r\x1b")
_MOST_CONTROL_BYTES = 0.02  # random bytes have 9%, and 16-bit weights about half of that


def identify(head: bytes) -> tuple[Kind, str]:
    """The kind of a file that starts so, and its format's name."""
    for kind, name, magic in _FORMATS:
        if re.match(magic, head, re.DOTALL):
            return kind, name
    return Kind.UNKNOWN, ""


def encoding_of(head: bytes) -> str:
    # A log that was rotated while its writer had it open starts with a hole of zeros, which is no text.
    return "utf-8" if head.startswith(_HOLE) else json.detect_encoding(head)


def may_be_log(head: bytes) -> bool:
    """Whether a file with no magic number is text. Raw weights have none, and a log may have a few stray bytes."""
    if _OUR_RESULTS.match(head):
        return False
    encoding = encoding_of(head)
    if encoding in ("utf-8", "utf-8-sig"):
        text = re.sub(LONG_HOLE + b"+", b"", head)
        is_readable = True
    else:
        # Almost any bytes are valid UTF-16, but few of them then stand for ASCII.
        decoded = head.decode(encoding, errors="replace")
        text = decoded.encode("ascii", errors="ignore")
        is_readable = 2 * len(text) >= len(decoded)
    if b"MIOpen" in text:
        return True
    control_bytes = len(text) - len(text.translate(None, _NOT_IN_TEXT))
    if head and not text:
        return False
    return is_readable and control_bytes <= _MOST_CONTROL_BYTES * len(text)
