"""What the RNN implementations of all back ends share."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pymiopen.backends.base import Backend, Call, ForwardingPlan, Implementation, Plan, aligned
from pymiopen.backends.direct import DirectRnn, HostThreads
from pymiopen.devices.array import DeviceArray
from pymiopen.devices.base import Device
from pymiopen.devices.pool import Allocator
from pymiopen.errors import UnsupportedError
from pymiopen.native.empty_sequences import EmptySequences
from pymiopen.ops.base import Pass
from pymiopen.ops.rnn.problem import Network, Problem
from pymiopen.support.types import Array

# Flat weights on the device -> the back end's form of them.
DeviceLoader = Callable[[DeviceArray], Any]
# (weights, x, hx, cx) -> (y, hy, cy), on checked, contiguous and aligned NumPy arrays. y has the form of x.
HostInference = Callable[[Any, Array, Array | None, Array | None], tuple[Any, ...]]
# Looking a member up on the enum costs as much as the rest of `run`.
_FORWARD = Pass.FORWARD
_BACKWARD_DATA = Pass.BACKWARD_DATA


class RnnPlan(Plan[Problem]):
    """An input state or state gradient that a Call lacks means zeros, and the padding of `x` and `dy` may be garbage.

    Padding in `y` and `dx` becomes zero, and a sequence of length 0 passes its state and state gradient through.

    A training `forward` leaves all that the backward passes need in the reserve, so the forwards of several Calls may
    interleave. It allows one `backward_data`, and directly after that one `backward_weights` with the same workspace.
    """

    def run(self, step: Pass, call: Call) -> None:
        if step is _FORWARD:
            self.forward(call)
        elif step is _BACKWARD_DATA:
            self.backward_data(call)
        else:
            self.backward_weights(call)

    @abstractmethod
    def forward(self, call: Call) -> None:
        """Write `y`, `hy` and `cy`, in training or inference as the problem says."""

    @abstractmethod
    def backward_data(self, call: Call) -> None:
        """Write `dx`, `dhx` and `dcx`."""

    @abstractmethod
    def backward_weights(self, call: Call) -> None:
        """Write `dw`, in MIOpen's flat layout."""

    def choices(self, call: Call) -> dict[str, Array]:
        """`ops/rnn/check.py` describes them."""
        found = {}
        if self.problem.drops:
            found["masks"] = self.dropout_masks(call)
        if self.problem.network.mode == "relu" and self.problem.passes is not Pass.FORWARD:
            found["gates"] = self.relu_gates(call)
        return {name: value for name, value in found.items() if value is not None}

    def dropout_masks(self, call: Call) -> Array | None:
        """None if the back end cannot read them."""
        return None

    def relu_gates(self, call: Call) -> Array | None:
        """None if the back end cannot read them."""
        return None

    def host_inference(self, workspace: Callable[[], DeviceArray]) -> HostInference | None:
        """A short cut for a call so small that building a Call would take longer than its arithmetic."""
        return None


class _EmptyPlan(RnnPlan):
    """A batch in which no sequence has a step. No library takes one, and there is nothing to compute."""

    def __init__(self, problem: Problem, device: Device) -> None:
        super().__init__(problem, "copies only: every sequence is empty")
        self._device = device
        self._empty = EmptySequences(problem, device)

    def _zero(self, call: Call, name: str) -> None:
        array = call.tensors[name]
        if array.nbytes:
            self._device.fill(array.pointer, 0, array.nbytes, call.stream)

    def _pass_through(self, call: Call, source: str, target: str) -> None:
        source_address, target_address, *_ = call.addresses((source, target))
        self._empty.pass_through(source_address, target_address, call.stream)

    def forward(self, call: Call) -> None:
        self._zero(call, "y")
        self._pass_through(call, "hx", "hy")
        self._pass_through(call, "cx", "cy")

    def backward_data(self, call: Call) -> None:
        self._zero(call, "dx")
        self._pass_through(call, "dhy", "dhx")
        self._pass_through(call, "dcy", "dcx")

    def backward_weights(self, call: Call) -> None:
        self._zero(call, "dw")

    def dropout_masks(self, call: Call) -> Array:
        network = self.problem.network
        return np.empty((network.num_layers - 1, 0, network.output_size), bool)


class TrainingAsInference(ForwardingPlan[Problem]):
    """A training forward pass for a caller that wants only its outputs. The reserve is part of the workspace."""

    def __init__(self, inner: Plan[Problem]) -> None:
        super().__init__(inner)
        self._reserve_offset = aligned(inner.workspace_bytes)
        self.workspace_bytes = self._reserve_offset + inner.reserve_bytes
        self.reserve_bytes = 0

    def run(self, step: Pass, call: Call) -> None:
        reserve = call.workspace.view((self.inner.reserve_bytes,), np.uint8, self._reserve_offset)
        self.inner.run(step, replace(call, reserve=reserve))


class RnnImplementation(Implementation[Problem]):
    def plan(self, problem: Problem) -> Plan[Problem]:
        return self.build_plan(problem) if problem.batch.rows else _EmptyPlan(problem, self.device)

    def sound_problem(self, problem: Problem) -> Problem:
        """The problem to plan for a caller who wants this one's results, rather than to see the library's faults.

        It may be a training forward pass in place of inference, which `TrainingAsInference` runs.
        """
        return problem

    @abstractmethod
    def build_plan(self, problem: Problem) -> Plan[Problem]:
        """For a batch with at least one row."""

    def load(self, problem: Problem, name: str, array: Array) -> Any:
        return self.load_weights(problem.network, array) if name == "w" else super().load(problem, name, array)

    @abstractmethod
    def load_weights(self, network: Network, flat: Array) -> Any:
        """The back end's form of flat weights in MIOpen's layout. It serves every plan of that network, on any stream.

        The caller never changes `flat` afterwards.
        """

    def device_loader(self, network: Network, stream: int, allocator: Allocator) -> DeviceLoader:
        """Like `load_weights`, for weights on the device that change from call to call. It serves that stream alone."""
        return lambda flat: self.load_weights(network, flat.numpy(stream))

    def direct(self, network: Network, threads: HostThreads) -> DirectRnn | None:
        """None if the back end cannot work directly in a framework's memory. The network has no skip input."""
        return None


def rnn_implementation(backend: Backend) -> RnnImplementation:
    implementation = backend.implementation(Problem.operation)
    if not isinstance(implementation, RnnImplementation):
        raise UnsupportedError(f"the {backend.name} back end only runs commands; choose another for your own network")
    return implementation
