"""The cuda back end's own kernel for large fp32 products, against NumPy in float64."""

import numpy as np
import pytest

from cuda_helpers import hopper_tools, is_on_rig, real_gpu, verified
from helpers import distance, random
from pymiopen import DeviceArray
from pymiopen.backends.cuda import large_products
from pymiopen.backends.cuda.blas import Matrix
from pymiopen.backends.cuda.tiling import ceil_div

pytestmark = pytest.mark.cuda
ORDERS = [large_products.PROJECTION, large_products.INPUT_GRADIENT, large_products.WEIGHT_GRADIENT]
every_order = pytest.mark.parametrize("order", ORDERS, ids=["projection", "input-gradient", "weight-gradient"])


@pytest.fixture(scope="module")
def hopper():
    return hopper_tools()


def large_product(tools, a, b, order, parts=1, before=None, padding=0):
    """a b on our own kernel, added to `before`. Each row in memory follows `padding` NaNs, which must stay unread."""
    (rows, depth), columns = a.shape, b.shape[1]
    c = np.full((rows, columns), np.nan, np.float32) if before is None else before
    arrays, matrices = [], []
    for values, transposed in zip((a, b, c), (*order, False), strict=True):
        stored = np.pad(values.T if transposed else values, ((0, 0), (padding, 0)), constant_values=np.nan)
        arrays.append(DeviceArray.from_numpy(np.ascontiguousarray(stored), tools.device))
        matrices.append(Matrix(arrays[-1].pointer + 4 * padding, stored.shape[1], transposed=transposed))
    room = DeviceArray((parts, rows, columns), np.float32, tools.device)
    division = large_products.Division(
        ceil_div(rows, 128) * ceil_div(columns, 128), parts, 32 * ceil_div(depth, 32 * parts)
    )
    shape = rows, columns, depth
    large_products.multiply(tools.kernels, 0, matrices, shape, before is not None, division, room.pointer)
    result = arrays[-1].numpy()
    assert np.isnan(result[:, :padding]).all()
    return result[:, padding:]


@every_order
@pytest.mark.parametrize(
    ("shape", "parts", "adds", "padding"),
    [
        ((128, 128, 256), 1, False, 0),
        ((1, 1, 1), 1, True, 0),
        ((131, 260, 77), 1, True, 3),
        ((70, 130, 300), 3, False, 4),
        ((200, 9, 100), 2, True, 1),
        ((13 * 128 + 1, 130, 40), 1, False, 0),  # more tiles than the rig has multiprocessors, in two bands
        pytest.param((3000, 1100, 2816), 1, False, 0, marks=real_gpu),
    ],
)
def test_any_shape_and_alignment(hopper, order, shape, parts, adds, padding):
    rows, columns, depth = shape
    a, b, before = random(0, rows, depth), random(1, depth, columns), random(2, rows, columns)
    got = large_product(hopper, a, b, order, parts, before if adds else None, padding)
    assert distance(got, a.astype(np.float64) @ b + (before if adds else 0)) < 1e-6


@real_gpu
def test_a_long_sum_of_one_sign_keeps_its_digits(hopper):
    """Left to the tensor cores, which round towards zero, this sum would be off by 1e-4."""
    a, b = abs(random(0, 64, 50_000)), abs(random(1, 50_000, 64))
    assert distance(large_product(hopper, a, b, large_products.WEIGHT_GRADIENT), a.astype(np.float64) @ b) < 2e-6


@pytest.mark.parametrize(("a_scale", "b_scale"), [(1e-30, 1), (1e37, 1e-30), (1e-16, 1e-16), (1e18, 1e18)])
def test_any_scale(hopper, a_scale, b_scale):
    a, b = random(0, 40, 64) * np.float32(a_scale), random(1, 64, 40) * np.float32(b_scale)
    assert distance(large_product(hopper, a, b, large_products.PROJECTION), a.astype(np.float64) @ b) < 1e-6


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_the_largest_values_infinity_and_nan(hopper, side):
    factors = [random(0, 8, 40) / 8, random(1, 8, 40) / 8]
    factors[1 - side][:2, 0] = 0, 0.5  # infinity times the first is NaN; the second has no rest
    special = [0x7F7FFFFF, 0xFF7FF001, 0x7F800000, 0xFF800000, 0x7F800001, 0xFFFFFFFF]
    factors[side].view(np.uint32)[: len(special), 0] = special
    a, b = factors[0], factors[1].T
    expected = (a.astype(np.float64)[:, :, None] * b).sum(1)
    np.testing.assert_allclose(large_product(hopper, a, b, large_products.PROJECTION), expected, 1e-5, 1e-6)


def test_only_large_ones_leave_cublas():
    assert large_products.best_division((3200, 8192, 2048), 132, 32 << 20).parts == 1
    assert large_products.best_division((512, 128, 100_000), 132, 32 << 20).parts > 16
    assert large_products.best_division((512, 512, 100_000), 132, 4 << 20).parts <= 4
    assert large_products.best_division((16, 512, 128), 132, 32 << 20) is None


def test_a_two_way_stack_is_right_with_them(hopper):
    size = 40 if is_on_rig() else 400
    assert large_products.best_division((size * 12, 768, 256), hopper.kernels.chip.multiprocessors, 1 << 20)
    record = verified(f"rnn -m gru -n {size} -k 12 -W 256 -H 128 -l 2 -r 1 -b 1 -i 1")
    assert max(record.errors.values()) < 3e-6
