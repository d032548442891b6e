"""MIOpenDriver's batch norm commands and their flags, as data. This must not import NumPy."""

from pymiopen.ops.syntax import (
    BUFFER_CHECK,
    RUN_FLAGS,
    TUNING_POLICY,
    Flag,
    Subcommand,
    ignored_flag,
    refused_flag,
    typed_subcommands,
)

INPUTS = ("x", "scale", "bias", "running_mean", "running_var", "dy")
DTYPES = typed_subcommands("bnorm", ("float32", "float16", "bfloat16"))
# The log has neither. MIOpenDriver has this epsilon, and a momentum of 1/n in its nth call. Its first call's would hide
# the old running statistics, so this is its tenth's.
EPSILON = 1e-3
MOMENTUM = 0.1

_NOT_FUSED = "fused activations are not supported"
_FLAGS = (
    Flag("n", ("batchsize",), "32", "Number of images."),
    Flag("c", ("in_channels",), "3", "Number of channels."),
    Flag("D", ("in_d",), "0", "Depth. 0 makes it 2-D."),
    Flag("H", ("in_h",), "32", "Height."),
    Flag("W", ("in_w",), "32", "Width."),
    Flag("m", ("mode",), "0", "0 (per activation) has statistics for each value of an image; 1 (spatial) for each "
         "channel, as in PyTorch."),
    Flag("F", ("forw",), "0", "1 is training and 2 inference. 0 is training too, unless -b is 1."),
    Flag("b", ("back",), "0", "1 runs the backward pass instead of a forward one."),
    Flag("s", ("save",), "0", "1 has training save the batch's statistics, and the backward pass take them."),
    Flag("r", ("run",), "0", "1 has training update the running statistics, and inference use them rather than the "
         "batch's own."),
    Flag("L", ("layout",), None, "NCHW or NHWC; in 3-D, NCDHW or NDHWC. Without it, channels come first.", "NAME"),
    Flag("epsilon", ("epsilon",), str(EPSILON), "What is added to the variance. MIOpenDriver lacks this flag.", "X"),
    Flag("momentum", ("momentum",), str(MOMENTUM), "The batch's share in the new running statistics. MIOpenDriver "
         "lacks this flag.", "X"),
    *RUN_FLAGS,
    ignored_flag("P", "printconv", "1", "the command is always printed"),
    ignored_flag("A", "alpha", "1.0", "MIOpenDriver does not use it either", "X"),
    ignored_flag("B", "beta", "0.", "MIOpenDriver does not use it either", "X"),
    BUFFER_CHECK,
    TUNING_POLICY,
    refused_flag("f", "activ_mode", "0", _NOT_FUSED),
    ignored_flag("x", "activ_alpha", "1.0", _NOT_FUSED, "X"),
    ignored_flag("y", "activ_beta", "1.0", _NOT_FUSED, "X"),
)  # fmt: skip


def _help(dtype: str) -> str:
    if dtype == "float32":
        return "Run one float32 batch norm."
    return f"Run one {dtype} batch norm, with float32 parameters."


SUBCOMMANDS = {name: Subcommand(name, _help(dtype), _FLAGS, INPUTS) for name, dtype in DTYPES.items()}
