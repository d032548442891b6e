"""Verdicts on data as models have it: dead and faint channels, and gradients that are the same everywhere."""

import numpy as np
import pytest

import pymiopen
from helpers import random

BNORM = "-n 8 -c 8 -H 10 -W 10 -m 1 --epsilon 1e-5"
OTHERS = np.arange(8) != 2


def right_arrays(command, **inputs):
    result = pymiopen.run(f"{command} -i 1", "torch", inputs=inputs)
    assert result.record.status == "ok", result.record.message
    return result.arrays


@pytest.mark.parametrize("suffix", ["", "fp16", "bfp16"])
def test_a_dead_channels_huge_gradient_hides_no_fault_in_the_others(suffix):
    command, x = f"bnorm{suffix} {BNORM} -b 1 -s 1", random(0, 8, 8, 10, 10)
    x[:, 2] = 0
    arrays = right_arrays(command, x=x)
    arrays["dx"][:, OTHERS] = arrays["dx"][:, OTHERS].astype(np.float32) * 0.9
    assert pymiopen.judge(command, arrays).wrong == ["dx"]


def test_a_constant_channels_huge_statistic_hides_no_fault_in_the_others():
    command, x = f"bnorm {BNORM} -s 1", random(0, 8, 8, 10, 10)
    x[:, 2] = 0.25
    arrays = right_arrays(command, x=x)
    arrays["saved_inv_std"][OTHERS] = 0
    assert pymiopen.judge(command, arrays).wrong == ["saved_inv_std"]


@pytest.mark.parametrize(
    ("command", "name", "shape", "faint"),
    [
        ("activfp16 -n 2 -c 8 -H 8 -W 8 -F 1", "x", (2, 8, 8, 8), np.s_[:, 2]),
        ("poolfp16 --input 2x8x8x8 -F 1", "x", (2, 8, 8, 8), np.s_[:, 2]),
        ("convfp16 -n 2 -c 4 -H 8 -W 8 -k 8 -F 1", "w", (8, 4, 3, 3), np.s_[2]),
        ("convbfp16 -n 2 -c 4 -H 8 -W 8 -k 8 -F 1", "w", (8, 4, 3, 3), np.s_[2]),
    ],
)
def test_a_faint_channel_is_held_to_its_own_size(command, name, shape, faint):
    values = random(1, *shape)
    values[faint] *= 1e-3
    arrays = right_arrays(command, **{name: values})
    arrays["y"][:, 2] = 0
    record = pymiopen.judge(command, arrays)
    assert record.status == "mismatch"
    assert "channel 2" in record.message


@pytest.mark.parametrize(("suffix", "factor"), [("fp16", 1.002), ("bfp16", 1.016)])
def test_a_float32_sum_is_never_ok_with_more_error_than_rounding_its_terms_gives(suffix, factor):
    command = f"bnorm{suffix} {BNORM} -b 1 -s 1"
    arrays = right_arrays(command)
    x, dy = arrays["x"].astype(np.float64), arrays["dy"].astype(np.float64)
    terms = dy * (x - x.mean((0, 2, 3), keepdims=True))
    rounded = terms.astype(arrays["x"].dtype).astype(np.float64)
    arrays["dscale"][:] = rounded.sum((0, 2, 3)) / np.sqrt(x.var((0, 2, 3)) + 1e-5)
    assert pymiopen.judge(command, arrays).status == "ok"
    arrays["dscale"] *= factor
    assert pymiopen.judge(command, arrays).status != "ok"


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("conv -n 32 -c 1 -k 6 -H 56 -W 56 -y 1 -x 1 -F 4 -b 1", "db"),
        ("bnorm -n 32 -c 6 -H 56 -W 56 -m 1 -b 1", "dbias"),
    ],
)
def test_a_plain_sum_of_equal_gradients_is_no_mismatch(command, name):
    """A mean over the outputs gives such a gradient. Each of its additions rounds the same way."""
    dy = np.full((32, 6, 56, 56), 1 / (32 * 6 * 56 * 56), np.float32)
    arrays = pymiopen.run(f"{command} -i 1 -V 0", "reference", inputs={"dy": dy}).arrays
    one_by_one = np.cumsum(dy[:, 0], dtype=np.float32)[-1]
    assert abs(one_by_one / arrays[name][0] - 1) > 5e-4
    arrays[name][:] = one_by_one
    assert pymiopen.judge(command, arrays).status != "mismatch"
    arrays[name] *= 1.05
    assert pymiopen.judge(command, arrays).wrong == [name]


def test_judging_names_outputs_that_the_command_does_not_compute():
    command = "conv -n 1 -c 1 -k 2 -H 4 -W 4"
    arrays = right_arrays(command)
    with pytest.warns(RuntimeWarning, match="this command does not compute them: dx dw"):
        assert pymiopen.judge(f"{command} -F 1", arrays).status == "ok"


@pytest.mark.filterwarnings("error")
def test_saved_statistics_that_a_backward_call_takes_are_not_called_unjudged():
    command = "bnorm -n 4 -c 2 -H 4 -W 4 -m 1 -b 1 -s 1"
    assert pymiopen.judge(command, right_arrays(command)).status == "ok"
