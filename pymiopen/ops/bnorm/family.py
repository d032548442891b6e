"""The layer that a batch norm command belongs to."""

from pymiopen.ops.layers import Layer, LayerFlags


def layer(command: str) -> Layer:
    flags = LayerFlags(command)
    # Which statistics a call reads or keeps, and the momentum of those, differ between the passes of one layer.
    flags.drop("--forw", "-b", "-s", "-r", "--momentum")
    is_3d = "-D" in flags
    words = [
        f"{flags.take('-c')} channels",
        "3D" if is_3d else "",
        "per-activation" if flags.take("-m") == "0" else "",
        flags.take("--layout", ""),
    ]
    image = flags.sizes("-D", "-H", "-W") if is_3d else flags.sizes("-H", "-W")
    return flags.layer(words, batch=flags.sizes("-n"), image=image)
