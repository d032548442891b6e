"""The layer that a CTC command belongs to."""

from pymiopen.ops.layers import Layer, LayerFlags


def layer(command: str) -> Layer:
    flags = LayerFlags(command)
    flags.drop("-l")
    words = [
        f"{int(flags.take('-c')) + 1} classes",  # -c does not count the blank
        flags.named("-b", "blank", usual="0"),
        "no-softmax" if flags.take("-m") == "0" else "",
        flags.named("-a", "algorithm", usual="0"),
    ]
    longest = max(map(int, flags.take("-k").split(",")))
    return flags.layer(words, batch=flags.sizes("-n"), steps=(longest,))
