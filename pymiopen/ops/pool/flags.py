"""MIOpenDriver's pooling commands and their flags, as data. This must not import NumPy."""

from pymiopen.ops.syntax import RUN_FLAGS, Flag, Subcommand, typed_subcommands

INPUTS = ("x", "dy")
DTYPES = typed_subcommands("pool", ("float32", "float16"))

_FLAGS = (
    Flag("W", ("input", "in_w"), None, "Shape of x: NxC[xD]xHxW[,LAYOUT or STRIDES]. In the old form, its width.", "SHAPE"),
    Flag("n", ("batchsize",), None, "In the old form: number of images."),
    Flag("c", ("in_channels",), None, "In the old form: number of channels."),
    Flag("H", ("doutput", "in_h"), None, "In the old form: height."),
    Flag("y", ("win_h",), "3", "Height of the window."),
    Flag("x", ("win_w",), "3", "Width of the window."),
    Flag("Z", ("win_d",), "3", "Depth of the window."),
    Flag("p", ("pad_h",), "0", "Padding above and below."),
    Flag("q", ("pad_w",), "0", "Padding left and right."),
    Flag("o", ("pad_d",), "0", "Padding in front and behind."),
    Flag("v", ("pool_stride_h",), "1", "Vertical stride."),
    Flag("u", ("pool_stride_w",), "1", "Horizontal stride."),
    Flag("s", ("pool_stride_d",), "1", "Stride in depth."),
    Flag("m", ("mode",), "max", "max, avg, or avg_in, which counts the padding.", "MODE"),
    Flag("M", ("index_position",), "0", "Max pooling's indices count within 0 the window, 1 the image."),
    Flag("F", ("forw",), "0", "1 is forward only; 0 is forward and backward."),
    *RUN_FLAGS,
)  # fmt: skip

SUBCOMMANDS = {name: Subcommand(name, f"Run one {dtype} pooling.", _FLAGS, INPUTS) for name, dtype in DTYPES.items()}
