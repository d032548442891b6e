"""MIOpenDriver's activation commands and their flags, as data. This must not import NumPy."""

from pymiopen.ops.syntax import RUN_FLAGS, SHAPE_FLAGS, Flag, Subcommand, typed_subcommands

INPUTS = ("x", "dy")
DTYPES = typed_subcommands("activ", ("float32", "float16"))

_FLAGS = (
    *SHAPE_FLAGS,
    Flag("m", ("mode",), "3", "The function."),
    Flag("A", ("alpha",), "1", "Its first parameter.", "X"),
    Flag("B", ("beta",), "1", "Its second parameter.", "X"),
    Flag("G", ("gamma",), "1", "Its third parameter.", "X"),
    Flag("F", ("forw",), "0", "Passes to time: 1 forward, 2 backward, 0 both."),
    *RUN_FLAGS,
)

SUBCOMMANDS = {name: Subcommand(name, f"Run one {dtype} activation.", _FLAGS, INPUTS) for name, dtype in DTYPES.items()}
