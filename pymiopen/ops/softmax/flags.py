"""MIOpenDriver's softmax commands and their flags, as data. This must not import NumPy."""

from pymiopen.ops.syntax import RUN_FLAGS, SHAPE_FLAGS, Flag, Subcommand, typed_subcommands

INPUTS = ("x", "dy", "y_before", "dx_before")
DTYPES = typed_subcommands("softmax", ("float32", "float16"))

_FLAGS = (
    *SHAPE_FLAGS,
    Flag("a", ("algorithm",), "1", "0 is fast, and can overflow; 1 subtracts the maximum first; 2 is log softmax."),
    Flag("m", ("mode",), "1", "0 normalises each whole image; 1 the channels of each pixel."),
    Flag("A", ("alpha",), "1.0", "Factor of each pass's result.", "X"),
    Flag("B", ("beta",), "0.0", "Factor of the output's earlier values, which are added to the result.", "X"),
    Flag("F", ("forw",), "0", "Passes to time: 1 forward, 2 backward, 0 or 3 both."),
    *RUN_FLAGS,
)

SUBCOMMANDS = {name: Subcommand(name, f"Run one {dtype} softmax.", _FLAGS, INPUTS) for name, dtype in DTYPES.items()}
