"""The .npz files of `--load`, `--save` and `RNN.save_case`."""

import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pymiopen.arrays import Array
from pymiopen.problem import INPUTS, OUTPUTS, Problem

FilePath = str | os.PathLike[str]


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


@contextmanager
def opened_npz(path: FilePath) -> Iterator[Mapping[str, Array]]:
    """Its arrays, each read when asked for. Any fault in the block becomes a ValueError that names the file."""
    try:
        with open(path, "rb") as file:
            if not zipfile.is_zipfile(file):
                raise ValueError("it is not an .npz file")
            file.seek(0)
            with np.load(file, allow_pickle=False) as arrays:
                yield arrays
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"cannot load {path}: {getattr(error, 'strerror', None) or error}") from None


def load_case(path: FilePath, problem: Problem) -> dict[str, Array]:
    with opened_npz(path) as arrays:
        return checked_inputs(problem, arrays)


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A file that takes the path's place whole or not at all. A pipe or /dev/null is written to directly."""
    target = Path(path).resolve()
    is_file = target.is_file() or not target.exists()
    draft = target.with_name(f".{target.name}.{os.getpid()}.part") if is_file else target
    try:
        with draft.open("wb") as file:
            yield file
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
