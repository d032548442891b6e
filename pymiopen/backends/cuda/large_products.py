"""Large products in full fp32, on kernels/large_product.cu. cuBLAS would do them without tensor cores."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from pymiopen.backends.cuda.blas import Matrix
from pymiopen.backends.cuda.bulk_tiling import SLICE_BYTES, STAGE_BARRIER_BYTES
from pymiopen.backends.cuda.launch import Kernels, Source
from pymiopen.backends.cuda.tiling import FLOAT_BYTES, NUMBERS, ceil_div

# As in the kernel.
_TILE = 128
_SLICE_VALUES = 32
_THREADS = 512
_STAGES = 3
_STAGE_BYTES = 3 * _TILE * SLICE_BYTES + STAGE_BARRIER_BYTES  # a's slice, b's, and b's corrections
_SHARED_BYTES = _STAGES * _STAGE_BYTES
_SUMMING_THREADS = 256
STRIDE_LIMIT = 2**24

_MOST_PARTS = 64

# Measured on an H200. A rate is what one multiprocessor gets through in a nanosecond.
_LAUNCH_NANOSECONDS = 3000
_TILE_NANOSECONDS = 2200  # to start a tile and to store it
_SLICE_NANOSECONDS = 1150
_SUMMING_RATE = 4  # values of all the parts
_CUBLAS_LAUNCH_NANOSECONDS = 6000
_CUBLAS_RATE = 170  # multiply-adds

# Whether a and b are transposed, in each of a layer's products.
PROJECTION = (False, True)
INPUT_GRADIENT = (False, False)
WEIGHT_GRADIENT = (True, False)


class Division(NamedTuple):
    """How a product is divided among the blocks."""

    tiles: int
    parts: int
    part_depth: int


def large_product_source(transposed: tuple[bool, bool]) -> Source:
    a_transposed, b_transposed = transposed
    orders = {"A_ALONG_DEPTH": int(not a_transposed), "B_ALONG_DEPTH": int(b_transposed)}
    return "large_product.cu", {"NUMBER": NUMBERS["float32"], "TF32": 0, "COLUMNS": _TILE} | orders


@lru_cache(1024)
def best_division(shape: tuple[int, int, int], multiprocessors: int, room_bytes: int) -> Division | None:
    """None if cuBLAS should be faster. The parts' results must fit in `room_bytes`."""
    rows, columns, depth = shape
    tiles = ceil_div(rows, _TILE) * ceil_div(columns, _TILE)
    slices = ceil_div(depth, _SLICE_VALUES)
    most_parts = min(_MOST_PARTS, slices, room_bytes // (FLOAT_BYTES * rows * columns))

    best = None
    best_time = _CUBLAS_LAUNCH_NANOSECONDS + rows * columns * depth / _CUBLAS_RATE / multiprocessors
    for wanted_parts in range(1, max(most_parts, 1) + 1):
        part_slices = ceil_div(slices, wanted_parts)
        parts = ceil_div(slices, part_slices)
        turns = ceil_div(tiles * parts, multiprocessors)
        time: float = _LAUNCH_NANOSECONDS + turns * (_TILE_NANOSECONDS + part_slices * _SLICE_NANOSECONDS)
        if parts > 1:
            time += _LAUNCH_NANOSECONDS + parts * rows * columns / _SUMMING_RATE / multiprocessors
        if time < best_time:
            best = Division(tiles, parts, part_slices * _SLICE_VALUES)
            best_time = time
    return best


def multiply(
    kernels: Kernels,
    stream: int,
    matrices: Sequence[Matrix],
    shape: tuple[int, int, int],
    adds: bool,
    division: Division,
    room: int,
) -> None:
    """Queue c = a b, as `Blas.multiply` does for one set of matrices."""
    a, b, c = matrices
    rows, columns, depth = shape
    tiles, parts, part_depth = division
    source = large_product_source((a.transposed, b.transposed))
    product = kernels.kernel(source, "large_product", _THREADS, _SHARED_BYTES)
    grid = min(tiles * parts, kernels.chip.multiprocessors), 1, 1
    job = a.pointer, a.row_stride, rows, b.pointer, b.row_stride, columns, depth, parts, part_depth
    if parts == 1:
        product(stream, grid, *job, c.pointer, c.row_stride, adds)
        return
    product(stream, grid, *job, room, columns, False)
    sum_parts = kernels.kernel(source, "sum_parts", _SUMMING_THREADS)
    grid = ceil_div(rows * columns, _SUMMING_THREADS), 1, 1
    sum_parts(stream, grid, room, c.pointer, parts, rows, columns, c.row_stride, adds)
