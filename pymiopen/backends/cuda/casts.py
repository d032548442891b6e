"""Converting arrays between fp32 and a 16-bit type: launching the kernels of casts.cu."""

import itertools
from collections.abc import Sequence

from pymiopen.backends.cuda.launch import Kernel, Source
from pymiopen.backends.cuda.tiling import NUMBERS, ceil_div
from pymiopen.backends.cuda.tools import Tools
from pymiopen.backends.direct import Cast

# As in casts.cu.
_MOST_CASTS = 64
_GROUP = 4

_THREADS = 256
_MOST_BLOCKS = 512  # for each array. A short array's spare blocks end at once, but they still have to be started.


def cast_source(dtype: str) -> Source:
    return "casts.cu", {"NUMBER": NUMBERS[dtype], "TF32": 0}


def _queue(kernel: Kernel, stream: int, casts: Sequence[Cast]) -> None:
    for first in range(0, len(casts), _MOST_CASTS):
        some = casts[first : first + _MOST_CASTS]
        longest = max([count for _, _, count in some])
        blocks = min(ceil_div(longest, _GROUP * _THREADS), _MOST_BLOCKS)
        kernel(stream, (blocks, len(some), 1), *itertools.chain.from_iterable(some))


class Caster:
    """Each method queues its work on a stream. Hold the lock of `tools`."""

    def __init__(self, tools: Tools, dtype: str) -> None:
        self._narrow = tools.kernels.kernel(cast_source(dtype), "narrow_arrays", _THREADS)
        self._widen = tools.kernels.kernel(cast_source(dtype), "widen_arrays", _THREADS)

    def narrow(self, stream: int, casts: Sequence[Cast]) -> None:
        _queue(self._narrow, stream, casts)

    def widen(self, stream: int, casts: Sequence[Cast]) -> None:
        _queue(self._widen, stream, casts)
