"""Type aliases, and the floating-point types that operations run in."""

import os
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pymiopen.support import forks

Array = NDArray[Any]
Arrays = Mapping[str, Array]  # by tensor name
Shape = tuple[int, ...]
FilePath = str | os.PathLike[str]


class FloatFormat(NamedTuple):
    rounding: float  # the largest relative error of rounding a value to this type
    smallest_normal: float
    largest: float


FLOAT_FORMATS = {
    "float32": FloatFormat(2.0**-24, 2.0**-126, 3.4e38),
    "float16": FloatFormat(2.0**-11, 2.0**-14, 65504),
    "bfloat16": FloatFormat(2.0**-8, 2.0**-126, 3.39e38),
}
DTYPES = tuple(FLOAT_FORMATS)


@cache
@forks.postponed()
def _bfloat16() -> Any:
    import ml_dtypes

    return ml_dtypes.bfloat16


def numpy_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """Like `np.dtype`, but it also knows the name "bfloat16"."""
    if isinstance(dtype, str) and dtype == "bfloat16":
        dtype = _bfloat16()
    return np.dtype(dtype)
