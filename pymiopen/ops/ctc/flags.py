"""MIOpenDriver's CTC command and its flags, as data. This must not import NumPy."""

from pymiopen.ops.syntax import RUN_FLAGS, Flag, Subcommand, ignored_flag

INPUTS = ("x", "labels")

_FLAGS = (
    Flag("n", ("batchsize",), "4", "Number of sequences."),
    Flag("k", ("input_len",), "20", "Time steps of each sequence.", "N,..."),
    Flag("l", ("label_len",), "5", "Labels of each sequence.", "N,..."),
    Flag("c", ("num_class",), "9", "Number of classes, without the blank."),
    Flag("b", ("blank_label_id",), "0", "Which class is the blank."),
    Flag("m", ("apply_softmax_layer",), "1", "1 applies softmax to x first."),
    Flag("a", ("ctcalgo",), "0", "MIOpen's algorithm. It has only 0."),
    Flag("F", ("forw",), "1", "One call gives the loss and its gradient, so this must be 1."),
    *RUN_FLAGS,
    ignored_flag("o", "dump_output", "0", "--save writes the arrays"),
    ignored_flag("v", "verify_path", "1", "there is one reference"),
)

SUBCOMMANDS = {"ctc": Subcommand("ctc", "Run one float32 CTC loss, with its gradient.", _FLAGS, INPUTS)}
