"""What the driver needs to know of an operation. Each folder in `ops/` implements it."""

from __future__ import annotations

import enum
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from pymiopen.ops.calculator import MEMORY, Calculator
from pymiopen.ops.draws import drawn
from pymiopen.ops.layers import Layer
from pymiopen.ops.pieces import Piece, Terms, write_pieces
from pymiopen.ops.search import Search
from pymiopen.ops.settings import Settings
from pymiopen.ops.ways_round import WayRound, common_ways
from pymiopen.support.arrays import corner
from pymiopen.support.batches import contiguous
from pymiopen.support.types import Array, Arrays, Shape

# A relative L2 error above this is not called right, even where rounding explains it.
TOLERANCES = {"float32": 1e-4, "float16": 1e-2, "bfloat16": 6e-2, "int8": 0.0}
_REFERENCE_BYTES_A_VALUE = 64


def tolerance_of(dtype: str, precision: str) -> float:
    """TF32 has as many mantissa bits as float16."""
    return TOLERANCES["float16" if precision == "tf32" else dtype]


class Pass(enum.IntFlag):
    """The values are the bits of MIOpenDriver's `-F` flag."""

    FORWARD = 1
    BACKWARD_DATA = 2
    BACKWARD_WEIGHTS = 4
    ALL = 7


PASS_NAMES = {Pass.FORWARD: "forward", Pass.BACKWARD_DATA: "backward_data", Pass.BACKWARD_WEIGHTS: "backward_weights"}


class TensorSpec(NamedTuple):
    """Host arrays have the logical `shape`. On a device the axes lie in `order`."""

    shape: Shape
    dtype: np.dtype[Any]
    written_by: Pass | None = None  # None for an input
    read_by: Pass = Pass.FORWARD  # of an input: the passes that take it
    order: tuple[int, ...] | None = None  # outermost axis first: (0, 2, 3, 1) is NHWC. None is the logical order
    starts_as: str | None = None  # of an output that a pass updates in place: the input with its values before

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def stored_shape(self) -> Shape:
        return self.shape if self.order is None else tuple(self.shape[axis] for axis in self.order)

    @property
    def strides(self) -> Shape:
        """Of each logical axis on a device, in elements."""
        order = self.order or tuple(range(len(self.shape)))
        return tuple(math.prod(self.stored_shape[order.index(axis) + 1 :]) for axis in range(len(order)))

    def to_stored(self, array: Array) -> Array:
        """A logical array with its axes in the device's order."""
        return array if self.order is None else contiguous(array.transpose(self.order))

    def to_logical(self, stored: Array) -> Array:
        """The inverse of `to_stored`."""
        return stored if self.order is None else contiguous(stored.transpose(np.argsort(self.order)))


class BaseProblem(ABC):
    """What one command computes. A subclass is a frozen dataclass that checks its own fields."""

    operation: ClassVar[str]  # its name in the catalog
    only_how: ClassVar[tuple[str, ...]] = ("passes",)  # the fields that change no right value
    passes: Pass  # those to time

    if TYPE_CHECKING:  # so that a subclass may have it as a field or as a property

        @property
        def dtype(self) -> str:
            """The name of the data's type."""

    @property
    def precision(self) -> str:
        """Either "ieee", or "tf32" if the matrix products of float32 data may round their factors to TF32."""
        return "ieee"

    @property
    @abstractmethod
    def tensors(self) -> Mapping[str, TensorSpec]:
        """The inputs and outputs of all passes, by name."""

    @abstractmethod
    def flops_of(self, step: Pass) -> int: ...

    def depends_on(self, step: Pass) -> Pass:
        """That pass, and those that must have run before it."""
        return step

    @property
    def needed_passes(self) -> tuple[Pass, ...]:
        """The passes to time and those they depend on, in the order in which they run."""
        timed = [step for step in PASS_NAMES if step in self.passes]
        return tuple(step for step in PASS_NAMES if any(step in self.depends_on(later) for later in timed))

    def inputs(self, step: Pass) -> tuple[str, ...]:
        """The inputs that a pass's outputs depend on."""
        passes = self.depends_on(step)
        return tuple(name for name, tensor in self.tensors.items() if not tensor.written_by and tensor.read_by & passes)

    def outputs(self, step: Pass) -> tuple[str, ...]:
        return tuple(name for name, tensor in self.tensors.items() if tensor.written_by == step)

    @property
    def needed_inputs(self) -> list[str]:
        read = {name for step in self.needed_passes for name in self.inputs(step)}
        return [name for name in self.tensors if name in read]

    @property
    def needed_outputs(self) -> list[str]:
        """What the needed passes write, in their order."""
        return [name for step in self.needed_passes for name in self.outputs(step)]

    def pass_of(self, output: str) -> Pass:
        step = self.tensors[output].written_by
        assert step is not None
        return step


P = TypeVar("P", bound=BaseProblem)


@dataclass(frozen=True)
class Command:
    """A parsed command: the problem, and the flags that only say how to run it."""

    problem: BaseProblem
    verify: bool = True
    iterations: int | None = None
    dump: bool = False
    warnings: tuple[str, ...] = ()
    settings: Settings = ()  # from `--set`. Unlike the other flags, they are part of the canonical command


class HostBytes(NamedTuple):
    """An estimate of a command's host memory."""

    arrays: int  # the inputs and outputs
    running: int  # besides the arrays, while the passes are timed
    reference: int  # besides the arrays, while they are verified


class Operation(ABC, Generic[P]):
    """What an operation's commands mean, and what their right answer is.

    `choices` are arrays that a back end was free to decide, such as a dropout mask. They come from `Plan.choices`.
    """

    inputs: ClassVar[tuple[str, ...]]  # the names that any of its problems can have
    outputs: ClassVar[tuple[str, ...]]
    choices: ClassVar[tuple[str, ...]] = ()
    rounds_inner_values: ClassVar[bool] = False  # whether more than its outputs must fit the data's type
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

    def layer(self, command: str) -> Layer:
        """A canonical command's family, which names any `--set` switches, and its sizes within that family."""
        return Layer(self.without_seed(command), {})

    def family(self, problem: P) -> str:
        """A label for one layer of a model: the same for any pass, seed, batch size, lengths and image size."""
        return self.layer(self.canonical(problem)).family

    def known_faults(self, problem: P, environment: Mapping[str, str]) -> list[str]:
        """Warnings, where a library in the back end's environment is known to get this problem wrong."""
        return []

    def ways_round(self, problem: P, environment: Mapping[str, str]) -> Iterable[WayRound]:
        """What a user could try against a fault in this problem, the most promising first. None is sure to help."""
        return common_ways(problem)

    @abstractmethod
    def shrink(self, search: Search[P]) -> None:
        """Offer the search smaller and plainer problems than its best one, until it takes none."""

    # Data

    def generate(self, problem: P, seed: int, given: Arrays) -> dict[str, Array]:
        """The inputs that the problem's passes need: those given, and the rest drawn from the seed."""
        inputs = {}
        for name in problem.needed_inputs:
            if name in given:
                inputs[name] = given[name]
            else:
                tensor = problem.tensors[name]
                low, high = self.value_range(problem, name)
                inputs[name] = drawn([seed, self.inputs.index(name)], tensor.shape, tensor.dtype, low, high)
        return inputs

    def cut(self, problem: P, inputs: Arrays, smaller: P, from_end: bool) -> dict[str, Array]:
        """Inputs for a problem that `shrink` offers: the start of each axis of these, or its end."""
        names = [name for name in inputs if name in smaller.tensors]
        return {name: corner(inputs[name], smaller.tensors[name].shape, from_end) for name in names}

    def value_range(self, problem: P, name: str) -> tuple[float, float]:
        """The interval in which `generate` spreads an input's values evenly. This one gives a variance of 1."""
        return -math.sqrt(3), math.sqrt(3)

    def check_inputs(self, problem: P, inputs: Arrays) -> None:
        """Raises ValueError for given inputs, perhaps only some, that have the right shapes but impossible values."""

    def why_absent(self, name: str) -> str:
        """The message for one of `inputs` that was given to a problem which does not have it."""
        return f"this command has no {name}"

    def host_bytes(self, problem: P, runs_on_host: bool) -> HostBytes:
        inputs = sum(problem.tensors[name].nbytes for name in problem.needed_inputs)
        outputs = sum(problem.tensors[name].nbytes for name in problem.needed_outputs)
        running = outputs  # the first round's, beside the last round's
        if runs_on_host:
            running += inputs + 2 * outputs  # the device's copies, and a library's own results
        values = sum(tensor.size for tensor in problem.tensors.values())
        return HostBytes(inputs + outputs, running, min(_REFERENCE_BYTES_A_VALUE * values, 3 * MEMORY))

    def dump_files(self, problem: P, arrays: Arrays) -> dict[str, Array]:
        """What MIOpenDriver's dump flag writes, by file name, from the inputs and the right outputs."""
        return {}

    # The right answer

    @abstractmethod
    def evaluate(
        self, problem: P, inputs: Arrays, choices: Arrays, passes: Pass, calculator: Calculator
    ) -> Iterator[Piece | Terms]:
        """Every value of the outputs of those passes, and perhaps of others.

        Calculators with equal memory must get the same pieces in the same order. No piece may change afterwards.
        """

    def right_outputs(self, problem: P, inputs: Arrays, choices: Arrays) -> dict[str, Array]:
        """The outputs of the needed passes, whole and in float64."""
        outputs = {name: np.empty(problem.tensors[name].shape) for name in problem.needed_outputs}
        with np.errstate(all="ignore"):
            write_pieces(
                self.evaluate(problem, inputs, choices, Pass(sum(problem.needed_passes)), Calculator()), outputs
            )
        return outputs

    def reference_cost(self, problem: P) -> int:
        """About how long `evaluate` takes, in flops."""
        return sum(map(problem.flops_of, problem.needed_passes))

    def input_parts(self, problem: P, name: str, array: Array) -> Iterator[tuple[str, Array]]:
        """An input's values that matter, each part with its label. It is asked only to name the place of a NaN."""
        yield name, array

    def choice_shapes(self, problem: P) -> dict[str, Shape]:
        """The choices that a back end may report for this problem."""
        return {}

    def recorded_choice(self, problem: P, name: str, array: Array) -> Array:
        """A choice from a file, in the type that `evaluate` takes. People store masks in many types."""
        mask: Array = array != 0
        return mask

    def judging_caveats(self, problem: P, choices: Arrays) -> list[str]:
        """Warnings, where the lack of a choice makes the verdict less sharp."""
        return []

    def evident_choices(self, problem: P, outputs: Arrays) -> dict[str, Array]:
        """What the outputs show of the choices, for a back end that does not report them."""
        return {}

    def missing_choice(self, problem: P, choices: Arrays) -> str | None:
        """The name, in words, of a choice that `evaluate` needs and the back end did not report."""
        return None

    def stand_in_choices(self, problem: P) -> Iterable[dict[str, Array]]:
        """A few guesses at a missing choice, which show how large the values may have become."""
        return [{}]

    def choice_faults(self, problem: P, choices: Arrays) -> dict[str, str]:
        """Choices that no right back end could have made: a message for each output that they spoil."""
        return {}
