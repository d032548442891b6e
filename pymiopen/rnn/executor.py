"""Running one network on given weights and arrays. `RNN`, the PyTorch layers and MegEngine's operator all use it."""

import warnings
from collections.abc import Callable, Iterable
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from pymiopen import backends
from pymiopen.backends.base import Backend, Call
from pymiopen.backends.rnn import TrainingAsInference, rnn_implementation
from pymiopen.devices.array import DeviceArray
from pymiopen.devices.base import StreamLike, stream_keeper, stream_pointer
from pymiopen.devices.pool import Allocator, pool_of
from pymiopen.ops.base import Pass
from pymiopen.ops.rnn.faults import known_faults
from pymiopen.ops.rnn.problem import OUTPUTS, Network
from pymiopen.rnn.calls import Lengths, Tensor, as_lengths, imported, problem_of
from pymiopen.rnn.prepared import Prepared
from pymiopen.rnn.tape import Tape
from pymiopen.support import forks
from pymiopen.support.checks import checked_seed, converted, next_seed
from pymiopen.support.types import Array, Shape

_CACHED_PLANS = 8
_CACHED_STREAMS = 8
_FORWARD = Pass.FORWARD
_OUTPUTS = OUTPUTS[_FORWARD]
_environment = cache(backends.environment)


class Memory(NamedTuple):
    """Bytes on the device, besides the weights, inputs and outputs."""

    workspace: int  # scratch memory, kept for as long as the call's plan is cached
    reserve: int  # held by each tape


class Seeds:
    """Dropout seeds, one for each training call."""

    def __init__(self, first: int) -> None:
        self.next = checked_seed(first)
        self._lock = forks.Lock()

    def take(self) -> int:
        with self._lock:
            seed = self.next
            self.next = next_seed(seed)
        return seed


class HostWeights:
    """One value of the weights. It never changes, so the back end's copy of it cannot go stale."""

    loans: tuple[object, ...] = ()

    def __init__(self, make: Callable[[], Array], load: Callable[[Array], Any]) -> None:
        self._make = make
        self._load = load

    @forks.cached_property
    def flat(self) -> Array:
        return self._make()

    @forks.cached_property
    def loaded(self) -> Any:
        return self._load(self.flat)


class DeviceWeights(NamedTuple):
    loaded: Any
    loans: tuple[object, ...]  # another library's memory, which must outlive the work that reads it


Weights = HostWeights | DeviceWeights


def _prepare(
    backend: Backend,
    network: Network,
    allocator: Allocator,
    stream: int,
    x_shape: Shape,
    lengths: Lengths,
    batch_first: bool,
    training: bool,
) -> Prepared:
    problem = rnn_implementation(backend).sound_problem(problem_of(network, x_shape, lengths, batch_first, training))
    for fault in known_faults(problem, _environment(backend)):
        warnings.warn(fault, RuntimeWarning, stacklevel=4)  # past the executor and its caller, to the user's line
    plan = backends.plan(backend, problem)
    if not training and not problem.inference:
        plan = TrainingAsInference(plan)
    return Prepared(plan, x_shape, backend.device, allocator, stream)


class Executor:
    """It caches a plan for each of the last few shapes, and takes each call's memory from `allocator`.

    Arrays and their layouts are as for `RNN`. Several threads may use it at once.
    """

    def __init__(self, backend: Backend, network: Network, allocator: Allocator | None = None) -> None:
        self.backend = backend
        self.network = network
        self.device = backend.device
        self.allocator = allocator or pool_of(backend.device)
        self._dtype = network.numpy_dtype
        implementation = rnn_implementation(backend)
        self._load = partial(implementation.load_weights, network)
        # The caches do not refer to `self`, so that dropping it frees their memory without waiting for the collector.
        self._prepared = lru_cache(_CACHED_PLANS)(partial(_prepare, backend, network, self.allocator))
        self._device_loader = lru_cache(_CACHED_STREAMS)(
            partial(implementation.device_loader, network, allocator=self.allocator)
        )
        self._last_host_weights: HostWeights | None = None

    def host_weights(self, make: Callable[[], Array]) -> HostWeights:
        """Weights for any stream. `make` gives the flat array when it is first needed, and that never changes."""
        return HostWeights(make, self._load)

    def call_weights(self, flat: Array | DeviceArray, stream: int) -> Weights:
        """For a caller that passes its weights with each call, on that stream. It never changes `flat` afterwards."""
        if isinstance(flat, DeviceArray):
            loans = (flat.claim(),) if flat.origin.is_foreign else ()
            return DeviceWeights(self._device_loader(stream)(flat), loans)
        # Comparing is quicker than loading again. It goes by bits, so that NaN equals NaN and 0 differs from -0.
        last = self._last_host_weights
        if last is None or not np.array_equal(flat.view(np.uint16), last.flat.view(np.uint16)):
            last = self._last_host_weights = self.host_weights(lambda: flat)
        return last

    def _checked_x(self, x: Tensor, stream: int) -> Tensor:
        """As a DeviceArray, or as a NumPy array of the network's type."""
        if isinstance(x, DeviceArray) or (type(x) is np.ndarray and x.dtype == self._dtype):
            return x
        x = imported("x", x, self.device, stream)
        return x if isinstance(x, DeviceArray) else converted("x", x, self._dtype)

    def infer(
        self,
        weights: Weights,
        x: Tensor,
        hx: Tensor,
        cx: Tensor,
        lengths: Iterable[int] | None = None,
        batch_first: bool = False,
        stream: StreamLike = None,
        logged_seed: int = 0,
    ) -> tuple[Tensor, ...]:
        """Returns `(y, hy, cy)`. Inference has no dropout, but the command log still shows a seed."""
        address = stream_pointer(stream)
        x = self._checked_x(x, address)
        prepared = self._prepared(address, x.shape, as_lengths(lengths), batch_first, False)
        short_cut, is_plain = prepared.host_inference, prepared.is_plain
        if short_cut and is_plain("x", x) and is_plain("hx", hx) and is_plain("cx", cx):
            with prepared.lock:
                return short_cut(weights.loaded, x, hx, cx)
        tensors = {"w": weights.loaded}
        loans = list(weights.loans)
        with prepared.lock:
            prepared.add_inputs(tensors, {"x": x, "hx": hx, "cx": cx}, loans)
            prepared.add_outputs(tensors, _OUTPUTS, stream_keeper(stream))
            prepared.plan.run(_FORWARD, Call(tensors, prepared.workspaces.take(), None, logged_seed, address))
        return prepared.results(tensors, _OUTPUTS, x, loans)

    def train(
        self,
        weights: Weights,
        x: Tensor,
        hx: Tensor,
        cx: Tensor,
        take_seed: Callable[[], int],
        lengths: Iterable[int] | None = None,
        batch_first: bool = False,
        stream: StreamLike = None,
    ) -> tuple[tuple[Tensor, ...], Tape]:
        """Returns `(y, hy, cy), tape`. A call that is refused for its arguments takes no dropout seed."""
        address = stream_pointer(stream)
        x = self._checked_x(x, address)
        prepared = self._prepared(address, x.shape, as_lengths(lengths), batch_first, True)
        keeper = stream_keeper(stream)
        tensors = {"w": weights.loaded}
        loans = list(weights.loans)
        with prepared.lock:
            prepared.add_inputs(tensors, {"x": x, "hx": hx, "cx": cx}, loans)
            prepared.add_outputs(tensors, _OUTPUTS, keeper)
            call = Call(tensors, prepared.workspaces.take(), prepared.reserves.take(), take_seed(), address)
            prepared.plan.run(_FORWARD, call)
        return prepared.results(tensors, _OUTPUTS, x, loans), Tape(prepared, call, keeper, loans)

    def memory(self, shape: Shape, lengths: Iterable[int] | None, batch_first: bool, training: bool) -> Memory:
        """What a call on an `x` of that shape needs. It prepares that call's plan."""
        plan = self._prepared(0, shape, as_lengths(lengths), batch_first, training).plan
        return Memory(plan.workspace_bytes + plan.held_bytes, plan.reserve_bytes)
