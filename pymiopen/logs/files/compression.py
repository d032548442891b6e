"""Decompressing gzip, bzip2, xz and zstd. Each library is imported when it is first needed."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from pymiopen.logs.files.stream import DamagedError, Stream
from pymiopen.support import forks

# A library that meets damage drops what it has decompressed in the same call, so each call does little.
_STEP_BYTES = 1 << 16


def decompressed(format_name: str, packed: Stream) -> Stream:
    if format_name == "gzip":
        return Stream(_gunzip(packed))
    with forks.postponed():
        new_decompressor, error_type = _library(format_name)
    return Stream(_frames(packed, new_decompressor, error_type))


def _gunzip(packed: Any) -> Iterator[bytes]:
    with forks.postponed():
        import gzip
        import zlib

    try:
        with gzip.GzipFile(fileobj=packed, mode="rb") as file:
            # Unlike `read`, `read1` loses nothing that came before an error.
            yield from iter(partial(file.read1, _STEP_BYTES), b"")
    except (EOFError, OSError, zlib.error) as error:
        raise DamagedError(str(error)) from None


def _library(format_name: str) -> tuple[Callable[[], Any], type[Exception]]:
    """What makes a decompressor for one frame, and what that raises."""
    if format_name == "bzip2":
        import bz2

        return bz2.BZ2Decompressor, OSError
    if format_name == "xz":
        import lzma

        return lzma.LZMADecompressor, lzma.LZMAError
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    # By default it refuses the large window of `zstd --long=30`.
    window = zstd.DecompressionParameter.window_log_max
    return partial(zstd.ZstdDecompressor, options={window: window.bounds()[1]}), zstd.ZstdError


def _frames(packed: Stream, new_decompressor: Callable[[], Any], error_type: type[Exception]) -> Iterator[bytes]:
    """`bz2.open` and `lzma.open` would stop in silence at a later frame that is damaged, or follows padding."""
    data = b""
    while data := data or packed.read(_STEP_BYTES):
        data = data.lstrip(b"\0")
        if not data:
            continue
        decompressor = new_decompressor()
        while not decompressor.eof:
            if decompressor.needs_input and not data:
                data = packed.read(_STEP_BYTES)
                if not data:
                    raise DamagedError("the compressed data ends early")
            try:
                yield decompressor.decompress(data, _STEP_BYTES)
            except error_type as error:
                raise DamagedError(str(error)) from None
            data = b""
        data = decompressor.unused_data
