"""The interface that every back end implements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pymiopen.devices.array import Array, DeviceArray
from pymiopen.devices.base import Device
from pymiopen.ops.rnn.problem import Network, Problem


@dataclass
class Call:
    """Everything that one forward pass, and the backward passes after it, read and write.

    Arrays are on the back end's device, in the network's type, and hold the elements that `Problem.shapes` gives:
    whoever builds a Call checks that. An input state or state gradient of None means zeros. Every output of a pass
    that the network has is present, and arrives holding garbage. So may the padding of `x` and `dy`.
    """

    weights: Any  # from Backend.load_weights
    x: DeviceArray
    y: DeviceArray
    hy: DeviceArray
    cy: DeviceArray | None = None
    hx: DeviceArray | None = None
    cx: DeviceArray | None = None
    dy: DeviceArray | None = None
    dhy: DeviceArray | None = None
    dcy: DeviceArray | None = None
    dx: DeviceArray | None = None
    dhx: DeviceArray | None = None
    dcx: DeviceArray | None = None
    dw: DeviceArray | None = None
    reserve: Any = None  # from Plan.new_reserve, in training
    seed: int = 0  # of the dropout mask: equal seeds give equal masks
    stream: int = 0


class Plan(ABC):
    """A problem prepared on a back end: descriptors and scratch memory. One thread and one stream use it at a time.

    The passes queue their work on `call.stream` and overwrite their outputs. Padding in `y` and `dx` becomes zero,
    and a sequence of length 0 passes its state and state gradient through.

    A training `forward` leaves all that the backward passes need in the Call, so the forwards of several Calls may
    interleave. It allows one `backward_data`, and then one `backward_weights` with no other pass of the plan between.
    """

    workspace_bytes = 0  # of the scratch memory that the plan holds
    reserve_bytes = 0  # of each `new_reserve` in training

    # Where a plan has it: inference straight on checked, contiguous and aligned NumPy arrays, which spares a small call
    # most of its Python. (weights, x, hx, cx) -> (y, hy, cy), with y in the form of x.
    infer_on_host: Callable[[Any, Array, Array | None, Array | None], tuple[Any, ...]] | None = None

    def __init__(self, problem: Problem, engine: str) -> None:
        self.problem = problem
        self.engine = engine  # a few words on the code that runs, for reports

    @abstractmethod
    def new_reserve(self) -> Any:
        """Room for what a training forward keeps for the backward passes."""

    @abstractmethod
    def forward(self, call: Call) -> None:
        """Write `y`, `hy` and `cy`, in training or inference as the problem says."""

    @abstractmethod
    def backward_data(self, call: Call) -> None:
        """Write `dx`, `dhx` and `dcx`."""

    @abstractmethod
    def backward_weights(self, call: Call) -> None:
        """Write `dw`, in MIOpen's flat layout."""

    # Verification reads these two after a training forward and before backward_data. Both hold one
    # [rows, directions * H] array a layer, with rows in packed order (Batch.row_index), or are None if unreadable.

    def dropout_masks(self, call: Call) -> Array | None:
        """True where dropout kept a value, for each layer but the last."""
        return None

    def relu_gates(self, call: Call) -> Array | None:
        """True where a ReLU network will let a gradient through. It tells which way each near-tie fell."""
        return None


class Backend(ABC):
    """One implementation of the passes, on one device. The constructor raises BackendUnavailableError."""

    name: str
    device: Device
    logs_commands = False  # True where the library writes MIOpen's command log itself

    @abstractmethod
    def __init__(self, device: int = 0) -> None: ...

    @abstractmethod
    def environment(self) -> dict[str, str]:
        """The libraries in use, their versions and their settings."""

    @abstractmethod
    def load_weights(self, network: Network, flat: Array) -> Any:
        """The back end's own copy of flat weights in MIOpen's layout. It serves every plan of that network.

        The caller never changes `flat` afterwards.
        """

    def load_device_weights(self, network: Network, flat: DeviceArray, stream: int) -> Any:
        """Like `load_weights`, from the device's own memory, and for calls on that stream only."""
        return self.load_weights(network, flat.numpy(stream))

    @abstractmethod
    def build_plan(self, problem: Problem) -> Plan:
        """A plan for a batch with at least one row, or UnsupportedError. Callers use `backends.plan`."""
