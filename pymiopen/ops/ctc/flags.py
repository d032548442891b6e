"""MIOpenDriver's CTC command and its flags, as data. This must not import NumPy."""

from pymiopen.ops.syntax import RUN_FLAGS, Flag, Subcommand, ignored_flag

INPUTS = ("x", "labels")

_FLAGS = (
    Flag("n", ("batchsize",), "4", "Number of sequences."),
    Flag("k", ("input_len",), "20", "Time steps of each sequence. The last value stands for the rest.", "N,..."),
    Flag("l", ("label_len",), "5", "How many labels each sequence has. The last value stands for the rest.", "N,..."),
    Flag("c", ("num_class",), "9", "Number of classes, without the blank."),
    Flag("b", ("blank_label_id",), "0", "Which class is the blank, from 0 to -c."),
    Flag("m", ("apply_softmax_layer",), "1", "1 applies softmax to x. With 0, x holds log probabilities, and dx is "
         "the gradient with respect to the probabilities."),
    Flag("F", ("forw",), "1", "0 or 1, which are the same: one call gives the loss and its gradient."),
    *RUN_FLAGS,
    ignored_flag("a", "ctcalgo", "0", "MIOpen has only one algorithm"),
    ignored_flag("o", "dump_output", "0", "--save writes the arrays"),
    ignored_flag("v", "verify_path", "1", "there is one reference"),
)  # fmt: skip

SUBCOMMANDS = {"ctc": Subcommand("ctc", "Run one float32 CTC loss, with its gradient.", _FLAGS, INPUTS)}
