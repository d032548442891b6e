"""CTC's labels, which lie in one array, a sequence after another: checking them and making them up."""

from collections.abc import Sequence

import numpy as np

from pymiopen.ops.ctc.problem import CtcProblem
from pymiopen.ops.draws import generator
from pymiopen.support.types import Array

_SHARE_OF_REPEATS = 0.25


def check_labels(
    labels: Array, label_lengths: Sequence[int], input_lengths: Sequence[int], classes: int, blank: int
) -> None:
    """Raises ValueError unless each sequence's labels are classes, and some path through its steps gives them."""
    if labels.size != sum(label_lengths):
        raise ValueError(f"the label lengths add up to {sum(label_lengths)}, but there are {labels.size} labels")
    owners = np.repeat(np.arange(len(label_lengths)), label_lengths)
    is_bad = (labels < 0) | (labels >= classes) | (labels == blank)
    if is_bad.any():
        first = int(is_bad.argmax())
        why = "the blank" if labels[first] == blank else f"not a class: those are 0 to {classes - 1}"
        raise ValueError(f"labels[{first}], of sequence {owners[first]}, is {labels[first]}, which is {why}")
    is_repeat = (labels[1:] == labels[:-1]) & (owners[1:] == owners[:-1])
    needed = np.bincount(owners[1:][is_repeat], minlength=len(label_lengths)) + label_lengths
    is_short = needed > np.asarray(input_lengths)
    if is_short.any():
        index = int(is_short.argmax())
        raise ValueError(
            f"sequence {index} has {input_lengths[index]} steps, but its {label_lengths[index]} labels need "
            f"{needed[index]}: one each, and one for the blank before each repeat"
        )


def drawn_labels(problem: CtcProblem, seed: list[int]) -> Array:
    """Every sequence that has room for a repeated label gets at least one, since repeats take their own code."""
    random = generator(seed)
    choices = problem.classes - 1
    sequences = []
    for steps, count in zip(problem.input_lengths, problem.label_lengths, strict=True):
        # Each label lies some way round the circle of classes from the one before it. No way at all is a repeat.
        moves = random.integers(1, max(choices, 2), count)
        moves[:1] = random.integers(choices)
        if count > 1:
            repeats = min(max(round(_SHARE_OF_REPEATS * count), 1), steps - count)
            moves[1 + random.choice(count - 1, repeats, replace=False)] = 0
        sequences.append(moves.cumsum() % choices)
    labels = np.concatenate(sequences).astype(np.int32)
    labels[labels >= problem.blank] += 1
    return labels
