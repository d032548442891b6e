"""MIOpenDriver's activation commands and their flags, as data. This must not import NumPy."""

from pymiopen.ops.syntax import RUN_FLAGS, SHAPE_FLAGS, Flag, Subcommand, typed_subcommands

INPUTS = ("x", "dy")
DTYPES = typed_subcommands("activ", ("float32", "float16"))

_FLAGS = (
    *SHAPE_FLAGS,
    Flag("m", ("mode",), "3", "The function: 0 x itself, 1 sigmoid, 2 B * tanh(A * x), 3 ReLU, 4 softplus, 5 abs, "
         "6 (A + B * x) ^ G, 7 ReLU clipped at A, 8 leaky ReLU with slope A, 9 ELU with scale A, "
         "10 x clamped from A to B."),
    Flag("A", ("alpha",), "1", "A, in modes 2 and 6 to 10.", "X"),
    Flag("B", ("beta",), "1", "B, in modes 2, 6 and 10.", "X"),
    Flag("G", ("gamma",), "1", "G, in mode 6.", "X"),
    Flag("F", ("forw",), "0", "Passes to time: 1 forward, 2 backward, 0 both."),
    *RUN_FLAGS,
)  # fmt: skip

SUBCOMMANDS = {name: Subcommand(name, f"Run one {dtype} activation.", _FLAGS, INPUTS) for name, dtype in DTYPES.items()}
