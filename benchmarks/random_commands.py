"""Random commands of each operation, in every mode. About a third are tiny."""

import random

from pymiopen.ops.catalog import parse

# The most images, channels and rows or columns of a tiny, a small and a larger command.
IMAGE_SIZES = (2, 3, 4), (6, 12, 14), (40, 160, 40)
# The most sequences, steps, units and layers of a tiny, a small and a larger command.
RNN_SIZES = (2, 3, 4, 2), (6, 12, 24, 3), (24, 60, 160, 4)


def size(draw: random.Random, most: int) -> int:
    """Small sizes are as likely as large ones on a logarithmic scale."""
    return int((most + 1) ** draw.random())


def batch_flags(draw: random.Random, is_sequence_api: bool, sequences: int, steps: int) -> str:
    if draw.random() < 0.5:
        return f"-n {sequences} -k {steps}"
    if not is_sequence_api:
        sizes = sorted((draw.randint(1, sequences) for _ in range(steps)), reverse=True)
        return f"-n {','.join(map(str, sizes))} -k {steps} -q {draw.randint(0, 1)}"
    layout = draw.randint(1, 3)
    lengths = [draw.randint(0, steps) for _ in range(sequences)]
    if layout == 1:
        lengths.sort(reverse=True)
    return f"-n {sequences} -k {steps} -K {','.join(map(str, lengths))} -I {layout}"


def rnn(draw: random.Random) -> str:
    sequences, steps, units, layers = draw.choice(RNN_SIZES)
    is_sequence_api = draw.random() < 0.3
    name = ("rnn_seq" if is_sequence_api else "rnn") + draw.choice(["", "fp16", "bfp16"])
    hidden = size(draw, units)
    words = [name, batch_flags(draw, is_sequence_api, size(draw, sequences), size(draw, steps)), f"-H {hidden}"]
    words.append(f"-W {hidden} -p 1" if draw.random() < 0.1 else f"-W {size(draw, units)}")
    words.append(f"-m {draw.choice(['relu', 'tanh', 'lstm', 'gru'])} -l {draw.randint(1, layers)}")
    words.append(f"-b {draw.randint(0, 1)} -r {draw.randint(0, 1)}")
    if draw.random() < 0.15:
        words.append("-c 1")
    elif draw.random() < 0.15:
        words.append(f"-U 1 -P {draw.choice([0.1, 0.5])} -L {draw.randrange(2**31)}")
    return " ".join(words)


def image_shape(draw: random.Random) -> list[int]:
    """N, C, H and W."""
    images, channels, side = draw.choice(IMAGE_SIZES)
    return [size(draw, most) for most in (images, channels, side, side)]


def shape_flags(draw: random.Random) -> str:
    return "-n {} -c {} -H {} -W {}".format(*image_shape(draw))


def conv(draw: random.Random) -> str:
    images, channels, height, width = image_shape(draw)
    groups = draw.choice([1, 1, 1, 2, channels])
    per_group = max(channels // groups, 1)
    words = ["conv" + draw.choice(["", "fp16", "bfp16"] * 3 + ["int8"]), f"-n {images} -H {height} -W {width}"]
    words.append(f"-g {groups} -c {groups * per_group} -k {groups * size(draw, 2 * per_group)}")
    words += [f"-{letter} {draw.choice([1, 2, 3, 3, 3, 5])}" for letter in "yx"]
    words += [f"-{letter} {draw.choice([0, 1, 1, 2])}" for letter in "pq"]
    words += [f"-{letter} {draw.choice([1, 1, 1, 2])}" for letter in "uvlj"]
    words.append(f"-b {draw.randint(0, 1)}")
    if draw.random() < 0.2:
        words.append(f"-m trans -Y {draw.randint(0, 1)}")
    layout = draw.choice(["NCHW", "NHWC"])
    if draw.random() < 0.15:
        words.append(f"--spatial_dim 3 --in_d {size(draw, 6)} --fil_d {size(draw, 3)}")
        layout = layout.replace("H", "DH")
    return " ".join([*words, f"-I {layout} -f {layout} -O {layout}"])


def bnorm(draw: random.Random) -> str:
    training = f"-F 1 -s {draw.randint(0, 1)} -r {draw.randint(0, 1)}"
    call = draw.choice([training, "-F 2 -r 1", f"-F 0 -b 1 -s {draw.randint(0, 1)}"])
    layout = draw.choice(["NCHW", "NHWC"])
    if draw.random() < 0.15:
        layout = f"{layout.replace('H', 'DH')} -D {size(draw, 6)}"
    return f"bnorm{draw.choice(['', 'fp16', 'bfp16'])} {shape_flags(draw)} -m {draw.randint(0, 1)} {call} -L {layout}"


def pool(draw: random.Random) -> str:
    shape, layout = image_shape(draw), draw.choice(["NCHW", "NHWC"])
    if draw.random() < 0.15:
        shape.insert(2, size(draw, 6))
        layout = layout.replace("H", "DH")
    words = [f"pool{draw.choice(['', 'fp16'])} --input {'x'.join(map(str, shape))},{layout}"]
    words += [f"-{letter} {size(draw, 4)}" for letter in "Zyxvu"]
    words += [f"-{letter} {draw.randint(0, 1)}" for letter in "pqM"]
    return " ".join([*words, f"-m {draw.choice(['max', 'avg', 'avg_in'])}"])


def activ(draw: random.Random) -> str:
    parameters = " ".join(f"-{letter} {draw.choice([0.25, 1, 2])}" for letter in "ABG")
    return f"activ{draw.choice(['', 'fp16'])} {shape_flags(draw)} -m {draw.randint(0, 9)} {parameters}"


def softmax(draw: random.Random) -> str:
    kind = f"-a {draw.randint(0, 2)} -m {draw.randint(0, 1)} {draw.choice(['', '', '-A 2 -B 0.5'])}"
    return f"softmax{draw.choice(['', 'fp16'])} {shape_flags(draw)} {kind}"


def ctc(draw: random.Random) -> str:
    sequences, steps, classes, _ = draw.choice(RNN_SIZES)
    lengths = [size(draw, 4 * steps) for _ in range(size(draw, sequences))]
    labels = [size(draw, max(length // 2, 1)) for length in lengths]
    lists = f"-n {len(lengths)} -k {','.join(map(str, lengths))} -l {','.join(map(str, labels))}"
    return f"ctc {lists} -c {size(draw, classes)} -b {draw.randint(0, 1)} -m {draw.randint(0, 1)}"


MAKERS = {maker.__name__: maker for maker in (rnn, conv, bnorm, pool, activ, softmax, ctc)}


def random_command(operation: str, seed: int) -> str:
    """A draw that is invalid, such as a filter larger than its image, is made again."""
    draw = random.Random(seed)
    while True:
        command = MAKERS[operation](draw)
        try:
            parse(command)
        except ValueError:
            continue
        return command
