"""The .npz files of `--load`, `--save` and `RNN.save_case`."""

import io
import math
import os
import shutil
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import numpy.lib.format as npy

from pymiopen.devices.array import Array, Shape
from pymiopen.ops.rnn.problem import INPUTS, OUTPUTS, Problem
from pymiopen.support.limits import available_bytes, in_words

FilePath = str | os.PathLike[str]
# What zipfile, the decompressors and NumPy's header parser raise. RuntimeError is encryption or an unknown method.
_UNREADABLE = (
    OSError, ValueError, TypeError, EOFError, RuntimeError, SyntaxError,
    zipfile.BadZipFile, zlib.error, tokenize.TokenError,
)  # fmt: skip


def converted(name: str, value: Any, dtype: np.dtype[Any]) -> Array:
    """Real numbers as a contiguous array of a network's type."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} must be a rectangular array; pad the sequences, and pass their lengths") from None
    if array.dtype == dtype:
        return np.asarray(array, order="C")
    if array.dtype.kind not in "fiu" and array.dtype.name != "bfloat16":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    if dtype.name == "bfloat16" and array.dtype == np.float32 and not (array.view(np.uint32) & 0xFFFF).any():
        # Widened by save_case. A cast would change the bits of a NaN.
        return np.asarray(array.view(np.uint32) >> 16, np.uint16, order="C").view(dtype)
    try:
        with np.errstate(over="raise"):
            return array.astype(dtype, order="C")
    except FloatingPointError:
        raise ValueError(f"{name} has values too large for {dtype}") from None


def checked_inputs(problem: Problem, arrays: Mapping[str, Any]) -> dict[str, Array]:
    """A case's inputs in the problem's type. Outputs are passed over, so that what was saved can be loaded."""
    inputs = {}
    for name in arrays:
        if any(name in names for names in OUTPUTS.values()):
            continue
        if name not in INPUTS:
            raise ValueError(f"there is no input named {name!r}; the inputs are {' '.join(INPUTS)}")
        if name not in problem.shapes:
            raise ValueError(f"only an LSTM has {name}")
        inputs[name] = converted(name, arrays[name], problem.network.numpy_dtype)
        if inputs[name].shape != problem.shapes[name]:
            raise ValueError(f"{name} must have shape {problem.shapes[name]}, not {inputs[name].shape}")
    return inputs


class _Npz(Mapping[str, Array]):
    """Reads an array when it is asked for, and only once its header has passed: a small file can expand to any size."""

    def __init__(self, archive: zipfile.ZipFile, shapes: Mapping[str, Shape]) -> None:
        self._archive, self._shapes = archive, shapes
        self._members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}

    def __getitem__(self, name: str) -> Array:
        # Other methods expand without a bound, and so would a header of any length.
        if self._members[name].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name} is compressed in a way that NumPy does not write")
        with self._archive.open(self._members[name]) as file:
            is_old = npy.read_magic(file) == (1, 0)
            head = io.BytesIO(file.read(1 << 13))
            shape, _, dtype = (npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0)(head)
            nbytes = math.prod(shape) * dtype.itemsize
            if dtype.hasobject:
                raise ValueError(f"{name} is a pickle, which could run any code, so it is never opened")
            if dtype.kind not in "fiu":
                raise ValueError(f"{name} must hold real numbers, not {dtype}")
            if shape != self._shapes.get(name, shape):
                raise ValueError(f"{name} must have shape {self._shapes[name]}, not {shape}")
            if npy.MAGIC_LEN + head.tell() + nbytes != self._members[name].file_size:
                raise ValueError(f"{name} is damaged: its size is not that of shape {shape}")
            if nbytes > (available := available_bytes()):
                raise ValueError(f"{name} needs {in_words(nbytes)} of memory, and {in_words(available)} is available")
            file.seek(0)
            return npy.read_array(file, allow_pickle=False)

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)


@contextmanager
def opened_npz(path: FilePath, shapes: Mapping[str, Shape] | None = None) -> Iterator[Mapping[str, Array]]:
    """Any fault in the block becomes a ValueError that names the file."""
    try:
        with open(path, "rb") as file:
            if not zipfile.is_zipfile(file):
                raise ValueError("it is not an .npz file")
            with zipfile.ZipFile(file) as archive:
                yield _Npz(archive, shapes or {})
    except _UNREADABLE as error:
        raise ValueError(f"cannot load {path}: {getattr(error, 'strerror', None) or error}") from None


def load_case(path: FilePath, problem: Problem) -> dict[str, Array]:
    with opened_npz(path, problem.shapes) as arrays:
        return checked_inputs(problem, arrays)


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A file that takes the path's place whole or not at all. A pipe or /dev/null is written to directly."""
    is_file = os.path.isfile(path) or not os.path.exists(path)
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{os.urandom(6).hex()}.part") if is_file else Path(path)
    try:
        with draft.open("wb") as file:
            if is_file and target.exists():
                shutil.copymode(target, draft)
            yield file
            if is_file:
                file.flush()
                os.fsync(file.fileno())  # or a power cut could leave the new name with no data
                draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if is_file:
            draft.unlink(missing_ok=True)


def save_case(path: FilePath, arrays: Mapping[str, Array]) -> None:
    """NumPy's format has no bfloat16, so that is widened to float32."""
    values: dict[str, Any] = {n: a.astype(np.float32) if a.dtype.name == "bfloat16" else a for n, a in arrays.items()}
    with replacing(path) as file:
        np.savez(file, **values)
