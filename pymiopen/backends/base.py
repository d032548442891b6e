"""The interface that every back end implements, for any operation."""

from __future__ import annotations

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Generic

from pymiopen.devices.array import DeviceArray
from pymiopen.devices.base import Device, Stream
from pymiopen.errors import UnsupportedError
from pymiopen.ops.base import P, Pass
from pymiopen.support import forks
from pymiopen.support.types import Array

_ALIGNMENT = 256  # what the GPU libraries ask of a buffer


def aligned(nbytes: int) -> int:
    """Rounded up, so that another buffer can follow in the same workspace."""
    return nbytes + -nbytes % _ALIGNMENT


@dataclass(slots=True)
class Call:
    """All the memory that a forward pass, and the backward passes after it, read and write. The caller owns it.

    `tensors` are on the back end's device and match `problem.tensors`: whoever builds a Call checks that. Inputs are in
    the form that `Implementation.load` gives, and outputs have their `stored_shape`. An output with `starts_as` holds
    that input's values. The other outputs, the workspace and the reserve arrive holding garbage.
    """

    tensors: dict[str, Any]
    workspace: DeviceArray  # of `Plan.workspace_bytes`
    reserve: DeviceArray | None = None  # of `Plan.reserve_bytes`: what the forward pass leaves for the backward passes
    seed: int = 0  # equal seeds give equal random choices, such as dropout masks
    stream: int = 0
    state: Any = None  # like the reserve, for a back end that keeps Python objects

    def addresses(self, names: Iterable[str]) -> list[int]:
        """Those tensors' addresses, then the workspace's and the reserve's. 0 stands for one that is absent."""
        tensors = self.tensors
        addresses = [tensors[name].pointer if name in tensors else 0 for name in names]
        addresses.append(self.workspace.pointer)
        addresses.append(0 if self.reserve is None else self.reserve.pointer)
        return addresses

    def with_tensors(self, changes: Mapping[str, Any]) -> Call:
        return Call({**self.tensors, **changes}, self.workspace, self.reserve, self.seed, self.stream, self.state)


class Plan(ABC, Generic[P]):
    """A problem prepared on a back end. One thread and one stream use it at a time."""

    workspace_bytes = 0
    reserve_bytes = 0
    held_bytes = 0  # of device memory that must keep its contents between calls, so that the plan holds it
    find_ms: float | None = None  # how long the library searched for the way to run it
    solver_workspace_bytes = 0  # the workspace, where it depends on a choice of solver and so belongs in the record
    caveat = ""  # a fault that the plan avoids, but that the program which logged the problem may have met

    def __init__(self, problem: P, engine: str) -> None:
        self.problem = problem
        self._engine = engine

    @property
    def engine(self) -> str:
        """A few words on the code that runs, for reports."""
        return self._engine

    @abstractmethod
    def run(self, step: Pass, call: Call) -> None:
        """Queue one pass on `call.stream`. It overwrites that pass's outputs."""

    def around(self, step: Pass, call: Call) -> AbstractContextManager[None]:
        """Whoever times `run` enters this first, so that a library's settings and set-up are left out of the time."""
        return nullcontext()

    def deliver(self, step: Pass, call: Call) -> None:
        """For a library that allocates its own results: copy that pass's to the call's outputs. This is not timed."""

    def choices(self, call: Call) -> dict[str, Array]:
        """What the back end was free to decide, as far as it can tell. Read directly after the forward pass."""
        return {}


class ForwardingPlan(Plan[P]):
    """A plan that has another do the work. A subclass overrides only what it changes."""

    def __init__(self, inner: Plan[P]) -> None:
        super().__init__(inner.problem, inner.engine)
        self.inner = inner
        self.workspace_bytes = inner.workspace_bytes
        self.reserve_bytes = inner.reserve_bytes
        self.held_bytes = inner.held_bytes
        self.find_ms = inner.find_ms
        self.solver_workspace_bytes = inner.solver_workspace_bytes
        self.caveat = inner.caveat

    @property
    def engine(self) -> str:
        return self.inner.engine

    def run(self, step: Pass, call: Call) -> None:
        self.inner.run(step, call)

    def around(self, step: Pass, call: Call) -> AbstractContextManager[None]:
        return self.inner.around(step, call)

    def deliver(self, step: Pass, call: Call) -> None:
        self.inner.deliver(step, call)

    def choices(self, call: Call) -> dict[str, Array]:
        return self.inner.choices(call)


@dataclass(frozen=True)
class Solver(Generic[P]):
    """One of a library's ways to run one pass."""

    name: str  # the `engine` of a plan that has only that pass, and uses it
    id: int
    is_naive: bool  # the library's reference kernel, which is slow
    workspace_bytes: int
    problem: P  # that pass alone, with this solver


class Implementation(ABC, Generic[P]):
    """One operation on one back end."""

    def __init__(self, device: Device) -> None:
        self.device = device

    @abstractmethod
    def plan(self, problem: P) -> Plan[P]:
        """Raises UnsupportedError if the back end cannot run it. `backends.plan` adds the command log."""

    def load(self, problem: P, name: str, array: Array) -> Any:
        """An input in the form that the plans read. The caller never changes `array` afterwards."""
        return DeviceArray.from_numpy(problem.tensors[name].to_stored(array), self.device)

    # For a library that lets the caller choose among solvers

    def solvers(self, problem: P, step: Pass) -> list[Solver[P]]:
        """Every solver that applies to that pass. None of them is run."""
        raise UnsupportedError("only convolutions on the miopen back end have solvers to choose from")

    def left_to_library(self, problem: P, step: Pass) -> P:
        """That pass alone, with the choice of a solver left to the library."""
        raise NotImplementedError

    def setting_without(self, solver: Solver[P]) -> str | None:
        """NAME=VALUE, for the environment of a program that must never use the solver; None if there is none."""
        return None


class LazyImplementations(Mapping[str, Implementation[Any]]):
    """Each is imported at its first use, so that no command waits for the other operations' code.

    `classes` names, for each operation, a class in the package's module of that name. All take the one `argument`.
    """

    def __init__(self, package: str, classes: Mapping[str, str], argument: object) -> None:
        self._package = package
        self._classes = classes
        self._argument = argument
        self._made: dict[str, Implementation[Any]] = {}

    def __getitem__(self, operation: str) -> Implementation[Any]:
        if operation not in self._made:
            with forks.postponed():
                kind = pkgutil.resolve_name(f"{self._package}.{operation}:{self._classes[operation]}")
            self._made.setdefault(operation, kind(self._argument))
        return self._made[operation]

    def __contains__(self, operation: object) -> bool:
        return operation in self._classes

    def __iter__(self) -> Iterator[str]:
        return iter(self._classes)

    def __len__(self) -> int:
        return len(self._classes)


class Backend(ABC):
    """One library, or set of kernels, on one device. The constructor raises BackendUnavailableError."""

    name: str
    device: Device
    implementations: Mapping[str, Implementation[Any]]  # by the operation's name in the catalog
    logs_commands = False  # True where the library writes MIOpen's command log itself

    @abstractmethod
    def __init__(self, device: int = 0) -> None: ...

    @abstractmethod
    def environment(self) -> dict[str, str]:
        """The libraries in use, their versions and their settings."""

    def hardware(self) -> dict[str, str]:
        """What a bug report should say of the device besides its name."""
        return {}

    @property
    def device_count(self) -> int:
        """How many devices it could open on this machine."""
        return self.device._count  # noqa: SLF001 (devices are public, and this is not)

    def timing_stream(self) -> Stream:
        """The stream to run and time a command on."""
        return self.device.create_stream()

    def implementation(self, operation: str) -> Implementation[Any]:
        if operation not in self.implementations:
            raise UnsupportedError(f"the {self.name} back end has no {operation}; miopen, torch and reference have")
        return self.implementations[operation]
