"""The layer that a pooling command belongs to."""

from pymiopen.ops.layers import Layer, LayerFlags, per_axis, size_text

_LARGEST_USUAL_WINDOW = 3  # a window up to this size that covers the image most likely does so by chance


def layer(command: str) -> Layer:
    flags = LayerFlags(command)
    # Whether a canonical command names the output's size and the indices' type depends on the image's size.
    flags.drop("-F", "-t", "--output", "-I")
    lengths, _, layout = flags.take("--input").partition(",")
    batch, channels, *sides = map(int, lengths.split("x"))
    image = tuple(sides)
    window = flags.sizes(*("-Z", "-y", "-x")[-len(image) :])
    padding = flags.sizes(*("-o", "-p", "-q")[-len(image) :])
    stride = flags.sizes(*("-s", "-v", "-u")[-len(image) :])
    if window == image and not any(padding) and max(window) > _LARGEST_USUAL_WINDOW:
        # Global pooling's window changes with the image.
        geometry = ["global 3D" if len(image) == 3 else "global"]
    else:
        geometry = [size_text(window), per_axis("stride", stride, usual=1), per_axis("pad", padding, usual=0)]
    words = [flags.take("-m"), f"{channels} channels", *geometry, layout, flags.switch("-M", "image-indices")]
    return flags.layer(words, batch=(batch,), image=image)
