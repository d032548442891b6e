"""The layer that an RNN command belongs to."""

from pymiopen.ops.layers import Layer, LayerFlags

_SEQUENCE_LAYOUTS = {"1": "", "2": "padded", "3": "batch-first"}


def layer(command: str) -> Layer:
    flags = LayerFlags(command)
    flags.drop("-K", "-c", "-F", "-t", "-w", "-U", "-L", "-M")
    batch = int(flags.take("-n").partition(",")[0])  # a list starts with its largest
    dropout = float(flags.take("-P", "0"))
    words = [
        flags.take("-m"),
        f"{flags.take('-W')}->{flags.take('-H')}",
        flags.named("-l", "layers", usual="1"),
        flags.switch("-r", "bidirectional"),
        flags.switch("-b", "bias"),
        flags.switch("-p", "skip-input"),
        f"dropout {dropout:g}" if dropout else "",
        flags.switch("-q", "padded"),
        _SEQUENCE_LAYOUTS[flags.take("-I", "1")],
        flags.named("-a", "algorithm", usual="0"),
        flags.take("--precision", ""),
    ]
    return flags.layer(words, batch=(batch,), steps=flags.sizes("-k"))
