"""The layer that an activation command belongs to."""

from pymiopen.ops.activ.problem import MODES
from pymiopen.ops.layers import Layer, LayerFlags


def layer(command: str) -> Layer:
    flags = LayerFlags(command)
    flags.drop("--forw")
    words = [
        MODES[int(flags.take("-m"))],
        f"{flags.take('-c')} channels",
        flags.named("-A", "alpha", usual="0"),
        flags.named("-B", "beta", usual="0"),
        flags.named("-G", "gamma", usual="0"),
    ]
    return flags.layer(words, batch=flags.sizes("-n"), image=flags.sizes("-H", "-W"))
