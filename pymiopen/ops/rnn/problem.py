"""The immutable, validated values that describe an RNN problem."""

from __future__ import annotations

import enum
import itertools
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pymiopen.devices.array import Array, Shape, numpy_dtype

GATES = {"relu": 1, "tanh": 1, "lstm": 4, "gru": 3}
DTYPES = ("float32", "float16", "bfloat16")
INT_MAX = 2**31 - 1  # MIOpen takes every size as a C int
LARGEST_SIZE, MOST_LAYERS = 2**24, 4096  # the first holds for widths, batches and steps


def checked_int(name: str, value: Any, low: int = 1, high: int = INT_MAX) -> int:
    """`value` as a plain int, or an error that names it."""
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, numbers.Integral)):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    value = int(value)
    if not low <= value <= high:
        bound = f"at least {low}" if value < low and high >= MOST_LAYERS else f"between {low} and {high}"
        raise ValueError(f"{name} must be {bound}, not {value}")
    return value  # type: ignore[no-any-return]


def checked_dtype(dtype: Any) -> str:
    """The name of a floating-point type that RNNs run in."""
    try:
        name = dtype if isinstance(dtype, str) and dtype in DTYPES else np.dtype(dtype).name
    except TypeError:
        name = repr(dtype)
    if name not in DTYPES:
        raise ValueError(f"dtype must be one of {', '.join(DTYPES)}, not {name}")
    return name


def checked_rate(rate: Any) -> float:
    """A dropout rate, at the six decimals that a command can carry."""
    if not isinstance(rate, numbers.Real):
        raise TypeError(f"dropout must be a number, not {rate!r}")
    if not 0 <= float(rate) <= 1:
        raise ValueError(f"dropout must be between 0 and 1, not {rate}")
    return round(float(rate), 6)


class Layout(enum.IntEnum):
    """How `x` and `y` lie in memory. The values are those of the `-I` flag."""

    PACKED = 1  # [rows, width]: step after step, without padding
    PADDED = 2  # [steps, batch, width]
    BATCH_FIRST = 3  # [batch, steps, width]


class Pass(enum.IntFlag):
    """The values are the bits of the `-F` flag."""

    FORWARD = 1
    BACKWARD_DATA = 2
    BACKWARD_WEIGHTS = 4
    ALL = 7


PASS_NAMES = {Pass.FORWARD: "forward", Pass.BACKWARD_DATA: "backward_data", Pass.BACKWARD_WEIGHTS: "backward_weights"}


@dataclass(frozen=True)
class Network:
    """What the weights describe: everything about an RNN but its batch."""

    mode: str
    input_size: int
    hidden_size: int
    num_layers: int = 1
    bias: bool = True
    bidirectional: bool = False
    skip_input: bool = False
    dropout: float = 0.0
    dtype: str = "float32"

    def __post_init__(self) -> None:
        if self.mode not in GATES:
            raise ValueError(f"mode must be one of {', '.join(GATES)}, not {self.mode!r}")
        for name, most in ("input_size", LARGEST_SIZE), ("hidden_size", LARGEST_SIZE), ("num_layers", MOST_LAYERS):
            object.__setattr__(self, name, checked_int(name, getattr(self, name), 1, most))
        for name in ("bias", "bidirectional", "skip_input"):
            if getattr(self, name) not in (False, True):
                raise TypeError(f"{name} must be True or False, not {getattr(self, name)!r}")
            object.__setattr__(self, name, bool(getattr(self, name)))
        object.__setattr__(self, "dropout", checked_rate(self.dropout))
        object.__setattr__(self, "dtype", checked_dtype(self.dtype))
        if self.skip_input and self.input_size != self.hidden_size:
            raise ValueError(
                f"skip input needs equal input and hidden sizes, not W={self.input_size} and H={self.hidden_size}"
            )

    @property
    def gates(self) -> int:
        return GATES[self.mode]

    @property
    def directions(self) -> int:
        return 2 if self.bidirectional else 1

    @property
    def output_size(self) -> int:
        return self.directions * self.hidden_size

    @property
    def dropout_scale(self) -> float:
        """What a value that dropout keeps is multiplied by."""
        return 1 / (1 - self.dropout) if self.dropout < 1 else 0.0

    @cached_property
    def numpy_dtype(self) -> np.dtype[Any]:
        return numpy_dtype(self.dtype)

    def input_columns(self, layer: int) -> int:
        """The width of a layer's input matrices; 0 where skip input drops them."""
        return self.output_size if layer else 0 if self.skip_input else self.input_size

    @property
    def matrix_weights(self) -> int:
        columns = self.input_columns(0) + (self.num_layers - 1) * self.output_size + self.num_layers * self.hidden_size
        return self.gates * self.output_size * columns

    @property
    def weight_count(self) -> int:
        return self.matrix_weights + self.bias * 2 * self.num_layers * self.gates * self.output_size


@dataclass(frozen=True)
class Batch:
    """The sequences of one call. Build it with `uniform`, `from_lengths` or `from_batch_sizes`.

    `runs` holds (length, how many neighbouring sequences have it), so that a large regular batch is a small value.
    """

    runs: tuple[tuple[int, int], ...]
    steps: int
    layout: Layout = Layout.PACKED

    def __post_init__(self) -> None:
        object.__setattr__(self, "steps", checked_int("the number of steps", self.steps, 1, LARGEST_SIZE))
        object.__setattr__(self, "layout", Layout(self.layout))
        for length, _ in self.runs:
            checked_int("a sequence's length", length, 0, self.steps)
        checked_int("the batch size", self.size, 1, LARGEST_SIZE)
        if self.layout is Layout.PACKED and not self.is_sorted:
            raise ValueError("the packed layout needs lengths that never rise; sort them, or use a padded layout")

    @classmethod
    def uniform(cls, size: int, steps: int, layout: Layout = Layout.PACKED) -> Batch:
        return cls(((steps, checked_int("the batch size", size)),), steps, layout)

    @classmethod
    def from_lengths(cls, lengths: Iterable[int], steps: int, layout: Layout = Layout.PACKED) -> Batch:
        """From the length of each sequence."""
        values = (checked_int("a sequence's length", length, 0) for length in lengths)
        return cls(tuple((length, len(list(run))) for length, run in itertools.groupby(values)), steps, layout)

    @classmethod
    def from_batch_sizes(cls, sizes: Sequence[int], steps: int, layout: Layout = Layout.PACKED) -> Batch:
        """From the batch size of each step. The last one holds for the steps that `sizes` does not reach."""
        sizes = [checked_int("the batch size", size) for size in sizes]
        if not 0 < len(sizes) <= steps:
            raise ValueError(f"{len(sizes)} batch sizes do not describe {steps} steps")
        runs = []
        for step, (before, after) in enumerate(itertools.pairwise(sizes), 1):
            if after > before:
                raise ValueError(f"batch sizes must never rise, but {before} is followed by {after}")
            if after < before:
                runs.append((step, before - after))
        return cls(((steps, sizes[-1]), *reversed(runs)), steps, layout)

    @cached_property
    def size(self) -> int:
        return sum(count for _, count in self.runs)

    @cached_property
    def rows(self) -> int:
        """The steps of all sequences together, padding not counted."""
        return sum(length * count for length, count in self.runs)

    @property
    def is_sorted(self) -> bool:
        return all(a[0] >= b[0] for a, b in itertools.pairwise(self.runs))

    @property
    def is_full(self) -> bool:
        """Whether every sequence has every step."""
        return self.rows == self.size * self.steps

    @property
    def lengths(self) -> Array:
        lengths, counts = zip(*self.runs, strict=True)
        return np.repeat(np.array(lengths, np.int32), counts)

    @property
    def batch_sizes(self) -> Array:
        """How many sequences reach each of the `steps` steps."""
        ending = np.zeros(self.steps + 1, np.int64)
        for length, count in self.runs:
            ending[length] += count
        return self.size - np.cumsum(ending)[:-1]

    @property
    def order(self) -> Array:
        """The sequences' indices, longest first; equal ones keep their order. Packed rows follow it."""
        return np.argsort(-self.lengths, kind="stable")

    @property
    def row_index(self) -> Array:
        """For each packed row, its row in this layout's array, seen as `[-1, width]`."""
        if self.layout is Layout.PACKED:
            return np.arange(self.rows)
        step, rank = np.nonzero(np.arange(self.size) < self.batch_sizes[:, None])
        sequence = self.order[rank]
        index: Array = step * self.size + sequence if self.layout is Layout.PADDED else sequence * self.steps + step
        return index

    def pack(self, array: Array) -> Array:
        """A copy of an array in this layout, as packed rows."""
        packed: Array = array.reshape(-1, array.shape[-1])[self.row_index]
        return packed

    def shape(self, width: int) -> Shape:
        if self.layout is Layout.PACKED:
            return (self.rows, width)
        return (self.steps, self.size, width) if self.layout is Layout.PADDED else (self.size, self.steps, width)


# The arrays that each pass reads and writes. The cell states exist for LSTM only.
INPUTS = ("x", "w", "hx", "cx", "dy", "dhy", "dcy")
OUTPUTS = {Pass.FORWARD: ("y", "hy", "cy"), Pass.BACKWARD_DATA: ("dx", "dhx", "dcx"), Pass.BACKWARD_WEIGHTS: ("dw",)}


@dataclass(frozen=True)
class Problem:
    """A network, a batch and the passes to run: what one driver command says."""

    network: Network
    batch: Batch
    sequence_api: bool = False  # MIOpen's sequence-tensor calls (`rnn_seq`), not its per-step ones (`rnn`)
    inference: bool = False
    passes: Pass = Pass.ALL
    algorithm: int = 0  # miopenRNNAlgo_t; the other back ends choose their own
    dropout_seed: int = 0

    def __post_init__(self) -> None:
        passes = Pass(checked_int("passes", self.passes, 1, 7))
        if self.inference and passes not in (Pass.FORWARD, Pass.ALL):
            raise ValueError(f"inference (-c 1) has no backward pass, so it cannot go with -F {int(passes)}")
        object.__setattr__(self, "passes", Pass.FORWARD if self.inference else passes)
        checked_int("algorithm", self.algorithm, 0, 2)
        seed = checked_int("the dropout seed", self.dropout_seed, 0, 2**64 - 1)
        object.__setattr__(self, "dropout_seed", seed if self.network.dropout else 0)
        batch = self.batch
        per_step = batch.is_sorted and batch.runs[0][0] == batch.steps and batch.runs[-1][0] > 0
        if not self.sequence_api and (batch.layout is Layout.BATCH_FIRST or not per_step):
            raise ValueError("only the sequence API takes batch-first data, unsorted lengths or empty steps")

    def with_dropout_seed(self, seed: int) -> Problem:
        return self if seed == self.dropout_seed else replace(self, dropout_seed=seed)

    @property
    def needed_passes(self) -> tuple[Pass, ...]:
        """The passes asked for, and those they depend on, in order."""
        return tuple(step for step in PASS_NAMES if step <= self.passes)

    @property
    def drops(self) -> bool:
        """Whether dropout acts: it does so in training, between layers."""
        return self.network.dropout > 0 and self.network.num_layers > 1 and not self.inference

    @property
    def flops(self) -> int:
        """The work of one pass."""
        return 2 * self.batch.rows * self.network.matrix_weights

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        """The shape of every array that this network and batch have, by name."""
        net = self.network
        state = (net.num_layers * net.directions, self.batch.size, net.hidden_size)
        shapes = {
            "x": self.batch.shape(net.input_size),
            "w": (net.weight_count,),
            "y": self.batch.shape(net.output_size),
        }
        shapes |= dict.fromkeys(("hx", "hy", "cx", "cy") if net.mode == "lstm" else ("hx", "hy"), state)
        return shapes | {f"d{name}": shape for name, shape in shapes.items()}

    def outputs(self, step: Pass) -> tuple[str, ...]:
        return tuple(name for name in OUTPUTS[step] if name in self.shapes)
