"""The layer that a convolution command belongs to."""

from pymiopen.ops.conv.flags import SUBCOMMANDS
from pymiopen.ops.layers import Layer, LayerFlags, per_axis, size_text
from pymiopen.support.types import Shape

_LABELS = SUBCOMMANDS["conv"].labels


def layer(command: str) -> Layer:
    flags = LayerFlags(command)
    flags.drop("-F", "-t", "--fil_layout", "--out_layout")
    dimensions = int(flags.take("--spatial_dim", "2"))

    def axes(letters: str) -> Shape:
        """The letters are those for depth, height and width."""
        return flags.sizes(*[_LABELS[letter] for letter in letters[-dimensions:]])

    words = [
        "transposed" if flags.take("-m") == "trans" else "",
        f"{flags.take('-c')}->{flags.take('-k')}",
        size_text(axes("@yx")),
        per_axis("stride", axes("#uv"), usual=1),
        per_axis("pad", axes("$pq"), usual=0),
        per_axis("dilation", axes("^lj"), usual=1),
        per_axis("output-pad", axes("%YX"), usual=0) if _LABELS["X"] in flags else "",
        flags.named("-g", "groups", usual="1"),
        flags.switch("-b", "bias"),
        flags.take("--in_layout", ""),
    ]
    return flags.layer(words, batch=flags.sizes("-n"), image=axes("!HW"))
