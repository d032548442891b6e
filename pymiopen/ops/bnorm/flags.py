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

_NOT_FUSED = "fused activations are not supported"
_FLAGS = (
    Flag("n", ("batchsize",), "32", "Number of images."),
    Flag("c", ("in_channels",), "3", "Number of channels."),
    Flag("D", ("in_d",), "0", "Depth. 0 makes it 2-D."),
    Flag("H", ("in_h",), "32", "Height."),
    Flag("W", ("in_w",), "32", "Width."),
    Flag("m", ("mode",), "0", "0 has statistics for each activation; 1 (spatial) for each channel."),
    Flag("F", ("forw",), "1", "The forward pass: 0 none, 1 training, 2 inference."),
    Flag("b", ("back",), "0", "1 runs the backward pass."),
    Flag("s", ("save",), "0", "1 saves the batch's statistics in training, and uses them in the backward pass."),
    Flag("r", ("run",), "0", "1 updates the running statistics in training, and uses them in inference."),
    Flag("L", ("layout",), None, "NCHW or NHWC; in 3-D, NCDHW or NDHWC.", "NAME"),
    *RUN_FLAGS,
    ignored_flag("P", "printconv", "1", "the command is always printed"),
    ignored_flag("A", "alpha", "1.0", "MIOpenDriver does not use it either", "X"),
    ignored_flag("B", "beta", "0.", "MIOpenDriver does not use it either", "X"),
    BUFFER_CHECK,
    TUNING_POLICY,
    refused_flag("f", "activ_mode", "0", _NOT_FUSED),
    ignored_flag("x", "activ_alpha", "1.0", _NOT_FUSED, "X"),
    ignored_flag("y", "activ_beta", "1.0", _NOT_FUSED, "X"),
)

SUBCOMMANDS = {name: Subcommand(name, f"Run one {dtype} batch norm.", _FLAGS, INPUTS) for name, dtype in DTYPES.items()}
