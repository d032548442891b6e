"""Weights under PyTorch's names: finding them in a mapping, a module or a file, and writing them to a file."""

import os
import pickle
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pymiopen.rnn.calls import imported
from pymiopen.rnn.derived import effective_weights, how_derived
from pymiopen.support import forks
from pymiopen.support.files import replacing
from pymiopen.support.npz import opened_npz, save_npz
from pymiopen.support.types import Array, FilePath

Weights = Any  # a mapping of names to arrays, an object with `state_dict()`, or the path of an .npz or safetensors file
_FIRST = "weight_hh_l0"  # every RNN has it
# A parameter's name, such as weight_ih_l0 or bias_hh_l1_reverse.
_NAME = re.compile(r"(?:weight|bias)_(?:ih|hh|hr)_l\d+(?:_reverse)?")
# A tensor that PyTorch derives a weight from: weight_hh_l0_orig, or parametrizations.weight_hh_l0.original0.
_SOURCE = re.compile(
    rf"(?P<prefix>.*?)(?:parametrizations\.)?(?P<weight>{_NAME.pattern})(?:(?:_orig|_mask|_[guv])+|\.original\w*)"
)
_SHOWN_NAMES = 8
_NO_PICKLES = (
    "it is a pickle, which could run any code, so it is never opened; if you trust it, load it with torch.load and "
    "pass the state dict"
)


@forks.postponed()
def _safetensors() -> Any:
    try:
        import ml_dtypes  # noqa: F401 (gives NumPy the bfloat16 that safetensors asks it for)
        import safetensors.numpy
    except ImportError:
        raise ValueError("safetensors files need the safetensors package, or pymiopen's extra of that name") from None
    return safetensors


class _SafetensorsFile(Mapping[str, Array]):
    """Reads only the tensors that are asked for, since the rest of a model may be large."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._names = list(file.keys())

    def __getitem__(self, name: str) -> Array:
        tensor: Array = self._file.get_tensor(name)
        return tensor

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


@contextmanager
def _opened(path: FilePath) -> Iterator[Mapping[str, Array]]:
    with open(path, "rb") as file:
        head = file.read(9)
    if head[8:] == b"{":  # safetensors starts with a length of 8 bytes, and then JSON
        library = _safetensors()
        try:
            with library.safe_open(os.fspath(path), "np") as tensors:
                yield _SafetensorsFile(tensors)
        except library.SafetensorError as error:
            raise ValueError(f"cannot load {path}: {error}") from None
    elif head[:1] == pickle.PROTO:
        raise ValueError(f"cannot load {path}: {_NO_PICKLES}")
    elif not zipfile.is_zipfile(path):
        raise ValueError(f"cannot load {path}: it is neither a whole .npz file nor a safetensors file")
    else:
        with opened_npz(path) as arrays:
            if any(name.endswith(".pkl") for name in arrays):
                raise ValueError(_NO_PICKLES)
            yield arrays


def _chosen_prefix(names: list[str], prefix: str | None) -> str:
    found = [name.removesuffix(_FIRST) for name in names if name.endswith(_FIRST)]
    for source in filter(None, map(_SOURCE.fullmatch, names)):
        if source["weight"] == _FIRST and source["prefix"] not in found:
            found.append(source["prefix"])
    if prefix is None and len(found) == 1:
        return found[0]
    for candidate in prefix or "", f"{prefix}.":
        if candidate in found:
            return candidate
    if found:
        wanted = "several RNNs" if prefix is None else f"no RNN under the prefix {prefix!r}"
        raise ValueError(f"the weights have {wanted}; choose a prefix from {', '.join(map(repr, found))}")
    shown = ", ".join(names[:_SHOWN_NAMES])
    if len(names) > _SHOWN_NAMES:
        shown += ", ..."
    raise ValueError(f"the weights lack {_FIRST}, which every PyTorch RNN has; their names are: {shown}")


def _array(state: Mapping[str, Any], name: str) -> Array:
    return np.asarray(imported(name, state[name]))


def _sources(names: list[str]) -> dict[str, list[str]]:
    """For each derived weight, the names that stand in its place."""
    sources: dict[str, list[str]] = {}
    for source in filter(None, map(_SOURCE.fullmatch, names)):
        if not source["prefix"] and source["weight"] not in names:
            sources.setdefault(source["weight"], []).append(source[0])
    return sources


def _pruned(state: Mapping[str, Any], name: str) -> Array:
    original, mask = _array(state, f"{name}_orig"), _array(state, f"{name}_mask")
    if mask.shape != original.shape:
        raise ValueError(f"{name}_mask must have the shape of {name}_orig, {original.shape}, not {mask.shape}")
    pruned: Array = original * mask.astype(original.dtype)
    return pruned


def _selected(state: Mapping[str, Any], prefix: str | None, modules: Mapping[str, Any]) -> tuple[dict[str, Array], Any]:
    prefix = _chosen_prefix(list(state), prefix)
    module = modules.get(prefix.removesuffix("."))
    names = [name.removeprefix(prefix) for name in state if name.startswith(prefix)]
    derived = _sources(names)
    if any(name.startswith("weight_hr_") for name in (*names, *derived)):
        raise ValueError("these weights have projections (proj_size), which MIOpen cannot run")
    # Skip the rest of the model. A name such as `weight_hh_l1_raw` matches too, so that it is refused later.
    replaced = {name for sources in derived.values() for name in sources}
    arrays = {name: _array(state, prefix + name) for name in names if _NAME.match(name) and name not in replaced}
    effective = effective_weights(module, derived) if derived else {}
    for name, sources in derived.items():
        if name in effective:
            arrays[name] = _array(effective, name)
        elif set(sources) == {f"{name}_orig", f"{name}_mask"}:
            arrays[name] = _pruned(state, prefix + name)
        else:
            advice = "pass the module itself" if module is None else "pass a mapping that has the finished weight"
            raise ValueError(
                f"{prefix}{name} is {how_derived(sources)}, and its value does not follow from "
                f"{', '.join(sources)} alone; {advice}"
            )
    return arrays, module


def _flattened(state: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A training checkpoint often has the state dict under a key."""
    for name, value in state.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def read_weights(source: Weights, prefix: str | None) -> tuple[dict[str, Array], Any]:
    """One RNN's arrays, without their prefix, and the PyTorch module that has them, if there is one."""
    if isinstance(source, str | os.PathLike):
        with _opened(source) as state:
            return _selected(state, prefix, {})
    if isinstance(source, Mapping):
        return _selected(dict(_flattened(source)), prefix, {})
    if not hasattr(source, "state_dict"):
        raise TypeError(f"weights must be a mapping, a module or a file's path, not {type(source).__name__}")
    modules = dict(source.named_modules()) if hasattr(source, "named_modules") else {}
    return _selected(source.state_dict(), prefix, modules)


def inferred_settings(state: Mapping[str, Array], module: Any) -> dict[str, Any]:
    """The RNN constructor's arguments, as far as the weights and their module tell."""
    if state[_FIRST].ndim != 2 or not state[_FIRST].size:
        raise ValueError(f"{_FIRST} must be a matrix, not shape {state[_FIRST].shape}")
    rows, hidden = state[_FIRST].shape
    gated_modes = {4 * hidden: "lstm", 3 * hidden: "gru"}  # by the rows of a matrix
    first_input = state.get("weight_ih_l0")
    return {
        "mode": gated_modes.get(rows, getattr(module, "nonlinearity", None)),
        "input_size": hidden if first_input is None else np.atleast_1d(first_input).shape[-1],
        "hidden_size": hidden,
        "num_layers": sum(bool(re.fullmatch(r"weight_hh_l\d+", name)) for name in state),
        "bias": "bias_hh_l0" in state,
        "bidirectional": f"{_FIRST}_reverse" in state,
        "dropout": getattr(module, "dropout", 0.0),
        "dtype": state[_FIRST].dtype.name,
    }


def write_weights(path: FilePath, state: dict[str, Array]) -> None:
    if (suffix := Path(path).suffix) == ".npz":
        save_npz(path, state)
    elif suffix == ".safetensors":
        data = _safetensors().numpy.save(state)
        with replacing(path) as file:
            file.write(data)
    else:
        raise ValueError(f"a weight file's name must end in .npz or .safetensors, unlike {path}")
