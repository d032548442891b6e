"""The arithmetic that a reference computes with: exact, or with the rounding errors that a right back end may make."""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from pymiopen.ops.draws import generator
from pymiopen.support.types import FLOAT_FORMATS, Array

MEMORY = 256 << 20
# A GPU's fast tanh, which cuDNN's persistent algorithms use, is about this far off in fp32.
LEAST_ROUNDING = 2.0**-18
_TF32_BITS = 11  # of the significand
TF32_ROUNDING = 2.0**-_TF32_BITS
_VALUES_IN_CACHE = 1 << 15


class Calculator:
    """Exact arithmetic. A reference takes each input through `load`, and each intermediate result through `round`.

    It sizes its slices, and what it keeps between them, by `memory` in bytes. It reports the flops of each slice to
    `on_work`. Several threads may call it at once, except for `is_positive`, which may draw random numbers.
    """

    is_exact = True

    def __init__(
        self, dtype: DTypeLike = np.float64, memory: int = MEMORY, on_work: Callable[[int], None] = lambda flops: None
    ) -> None:
        self.dtype = np.dtype(dtype)
        self.memory = memory
        self.on_work = on_work

    def load(self, array: Array) -> Array:
        """A new array, in the calculator's type."""
        return self.round(array.astype(self.dtype))

    def round(self, values: Array) -> Array:
        return values

    def round_in_place(self, values: Array) -> None:
        pass

    def factor(self, values: Array) -> Array:
        """The values as a matrix product reads them. It may be the same array."""
        return values

    def tanh(self, z: Array, out: Array | None = None) -> Array:
        result: Array = np.tanh(z, out=out)
        return result

    def sigmoid(self, z: Array, out: Array | None = None) -> Array:
        result: Array = np.multiply(z, 0.5, out=out)
        self.tanh(result, out=result)
        result *= 0.5
        result += 0.5
        return result

    def is_positive(self, z: Array, typical: float | Array) -> Array:
        """For a decision that jumps at zero, as ReLU's derivative does. `typical` is the size of the terms of `z`."""
        return z > 0


class RoundingCalculator(Calculator):
    """It rounds every value to the precision of `data_type`, and flushes subnormal numbers to zero as some GPUs do.

    Each `sample` rounds to a grid of its own, so several of them show the spread of right answers. Random noise would
    not do: equal values get equal errors, and those add up.
    """

    is_exact = False

    def __init__(self, data_type: str, sample: int, memory: int, dtype: DTypeLike = np.float64) -> None:
        super().__init__(dtype, memory)
        self._random = generator(sample)
        self._grid = self._random.uniform(1, 2)
        self._rounding = max(FLOAT_FORMATS[data_type].rounding, LEAST_ROUNDING)
        self._rounding_of_terms = self._rounding
        self._smallest = FLOAT_FORMATS[data_type].smallest_normal
        bits = 24 if self.dtype == np.float32 else 53  # of the significand
        self._splitter = self._rounding * 2.0**bits + 1

    def round(self, values: Array) -> Array:
        if values.size <= _VALUES_IN_CACHE:
            return self._round_at_once(values)
        rounded = np.empty_like(values)
        rows = max(_VALUES_IN_CACHE * len(values) // values.size, 1)
        for start in range(0, len(values), rows):
            rounded[start : start + rows] = self._round_at_once(values[start : start + rows])
        return rounded

    def round_in_place(self, values: Array) -> None:
        values[...] = self.round(values)

    def _round_at_once(self, values: Array) -> Array:
        # Veltkamp's splitting: the two subtractions cancel all but the leading bits.
        scaled = values * self._grid
        spread = scaled * self._splitter
        rounded: Array = (spread - (spread - scaled)) / self._grid
        rounded[abs(rounded) < self._smallest] = 0
        return rounded

    def tanh(self, z: Array, out: Array | None = None) -> Array:
        # The grid does not hold 1 itself, and a gate above 1 would make a state grow without end.
        return self.round(np.tanh(self.round(z))).clip(-1, 1, out=out)

    def sigmoid(self, z: Array, out: Array | None = None) -> Array:
        return self.round(super().sigmoid(z)).clip(0, 1, out=out)

    def is_positive(self, z: Array, typical: float | Array) -> Array:
        """It takes the wrong side of most near-ties, since a back end may do so at any of them."""
        # A sum is off by a few rounding errors. Their number is drawn, so that the samples differ.
        rounding_errors = self._random.uniform(2, 8, z.shape)
        is_tie = abs(z) < rounding_errors * self._rounding_of_terms * typical
        return (z > 0) ^ is_tie


class Tf32Calculator(RoundingCalculator):
    """float32, with the factors of matrix products cut down to TF32.

    The even samples truncate. Those errors all lean towards zero, so they add up over layers and steps, where the
    errors of rounding cancel. The first sample uses TF32's own grid.
    """

    def __init__(self, sample: int, memory: int) -> None:
        super().__init__("float32", sample, memory)
        self._rounding_of_terms = TF32_ROUNDING
        self._to_whole = np.rint if sample % 2 else np.trunc
        self._factor_grid = self._grid if sample else 1.0

    def factor(self, values: Array) -> Array:
        fractions, exponents = np.frexp(values * self._factor_grid)
        fractions *= 2**_TF32_BITS
        self._to_whole(fractions, out=fractions)
        fractions /= 2**_TF32_BITS * self._factor_grid
        shortened: Array = np.ldexp(fractions, exponents, out=fractions)
        return shortened
