"""Right convolutions are ok, and every kind of planted fault is a mismatch that says where it lies."""

from functools import lru_cache

import numpy as np
import pytest

import pymiopen
from helpers import cli

SHAPES = {
    "small": "-n 3 -c 4 -k 6 -H 8 -W 9 -p 1 -q 1",
    "wide": "-n 3 -c 384 -k 48 -H 6 -W 7 -p 1 -q 1",
    "long": "-n 300 -c 8 -k 8 -H 12 -W 12 -p 1 -q 1",
}


@lru_cache(maxsize=2)
def right_arrays(command):
    result = pymiopen.run(f"{command} -i 1", "torch")
    assert result.record.status == "ok", result.record.message
    return result.arrays


@pytest.fixture(scope="module", params=[f"{name}-{shape}" for name in ("", "fp16", "bfp16") for shape in SHAPES])
def command(request):
    suffix, shape = request.param.split("-")
    return f"conv{suffix} {SHAPES[shape]} -b 1"


@pytest.fixture
def arrays(command):
    return {name: array.copy() for name, array in right_arrays(command).items()}


def assert_mismatch(command, arrays, wrong, *phrases):
    record = pymiopen.judge(command, arrays)
    assert (record.status, record.wrong) == ("mismatch", wrong.split()), record.message
    for phrase in phrases:
        assert phrase in record.message


def zero_a_typical_value(plane):
    order = np.argsort(abs(plane.astype(np.float32)), axis=None)
    row, column = np.unravel_index(order[plane.size // 2], plane.shape)
    plane[row, column] = 0
    return f"row {row}, column {column}"


def test_a_typical_element(command, arrays):
    in_y, in_dx, in_dw = (zero_a_typical_value(arrays[name][2, 1]) for name in ("y", "dx", "dw"))
    places = (f"in channel 1, image 2, {in_y};", f"in channel 1, image 2, {in_dx};", f"output channel 2, {in_dw}")
    assert_mismatch(command, arrays, "y dx dw", *places)


def test_a_channel_a_border_and_a_tap(command, arrays):
    arrays["y"][:, 3] = arrays["y"][:, 2]
    arrays["dx"][..., 0] = 0
    arrays["dw"][..., 2, 1] = 0
    assert_mismatch(command, arrays, "y dx dw", "in channel 3;", "in column 0;", "in row 2, column 1")


@pytest.mark.parametrize("name", ["y", "dx", "dw", "db"])
def test_a_wrong_factor(command, arrays, name):
    arrays[name][...] = arrays[name].astype(np.float32) * 1.1
    assert_mismatch(command, arrays, name)


def test_an_input_channel_left_out(command, arrays):
    without = arrays["x"].copy()
    without[:, -1] = 0
    arrays["y"] = pymiopen.run(f"{command} -F 1 -V 0 -i 1", "reference", inputs=arrays | {"x": without}).arrays["y"]
    assert_mismatch(command, arrays, "y")


def test_an_image_left_out_of_dw(command, arrays):
    without = arrays["x"].copy()
    without[-1] = 0
    arrays["dw"] = pymiopen.run(f"{command} -F 4 -V 0 -i 1", "reference", inputs=arrays | {"x": without}).arrays["dw"]
    assert_mismatch(command, arrays, "dw", "dw lacks image 299" if len(without) == 300 else "dw is off")


def test_int8_may_not_be_off_by_one():
    command = "convint8 -n 2 -c 64 -k 4 -H 6 -W 6"
    arrays = dict(right_arrays(command))
    arrays["y"] = arrays["y"].copy()
    arrays["y"][1, 3, 2, 0] += 1
    assert_mismatch(command, arrays, "y", "in channel 3, image 1, row 2, column 0")


@pytest.mark.parametrize("value", [0.5, 128, np.nan])
def test_int8_inputs_are_never_rounded_or_wrapped(value):
    with pytest.raises(ValueError, match="w must hold whole numbers from -128 to 127"):
        pymiopen.run("convint8 -n 1 -c 1 -k 1", "reference", inputs={"w": np.full((1, 1, 3, 3), value)})


def test_a_nan_spoils_only_the_outputs_that_it_reaches():
    command = f"conv {SHAPES['small']}"
    arrays = {name: array.copy() for name, array in right_arrays(command).items()}
    arrays["x"][1, 2, 3, 4] = np.nan
    record = pymiopen.judge(command, arrays)
    assert (record.status, list(record.errors)) == ("unverified", ["dx"])
    assert "the input x has NaN at [1, 2, 3, 4]" in record.message
    arrays["dx"][0, 0] = 0
    assert_mismatch(command, arrays, "dx")


def test_a_lone_backward_pass_is_judged_from_its_own_inputs():
    command = f"conv {SHAPES['small']}"
    arrays = right_arrays(command)
    assert pymiopen.judge(f"{command} -F 2", {name: arrays[name] for name in ("w", "dy", "dx")}).status == "ok"
    with pytest.raises(ValueError, match="it lacks w;"):
        pymiopen.judge(f"{command} -F 2", {name: arrays[name] for name in ("x", "dy", "dx")})


def test_files_hold_the_logical_shape_whatever_the_layout(tmp_path):
    command = f"convbfp16 {SHAPES['small']} -I NHWC -f NHWC -O NHWC -i 1"
    assert cli(f"{command} --backend reference --save", tmp_path / "call.npz").returncode == 0
    saved = np.load(tmp_path / "call.npz")
    assert (saved["x"].shape, saved["w"].shape) == ((3, 4, 8, 9), (6, 4, 3, 3))
    assert pymiopen.judge(f"convbfp16 {SHAPES['small']}", saved).status == "ok"
    assert cli(f"{command} --judge --load", tmp_path / "call.npz").stdout.endswith("status: ok\n")
