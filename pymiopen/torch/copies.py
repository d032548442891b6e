"""Under autocast, a direct pass works on 16-bit copies of its fp32 inputs, which all lie in one flat tensor.

A `Tensor.to` for each input would cost a launch, an allocation and an autograd node, and take longer than a small pass.
`inputs` are as in direct.py.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pymiopen.backends.base import aligned
from pymiopen.backends.direct import Cast
from pymiopen.support import forks

_VALUE_BYTES = 2
_CACHED_LAYOUTS = 256


class _Place(NamedTuple):
    input_index: int
    offset: int  # in bytes
    length: int


class CopyLayout:
    """Where the copies lie, or their gradients. `shapes` has each input's shape, or None if that input has no copy."""

    def __init__(self, shapes: Sequence[torch.Size | None]) -> None:
        self.shapes: list[Any] = [None if shape is None else tuple(shape) for shape in shapes]
        self._places = []
        offset = 0
        for index, shape in enumerate(shapes):
            if shape is not None:
                length = math.prod(shape)
                self._places.append(_Place(index, offset, length))
                offset += aligned(length * _VALUE_BYTES)
        self.length = offset // _VALUE_BYTES  # of the flat tensor

    @forks.cached_property
    def _strides(self) -> list[list[int]]:
        """Of each copy."""
        shapes = [self.shapes[place.input_index] for place in self._places]
        return [[math.prod(shape[axis + 1 :]) for axis in range(len(shape))] for shape in shapes]

    def views(self, flat: Tensor) -> list[Tensor | None]:
        """Each input's copy, or None."""
        views: list[Tensor | None] = [None] * len(self.shapes)
        flat = flat.contiguous()
        start = flat.storage_offset()
        for (index, offset, _), strides in zip(self._places, self._strides, strict=True):
            views[index] = flat.as_strided(self.shapes[index], strides, start + offset // _VALUE_BYTES)
        return views

    def locate(self, flat: Tensor, addresses: list[int]) -> None:
        """Put the address of each copy in its input's place."""
        base = flat.data_ptr()
        for index, offset, _ in self._places:
            addresses[index] = base + offset

    def redirect(self, flat: Tensor, addresses: list[int]) -> list[Cast]:
        """Replace the address of each fp32 array by that of its copy, and return the casts between the two."""
        base = flat.data_ptr()
        casts = []
        for index, offset, length in self._places:
            if original := addresses[index]:
                addresses[index] = copy = base + offset
                casts.append((original, copy, length))
        return casts


class Copies(NamedTuple):
    layout: CopyLayout
    flat: Tensor


_cached_layout = lru_cache(_CACHED_LAYOUTS)(CopyLayout)


def layout_for(inputs: Sequence[Tensor | None]) -> CopyLayout:
    """With a copy of each fp32 input."""
    wide = torch.float32
    return _cached_layout(tuple([None if each is None or each.dtype is not wide else each.shape for each in inputs]))
