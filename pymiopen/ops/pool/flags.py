"""MIOpenDriver's pooling commands and their flags, as data. This must not import NumPy."""

from pymiopen.ops.syntax import NO_FILES, RUN_FLAGS, Flag, Subcommand, ignored_flag, refused_flag, typed_subcommands

INPUTS = ("x", "dy")
DTYPES = typed_subcommands("pool", ("float32", "float16"))

# Before ROCm 5.4 a command gave x's lengths one by one. That is the "old form", and -W, -H and -D serve both.
_FLAGS = (
    Flag("W", ("input", "in_w"), None, "Shape of x, as NxC[xD]xHxW[,LAYOUT or STRIDES]; 100x3x32x32 by default. "
         "In the old form, its width.", "SHAPE"),
    Flag("O", ("output",), None, "Shape of y, if the windows should stop early or reach past the padding.", "SHAPE"),
    Flag("D", ("dinput", "in_d"), None, "Shape of dx, which must be x's. In the old form, the depth.", "SHAPE"),
    Flag("H", ("doutput", "in_h"), None, "Shape of dy, which must be y's. In the old form, the height.", "SHAPE"),
    Flag("n", ("batchsize",), None, "In the old form: number of images."),
    Flag("c", ("in_channels",), None, "In the old form: number of channels."),
    Flag("d", ("spatial_dim",), None, "In the old form: 3 makes it 3-D."),
    Flag("y", ("win_h",), "3", "Height of the window."),
    Flag("x", ("win_w",), "3", "Width of the window."),
    Flag("Z", ("win_d",), "3", "Depth of the window. The flags for depth count only in 3-D."),
    Flag("p", ("pad_h",), "0", "Padding above and below."),
    Flag("q", ("pad_w",), "0", "Padding left and right."),
    Flag("o", ("pad_d",), "0", "Padding in front and behind."),
    Flag("v", ("pool_stride_h",), "1", "Vertical stride."),
    Flag("u", ("pool_stride_w",), "1", "Horizontal stride."),
    Flag("s", ("pool_stride_d",), "1", "Stride in depth."),
    Flag("m", ("mode",), "max", "max; avg, the mean of the inputs in a window; or avg_in, which divides by the whole "
         "window's size.", "MODE"),
    Flag("z", ("pad_mode",), "default", "It sets only y's size: same is x's divided by the stride, rounded up; valid "
         "is what no padding would give.", "MODE"),
    Flag("M", ("index_position",), "0", "Max pooling's indices count within 0 the window, 1 the image. 3-D takes 1."),
    Flag("I", ("index_type",), None, "Their type: miopenIndexUint8, or the same with 16, 32 or 64. By default the "
         "narrowest that will do.", "TYPE"),
    Flag("F", ("forw",), "0", "Passes to time: 1 forward, 2 backward, 0 both."),
    *RUN_FLAGS,
    ignored_flag("P", "print", "1", "the command is always printed"),
    ignored_flag("r", "pad_val", "0", "MIOpen takes no value for the padding"),
    ignored_flag("l", "dump_root", None, "--save writes the arrays", "DIR"),
    refused_flag("j", "in_data", None, NO_FILES, "FILE"),
    refused_flag("k", "out_data", None, NO_FILES, "FILE"),
)  # fmt: skip

SUBCOMMANDS = {name: Subcommand(name, f"Run one {dtype} pooling.", _FLAGS, INPUTS) for name, dtype in DTYPES.items()}
