"""Softmax, on the real library."""

import numpy as np
import pytest

import pymiopen
from helpers import assert_close, random
from pymiopen import DeviceArray, Softmax

pytestmark = pytest.mark.miopen


def on_device(handle, *arrays):
    return [DeviceArray.from_numpy(array, handle.device) for array in arrays]


def plain(x, axes):
    return np.exp(x) / np.exp(x).sum(axes, keepdims=True)


@pytest.mark.parametrize("shape", [(4, 10), (4, 10, 3), (2, 10, 2, 3), (2, 10, 2, 3, 2)])
def test_any_rank(handle, shape):
    """MIOpen itself reads four lengths of any tensor."""
    x, dy = random(0, *shape), random(1, *shape)
    x_array, dy_array, y, dx = on_device(handle, x, dy, np.full_like(x, np.nan), np.full_like(x, np.nan))
    with Softmax(handle, shape) as softmax:
        softmax.forward(x_array, y)
        softmax.backward(y, dy_array, dx)
    expected = plain(x, 1)
    assert_close([y.numpy(), dx.numpy()], [expected, expected * (dy - (expected * dy).sum(1, keepdims=True))])


def test_alpha_and_beta_may_change_between_calls(handle):
    x, expected = random(0, 2, 6, 10), random(1, 2, 6, 10)
    x_array, y = on_device(handle, x, expected)
    softmax = Softmax(handle, x.shape, algorithm="log", mode="instance")
    for alpha, beta in (2, 0.5), (-1, np.float32(3)):
        softmax.forward(x_array, y, alpha, beta)
        expected = alpha * np.log(plain(x, (1, 2))) + beta * expected
        assert_close(y.numpy(), expected)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"shape": (5,)}, ValueError, "a batch size and a number of channels"),
        ({"shape": (2, 0)}, ValueError, "at least 1"),
        ({"shape": (2, 2**15, 2**15)}, ValueError, "2,147,483,647 elements"),
        ({"shape": (2**23, 2)}, ValueError, "8,388,352 images"),
        ({"shape": (2, 2, 2**22), "mode": "instance"}, ValueError, "8,388,607 values together"),
        ({"dtype": "bfloat16"}, TypeError, "float32 or float16"),
        ({"algorithm": 1}, ValueError, "fast, accurate, log"),
        ({"mode": "spatial"}, ValueError, "instance, channel"),
        ({"handle": 7}, TypeError, "must be a Handle"),
    ],
)
def test_bad_settings(handle, arguments, error, message):
    with pytest.raises(error, match=message):
        Softmax(**{"handle": handle, "shape": (2, 3)} | arguments)


def test_bad_arguments_never_reach_the_library(handle):
    softmax = Softmax(handle, (2, 3), "float16")
    good, short, wide = on_device(handle, np.zeros((2, 3), "f2"), np.zeros(5, "f2"), np.zeros((2, 3), "f4"))
    with pytest.raises(ValueError, match="y must have 6 elements"):
        softmax.forward(good, short)
    with pytest.raises(TypeError, match="dy must be float16"):
        softmax.backward(good, wide, good)
    with pytest.raises(TypeError, match="x must be a DeviceArray"):
        softmax.forward(good.numpy(), good)
    with pytest.raises(TypeError, match="alpha must be a number"):
        softmax.forward(good, good, alpha="1")
    with pytest.raises(ValueError, match="beta must be finite in float16"):
        softmax.forward(good, good, beta=1e5)
    softmax.close()
    with pytest.raises(pymiopen.ClosedError):
        softmax.forward(good, good)
