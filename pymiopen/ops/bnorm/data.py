"""Inputs on which a batch norm's faults show.

Plain noise would hide most of them: in a large batch it is normalised already, and dx is then just a multiple of dy.
"""

import math

import numpy as np

from pymiopen.ops.bnorm.problem import BatchNormProblem
from pymiopen.ops.draws import generator, uniform_values
from pymiopen.ops.images import Box, box_shape, boxes
from pymiopen.support.batches import threaded_batches
from pymiopen.support.types import Array

_BOX_VALUES = 1 << 20
# Of a channel of x. They are so small that epsilon's effect on y shows even in bfloat16.
_DEVIATIONS = (0.05, 0.2)
_LARGEST_MEAN = 0.2
_DY_DEVIATION = 0.125  # then dx is about as large as y


def parameter_range(problem: BatchNormProblem, name: str) -> tuple[float, float]:
    if name == "scale":
        return 0.5, 1.5
    if name == "bias":
        return -1, 1
    # Before an update they are small, so that the batch counts as much as they do in spite of the momentum.
    share = 0.1 if problem.updates_running else 1
    if name == "running_mean":
        return -share * _LARGEST_MEAN, share * _LARGEST_MEAN
    return share * _DEVIATIONS[0] ** 2, share * _DEVIATIONS[1] ** 2


def images(problem: BatchNormProblem, name: str, seed: list[int]) -> Array:
    """x or dy. Each channel of x has its own mean and deviation.

    Each channel of each image is noise on a ramp, with its own level and slope. So dy follows x in part, and an image
    that is left out of a sum is missed.
    """
    array = np.empty(problem.shape, problem.tensors[name].dtype)
    planes = array.reshape(problem.batch, problem.channels, -1)
    positions = planes.shape[2]

    def fill(box: Box) -> None:
        batch, channels, pixels = box
        count, width, _ = box_shape(box)
        levels, slopes = uniform_values(generator([*seed, 2, batch.start, channels.start]), (2, count, width, 1))
        ramp = (2 * np.arange(pixels.start, pixels.stop) + 1) / positions - 1
        values = uniform_values(generator([*seed, 3, batch.start, channels.start, pixels.start]), box_shape(box))
        values += levels
        values += slopes * (math.sqrt(3) * ramp).astype(np.float32)  # each of the three has a variance of 1/3
        if name == "x":
            of_channels = generator([*seed, 1, channels.start])
            values *= of_channels.uniform(*_DEVIATIONS, (width, 1)).astype(np.float32)
            values += _LARGEST_MEAN * uniform_values(of_channels, (width, 1))
        else:
            values *= _DY_DEVIATION
        planes[box] = values

    for _ in threaded_batches(fill, boxes(planes.shape, _BOX_VALUES)):
        pass
    return array
