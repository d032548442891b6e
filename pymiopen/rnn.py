"""RNN and its tape: the objects that scripts use."""

from __future__ import annotations

import copy
import dataclasses
import operator
import os
import threading
import warnings
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pymiopen import backends, casefile, layout
from pymiopen.arrays import Array, Device, DeviceArray, Recycler, Shape, Stream, stream_pointer
from pymiopen.backends import Backend, Call
from pymiopen.command import canonical
from pymiopen.native.faults import known_faults, may_lose_dropout
from pymiopen.problem import Batch, Layout, Network, Pass, Problem, checked_dtype, checked_int

_CACHED_PLANS = 8
Tensor = Any  # a DeviceArray, or anything that NumPy can read as an array of numbers


def _problem(
    network: Network, shape: Shape, lengths: tuple[int, ...] | None, batch_first: bool, training: bool, seed: int = 0
) -> Problem:
    if len(shape) == 2 and lengths is not None and not batch_first:
        batch = Batch.from_lengths(lengths, max([1, *lengths]))
    elif len(shape) != 3:
        form = "[batch, steps, input]" if batch_first else "[steps, batch, input], or [rows, input] with lengths"
        raise ValueError(f"x must be {form}, not shape {shape}")
    else:
        steps, size = shape[1::-1] if batch_first else shape[:2]
        if lengths is None:
            batch = Batch.uniform(size, steps, Layout.BATCH_FIRST if batch_first else Layout.PACKED)
        elif len(lengths) != size:
            raise ValueError(f"lengths has {len(lengths)} values, but x has {size} sequences")
        else:
            batch = Batch.from_lengths(lengths, steps, Layout.BATCH_FIRST if batch_first else Layout.PADDED)
    expected = batch.shape(network.input_size) if len(shape) == 2 else (*shape[:2], network.input_size)
    if shape != expected:
        raise ValueError(f"x must have shape {expected}, not {shape}")
    problem = Problem(network, batch, lengths is not None or batch_first, inference=not training, dropout_seed=seed)
    return dataclasses.replace(problem, algorithm=1) if may_lose_dropout(problem) else problem


def _as_tuple(lengths: Iterable[int] | None) -> tuple[int, ...] | None:
    if lengths is None:
        return None
    try:
        return tuple(map(operator.index, lengths.tolist() if hasattr(lengths, "tolist") else lengths))
    except TypeError:
        raise TypeError("lengths must be a flat sequence of integers") from None


def _shape_of(x: Tensor) -> Shape:
    return x.shape if isinstance(x, DeviceArray) else np.shape(x)


@cache
def _environment(backend: Backend) -> dict[str, str]:
    return backend.environment() | {name: value for name, value in os.environ.items() if name.startswith("MIOPEN_")}


class _Prepared:
    """A plan for one shape of call on one stream, and the moving of that call's arrays to and from the device.

    Hold `lock` while using the plan or taking arrays.
    """

    def __init__(self, backend: Backend, network: Network, stream: int, x_shape: Shape, *settings: Any) -> None:
        problem = _problem(network, x_shape, *settings)
        for fault in known_faults(problem, _environment(backend)):
            warnings.warn(fault, RuntimeWarning, stacklevel=3)
        self.plan, self.lock = backends.plan(backend, problem), threading.Lock()
        self._device, self._dtype, self._stream = backend.device, network.numpy_dtype, stream
        y_shape = (*x_shape[:-1], network.output_size)
        self._shapes = problem.shapes | {"x": x_shape, "dx": x_shape, "y": y_shape, "dy": y_shape}
        self._arrays = {
            name: Recycler(partial(DeviceArray, shape, self._dtype, self._device))
            for name, shape in self._shapes.items()
        }

    def input(self, name: str, value: Tensor) -> Any:
        if value is None:
            return None
        if name not in self._shapes:
            raise ValueError(f"only an LSTM has {name}")
        if not isinstance(value, DeviceArray):
            value = casefile.converted(name, value, self._dtype)
        elif value.dtype != self._dtype:
            raise TypeError(f"{name} must be {self._dtype}, not {value.dtype}")
        elif value.device is not self._device:
            raise ValueError(f"{name} is on {value.device}, but this RNN is on {self._device}")
        if value.shape != self._shapes[name]:
            raise ValueError(f"{name} must have shape {self._shapes[name]}, not {value.shape}")
        if isinstance(value, DeviceArray):
            return value
        array = self._arrays[name].take()
        self._device.upload(array.pointer, value, self._stream)
        return array

    def empty(self, *names: str) -> list[Any]:
        arrays = self._arrays
        return [arrays[name].take() if name in arrays else None for name in names]

    def forward_call(self, weights: Any, x: Tensor, hx: Tensor, cx: Tensor, seed: int) -> Call:
        x, hx, cx = self.input("x", x), self.input("hx", hx), self.input("cx", cx)
        y, hy, cy = self.empty("y", "hy", "cy")
        return Call(weights, x, y, hy, cy, hx, cx, seed=seed, stream=self._stream)

    def results(self, like: Tensor, *arrays: Any) -> tuple[Tensor, ...]:
        if isinstance(like, DeviceArray):
            return arrays
        return tuple([array and self._device.as_numpy(array, self._stream) for array in arrays])


class Tape:
    """What one training forward keeps for the backward passes: its inputs, weights, dropout seed and reserve.

    Device arrays are kept, not copied: do not overwrite `x`, the initial states or `y` before `backward`.
    """

    def __init__(self, prepared: _Prepared, call: Call, stream: Stream | int | None) -> None:
        self._prepared, self._stream, self._reserve_is_fresh = prepared, stream, True
        # Twins keep the memory even if the caller closes the arrays.
        twins: dict[str, Any] = {n: a._twin() for n in ("x", "y", "hx", "cx") if (a := getattr(call, n)) is not None}
        self._call = dataclasses.replace(call, **twins)

    def backward(self, dy: Tensor, dhy: Tensor = None, dcy: Tensor = None) -> tuple[Tensor, ...]:
        """Return `(dx, dhx, dcx, dw)`. `dw` is flat, like `RNN.weights`; `dcx` is None unless LSTM.

        It may be called again. The libraries use their reserve up, so each repeat runs the forward pass again first.
        """
        if dy is None:
            raise TypeError("dy must be an array, not None")
        stream_pointer(self._stream)  # refuses a stream that was closed since
        prepared, call = self._prepared, copy.copy(self._call)
        with prepared.lock:
            call.dy, call.dhy, call.dcy = map(prepared.input, ("dy", "dhy", "dcy"), (dy, dhy, dcy))
            call.dx, call.dhx, call.dcx, call.dw = outputs = prepared.empty("dx", "dhx", "dcx", "dw")
            if not self._reserve_is_fresh:
                call.y, call.hy, call.cy = prepared.empty("y", "hy", "cy")
                prepared.plan.forward(call)
            self._reserve_is_fresh = False
            prepared.plan.backward_data(call)
            prepared.plan.backward_weights(call)
        return prepared.results(dy, *outputs)


class RNN:
    """A recurrent network and its weights, on one back end.

    NumPy arrays in give NumPy arrays out, and the call blocks. A DeviceArray `x` gives DeviceArrays, queued on
    `stream`. `seed` draws the initial weights, as PyTorch would scale them, and is the first dropout seed.
    """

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
    ) -> None:
        self._network = Network(
            mode, input_size, hidden_size, num_layers, bias, bidirectional, skip_input, dropout, checked_dtype(dtype)
        )
        self._next_seed, self._seed_lock = checked_int("seed", seed, 0, 2**64 - 1), threading.Lock()
        self._backend = backends.open_backend(backend, device)
        self._plans = lru_cache(_CACHED_PLANS)(partial(_Prepared, self._backend, self._network))
        uniform = np.random.default_rng(seed).random(self._network.weight_count, np.float32)
        self.weights = (2 * uniform - 1) / np.float32(np.sqrt(hidden_size))

    @property
    def network(self) -> Network:
        """The constructor's settings."""
        return self._network

    @property
    def backend(self) -> str:
        """The name of the back end in use."""
        return self._backend.name

    @property
    def device(self) -> Device:
        return self._backend.device

    @property
    def weights(self) -> Array:
        """The flat weights in MIOpen's layout, read-only. Assign to change them."""
        return self._weights.view()

    @weights.setter
    def weights(self, value: ArrayLike) -> None:
        flat = casefile.converted("weights", value, self._network.numpy_dtype).copy()
        if flat.shape != (self._network.weight_count,):
            raise ValueError(f"weights must have shape {(self._network.weight_count,)}, not {flat.shape}")
        flat.flags.writeable = False
        self._weights, self._loaded = flat, self._backend.load_weights(self._network, flat)

    def state_dict(self) -> dict[str, Array]:
        """Copies of the weights, with PyTorch's names and gate order."""
        return layout.to_state_dict(self._network, self._weights)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.weights = layout.from_state_dict(self._network, state)

    def __call__(
        self,
        x: Tensor,
        hx: Tensor = None,
        cx: Tensor = None,
        lengths: Iterable[int] | None = None,
        batch_first: bool = False,
        stream: Stream | int | None = None,
    ) -> tuple[Tensor, ...]:
        """Inference. Returns `(y, hy, cy)`; `cy` is None unless LSTM.

        `x` is `[steps, batch, input]`, or `[batch, steps, input]` with `batch_first`, or packed `[rows, input]` with
        `lengths` that never rise. States are `[layers * directions, batch, H]`, and None means zeros.
        """
        prepared = self._plans(stream_pointer(stream), _shape_of(x), _as_tuple(lengths), bool(batch_first), False)
        with prepared.lock:
            prepared.plan.forward(call := prepared.forward_call(self._loaded, x, hx, cx, self._next_seed))
        return prepared.results(x, call.y, call.hy, call.cy)

    def forward_training(
        self,
        x: Tensor,
        hx: Tensor = None,
        cx: Tensor = None,
        lengths: Iterable[int] | None = None,
        batch_first: bool = False,
        stream: Stream | int | None = None,
    ) -> tuple[tuple[Tensor, ...], Tape]:
        """Like a call, with dropout. Returns `(y, hy, cy), tape`."""
        prepared = self._plans(stream_pointer(stream), _shape_of(x), _as_tuple(lengths), bool(batch_first), True)
        with prepared.lock:
            call = prepared.forward_call(self._loaded, x, hx, cx, 0)
            call.reserve = prepared.plan.new_reserve()
            with self._seed_lock:
                call.seed, self._next_seed = self._next_seed, (self._next_seed + 1) % 2**64
            prepared.plan.forward(call)
        return prepared.results(x, call.y, call.hy, call.cy), Tape(prepared, call, stream)

    def command(
        self, x: Tensor, lengths: Iterable[int] | None = None, training: bool = True, batch_first: bool = False
    ) -> str:
        """The canonical driver command for that call, with the dropout seed that the next training call will take."""
        call_shape = _shape_of(x), _as_tuple(lengths), bool(batch_first), training
        return canonical(_problem(self._network, *call_shape, self._next_seed))

    def save_case(
        self,
        path: casefile.FilePath,
        x: Tensor,
        hx: Tensor = None,
        cx: Tensor = None,
        lengths: Iterable[int] | None = None,
        batch_first: bool = False,
    ) -> None:
        """Write the file with which `pymiopen <command> --load` repeats that call."""
        problem = _problem(self._network, _shape_of(x), _as_tuple(lengths), bool(batch_first), True)
        given = {"x": x, "hx": hx, "cx": cx}
        # Absent states are written as zeros, or the driver would generate them.
        arrays = {name[0] + "x": np.zeros(problem.shapes[name]) for name in problem.outputs(Pass.FORWARD)[1:]}
        arrays |= {
            n: v.numpy() if isinstance(v, DeviceArray) else np.asarray(v) for n, v in given.items() if v is not None
        }
        arrays |= {"x": arrays["x"].reshape(problem.shapes["x"]), "w": self._weights}
        casefile.save_case(path, casefile.checked_inputs(problem, arrays))

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={getattr(self._network, name)!r}" for name in Network.__dataclass_fields__)
        return f"RNN({settings}, backend={self.backend!r})"
