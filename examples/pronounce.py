"""Pronounce English words with two pretrained GRUs.

    pip download --no-deps g2p-en==2.1.0
    python examples/pronounce.py g2p_en-2.1.0-py3-none-any.whl activationist

The model is that of g2p-en, by Kyubyong Park and Jongseok Kim, under the Apache License 2.0. It is read straight from
the wheel, because importing that package downloads more data. PYMIOPEN_BACKEND chooses where it runs.
"""

import io
import string
import zipfile
from collections.abc import Mapping, Sequence

import click
import numpy as np
from numpy.typing import NDArray

import pymiopen

_VOWELS = "AA AE AH AO AW AY EH ER EY IH IY OW OY UH UW"
_UNSTRESSED = "B CH D DH F G HH JH K L M N NG P R S SH T TH UW V W Y Z ZH"
# The model numbers its letters and sounds in alphabetical order, after a few marks.
UNKNOWN_LETTER, END_OF_WORD, START, STOP = 1, 2, 2, 3
LETTERS = {letter: index for index, letter in enumerate(string.ascii_lowercase, 3)}
SOUNDS = dict(enumerate(sorted([*(v + stress for v in _VOWELS.split() for stress in "012"), *_UNSTRESSED.split()]), 4))
MOST_SOUNDS = 20

Model = Mapping[str, NDArray[np.float32]]


def gru(model: Model, part: str) -> pymiopen.RNN:
    names = {f"{kind}_{side}_l0": f"{part}_{kind[0]}_{side}" for kind in ("weight", "bias") for side in ("ih", "hh")}
    return pymiopen.RNN.from_weights({ours: model[theirs] for ours, theirs in names.items()})


def pronounce(model: Model, words: Sequence[str]) -> list[str]:
    spelt = [[*(LETTERS.get(letter, UNKNOWN_LETTER) for letter in word.lower()), END_OF_WORD] for word in words]
    lengths = list(map(len, spelt))
    padded = [word + [0] * (max(lengths) - len(word)) for word in spelt]
    _, state, _ = gru(model, "enc")(model["enc_emb"][padded], lengths=lengths, batch_first=True)

    # One step a call: each sound is the next input, and the state is carried along.
    decoder, steps = gru(model, "dec"), [np.full(len(words), START)]
    while len(steps) <= MOST_SOUNDS and not np.equal(steps, STOP).any(axis=0).all():
        y, state, _ = decoder(model["dec_emb"][steps[-1]][None], state)
        steps.append((y[0] @ model["fc_w"].T + model["fc_b"]).argmax(axis=1))
    said = ([*sounds, STOP] for sounds in np.transpose(steps[1:]).tolist())
    return [" ".join(SOUNDS.get(sound, "?") for sound in sounds[: sounds.index(STOP)]) for sounds in said]


@click.command(help=__doc__)
@click.argument("wheel", type=click.Path(exists=True, dir_okay=False))
@click.argument("words", nargs=-1, required=True)
def main(wheel: str, words: tuple[str, ...]) -> None:
    try:
        with zipfile.ZipFile(wheel) as archive:
            model = dict(np.load(io.BytesIO(archive.read("g2p_en/checkpoint20.npz"))))
    except (zipfile.BadZipFile, KeyError):
        raise click.BadParameter(f"{wheel} is not the wheel of g2p-en 2.1.0") from None
    for word, sounds in zip(words, pronounce(model, words), strict=True):
        click.echo(f"{word}: {sounds}")


if __name__ == "__main__":
    main()
