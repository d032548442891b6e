"""A plain fp32 kernel is ok, and each fault planted in it is a mismatch that says where it lies."""

import numpy as np
import pytest

import pymiopen
from pymiopen.ops.catalog import operation, parse

NAMES = ("bnorm", "bnormfp16", "bnormbfp16")
TRAINING, INFERENCE, BACKWARD = "-s 1 -r 1", "-F 2 -r 1", "-b 1 -s 1"
SHAPE = "-n 16 -c 12 -H 6 -W 7 -m 1"


def running_sum(values, axes, fault):
    """One value after another, in fp32."""
    if fault == "last image left out":
        values = values[:-1]
    rows = np.moveaxis(values, axes, range(len(axes)))
    total = rows.reshape(-1, *rows.shape[len(axes) :]).cumsum(axis=0, dtype=np.float32)[-1]
    return np.expand_dims(total, axes)


def kernel(problem, inputs, fault=None):
    """It takes the short cuts of GPU kernels: the variance is E[x^2] - E[x]^2, and y is x * a + b."""
    axes, count = problem.reduced_axes, problem.count
    shape = [1 if axis in axes else size for axis, size in enumerate(problem.shape)]
    given = {name: array.reshape(shape) for name, array in inputs.items() if name not in ("x", "dy")}
    x = inputs["x"].astype(np.float32)
    if fault == "wrong mode":
        axes, count = (0,), problem.batch
    mean = running_sum(x, axes, fault) / count
    variance = np.maximum(running_sum(x * x, axes, fault) / count - mean * mean, 0)
    unbiased = variance * count / max(count - 1, 1)
    if problem.inference and fault != "batch statistics":
        mean, variance = given["running_mean"], given["running_var"]
    if fault == "no mean":
        mean = 0 * mean
    inv_std = (variance + (0 if fault == "no epsilon" else problem.epsilon)) ** -0.5
    factor = given["scale"] * inv_std
    if problem.is_backward:
        dy, normalised = inputs["dy"].astype(np.float32), (x - mean) * inv_std
        dbias, dscale = running_sum(dy, axes, fault), running_sum(dy * normalised, axes, fault)
        dx = dy.copy()
        if fault != "no dbias in dx":
            dx -= dbias / count
        if fault != "no dscale in dx":
            dx -= normalised * dscale / count
        outputs = {"dx": factor * dx, "dscale": dscale, "dbias": dbias}
    else:
        outputs = {"y": x * factor + (given["bias"] - mean * factor), "saved_mean": mean, "saved_inv_std": inv_std}
    if problem.updates_running:
        new = 1 - problem.momentum if fault == "momentum reversed" else problem.momentum
        old = 0 if fault == "old statistics lost" else 1 - new
        outputs["new_running_mean"] = old * given["running_mean"] + new * mean
        outputs["new_running_var"] = old * given["running_var"] + new * (variance if fault == "biased" else unbiased)
    tensors = {name: problem.tensors[name] for name in problem.needed_outputs}
    return {name: outputs[name].reshape(tensor.shape).astype(tensor.dtype) for name, tensor in tensors.items()}


def recorded(command, fault=None, seed=0, **given):
    problem = parse(command).problem
    inputs = operation("bnorm").generate(problem, seed, given)
    return inputs | kernel(problem, inputs, fault)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "shape",
    [
        SHAPE,
        "-n 1 -c 1 -H 1 -W 1 -m 1",
        "-n 1 -c 8 -H 5 -W 5 -m 0",
        "-n 2 -c 8 -H 5 -W 5 -m 0",
        "-n 2 -c 40 -H 1 -W 1 -m 1",
        "-n 32 -c 3 -H 28 -W 28 -m 1",
    ],
)
def test_a_right_kernel_is_ok(name, shape):
    for call in TRAINING, INFERENCE, BACKWARD:
        command = f"{name} {shape} {call}"
        record = pymiopen.judge(command, recorded(command))
        assert (record.status, record.message) == ("ok", ""), call


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("call", "fault", "wrong"),
    [
        ("", "wrong mode", "y"),
        (INFERENCE, "batch statistics", "y"),
        (TRAINING, "no mean", "y"),
        (TRAINING, "no epsilon", "y"),
        (TRAINING, "momentum reversed", "new_running_mean"),
        (TRAINING, "old statistics lost", "new_running_var"),
        (f"{TRAINING} -n 2 -H 1 -W 2", "biased", "new_running_var"),
        (BACKWARD, "no dbias in dx", "dx"),
        (BACKWARD, "no dscale in dx", "dx"),
        (f"{BACKWARD} -n 128", "last image left out", "dbias"),
    ],
)
def test_a_wrong_formula(name, call, fault, wrong):
    command = f"{name} {SHAPE} {call}"
    record = pymiopen.judge(command, recorded(command, fault))
    assert record.status == "mismatch"
    assert wrong in record.wrong


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("flags", "wrong", "place", "words"),
    [
        (TRAINING, "y", np.s_[2, 1, 3, 4], "in channel 1, image 2, row 3, column 4"),
        (TRAINING, "y", np.s_[:, 11], "in channel 11"),
        (TRAINING, "saved_mean", np.s_[5], "in channel 5"),
        (BACKWARD, "dx", np.s_[15], "in image 15"),
        (f"{BACKWARD} -m 0", "dscale", np.s_[7, 0, 6], "in channel 7, row 0, column 6"),
    ],
)
def test_the_message_says_where(name, flags, wrong, place, words):
    command = f"{name} {SHAPE} {flags}"
    arrays = recorded(command)
    arrays[wrong][place] += arrays[wrong].astype(np.float32).std()
    record = pymiopen.judge(command, arrays)
    assert (record.status, record.wrong) == ("mismatch", [wrong])
    assert record.message.endswith(words)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("call", "wrong"), [(TRAINING, "y"), (BACKWARD, "dx"), (BACKWARD, "dscale")])
def test_a_wrong_factor(name, call, wrong):
    command = f"{name} {SHAPE} {call}"
    arrays = recorded(command)
    arrays[wrong][...] = 1.05 * arrays[wrong].astype(np.float32)
    assert pymiopen.judge(command, arrays).wrong == [wrong]


@pytest.mark.parametrize("call", [TRAINING, BACKWARD])
def test_a_variance_that_cancels_is_not_blamed_on_the_kernel(call):
    command = f"bnorm {SHAPE} {call}"
    x = 100 + np.random.default_rng(0).standard_normal((16, 12, 6, 7), np.float32)
    record = pymiopen.judge(command, recorded(command, x=x))
    assert record.status == "unverified"
    assert "rounding alone" in record.message


def test_a_float32_sum_may_exceed_the_range_of_the_data():
    command = f"bnormfp16 {SHAPE} {BACKWARD}"
    arrays = recorded(command, dy=np.random.default_rng(0).uniform(0, 400, (16, 12, 6, 7)).astype(np.float16))
    assert arrays["dbias"].min() > 65504
    assert pymiopen.judge(command, arrays).status == "ok"
