"""MIOpenDriver's operations and flags, as data. `--help` needs no more than this."""

from typing import NamedTuple

SUFFIXES = {"float32": "", "float16": "fp16", "bfloat16": "bfp16"}
# name -> (whether it uses the sequence API, data type)
OPERATIONS = {
    f"{base}{suffix}": (base == "rnn_seq", dtype) for base in ("rnn", "rnn_seq") for dtype, suffix in SUFFIXES.items()
}


class Flag(NamedTuple):
    letter: str
    names: tuple[str, ...]  # where MIOpenDriver's two operations spell it differently, both take both
    default: str | None
    help: str


_COMMON = (
    Flag("W", ("in_h", "in_vec"), "32", "Input size: the width of x."),
    Flag("H", ("hid_h",), "32", "Hidden size."),
    Flag("l", ("num_layer",), "1", "Number of stacked layers."),
    Flag("m", ("mode",), "tanh", "Cell: relu, tanh, lstm or gru."),
    Flag("b", ("bias",), "0", "1 adds biases."),
    Flag("r", ("bidirection",), "0", "1 runs each layer in both directions."),
    Flag("p", ("inputmode",), "0", "1 skips the first layer's input matrices and adds x to each gate; needs W = H."),
    Flag("c", ("fwdtype",), "0", "0 is training; 1 is inference, which has a forward pass only."),
    Flag("F", ("forw",), "0", "Passes to time, as a sum: 1 forward, 2 backward data, 4 backward weights. 0 is all. "
         "The passes they depend on run untimed."),
    Flag("a", ("rnnalgo",), "0", "MIOpen's algorithm: 0 default, 1 fundamental, 2 rounded dynamic (LSTM only). "
         "The other back ends choose their own."),
    Flag("U", ("use_dropout",), "0", "1 turns on dropout between layers, at the rate -P."),
    Flag("P", ("dropout",), "0", "Dropout rate, from 0 to 1."),
    Flag("L", ("seed_low",), "0", "Low 32 bits of the dropout seed."),
    Flag("M", ("seed_high",), "0", "High 32 bits of the dropout seed."),
    Flag("V", ("verify",), "1", "1 compares every output with a float64 reference; 0 does not."),
    Flag("i", ("iter",), None, "Timed calls after the first. Without it, as many as fit a short budget."),
    Flag("o", ("dump_output",), "0", "1 writes MIOpenDriver's dump_*.bin files to the current folder."),
    Flag("t", ("time",), "1", "Accepted because logs carry it. Timing is always on."),
    Flag("w", ("wall",), "0", "Accepted, 0 to 3. Wall time is always reported."),
    Flag("f", ("datatype",), "1", "Ignored, as in MIOpenDriver. The operation's name sets the type."),
)  # fmt: skip
_PER_STEP = (
    Flag("n", ("batchsize", "batch_size"), "4", "Batch size, or one for each step, never rising: 4,3,1. "
         "A short list repeats its last value, and a long one is cut."),
    Flag("k", ("seq_len",), "1", "Number of time steps."),
    Flag("q", ("use_padding",), "0", "0 packs x and y as [rows, width]; 1 pads them to [k, n, width]."),
)  # fmt: skip
_SEQUENCE = (
    Flag("n", ("batch_size", "batchsize"), "4", "Number of sequences."),
    Flag("k", ("seq_len",), "10", "Number of time steps: the most that a sequence can have."),
    Flag("K", ("seq_len_array",), None, "Length of each sequence: 5,2,3. A short list repeats its last value. "
         "Without it, every length is -k."),
    Flag("I", ("io_layout",), "1", "Layout of x and y: 1 packed (lengths never rising), 2 [k, n, width], "
         "3 [n, k, width]."),
)  # fmt: skip
FLAGS = {name: (_SEQUENCE if sequence else _PER_STEP) + _COMMON for name, (sequence, _) in OPERATIONS.items()}
FLAG_LETTERS = {
    name: {spelling: flag.letter for flag in flags for spelling in (f"-{flag.letter}", *(f"--{n}" for n in flag.names))}
    for name, flags in FLAGS.items()
}
