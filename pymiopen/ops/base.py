"""What the driver needs to know of an operation. Each folder in `ops/` implements it."""

from __future__ import annotations

import enum
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from pymiopen.ops.search import Search
from pymiopen.support.types import Array, Arrays, Shape

TOLERANCES = {"float32": 1e-4, "float16": 1e-2, "bfloat16": 6e-2}  # of a tensor's relative L2 error


class Pass(enum.IntFlag):
    """The values are the bits of MIOpenDriver's `-F` flag."""

    FORWARD = 1
    BACKWARD_DATA = 2
    BACKWARD_WEIGHTS = 4
    ALL = 7


PASS_NAMES = {Pass.FORWARD: "forward", Pass.BACKWARD_DATA: "backward_data", Pass.BACKWARD_WEIGHTS: "backward_weights"}


class TensorSpec(NamedTuple):
    shape: Shape
    dtype: np.dtype[Any]
    written_by: Pass | None = None  # None for an input


class BaseProblem(ABC):
    """What one command computes. A subclass is a frozen dataclass that checks its own fields."""

    operation: ClassVar[str]  # its name in the catalog
    passes: Pass  # those to time

    @property
    @abstractmethod
    def dtype(self) -> str:
        """The name of the data's type."""

    @property
    @abstractmethod
    def needed_passes(self) -> tuple[Pass, ...]:
        """The passes to time and those they depend on, in the order in which they run."""

    @property
    @abstractmethod
    def tensors(self) -> Mapping[str, TensorSpec]:
        """The inputs and outputs of all passes, by name."""

    @abstractmethod
    def flops_of(self, step: Pass) -> int: ...

    def outputs(self, step: Pass) -> tuple[str, ...]:
        return tuple(name for name, tensor in self.tensors.items() if tensor.written_by == step)


P = TypeVar("P", bound=BaseProblem)


@dataclass(frozen=True)
class Command:
    """A parsed command: the problem, and the flags that only say how to run it."""

    problem: BaseProblem
    verify: bool = True
    iterations: int | None = None
    dump: bool = False
    warnings: tuple[str, ...] = ()


class Part(NamedTuple):
    """A piece of a tensor whose rows are alike, so that verification can measure each against the others."""

    label: str
    rows: Array  # a matrix
    varies_smoothly: bool = False  # whether the rows around a row tell how large it should be


class HostBytes(NamedTuple):
    """An estimate of a command's host memory. It needs `arrays`, and the larger of the other two."""

    arrays: int  # the inputs and outputs
    running: int
    reference: int


class Operation(ABC, Generic[P]):
    """What an operation's commands mean, and what their right answer is.

    `choices` are arrays that a back end was free to decide, such as a dropout mask. They come from `Plan.choices`.
    """

    inputs: ClassVar[tuple[str, ...]]  # the names that any of its problems can have
    outputs: ClassVar[tuple[str, ...]]
    self_test: ClassVar[tuple[str, ...]] = ()  # small commands for `pymiopen info --check`

    # Commands

    @abstractmethod
    def from_flags(self, name: str, values: Mapping[str, str]) -> Command:
        """The command for a subcommand and its flags' values, by letter, defaults included. Raises ValueError."""

    @abstractmethod
    def canonical(self, problem: P) -> str:
        """The one way to write a problem. Parsing it gives the problem back."""

    def logged(self, problem: P, step: Pass, seed: int) -> str | None:
        """The line that MIOpen's command log has for one pass, from "Command [" on; None if it has none."""
        return None

    def for_driver(self, problem: P) -> str:
        """Arguments with which MIOpenDriver itself runs the problem rightly."""
        return self.canonical(problem)

    def driver_caveats(self, problem: P) -> list[str]:
        """Warnings, where `for_driver` cannot give MIOpenDriver exactly this problem."""
        return []

    def random_seed(self, problem: P) -> int:
        """The seed of the operation's own random choices, such as dropout's."""
        return 0

    def without_seed(self, command: str) -> str:
        """A canonical command without that seed, which differs between two runs of one program."""
        return command

    def label(self, command: str) -> str:
        """A canonical command without the flags that say little, for a plot."""
        return command

    def known_faults(self, problem: P, environment: Mapping[str, str]) -> list[str]:
        """Warnings, where a library in the back end's environment is known to get this problem wrong."""
        return []

    @abstractmethod
    def shrink(self, search: Search[P]) -> None:
        """Offer the search smaller and plainer problems than its best one, until it takes none."""

    # Data

    @abstractmethod
    def generate(self, problem: P, seed: int, given: Arrays) -> dict[str, Array]:
        """The inputs that the problem's passes need: those given, and the rest drawn from the seed."""

    def why_absent(self, name: str) -> str:
        """The message for one of `inputs` that was given to a problem which does not have it."""
        return f"this command has no {name}"

    @abstractmethod
    def host_bytes(self, problem: P, runs_on_host: bool) -> HostBytes: ...

    def dump_files(self, problem: P, inputs: Arrays, choices: Arrays) -> dict[str, Array]:
        """What MIOpenDriver's dump flag writes, by file name."""
        return {}

    # The right answer

    @abstractmethod
    def evaluate(self, problem: P, inputs: Arrays, choices: Arrays) -> dict[str, Array]:
        """The outputs of the needed passes, computed in float64."""

    def evaluate_with_rounding(self, problem: P, inputs: Arrays, choices: Arrays) -> dict[str, Array]:
        """Like `evaluate`, disturbed as much as rounding would. The change shows how ill-conditioned the data is."""
        return self.evaluate(problem, inputs, choices)

    def tolerance(self, problem: P, name: str) -> float:
        return TOLERANCES[problem.dtype]

    def parts(self, problem: P, name: str, array: Array) -> Iterator[Part]:
        yield Part(name, array.reshape(-1, array.shape[-1]))

    def missing_choice(self, problem: P, choices: Arrays) -> str | None:
        """The name, in words, of a choice that `evaluate` needs and the back end did not report."""
        return None

    def choice_faults(self, problem: P, choices: Arrays) -> dict[str, str]:
        """Choices that no right back end could have made: a message for each output that they spoil."""
        return {}
