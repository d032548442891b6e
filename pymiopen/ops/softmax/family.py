"""The layer that a softmax command belongs to."""

from pymiopen.ops.layers import Layer, LayerFlags
from pymiopen.ops.softmax.problem import ALGORITHMS, MODES


def layer(command: str) -> Layer:
    flags = LayerFlags(command)
    flags.drop("-F")
    words = [
        ALGORITHMS[int(flags.take("-a"))],
        f"{flags.take('-c')} channels",
        "per-instance" if MODES[int(flags.take("-m"))] == "instance" else "",
        flags.named("-A", "alpha", usual="1.000000"),
        flags.named("-B", "beta", usual="0.000000"),
    ]
    return flags.layer(words, batch=flags.sizes("-n"), image=flags.sizes("-H", "-W"))
