"""`RNN`: the network object that scripts use."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pymiopen import backends
from pymiopen.backends.rnn import rnn_implementation
from pymiopen.devices.array import DeviceArray
from pymiopen.devices.base import Device, StreamLike
from pymiopen.ops.casefile import checked_inputs
from pymiopen.ops.draws import generator, uniform_values
from pymiopen.ops.rnn import weights as layout
from pymiopen.ops.rnn.command import canonical
from pymiopen.ops.rnn.problem import Network, Problem
from pymiopen.rnn.calls import Tensor, as_lengths, imported, problem_of, shape_of
from pymiopen.rnn.executor import Executor, Memory, Seeds
from pymiopen.rnn.tape import Tape
from pymiopen.rnn.weightfile import Weights, inferred_settings, read_weights, write_weights
from pymiopen.support import forks
from pymiopen.support.checks import checked_dtype, converted
from pymiopen.support.npz import save_npz
from pymiopen.support.types import Array, FilePath

__all__ = ["RNN", "Memory", "Tape"]


def _read_only_copy(array: Array) -> Array:
    """A read-only view would not be safe: PyTorch, for one, ignores the flag and writes through it."""
    array = array.copy()
    array.flags.writeable = False
    return array


def _initial_weights(network: Network, seed: int) -> Array:
    values = uniform_values(generator(seed), network.weight_count)
    values /= np.float32(np.sqrt(network.hidden_size))
    return values.astype(network.numpy_dtype, copy=False)


class RNN:
    """A recurrent network and its weights, on one back end.

    An `x` in host memory gives NumPy arrays, and the call blocks. A DeviceArray, or another library's array on the
    GPU, gives DeviceArrays, queued on `stream`. `seed` draws the initial weights, as PyTorch would scale them, and is
    the first dropout seed. With `precision="tf32"`, a float32 network's matrix products may round their factors to
    TF32.
    """

    batch_first = False  # for the calls that do not say; `from_weights` takes it from a module

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        bidirectional: bool = False,
        skip_input: bool = False,
        dropout: float = 0.0,
        dtype: DTypeLike = "float32",
        backend: str = "auto",
        seed: int = 0,
        device: int = 0,
        precision: str = "ieee",
    ) -> None:
        dtype = checked_dtype(dtype)
        self._network = network = Network(
            mode, input_size, hidden_size, num_layers, bias, bidirectional, skip_input, dropout, dtype, precision
        )
        self._seeds = Seeds(seed)
        self._executor = Executor(backends.open_backend(backend, device), network)
        self._weights = self._executor.host_weights(partial(_initial_weights, network, seed))
        self._changing_weights = forks.Lock()

    @classmethod
    def from_weights(cls, source: Weights, prefix: str | None = None, **settings: Any) -> RNN:
        """The network that some weights describe; see `load_state_dict`. `settings` go to the constructor.

        Only a module tells relu from tanh, its dropout rate and `batch_first`; otherwise pass `mode` and `dropout`.
        """
        state, module = read_weights(source, prefix)
        settings = inferred_settings(state, module) | settings
        if settings["mode"] is None:
            raise ValueError("these weights do not tell relu from tanh; pass mode='relu' or mode='tanh'")
        rnn = cls(**settings)
        rnn.load_state_dict(state)
        rnn.batch_first = getattr(module, "batch_first", False)
        return rnn

    @property
    def network(self) -> Network:
        """The constructor's settings."""
        return self._network

    @property
    def backend(self) -> str:
        """The name of the back end in use."""
        return self._executor.backend.name

    @property
    def device(self) -> Device:
        return self._executor.device

    def _flat(self, name: str, value: Tensor) -> Array:
        flat = converted(name, imported(name, value), self._network.numpy_dtype)
        if flat.shape != (self._network.weight_count,):
            raise ValueError(f"{name} must have shape {(self._network.weight_count,)}, not {flat.shape}")
        return flat

    def _adopt(self, flat: Array) -> None:
        self._weights = self._executor.host_weights(lambda: flat)

    @property
    def weights(self) -> Array:
        """A read-only copy of the flat weights, in MIOpen's layout. Assign to change them."""
        return _read_only_copy(self._weights.flat)

    @weights.setter
    def weights(self, value: Tensor) -> None:
        self._adopt(self._flat("weights", value).copy())

    def state_dict(self, prefix: str = "") -> dict[str, Array]:
        """Copies of the weights, with PyTorch's names and gate order."""
        return {prefix + name: value for name, value in layout.to_state_dict(self._network, self._weights.flat).items()}

    def load_state_dict(self, state: Weights, prefix: str | None = None) -> None:
        """Take weights with PyTorch's names from a mapping, a module, or an .npz or safetensors file.

        `prefix` picks one RNN of a larger model, and is needed only if that has several. A pruned, normalised or
        parametrized module gives the weights that it would use in evaluation mode.
        """
        arrays, module = read_weights(state, prefix)
        if (mode := getattr(module, "nonlinearity", self._network.mode)) != self._network.mode:
            raise ValueError(f"the module is a {mode} network, and this one is {self._network.mode}")
        self._adopt(layout.from_state_dict(self._network, arrays))

    def save_weights(self, path: FilePath, prefix: str = "") -> None:
        """Write the state dict as .npz or .safetensors."""
        write_weights(path, self.state_dict(prefix))

    def get_weight(self, kind: str, layer: int = 0, direction: int | str = 0, gate: str | None = None) -> Array:
        """One gate's matrix or bias, read-only. `kind` is weight_ih, weight_hh, bias_ih or bias_hh.

        `direction` is 0, 1, "forward" or "reverse". `gate` is i, f, g or o for LSTM and r, z or n for GRU.
        """
        return _read_only_copy(layout.gate_block(self._network, kind, layer, direction, gate).of(self._weights.flat))

    def set_weight(
        self, kind: str, value: Tensor, layer: int = 0, direction: int | str = 0, gate: str | None = None
    ) -> None:
        """Change one gate's matrix or bias. A single number fills it."""
        block = layout.gate_block(self._network, kind, layer, direction, gate)
        value = converted("value", imported("value", value), self._network.numpy_dtype)
        if value.shape not in ((), block.shape):
            raise ValueError(f"value must have shape {block.shape}, not {value.shape}")
        with self._changing_weights:
            flat = self._weights.flat.copy()
            block.of(flat)[...] = value
            self._adopt(flat)

    def gradient(
        self, dw: Array | DeviceArray, kind: str, layer: int = 0, direction: int | str = 0, gate: str | None = None
    ) -> Tensor:
        """One gate's part of `dw`, named as for `get_weight`. It is a view: writing to it changes `dw`."""
        block = layout.gate_block(self._network, kind, layer, direction, gate)
        if not isinstance(dw, np.ndarray | DeviceArray):
            raise TypeError(f"dw must be a NumPy array or a DeviceArray, not {type(dw).__name__}")
        if dw.shape != (self._network.weight_count,):
            raise ValueError(f"dw must have shape {(self._network.weight_count,)}, not {dw.shape}")
        if isinstance(dw, DeviceArray):
            return dw.view(block.shape, byte_offset=block.offset * dw.dtype.itemsize)
        return block.of(dw)

    def named_gradients(self, dw: Tensor) -> dict[str, Array]:
        """Copies of the parts of `dw`, like `state_dict`."""
        return layout.to_state_dict(self._network, self._flat("dw", dw))

    def _is_batch_first(self, asked: bool | None, x: Tensor) -> bool:
        """Packed rows have no batch axis, so the network's own setting does not apply to them."""
        if asked is not None:
            return bool(asked)
        return bool(self.batch_first) and len(shape_of(x)) == 3

    def _problem(self, x: Tensor, lengths: Iterable[int] | None, batch_first: bool | None, training: bool) -> Problem:
        batch_first = self._is_batch_first(batch_first, x)
        asked = problem_of(self._network, shape_of(x), as_lengths(lengths), batch_first, training, self._seeds.next)
        return rnn_implementation(self._executor.backend).sound_problem(asked)

    def __call__(
        self,
        x: Tensor,
        hx: Tensor = None,
        cx: Tensor = None,
        lengths: Iterable[int] | None = None,
        batch_first: bool | None = None,
        stream: StreamLike = None,
    ) -> tuple[Tensor, ...]:
        """Inference. Returns `(y, hy, cy)`; `cy` is None unless LSTM.

        `x` is `[steps, batch, input]`, or `[batch, steps, input]` with `batch_first`, or packed `[rows, input]` with
        `lengths` that never rise. States are `[layers * directions, batch, H]`, and None means zeros.
        """
        batch_first = self._is_batch_first(batch_first, x)
        return self._executor.infer(self._weights, x, hx, cx, lengths, batch_first, stream, self._seeds.next)

    def forward_training(
        self,
        x: Tensor,
        hx: Tensor = None,
        cx: Tensor = None,
        lengths: Iterable[int] | None = None,
        batch_first: bool | None = None,
        stream: StreamLike = None,
    ) -> tuple[tuple[Tensor, ...], Tape]:
        """Like a call, with dropout. Returns `(y, hy, cy), tape`."""
        batch_first = self._is_batch_first(batch_first, x)
        return self._executor.train(self._weights, x, hx, cx, self._seeds.take, lengths, batch_first, stream)

    def memory(
        self,
        shape: Sequence[int],
        lengths: Iterable[int] | None = None,
        training: bool = True,
        batch_first: bool | None = None,
    ) -> Memory:
        """What a call on an `x` of that shape needs. It prepares that call's plan."""
        if batch_first is None:
            batch_first = self.batch_first and len(shape) == 3
        return self._executor.memory(tuple(shape), lengths, bool(batch_first), bool(training))

    def command(
        self, x: Tensor, lengths: Iterable[int] | None = None, training: bool = True, batch_first: bool | None = None
    ) -> str:
        """The canonical driver command that such a call runs, with the dropout seed of the next training call."""
        return canonical(self._problem(x, lengths, batch_first, training))

    def save_case(
        self,
        path: FilePath,
        x: Tensor,
        hx: Tensor = None,
        cx: Tensor = None,
        lengths: Iterable[int] | None = None,
        batch_first: bool | None = None,
        *,
        dy: Tensor = None,
        dhy: Tensor = None,
        dcy: Tensor = None,
    ) -> None:
        """Write the file with which `pymiopen <command> --load` repeats that call, and with `dy` its backward too."""
        problem = self._problem(x, lengths, batch_first, training=True)
        # Absent states are written as zeros, or the driver would generate them.
        states = ("hx", "cx") if dy is None else ("hx", "cx", "dhy", "dcy")
        arrays = {name: np.zeros(problem.shapes[name]) for name in states if name in problem.shapes}
        given = {"x": x, "hx": hx, "cx": cx, "dy": dy, "dhy": dhy, "dcy": dcy}
        arrays |= {name: np.asarray(imported(name, value)) for name, value in given.items() if value is not None}
        y_shape = (*arrays["x"].shape[:-1], self._network.output_size)
        # A full [steps, batch, width] array is packed rows to the command.
        arrays["x"] = arrays["x"].reshape(problem.shapes["x"])
        if dy is not None:
            if arrays["dy"].shape != y_shape:
                raise ValueError(f"dy must have shape {y_shape}, not {arrays['dy'].shape}")
            arrays["dy"] = arrays["dy"].reshape(problem.shapes["dy"])
        arrays["w"] = self._weights.flat
        save_npz(path, checked_inputs(problem, arrays))

    def __getstate__(self) -> dict[str, Any]:
        settings = dataclasses.asdict(self._network)
        settings |= {"backend": self.backend, "seed": self._seeds.next, "device": self.device.index}
        return {"settings": settings, "weights": self._weights.flat, "batch_first": self.batch_first}

    def __setstate__(self, state: dict[str, Any]) -> None:
        RNN.__init__(self, **state["settings"])
        self.weights = state["weights"]
        self.batch_first = state["batch_first"]

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in dataclasses.asdict(self._network).items())
        return f"RNN({settings}, backend={self.backend!r})"
