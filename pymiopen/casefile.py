"""The .npz files of `--load`, `--save` and `RNN.save_case`."""

import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pymiopen.arrays import Array
from pymiopen.problem import INPUTS, OUTPUTS, Problem

FilePath = str | os.PathLike[str]


def converted(name: str, value: Any, dtype: np.dtype[Any]) -> Array:
    """Real numbers as a contiguous array of a network's type."""
    array = np.asarray(value)
    if array.dtype == dtype:
        return np.asarray(array, order="C")
    if array.dtype.kind not in "fiu" and array.dtype.name != "bfloat16":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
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


def load_case(path: FilePath, problem: Problem) -> dict[str, Array]:
    try:
        with open(path, "rb") as file:
            if not zipfile.is_zipfile(file):
                raise ValueError("it is not an .npz file")
            file.seek(0)
            with np.load(file, allow_pickle=False) as arrays:
                return checked_inputs(problem, arrays)
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"cannot load {path}: {getattr(error, 'strerror', None) or error}") from None


def save_case(path: FilePath, arrays: Mapping[str, Array]) -> None:
    """Write the file whole or not at all. NumPy's format has no bfloat16, so that is widened to float32."""
    target = Path(path).resolve()
    values: dict[str, Any] = {n: a.astype(np.float32) if a.dtype.name == "bfloat16" else a for n, a in arrays.items()}
    replacing = target.is_file() or not target.exists()  # a pipe or /dev/null is written to, never replaced
    draft = target.with_name(f".{target.name}.{os.getpid()}.part") if replacing else target
    try:
        with draft.open("wb") as file:
            np.savez(file, **values)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if replacing:
            draft.unlink(missing_ok=True)
