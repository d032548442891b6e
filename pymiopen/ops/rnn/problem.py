"""The immutable, validated values that describe an RNN problem."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from pymiopen.ops.base import PASS_NAMES, BaseProblem, Pass, TensorSpec
from pymiopen.ops.rnn.batch import LARGEST_SIZE as LARGEST_SIZE
from pymiopen.ops.rnn.batch import Batch as Batch
from pymiopen.ops.rnn.batch import Layout as Layout
from pymiopen.ops.rnn.batch import logged_batch
from pymiopen.ops.rnn.flags import INPUTS, PRECISIONS
from pymiopen.support import forks
from pymiopen.support.checks import checked_dtype, checked_int, checked_rate, checked_seed
from pymiopen.support.types import Shape, numpy_dtype

GATES = {"relu": 1, "tanh": 1, "lstm": 4, "gru": 3}
MOST_LAYERS = 4096
OUTPUT_GRADIENTS = ("dy", "dhy", "dcy")  # the inputs that only the backward passes read
# What each pass writes. Only an LSTM has the cell states.
OUTPUTS = {Pass.FORWARD: ("y", "hy", "cy"), Pass.BACKWARD_DATA: ("dx", "dhx", "dcx"), Pass.BACKWARD_WEIGHTS: ("dw",)}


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
    precision: str = "ieee"  # "tf32" allows the products of a float32 network to round their factors to TF32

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
        if self.precision not in PRECISIONS:
            raise ValueError(f"precision must be one of {', '.join(PRECISIONS)}, not {self.precision!r}")
        if self.dtype != "float32":  # TF32 holds every 16-bit value, so the two precisions mean the same
            object.__setattr__(self, "precision", "ieee")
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
        seed = checked_seed(seed, "the dropout seed") if self.network.dropout else 0
        return self if seed == self.dropout_seed else self._with(self.batch, seed)

    def with_logged_sizes(self, size: str, steps: str, lengths: str | None) -> Problem | None:
        """With the values of a logged line's -n, -k and -K. None if MIOpen cannot have logged them."""
        batch = logged_batch(size, steps, lengths, self.batch.layout)
        return self._with(batch, self.dropout_seed) if batch else None

    def _with(self, batch: Batch, dropout_seed: int) -> Problem:
        """Like `replace`, without the checks that these two are known to pass. A log may need it 100,000 times."""
        problem = object.__new__(Problem)
        for name in "network", "sequence_api", "inference", "passes", "algorithm":
            object.__setattr__(problem, name, getattr(self, name))
        object.__setattr__(problem, "batch", batch)
        object.__setattr__(problem, "dropout_seed", dropout_seed)
        return problem

    @property
    def dtype(self) -> str:
        return self.network.dtype

    @property
    def precision(self) -> str:
        return self.network.precision

    def with_precision(self, precision: str) -> Problem:
        return replace(self, network=replace(self.network, precision=precision))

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
