"""The immutable, validated values that describe an RNN problem."""

from __future__ import annotations

import enum
import itertools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from pymiopen.ops.base import PASS_NAMES, BaseProblem, Pass, TensorSpec
from pymiopen.ops.rnn.flags import INPUTS
from pymiopen.support import forks
from pymiopen.support.checks import checked_dtype, checked_int, checked_ints, checked_rate, checked_seed
from pymiopen.support.types import Array, Shape, numpy_dtype

GATES = {"relu": 1, "tanh": 1, "lstm": 4, "gru": 3}
LARGEST_SIZE = 2**24  # of a width, a batch or a number of steps
MOST_LAYERS = 4096
OUTPUT_GRADIENTS = ("dy", "dhy", "dcy")  # the inputs that only the backward passes read
# What each pass writes. Only an LSTM has the cell states.
OUTPUTS = {Pass.FORWARD: ("y", "hy", "cy"), Pass.BACKWARD_DATA: ("dx", "dhx", "dcx"), Pass.BACKWARD_WEIGHTS: ("dw",)}


class Layout(enum.IntEnum):
    """How `x` and `y` lie in memory. The values are those of the `-I` flag."""

    PACKED = 1  # [rows, width]: step after step, without padding
    PADDED = 2  # [steps, batch, width]
    BATCH_FIRST = 3  # [batch, steps, width]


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

    @forks.cached_property
    def numpy_dtype(self) -> np.dtype[Any]:
        return numpy_dtype(self.dtype)

    def input_columns(self, layer: int) -> int:
        """The width of a layer's input matrices; 0 where skip input drops them."""
        if layer > 0:
            return self.output_size
        return 0 if self.skip_input else self.input_size

    @property
    def matrix_weights(self) -> int:
        input_columns = self.input_columns(0) + (self.num_layers - 1) * self.output_size
        recurrent_columns = self.num_layers * self.hidden_size
        return self.gates * self.output_size * (input_columns + recurrent_columns)

    @property
    def weight_count(self) -> int:
        biases = 2 * self.num_layers * self.gates * self.output_size if self.bias else 0
        return self.matrix_weights + biases


@lru_cache(2**14)
def _run(length: int, count: int) -> tuple[int, int]:
    """A log's batches have millions of runs, but few that differ. Equal ones share a tuple."""
    return length, count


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
        checked_ints("a sequence's length", [length for length, _ in self.runs], 0, self.steps)
        checked_int("the batch size", self.size, 1, LARGEST_SIZE)
        if self.layout is Layout.PACKED and not self.is_sorted:
            raise ValueError("the packed layout needs lengths that never rise; sort them, or use a padded layout")

    @classmethod
    def uniform(cls, size: int, steps: int, layout: Layout = Layout.PACKED) -> Batch:
        return cls(((steps, checked_int("the batch size", size)),), steps, layout)

    @classmethod
    def from_lengths(cls, lengths: Iterable[int], steps: int, layout: Layout = Layout.PACKED) -> Batch:
        """From the length of each sequence."""
        values = checked_ints("a sequence's length", lengths, 0)
        return cls(tuple([_run(length, len(list(run))) for length, run in itertools.groupby(values)]), steps, layout)

    @classmethod
    def from_batch_sizes(cls, sizes: Sequence[int], steps: int, layout: Layout = Layout.PACKED) -> Batch:
        """From the batch size of each step. The last one holds for the steps that `sizes` does not reach."""
        sizes = checked_ints("the batch size", sizes)
        if not 0 < len(sizes) <= steps:
            raise ValueError(f"{len(sizes)} batch sizes do not describe {steps} steps")
        runs = []
        for step in itertools.compress(itertools.count(1), map(operator.ne, sizes, sizes[1:])):
            before, after = sizes[step - 1], sizes[step]
            if after > before:
                raise ValueError(f"batch sizes must never rise, but {before} is followed by {after}")
            runs.append(_run(step, before - after))
        return cls((_run(steps, sizes[-1]), *reversed(runs)), steps, layout)

    @forks.cached_property
    def size(self) -> int:
        return sum(count for _, count in self.runs)

    @forks.cached_property
    def rows(self) -> int:
        """The steps of all sequences together, padding not counted."""
        return sum(length * count for length, count in self.runs)

    @property
    def longest(self) -> int:
        return max(length for length, _ in self.runs)

    @forks.cached_property
    def is_sorted(self) -> bool:
        """Whether the lengths never rise."""
        return all(before >= after for (before, _), (after, _) in itertools.pairwise(self.runs))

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
        ending = np.zeros(self.steps + 1, np.int64)  # how many sequences have each length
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
        return self.padded_row(step, self.order[rank])

    def padded_row(self, step: Array, sequence: Array) -> Array:
        """Where those steps of those sequences are in a padded array, seen as `[-1, width]`."""
        step_stride, sequence_stride = (self.size, 1) if self.layout is Layout.PADDED else (1, self.steps)
        index: Array = step * step_stride + sequence * sequence_stride
        return index

    @property
    def is_padding(self) -> Array:
        """For each row of this layout's array, whether it belongs to no sequence."""
        if self.layout is Layout.PACKED:
            return np.zeros(self.rows, bool)
        by_step: Array = np.arange(self.steps)[:, None] >= self.lengths
        return by_step if self.layout is Layout.PADDED else by_step.T

    def pack(self, array: Array) -> Array:
        """A copy of an array in this layout, as packed rows."""
        packed: Array = array.reshape(-1, array.shape[-1])[self.row_index]
        return packed

    def shape(self, width: int) -> Shape:
        if self.layout is Layout.PACKED:
            return (self.rows, width)
        if self.layout is Layout.PADDED:
            return (self.steps, self.size, width)
        return (self.size, self.steps, width)


def _suits_per_step_calls(batch: Batch) -> bool:
    if batch.layout is Layout.BATCH_FIRST or not batch.is_sorted:
        return False
    (longest, _), (shortest, _) = batch.runs[0], batch.runs[-1]
    return longest == batch.steps and shortest > 0


@dataclass(frozen=True)
class Problem(BaseProblem):
    """A network, a batch and the passes to run: what one driver command says."""

    operation: ClassVar[str] = "rnn"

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
        seed = checked_seed(self.dropout_seed, "the dropout seed")
        object.__setattr__(self, "dropout_seed", seed if self.network.dropout else 0)
        if not self.sequence_api and not _suits_per_step_calls(self.batch):
            raise ValueError("only the sequence API takes batch-first data, unsorted lengths or empty steps")

    def with_dropout_seed(self, seed: int) -> Problem:
        return self if seed == self.dropout_seed else replace(self, dropout_seed=seed)

    @property
    def dtype(self) -> str:
        return self.network.dtype

    def depends_on(self, step: Pass) -> Pass:
        """Each pass needs all those before it."""
        return Pass(sum(earlier for earlier in PASS_NAMES if earlier <= step))

    @property
    def drops(self) -> bool:
        """Whether dropout acts: it does so in training, between layers."""
        return self.network.dropout > 0 and self.network.num_layers > 1 and not self.inference

    @property
    def flops(self) -> int:
        """The work of one pass."""
        return 2 * self.batch.rows * self.network.matrix_weights

    def flops_of(self, step: Pass) -> int:
        return self.flops

    @forks.cached_property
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

    @forks.cached_property
    def tensors(self) -> dict[str, TensorSpec]:
        writers: dict[str, Pass | None] = dict.fromkeys(INPUTS)
        for step, names in OUTPUTS.items():
            writers |= dict.fromkeys(names, step)
        dtype = self.network.numpy_dtype
        tensors = {}
        for name, writer in writers.items():
            if name in self.shapes:
                reader = Pass.BACKWARD_DATA if name in OUTPUT_GRADIENTS else Pass.FORWARD
                tensors[name] = TensorSpec(self.shapes[name], dtype, writer, reader)
        return tensors
