"""Reading .npz files that may be damaged or huge, and writing them."""

import io
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import numpy.lib.format as npy

from pymiopen.support.files import replacing
from pymiopen.support.system import available_bytes, size_text
from pymiopen.support.types import Array, Arrays, FilePath, Shape

_LONGEST_HEADER = 1 << 13
_LONGEST_COMMENT = 65535
# What zipfile, the decompressors and NumPy's header parser raise for a bad file.
_UNREADABLE = (
    OSError,
    ValueError,
    TypeError,
    EOFError,
    RuntimeError,  # an encrypted member, or an unknown compression method
    SyntaxError,
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
)


def _read_header(file: IO[bytes]) -> tuple[Shape, np.dtype[Any], int]:
    """An .npy member's shape and type, and the offset of its data."""
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    head = io.BytesIO(file.read(_LONGEST_HEADER))
    shape, _, dtype = read(head)
    return shape, dtype, npy.MAGIC_LEN + head.tell()


class Npz(Mapping[str, Array]):
    """Reads an array when it is asked for. Its header is checked first, since a small file can expand to any size."""

    def __init__(self, archive: zipfile.ZipFile, shapes: Mapping[str, Shape]) -> None:
        self._archive = archive
        self.comment = archive.comment.decode(errors="replace")
        self._shapes = shapes
        self._members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}

    def __getitem__(self, name: str) -> Array:
        member = self._members[name]
        # With other methods, zipfile may expand far more than it is asked for.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name} is compressed in a way that NumPy does not write")
        with self._archive.open(member) as file:
            shape, dtype, data_offset = _read_header(file)
            nbytes = math.prod(shape) * dtype.itemsize
            if dtype.hasobject:
                raise ValueError(f"{name} is a pickle, which could run any code, so it is never opened")
            if dtype.kind == "V" and dtype.itemsize == 2:
                raise ValueError(f"{name} seems to be bfloat16, which NumPy's files cannot name; save it as float32")
            if dtype.kind not in "fiub":
                raise ValueError(f"{name} must hold real numbers, not {dtype}")
            if name in self._shapes and shape != self._shapes[name]:
                raise ValueError(f"{name} must have shape {self._shapes[name]}, not {shape}")
            if data_offset + nbytes != member.file_size:
                raise ValueError(f"{name} is damaged: its size is not that of shape {shape}")
            if nbytes > (available := available_bytes()):
                raise ValueError(f"{name} needs {size_text(nbytes)} of memory, and {size_text(available)} is available")
            file.seek(0)
            return npy.read_array(file, allow_pickle=False)

    def __contains__(self, name: object) -> bool:
        return name in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)


@contextmanager
def opened_npz(path: FilePath, shapes: Mapping[str, Shape] | None = None) -> Iterator[Npz]:
    """The file's arrays. Those named in `shapes` must have that shape.

    Any error in the block becomes a ValueError that names the file.
    """
    try:
        with open(path, "rb") as file:
            if not zipfile.is_zipfile(file):
                raise ValueError("it is not an .npz file")
            with zipfile.ZipFile(file) as archive:
                yield Npz(archive, shapes or {})
    except _UNREADABLE as error:
        raise ValueError(f"cannot load {path}: {getattr(error, 'strerror', None) or error}") from None


def save_npz(path: FilePath, arrays: Arrays, comment: str = "") -> None:
    """NumPy's format has no bfloat16, so that is widened to float32. A comment too long for a zip file is left out."""
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        if len(comment.encode()) <= _LONGEST_COMMENT:
            archive.comment = comment.encode()
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                widened = array.astype(np.float32) if array.dtype.name == "bfloat16" else array
                npy.write_array(member, widened, allow_pickle=False)
