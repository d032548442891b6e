"""RNN and its tape: the objects that scripts use."""

from __future__ import annotations

import copy
import dataclasses
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from pymiopen import backends
from pymiopen.backends import Backend, Call
from pymiopen.devices.array import Array, DeviceArray, Shape, imported
from pymiopen.devices.base import Device, StreamLike, stream_keeper, stream_pointer
from pymiopen.ops import casefile
from pymiopen.ops.rnn import weights as layout
from pymiopen.ops.rnn.command import canonical
from pymiopen.ops.rnn.problem import Network, checked_dtype, checked_int
from pymiopen.rnn.calls import Prepared, Tensor, as_lengths, problem_of, shape_of
from pymiopen.rnn.weightfile import Weights, inferred_settings, read_weights, write_weights

_CACHED_PLANS = 8


class Memory(NamedTuple):
    """Bytes on the device, besides the weights, inputs and outputs."""

    workspace: int  # scratch memory, held by the cached plan
    reserve: int  # held by each tape


class _Version:
    """One value of the weights, which never changes, so the back end's copy of it cannot go stale."""

    loans: tuple[object, ...] = ()

    def __init__(self, backend: Backend, network: Network, make: Callable[[], Array]) -> None:
        self._backend, self._network, self._make = backend, network, make

    @cached_property
    def flat(self) -> Array:
        return self._make()

    @cached_property
    def loaded(self) -> Any:
        return self._backend.load_weights(self._network, self.flat)


def _read_only_copy(array: Array) -> Array:
    """A flag alone would not do: PyTorch, for one, writes through it."""
    array = array.copy()
    array.flags.writeable = False
    return array


def _initial_weights(network: Network, seed: int) -> Array:
    uniform = np.random.default_rng(seed).random(network.weight_count, np.float32)
    uniform *= 2
    uniform -= 1
    uniform /= np.float32(np.sqrt(network.hidden_size))
    return uniform.astype(network.numpy_dtype, copy=False)


class Tape:
    """What one training forward keeps for the backward passes: its inputs, weights, dropout seed and reserve.

    Device arrays are kept, not copied: do not overwrite `x`, the initial states or `y` before `backward`.
    """

    def __init__(self, prepared: Prepared, call: Call, stream: StreamLike, loans: list[object]) -> None:
        self._prepared, self._loans, self._reserve_is_fresh = prepared, loans, True
        self._stream = stream_keeper(stream)
        # Twins keep the memory even if the caller closes the arrays.
        twins: dict[str, Any] = {n: a._twin() for n in ("x", "y", "hx", "cx") if (a := getattr(call, n)) is not None}
        self._call = dataclasses.replace(call, **twins)

    def backward(self, dy: Tensor, dhy: Tensor = None, dcy: Tensor = None) -> tuple[Tensor, ...]:
        """Return `(dx, dhx, dcx, dw)`. `dw` is flat, like `RNN.weights`; `dcx` is None unless LSTM.

        It may be called again. The libraries use their reserve up, so each repeat runs the forward pass again first.
        """
        if dy is None:
            raise TypeError("dy must be an array, not None")
        prepared, call, loans = self._prepared, copy.copy(self._call), self._loans.copy()
        dy = imported("dy", dy, prepared.device, prepared.stream)
        with prepared.lock:
            given = {"dy": dy, "dhy": dhy, "dcy": dcy}
            call.dy, call.dhy, call.dcy = (prepared.input(name, value, loans) for name, value in given.items())
            call.dx, call.dhx, call.dcx, call.dw = outputs = prepared.empty("dx", "dhx", "dcx", "dw")
            if not self._reserve_is_fresh:
                call.y, call.hy, call.cy = prepared.empty("y", "hy", "cy")
                prepared.plan.forward(call)
            self._reserve_is_fresh = False
            prepared.plan.backward_data(call)
            prepared.plan.backward_weights(call)
        return prepared.results(dy, self._stream, loans, *outputs)


class RNN:
    """A recurrent network and its weights, on one back end.

    An `x` in host memory gives NumPy arrays, and the call blocks. A DeviceArray, or another library's array on the
    GPU, gives DeviceArrays, queued on `stream`. `seed` draws the initial weights, as PyTorch would scale them, and is
    the first dropout seed.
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
    ) -> None:
        self._network = network = Network(
            mode, input_size, hidden_size, num_layers, bias, bidirectional, skip_input, dropout, checked_dtype(dtype)
        )
        self._next_seed, self._lock = checked_int("seed", seed, 0, 2**64 - 1), threading.Lock()
        self._backend = backends.open_backend(backend, device)
        self._plans = lru_cache(_CACHED_PLANS)(partial(Prepared, self._backend, network))
        self._version = _Version(self._backend, network, partial(_initial_weights, network, seed))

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
        return self._backend.name

    @property
    def device(self) -> Device:
        return self._backend.device

    def _flat(self, name: str, value: Tensor) -> Array:
        flat = casefile.converted(name, imported(name, value), self._network.numpy_dtype)
        if flat.shape != (self._network.weight_count,):
            raise ValueError(f"{name} must have shape {(self._network.weight_count,)}, not {flat.shape}")
        return flat

    def _adopt(self, flat: Array) -> _Version:
        self._version = version = _Version(self._backend, self._network, lambda: flat)
        return version

    @property
    def weights(self) -> Array:
        """A read-only copy of the flat weights, in MIOpen's layout. Assign to change them."""
        return _read_only_copy(self._version.flat)

    @weights.setter
    def weights(self, value: Tensor) -> None:
        self._adopt(self._flat("weights", value).copy())

    def _with_weights(self, flat: Array | DeviceArray, stream: int, seed: int) -> RNN:
        """For callers that keep the weights themselves: a twin with these, which serves that stream only.

        They never change `flat` afterwards. Host weights equal to the last are not packed again.
        """
        twin = object.__new__(RNN)
        vars(twin).update(vars(self))
        if isinstance(flat, DeviceArray):
            twin._version = _Version(self._backend, self._network, flat.numpy)
            twin._version.loaded = self._backend.load_device_weights(self._network, flat, stream)
            twin._version.loans = (flat._open_claim(),) * flat._is_foreign
        elif "flat" not in vars(twin._version) or not np.array_equal(flat.view("u2"), twin._version.flat.view("u2")):
            twin._version = self._adopt(flat)
        twin._next_seed = seed
        return twin

    def state_dict(self, prefix: str = "") -> dict[str, Array]:
        """Copies of the weights, with PyTorch's names and gate order."""
        return {prefix + name: value for name, value in layout.to_state_dict(self._network, self._version.flat).items()}

    def load_state_dict(self, state: Weights, prefix: str | None = None) -> None:
        """Take weights with PyTorch's names from a mapping, a module, or an .npz or safetensors file.

        `prefix` picks one RNN of a larger model, and is needed only if that has several.
        """
        arrays, module = read_weights(state, prefix)
        if (mode := getattr(module, "nonlinearity", self._network.mode)) != self._network.mode:
            raise ValueError(f"the module is a {mode} network, and this one is {self._network.mode}")
        self._adopt(layout.from_state_dict(self._network, arrays))

    def save_weights(self, path: casefile.FilePath, prefix: str = "") -> None:
        """Write the state dict as .npz or .safetensors."""
        write_weights(path, self.state_dict(prefix))

    def get_weight(self, kind: str, layer: int = 0, direction: int | str = 0, gate: str | None = None) -> Array:
        """One gate's matrix or bias, read-only. `kind` is weight_ih, weight_hh, bias_ih or bias_hh.

        `direction` is 0, 1, "forward" or "reverse". `gate` is i, f, g or o for LSTM and r, z or n for GRU.
        """
        return _read_only_copy(layout.gate_block(self._network, kind, layer, direction, gate).of(self._version.flat))

    def set_weight(
        self, kind: str, value: Tensor, layer: int = 0, direction: int | str = 0, gate: str | None = None
    ) -> None:
        """Change one gate's matrix or bias. A single number fills it."""
        block = layout.gate_block(self._network, kind, layer, direction, gate)
        value = casefile.converted("value", imported("value", value), self._network.numpy_dtype)
        if value.shape not in ((), block.shape):
            raise ValueError(f"value must have shape {block.shape}, not {value.shape}")
        with self._lock:
            flat = self._version.flat.copy()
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

    def _form(
        self, shape: Shape, lengths: Iterable[int] | None, batch_first: bool | None
    ) -> tuple[Shape, tuple[int, ...] | None, bool]:
        if batch_first is None:
            batch_first = self.batch_first and len(shape) == 3
        return shape, None if lengths is None else as_lengths(lengths), bool(batch_first)

    def _prepared(
        self, x: Tensor, lengths: Iterable[int] | None, batch_first: bool | None, stream: StreamLike, training: bool
    ) -> tuple[Prepared, Tensor]:
        address = stream_pointer(stream)
        if not isinstance(x, DeviceArray) and not (type(x) is np.ndarray and x.dtype == self._network.numpy_dtype):
            x = imported("x", x, self._backend.device, address)
            x = x if isinstance(x, DeviceArray) else casefile.converted("x", x, self._network.numpy_dtype)
        return self._plans(address, *self._form(x.shape, lengths, batch_first), training), x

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
        (prepared, x), version = self._prepared(x, lengths, batch_first, stream, False), self._version
        infer, is_plain = prepared.plan.infer_on_host, prepared.is_plain
        if infer and is_plain("x", x) and (hx is None or is_plain("hx", hx)) and (cx is None or is_plain("cx", cx)):
            with prepared.lock:
                return infer(version.loaded, x, hx, cx)
        loans = [*version.loans]
        with prepared.lock:
            prepared.plan.forward(call := prepared.forward_call(version.loaded, x, hx, cx, self._next_seed, loans))
        return prepared.results(x, stream, loans, call.y, call.hy, call.cy)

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
        (prepared, x), version = self._prepared(x, lengths, batch_first, stream, True), self._version
        loans = [*version.loans]
        with prepared.lock:
            call = prepared.forward_call(version.loaded, x, hx, cx, 0, loans)
            call.reserve = prepared.plan.new_reserve()
            with self._lock:
                call.seed, self._next_seed = self._next_seed, (self._next_seed + 1) % 2**64
            prepared.plan.forward(call)
        return prepared.results(x, stream, loans, call.y, call.hy, call.cy), Tape(prepared, call, stream, loans)

    def memory(
        self,
        shape: Sequence[int],
        lengths: Iterable[int] | None = None,
        training: bool = True,
        batch_first: bool | None = None,
    ) -> Memory:
        """What a call on an `x` of that shape needs. It prepares that call's plan."""
        plan = self._plans(0, *self._form(tuple(shape), lengths, batch_first), bool(training)).plan
        return Memory(plan.workspace_bytes, plan.reserve_bytes)

    def command(
        self, x: Tensor, lengths: Iterable[int] | None = None, training: bool = True, batch_first: bool | None = None
    ) -> str:
        """The canonical driver command for that call, with the dropout seed that the next training call will take."""
        form = self._form(shape_of(x), lengths, batch_first)
        return canonical(problem_of(self._network, *form, training, self._next_seed))

    def save_case(
        self,
        path: casefile.FilePath,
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
        problem = problem_of(self._network, *self._form(shape_of(x), lengths, batch_first), True)
        given = {"x": x, "hx": hx, "cx": cx, "dy": dy, "dhy": dhy, "dcy": dcy}
        # Absent states are written as zeros, or the driver would generate them.
        states = ("hx", "cx") if dy is None else ("hx", "cx", "dhy", "dcy")
        arrays = {name: np.zeros(problem.shapes[name]) for name in states if name in problem.shapes}
        arrays |= {name: np.asarray(imported(name, value)) for name, value in given.items() if value is not None}
        if dy is not None and arrays["dy"].shape != (y_shape := (*arrays["x"].shape[:-1], self._network.output_size)):
            raise ValueError(f"dy must have shape {y_shape}, not {arrays['dy'].shape}")
        arrays |= {name: arrays[name].reshape(problem.shapes[name]) for name in ("x", "dy") if name in arrays}
        arrays["w"] = self._version.flat
        casefile.save_case(path, casefile.checked_inputs(problem, arrays))

    def __getstate__(self) -> dict[str, Any]:
        settings = dataclasses.asdict(self._network)
        settings |= {"backend": self.backend, "seed": self._next_seed, "device": self.device.index}
        return {"settings": settings, "weights": self._version.flat, "batch_first": self.batch_first}

    def __setstate__(self, state: dict[str, Any]) -> None:
        RNN.__init__(self, **state["settings"])
        self.weights, self.batch_first = state["weights"], state["batch_first"]

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in dataclasses.asdict(self._network).items())
        return f"RNN({settings}, backend={self.backend!r})"
