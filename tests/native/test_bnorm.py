"""Batch norm on the real MIOpen: the wrapper, the back end, the log and MIOpenDriver."""

import re

import numpy as np
import pytest

import pymiopen
from helpers import LOGGING, assert_close, miopen_driver, python, random
from pymiopen import BatchNorm, DeviceArray, TensorDescriptor, load_library
from pymiopen.errors import ClosedError
from pymiopen.ops.catalog import operation, parse

pytestmark = pytest.mark.miopen

BNORM = operation("bnorm")
SHAPE = (2, 4, 4, 4)
SIZES = "-n 2 -c 4 -H 4 -W 4"
CALLS = ("-F 1", "-F 1 -s 1", "-F 1 -r 1", "-F 1 -s 1 -r 1", "-F 2", "-F 2 -r 1", "-b 1", "-b 1 -s 1")
# The same values in four axes and in five share their kernels.
COMMANDS = [
    *(f"bnorm {SIZES} -m 1 {call}" for call in CALLS),
    *(f"bnorm {SIZES} -m 0 {call}" for call in ("-s 1 -r 1", "-F 2 -r 1", "-b 1")),
    f"bnorm {SIZES} -m 1 -D 2 -H 2 -s 1 -r 1",
    f"bnormfp16 {SIZES} -m 1 -s 1 -r 1 -L NHWC",
    f"bnormbfp16 {SIZES} -m 1 -b 1 -s 1",
    f"bnormfp16 {SIZES} -m 0 -D 2 -b 1 -s 1 -L NDHWC",
    f"bnorm {SIZES} -m 0 -n 1 -r 1 --epsilon 0.01 --momentum 0.5",
]


def run(command):
    return pymiopen.run(f"{command} -i 2", "miopen").record


def on_device(handle, *arrays):
    return [DeviceArray.from_numpy(np.asarray(array, np.float32), handle.device) for array in arrays]


def normalised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


@pytest.mark.parametrize("command", COMMANDS)
def test_commands_verify(command):
    record = run(command)
    assert (record.status, record.message) == ("ok", "")


def test_a_call_without_a_solver_is_unsupported():
    record = run(f"bnorm {SIZES} -m 1 -F 2 -r 1 -L NHWC")
    if load_library().version >= (3, 5) or record.status == "ok":  # before that, it takes Composable Kernel
        assert record.status == "ok"
    else:
        assert record.status == "unsupported"
        assert "no solver for spatial batch norm, inference, in float32 and NHWC" in record.message


def test_the_logged_line_is_the_librarys():
    if load_library().version[:2] != (3, 4):
        pytest.skip("the logged form is that of 3.4")
    code = f"import pymiopen\nfor command in {COMMANDS}: pymiopen.run(command + ' -i 1 -V 0', 'miopen')"
    lines = re.findall(r"Command \[.*", python(code, env=LOGGING).stderr)
    problems = [parse(command).problem for command in COMMANDS]
    assert lines[::2] == [BNORM.logged(problem, problem.passes, 0) for problem in problems]  # each runs twice


@pytest.mark.parametrize(
    "flags", ["-F 0 -b 0", "-F 1 -b 1 -s 0 -r 1", "-b 1 -r 1", "-F 2 -s 1", "-F 2 -r 1 --epsilon 0.5"]
)
def test_miopen_driver_makes_the_same_call(flags):
    """The library's trace of its arguments, unlike its command log, says truly which statistics a call had."""
    words = f"bnorm {SIZES} -m 1 {flags}"
    problem = parse(words).problem
    if "--epsilon" in words:
        words = BNORM.for_driver(problem)
    trace = miopen_driver(f"{words} -i 1 -V 0", env={"MIOPEN_ENABLE_LOGGING": "1"}).stderr
    (call,) = set(re.findall(r"miopenBatchNorm(?:alization)?(Backward|ForwardInference|ForwardTraining)", trace))
    assert (call == "Backward", call == "ForwardInference") == (problem.is_backward, problem.inference)
    assert bool(re.search(r"(resultRunningMean|estimatedMean) = 0x", trace)) == problem.running


@pytest.mark.parametrize(
    ("faulty", "way_round", "words"),
    [
        ("bnorm -n 3 -c 2 -H 65 -W 65 -m 1", "-W 64", "four values at a time"),
        ("bnormfp16 -n 3 -c 2 -H 9 -W 9 -m 1 -b 1 -s 1", "-L NHWC", "four values at a time"),
        ("bnorm -n 3 -c 2 -H 64 -W 66 -m 1 -b 1", "-s 1", "counts some values"),
        ("bnorm -n 2 -c 4 -D 2 -H 2 -W 4 -m 1 -L NDHWC", "-D 1 -H 4", "for more channels"),
    ],
)
@pytest.mark.rig  # a build with Composable Kernel may take other kernels
def test_a_known_fault_is_a_mismatch_with_a_warning(faulty, way_round, words):
    environment = {"miopen": ".".join(map(str, load_library().version))}
    if BNORM.known_faults(parse(faulty).problem, environment):
        with pytest.warns(RuntimeWarning, match=words):
            assert run(faulty).status == "mismatch"
    else:
        assert run(faulty).status == "ok"
    assert not BNORM.known_faults(parse(f"{faulty} {way_round}").problem, environment)


def test_a_training_step(handle):
    x, dy, scale, bias = 2 + random(0, *SHAPE), random(1, *SHAPE), random(2, 4), random(3, 4)
    norm = BatchNorm(handle, TensorDescriptor(SHAPE), momentum=0.25)
    assert norm.parameter_shape == (4,)
    d_x, d_dy, d_scale, d_bias, y, dx = on_device(handle, x, dy, scale, bias, 0 * x, 0 * x)
    mean, var, saved_mean, inv_std, dscale, dbias = on_device(handle, *np.ones((6, 4)))
    saved = {"saved_mean": saved_mean, "saved_inv_std": inv_std}
    norm.forward_training(d_x, y, d_scale, d_bias, running_mean=mean, running_var=var, **saved)
    norm.backward(d_x, d_dy, dx, d_scale, dscale, dbias, **saved)

    axes, scale, bias = (0, 2, 3), scale[:, None, None], bias[:, None, None]
    unit = normalised(x, axes)
    assert_close(y.numpy(), unit * scale + bias)
    assert_close(mean.numpy(), 0.75 + 0.25 * x.mean(axes))
    assert_close(var.numpy(), 0.75 + 0.25 * x.var(axes, ddof=1))
    assert_close(inv_std.numpy(), (x.var(axes) + 1e-5) ** -0.5)
    assert_close([dscale.numpy(), dbias.numpy()], [(dy * unit).sum(axes), dy.sum(axes)])
    rest = dy - dy.mean(axes, keepdims=True) - unit * (dy * unit).mean(axes, keepdims=True)
    assert_close(dx.numpy(), rest * scale * inv_std.numpy()[:, None, None])

    norm.forward_inference(d_x, y, d_scale, d_bias, mean, var)
    mean, var = mean.numpy()[:, None, None], var.numpy()[:, None, None]
    assert_close(y.numpy(), (x - mean) / np.sqrt(var + 1e-5) * scale + bias)


@pytest.mark.parametrize(
    ("shape", "strides", "stored", "axes"),
    [
        ((5, 3), None, (5, 3), 0),
        ((2, 4, 16), None, (2, 4, 16), (0, 2)),
        ((2, 4, 2, 2, 4), (64, 1, 32, 16, 4), (2, 2, 2, 4, 4), (0, 1, 2, 3)),  # 3.4.0 alone would get it wrong
    ],
)
def test_tensors_that_miopen_would_refuse_or_spoil(handle, shape, strides, stored, axes):
    x = random(0, *stored)
    d_x, y, scale, bias = on_device(handle, x, 0 * x, np.ones(shape[1]), np.zeros(shape[1]))
    BatchNorm(handle, TensorDescriptor(shape, strides=strides)).forward_training(d_x, y, scale, bias)
    assert_close(y.numpy(), normalised(x, axes))


def test_the_wrapper_warns_of_a_fault_that_it_cannot_avoid(handle):
    if load_library().version > (3, 5, 1):
        pytest.skip("the fault is not known in this release")
    shape = (3, 2, 65, 65)
    arrays = on_device(handle, random(0, *shape), np.zeros(shape), np.ones(2), np.zeros(2))
    with pytest.warns(RuntimeWarning, match="four values at a time"):
        BatchNorm(handle, TensorDescriptor(shape)).forward_training(*arrays)


def test_parameters_per_activation_lie_as_an_image_does(handle):
    for strides, expected in (None, (3, 4, 5)), ((60, 1, 15, 3), (4, 5, 3)):
        desc = TensorDescriptor((2, 3, 4, 5), strides=strides)
        assert BatchNorm(handle, desc, "per_activation").parameter_shape == expected


@pytest.mark.parametrize(
    ("desc", "options", "error", "message"),
    [
        (((4,),), {}, ValueError, "2 to 5 dimensions"),
        ((SHAPE, "float64"), {}, TypeError, "not float64"),
        ((SHAPE, "float32", (128, 32, 8, 1)), {}, ValueError, "packed"),
        (((2, 2, 2, 2, 2), "float32", (1, 2, 4, 8, 16)), {}, ValueError, "channels first or last"),
        ((SHAPE,), {"mode": "layer"}, ValueError, "mode must be one of"),
        ((SHAPE,), {"epsilon": -1}, ValueError, "epsilon must be"),
        ((SHAPE,), {"momentum": 1.5}, ValueError, "momentum must be between 0 and 1"),
        ((SHAPE,), {"momentum": None}, TypeError, "momentum must be a number"),
    ],
)
def test_bad_settings_are_named(handle, desc, options, error, message):
    with pytest.raises(error, match=message):
        BatchNorm(handle, TensorDescriptor(*desc), **options)


def test_bad_arrays_never_reach_the_library(handle):
    norm = BatchNorm(handle, TensorDescriptor(SHAPE, "float16"))
    x, short, half = (DeviceArray(shape, "float16", handle.device) for shape in (SHAPE, (2, 4), 4))
    scale, three = on_device(handle, np.ones(4), np.ones(3))
    with pytest.raises(TypeError, match="bias must be float32, not float16"):
        norm.forward_training(x, x, scale, half)
    with pytest.raises(ValueError, match="y must have 128 elements"):
        norm.forward_inference(x, short, scale, scale, scale, scale)
    with pytest.raises(ValueError, match="dbias must have 4 elements"):
        norm.backward(x, x, x, scale, scale, three)
    with pytest.raises(ValueError, match="running_var is missing"):
        norm.forward_training(x, x, scale, scale, running_mean=scale)
    norm.close()
    with pytest.raises(ClosedError):
        norm.forward_training(x, x, scale, scale)
