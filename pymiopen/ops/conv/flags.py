"""MIOpenDriver's convolution commands and their flags, as data. This must not import NumPy."""

from pymiopen.ops.syntax import (
    BUFFER_CHECK,
    NO_FILES,
    RUN_FLAGS,
    TUNING_POLICY,
    Flag,
    Subcommand,
    ignored_flag,
    refused_flag,
    typed_subcommands,
)

INPUTS = ("x", "w", "b", "dy")
DTYPES = typed_subcommands("conv", ("float32", "float16", "bfloat16", "int8"))

_NO_VECTORS = "vectorised layouts are not supported"
_NO_CASTS = "tensors have the type in the command's name"
_FLAGS = (
    Flag("n", ("batchsize",), "100", "Number of images."),
    Flag("c", ("in_channels",), "3", "Channels of x."),
    Flag("H", ("in_h",), "32", "Height of x."),
    Flag("W", ("in_w",), "32", "Width of x."),
    Flag("k", ("out_channels",), "32", "Channels of y, over all groups."),
    Flag("y", ("fil_h",), "3", "Height of the filter."),
    Flag("x", ("fil_w",), "3", "Width of the filter."),
    Flag("p", ("pad_h",), "0", "Zeros added above and below."),
    Flag("q", ("pad_w",), "0", "Zeros added left and right."),
    Flag("u", ("conv_stride_h",), "1", "Vertical stride."),
    Flag("v", ("conv_stride_w",), "1", "Horizontal stride."),
    Flag("l", ("dilation_h",), "1", "Vertical dilation."),
    Flag("j", ("dilation_w",), "1", "Horizontal dilation."),
    Flag("g", ("group_count",), "1", "Number of groups. As many as -c makes it depthwise."),
    Flag("m", ("mode",), "conv", "conv, or trans for a transposed convolution.", "MODE"),
    Flag("b", ("bias",), "0", "1 adds a bias to y, and computes its gradient with the weights'."),
    Flag("F", ("forw",), "0", "Passes to time, as a sum: 1 forward, 2 backward data, 4 backward weights. 0 is all."),
    Flag("z", ("pad_mode",), "default", "default takes the padding given; valid has none; same adds half of what "
         "would keep the size, rounded down.", "MODE"),
    Flag("Y", ("trans_output_pad_h",), "0", "Extra rows of a transposed convolution's y."),
    Flag("X", ("trans_output_pad_w",), "0", "Extra columns of a transposed convolution's y."),
    Flag("I", ("in_layout",), None, "Layout of x: NCHW or NHWC; in 3-D, NCDHW or NDHWC. All share one.", "NAME"),
    Flag("f", ("fil_layout",), None, "Layout of w.", "NAME"),
    Flag("O", ("out_layout",), None, "Layout of y.", "NAME"),
    Flag("_", ("spatial_dim",), "2", "3 makes it 3-D. The flags for depth count only then."),
    Flag("!", ("in_d",), "32", "Depth of x."),
    Flag("@", ("fil_d",), "3", "Depth of the filter."),
    Flag("$", ("pad_d",), "0", "Zeros added in front and behind."),
    Flag("#", ("conv_stride_d",), "1", "Stride in depth."),
    Flag("^", ("dilation_d",), "1", "Dilation in depth."),
    Flag("%", ("trans_output_pad_d",), "0", "Extra depth of a transposed convolution's y."),
    Flag("S", ("solution",), "-1", "MIOpen's solver, by name or number. 0 is the first that immediate mode offers; "
         "-1 lets Find choose.", "SOLVER"),
    Flag("s", ("search",), "0", "1 has Find tune the kernels, and keep the result in your own MIOpen databases."),
    *RUN_FLAGS,
    ignored_flag("P", "printconv", "1", "the command is always printed"),
    ignored_flag("o", "dump_output", "0", "--save writes the arrays"),
    ignored_flag("C", "verification_cache", None, "the right answer is computed each time", "DIR"),
    ignored_flag("G", "gpualloc", "0", "the data is always made on the host"),
    ignored_flag("N", "init_output_nan", "0", "outputs always start as NaN"),
    ignored_flag("r", "pad_val", "0", "MIOpen always pads with zeros"),
    BUFFER_CHECK,
    TUNING_POLICY,
    refused_flag("d", "in_data", None, NO_FILES, "FILE"),
    refused_flag("e", "weights", None, NO_FILES, "FILE"),
    refused_flag("a", "in_bias", None, NO_FILES, "FILE"),
    refused_flag("D", "dout_data", None, NO_FILES, "FILE"),
    refused_flag("Z", "tensor_vect", "0", _NO_VECTORS),
    refused_flag("L", "vector_length", "1", _NO_VECTORS),
    refused_flag("U", "in_cast_type", "-1", _NO_CASTS, "TYPE"),
    refused_flag("R", "wei_cast_type", "-1", _NO_CASTS, "TYPE"),
    refused_flag("T", "out_cast_type", "-1", _NO_CASTS, "TYPE"),
)  # fmt: skip


def _help(dtype: str) -> str:
    if dtype == "int8":
        return "Run one int8 convolution: forward only, with an int32 result. It refuses -b 1 and -m trans."
    return f"Run one {dtype} convolution."


SUBCOMMANDS = {name: Subcommand(name, _help(dtype), _FLAGS, INPUTS) for name, dtype in DTYPES.items()}
