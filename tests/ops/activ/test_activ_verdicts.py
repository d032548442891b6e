"""Activation's reference against PyTorch, and the verdicts that it gives."""

import itertools

import numpy as np
import pytest

import pymiopen
from helpers import assert_close
from pymiopen.ops.catalog import operation, parse

ACTIV = operation("activ")
SHAPE = "-n 2 -c 4 -H 5 -W 6"
FUNCTIONS = {
    "-m 0": lambda x: x + 0,
    "-m 1": lambda x: x.sigmoid(),
    "-m 2": lambda x: x.tanh(),
    "-m 2 -A 0.7 -B -1.5": lambda x: -1.5 * (0.7 * x).tanh(),
    "-m 3": lambda x: x.relu(),
    "-m 4": lambda x: x.exp().log1p(),
    "-m 5": lambda x: x.abs(),
    "-m 6 -A 0.5 -B -2 -G 1.5": lambda x: (0.5 - 2 * x) ** 1.5,
    "-m 7 -A 1.3": lambda x: x.clamp(0, 1.3),
    "-m 8 -A 0.1": lambda x: x.where(x > 0, 0.1 * x),
    "-m 9 -A 0.6": lambda x: x.where(x > 0, 0.6 * x.expm1()),
    "-m 10 -A -0.4 -B 0.9": lambda x: x.clamp(-0.4, 0.9),
}


def right_arrays(command, given=None):
    problem = parse(command).problem
    inputs = ACTIV.generate(problem, 0, given or {})
    outputs = ACTIV.right_outputs(problem, inputs, {})
    return inputs | {name: array.astype(problem.dtype) for name, array in outputs.items()}


@pytest.mark.parametrize("flags", FUNCTIONS)
def test_the_reference_agrees_with_autograd(flags):
    torch = pytest.importorskip("torch")
    problem = parse(f"activ {SHAPE} {flags}").problem
    inputs = ACTIV.generate(problem, 0, {})
    x = torch.tensor(inputs["x"], dtype=torch.float64, requires_grad=True)
    y = FUNCTIONS[flags](x)
    y.backward(torch.tensor(inputs["dy"], dtype=torch.float64))
    right = ACTIV.right_outputs(problem, inputs, {})
    assert_close([right["y"], right["dx"]], [y.detach().numpy(), x.grad.numpy()], 1e-14)


@pytest.mark.parametrize(
    ("gamma", "y", "slope"),
    [
        (3, [-8, 0, 64], [12, 0, 48]),
        (1, [-2, 0, 4], [1, 1, 1]),
        (0, [1, 1, 1], [0, 0, 0]),
        (-1, [-0.5, 0, 0.25], [-0.25, 0, -0.0625]),
        (0.5, [0, 0, 2], [0, 0, 0.25]),
    ],
)
@pytest.mark.parametrize("backend", ["reference", "torch"])
def test_a_power_is_zero_only_where_it_has_no_real_value(backend, gamma, y, slope):
    if backend == "torch":
        pytest.importorskip("torch")
    inputs = {"x": [[[[-2, 0, 4]]]], "dy": [[[[1, 1, 1]]]]}
    result = pymiopen.run(f"activ -n 1 -c 1 -H 1 -W 3 -m 6 -A 0 -G {gamma} -i 1", backend, inputs=inputs)
    assert result.record.status == "ok"
    assert_close([result.arrays["y"].ravel(), result.arrays["dx"].ravel()], [np.array(y), np.array(slope)])


@pytest.mark.parametrize("flags", [*FUNCTIONS, "-m 2 -B 0", "-m 7 -A 1e39", "-m 7 -A -1"])
def test_pytorch_is_ok(flags):
    pytest.importorskip("torch")
    for command in f"activ {SHAPE}", "activfp16 -n 4 -c 8 -H 32 -W 32", "activfp16 -n 1 -c 1 -H 1 -W 1":
        record = pymiopen.run(f"{command} {flags} -i 1", "torch").record
        assert record.status == "ok", (command, record.message)


@pytest.mark.parametrize("function", ["activ -m 4", "activfp16 -m 1", "activfp16 -m 6 -G 1.5", "activfp16 -m 7"])
def test_planted_faults_are_found_and_placed(function):
    command = f"{function} {SHAPE}"
    arrays = right_arrays(command)
    assert pymiopen.judge(command, arrays).status == "ok"
    for output in "y", "dx":
        element, channel = arrays[output].copy(), arrays[output].copy()
        element[1, 2, 3, 4] += 0.1 * abs(element).max()
        channel[:, 1] = channel[:, 0]
        scaled = arrays[output] * 1.02
        for wrong, place in (element, "channel 2, image 1, row 3, column 4"), (channel, "channel 1"), (scaled, "off"):
            record = pymiopen.judge(command, arrays | {output: wrong})
            assert (record.status, record.wrong) == ("mismatch", [output])
            assert place in record.message


def test_generated_data_tells_the_functions_apart():
    similar = ["-m 3", "-m 4", "-m 7 -A 6", "-m 8 -A 0.1", "-m 9 -A 0.1"]
    for asked, computed in itertools.permutations(similar, 2):
        if (asked, computed) == ("-m 3", "-m 7 -A 6"):
            continue  # they differ only above 6
        x = right_arrays(f"activfp16 {SHAPE} {asked}")["x"]
        arrays = right_arrays(f"activfp16 {SHAPE} {computed}", {"x": x})
        assert pymiopen.judge(f"activfp16 {SHAPE} {asked}", arrays).status == "mismatch", (asked, computed)


@pytest.mark.parametrize(
    ("flags", "x", "right_slopes", "wrong_slopes"),
    [
        ("-m 5", 0, [-1, 0, 1], [2]),
        ("-m 7 -A 6", 6, [0, 1], [-1]),
        ("-m 7 -A 0.3", 0.3, [0, 1], [2]),  # in fp16 that x is a little more than 0.3
        ("-m 7 -A 6", 6.004, [0], [1]),
        ("-m 7 -A 6", 0, [0], [1]),
        ("-m 3", 1e-6, [0, 1], [2]),  # a GPU may flush it to zero
        ("-m 3", 0, [0], [1]),
        ("-m 8 -A 0.25", 0, [0.25], [0, 1]),
    ],
)
def test_at_a_kink_either_slope_is_right(flags, x, right_slopes, wrong_slopes):
    command = f"activfp16 {SHAPE} {flags}"
    values = right_arrays(command)["x"]
    values[0, 0] = x
    arrays = right_arrays(command, {"x": values})
    for slope in right_slopes + wrong_slopes:
        arrays["dx"][0, 0] = slope * arrays["dy"][0, 0]
        assert pymiopen.judge(command, arrays).status == ("ok" if slope in right_slopes else "mismatch"), slope


def test_a_slope_lost_in_a_saturated_y_is_no_mismatch():
    command = f"activfp16 {SHAPE} -m 1"
    arrays = right_arrays(command, {"x": np.linspace(5, 9, 240, dtype=np.float16).reshape(2, 4, 5, 6)})
    arrays["dx"] = arrays["dy"] * arrays["y"] * (1 - arrays["y"])
    assert pymiopen.judge(command, arrays).status == "unverified"
