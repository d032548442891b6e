"""What each image adds to a sample of `dw`. In a large batch, one that was left out is too small to show otherwise."""

import math

import numpy as np

from pymiopen.ops.images import Box, box_shape
from pymiopen.ops.pieces import Axis, Place, Terms
from pymiopen.support.types import Array

_FEWEST_IMAGES = 32
_MOST_IMAGES = 4096  # beyond that, the last ones are sampled: they are the likeliest to be lost
_SAMPLE_ROWS = 32
_SAMPLE_COLUMNS = 32


class ImageTerms:
    """The sample is the first rows and columns of `box`, which is a part of `dw` that starts at its first value."""

    def __init__(self, batch: int, box: Box) -> None:
        rows, *columns = box_shape(box)
        self._batch = batch
        self._first_image = max(batch - _MOST_IMAGES, 0)
        self._rows = min(rows, _SAMPLE_ROWS)
        self._columns = min(math.prod(columns), _SAMPLE_COLUMNS)
        self._terms = np.zeros((batch - self._first_image, self._rows * self._columns))

    @staticmethod
    def are_needed(batch: int) -> bool:
        return batch >= _FEWEST_IMAGES

    def terms_of(self, images: slice, narrow: Array, patches: Array) -> Array:
        """Both arrays are [groups, channels, images x positions]. Threads may call this at the same time."""
        count = images.stop - images.start
        rows_a_group = min(narrow.shape[1], self._rows)
        groups = math.ceil(self._rows / rows_a_group)
        left = narrow[:groups, :rows_a_group].reshape(groups, rows_a_group, count, -1)
        right = patches[:groups, : self._columns].reshape(groups, self._columns, count, -1)
        products = left.transpose(2, 0, 1, 3) @ right.transpose(2, 0, 3, 1)  # [images, groups, rows, columns]
        terms: Array = products.reshape(count, -1)[:, : self._terms.shape[1]]
        return terms

    def add(self, images: slice, terms: Array) -> None:
        numbers = np.arange(images.start, images.stop) - self._first_image
        self._terms[numbers[numbers >= 0]] += terms[numbers >= 0]

    def piece(self, total: Array) -> Terms:
        """`total` is the right value of the box."""
        index = (slice(self._rows), slice(self._columns))
        axis = Axis("image", np.arange(self._first_image, self._batch), self._batch)
        return Terms("dw", "dw", _as_matrix(total)[index].ravel(), Place(_as_matrix, index), self._terms, axis)


def _as_matrix(dw: Array) -> Array:
    return dw.reshape(len(dw), -1)
