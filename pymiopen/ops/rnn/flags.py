"""MIOpenDriver's RNN commands and their flags, as data. `--help` needs only this, so it must not import NumPy."""

from typing import NamedTuple

from pymiopen.ops.syntax import ITERATIONS, TIME, TYPE_SUFFIXES, VERIFY, WALL, Flag, Subcommand

INPUTS = ("x", "w", "hx", "cx", "dy", "dhy", "dcy")
PRECISIONS = ("ieee", "tf32")
SUFFIXES = {dtype: TYPE_SUFFIXES[dtype] for dtype in ("float32", "float16", "bfloat16")}


class Variant(NamedTuple):
    """What a command's name says."""

    sequence_api: bool
    dtype: str

    @property
    def name(self) -> str:
        return ("rnn_seq" if self.sequence_api else "rnn") + SUFFIXES[self.dtype]


# Where MIOpenDriver's `rnn` and `rnn_seq` spell a long flag differently, both take both spellings.
_COMMON = (
    Flag("W", ("in_h", "in_vec"), "32", "Input size: the width of x."),
    Flag("H", ("hid_h",), "32", "Hidden size."),
    Flag("l", ("num_layer",), "1", "Number of stacked layers."),
    Flag("m", ("mode",), "tanh", "Cell: relu, tanh, lstm or gru.", "CELL"),
    Flag("b", ("bias",), "0", "1 adds biases."),
    Flag("r", ("bidirection",), "0", "1 runs each layer in both directions."),
    Flag("p", ("inputmode",), "0", "1 skips the first layer's input matrices and adds x to each gate; needs W = H."),
    Flag("c", ("fwdtype",), "0", "0 is training; 1 is inference, which has a forward pass only."),
    Flag("F", ("forw",), "0", "Passes to time, as a sum: 1 forward, 2 backward data, 4 backward weights. 0 is all. "
         "The passes they depend on run untimed."),
    Flag("a", ("rnnalgo",), "0", "MIOpen's algorithm: 0 default, 1 fundamental, 2 rounded dynamic (LSTM only). "
         "The other back ends choose their own."),
    Flag("U", ("use_dropout",), "0", "1 turns on dropout between layers, at the rate -P."),
    Flag("P", ("dropout",), "0", "Dropout rate, from 0 to 1.", "RATE"),
    Flag("L", ("seed_low",), "0", "Low 32 bits of the dropout seed."),
    Flag("M", ("seed_high",), "0", "High 32 bits of the dropout seed."),
    Flag("precision", ("precision",), "ieee", "ieee is true fp32. tf32 lets a float32 network's matrix products round "
         "their factors to TF32, and verification allows for that. MIOpenDriver has no such flag.", "NAME"),
    VERIFY,
    ITERATIONS,
    Flag("o", ("dump_output",), "0", "1 writes MIOpenDriver's dump_*.bin files to the current folder."),
    TIME,
    WALL,
    Flag("f", ("datatype",), "1", "Ignored, as in MIOpenDriver. The operation's name sets the type."),
)  # fmt: skip
_PER_STEP: tuple[Flag, ...] = (
    Flag("n", ("batchsize", "batch_size"), "4", "Batch size, or one for each step, never rising: 4,3,1. "
         "A short list repeats its last value, and a long one is cut."),
    Flag("k", ("seq_len",), "1", "Number of time steps."),
    Flag("q", ("use_padding",), "0", "0 packs x and y as [rows, width]; 1 pads them to [k, n, width]."),
)  # fmt: skip
_SEQUENCE: tuple[Flag, ...] = (
    Flag("n", ("batch_size", "batchsize"), "4", "Number of sequences."),
    Flag("k", ("seq_len",), "10", "Number of time steps: the most that a sequence can have."),
    Flag("K", ("seq_len_array",), None, "Length of each sequence: 5,2,3. A short list repeats its last value. "
         "Without it, every length is -k.", "N,..."),
    Flag("I", ("io_layout",), "1", "Layout of x and y: 1 packed (lengths never rising), 2 [k, n, width], "
         "3 [n, k, width]."),
)  # fmt: skip


def _subcommand(variant: Variant) -> Subcommand:
    if variant.sequence_api:
        batch, own_flags = "a length for each sequence", _SEQUENCE
    else:
        batch, own_flags = "a batch size for each step", _PER_STEP
    return Subcommand(variant.name, f"Run one {variant.dtype} RNN, with {batch}.", own_flags + _COMMON, INPUTS)


_ALL_VARIANTS = [Variant(sequence_api, dtype) for sequence_api in (False, True) for dtype in SUFFIXES]
VARIANTS = {variant.name: variant for variant in _ALL_VARIANTS}
SUBCOMMANDS = {variant.name: _subcommand(variant) for variant in _ALL_VARIANTS}
