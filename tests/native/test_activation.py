"""ActivationDescriptor and the back end on it, against the real MIOpen. Each new mode or type compiles a kernel."""

import numpy as np
import pytest

import pymiopen
from helpers import LOGGING, assert_close, miopen_driver, python, random
from pymiopen import ActivationDescriptor, DeviceArray, Handle, TensorDescriptor, UnsupportedError
from pymiopen.ops.catalog import operation, parse

pytestmark = pytest.mark.miopen

ACTIV = operation("activ")
SHAPE = "-n 2 -c 3 -H 4 -W 6"
COLLIDING = ((1, 1, 12, 4), (1, 1, 2, 242))  # 12 vectors with height 12, and 121 with height 2


def spread(low, high):
    return np.linspace(low, high, 144).reshape(2, 3, 4, 6)


@pytest.mark.parametrize(
    "command",
    [
        "activ -m 0",
        "activfp16 -m 1",
        "activ -m 2 -A 0.7 -B -1.5",
        "activ -m 3 -F 2",
        "activfp16 -m 4",
        "activ -m 5",
        "activ -m 6 -A 0.5 -B -2 -G 1.5 -F 1",
        "activfp16 -m 7 -A 1.3",
        "activ -m 8 -A 0.1",
        "activfp16 -m 9 -A 0.6",
    ],
)
@pytest.mark.filterwarnings("ignore:MIOpen's fp16 backward pass of softplus")
def test_commands_are_ok(command):
    with_kinks = spread(-2, 2)
    with_kinks[0, 0, 0, :2] = 0, 1.3
    for inputs in {}, {"x": with_kinks}:
        record = pymiopen.run(f"{command} {SHAPE} -i 1", "miopen", inputs=inputs).record
        assert record.status == "ok", record.message


@pytest.mark.parametrize(
    ("command", "inputs", "wrong", "warning"),
    [
        ("activ -m 6 -G 1.5", {}, "dx", "ignores dy"),
        ("activ -m 6 -A 0 -G 2 -F 1", {"x": spread(-2, 2)}, "y", "even for a whole gamma"),
        ("activfp16 -m 4", {"x": spread(-12, 12)}, "dx", "softplus overflows"),
        ("activfp16 -m 2 -B 300", {}, "dx", "tanh squares y"),
        ("activfp16 -m 2 -A 100 -B 0.0005", {}, "dx", "tanh squares y"),
    ],
)
def test_known_faults_are_mismatches_with_a_warning(command, inputs, wrong, warning):
    with pytest.warns(RuntimeWarning, match=warning):
        record = pymiopen.run(f"{command} {SHAPE} -i 1", "miopen", inputs=inputs).record
    assert (record.status, record.wrong) == ("mismatch", [wrong])


def test_clamp_is_unsupported():
    record = pymiopen.run(f"activ {SHAPE} -m 10 -A 0", "miopen").record
    assert record.status == "unsupported"
    assert "clamp" in record.message


@pytest.mark.parametrize(
    ("shape", "strides"), [((24,), None), ((4, 6), (1, 4)), ((2, 3, 2, 2), (12, 1, 6, 3)), ((1, 2, 1, 2, 3, 2), None)]
)
def test_tanh_of_any_packed_tensor_is_plain_by_default(handle, shape, strides):
    x, y, dy, dx = (DeviceArray.from_numpy(random(seed, 24), handle.device) for seed in range(4))
    with ActivationDescriptor(handle, TensorDescriptor(shape, strides=strides), "tanh") as tanh:
        tanh.forward(x, y)
        tanh.backward(x, y, dy, dx)
    assert_close([y.numpy(), dx.numpy()], [np.tanh(x.numpy()), dy.numpy() / np.cosh(x.numpy()) ** 2])


def test_the_wrapper_refuses_shapes_that_its_handle_would_confuse():
    first, second = map(TensorDescriptor, COLLIDING)
    with Handle() as handle:
        ActivationDescriptor(handle, first)
        ActivationDescriptor(handle, second, "sigmoid")
        with pytest.raises(UnsupportedError, match="relu on 1x1x2x242 on a handle that has run relu on 1x1x12x4"):
            ActivationDescriptor(handle, second)


def test_miopen_does_confuse_them():
    library = pymiopen.load_library()
    with Handle() as handle:
        relu = ActivationDescriptor(handle, TensorDescriptor(COLLIDING[0]))
        for shape in COLLIDING:
            desc = TensorDescriptor(shape)
            x = DeviceArray.from_numpy(np.ones(shape, np.float32), handle.device)
            y = DeviceArray.zeros(shape, "float32", handle.device)
            library.miopenActivationForward(handle, relu, 1, desc, x, 0, desc, y)
            assert y.numpy().sum() == 48  # the first shape's size


def test_the_back_end_runs_them_on_two_handles():
    first, second = ("activ -m 5 -i 1 -n {} -c {} -H {} -W {}".format(*shape) for shape in COLLIDING)
    assert pymiopen.run(first, "miopen").record.status == "ok"
    with pytest.warns(RuntimeWarning, match="another handle"):
        assert pymiopen.run(second, "miopen").record.status == "ok"


@pytest.mark.parametrize(
    ("desc", "options", "error", "message"),
    [
        ({"dtype": "bfloat16"}, {}, TypeError, "float32 or float16"),
        ({"strides": (8, 1)}, {}, ValueError, "packed"),
        ({"shape": (2**16, 2**16)}, {}, UnsupportedError, "at most"),
        ({}, {"mode": "gelu"}, ValueError, "mode must be one of"),
        ({}, {"alpha": 0.1}, TypeError, "relu takes no alpha"),
        ({}, {"mode": "clipped_relu"}, TypeError, "needs a number for alpha"),
        ({}, {"mode": "elu", "alpha": float("nan")}, ValueError, "alpha must be finite"),
    ],
)
def test_a_bad_descriptor_is_refused(handle, desc, options, error, message):
    with pytest.raises(error, match=message):
        ActivationDescriptor(handle, TensorDescriptor(**{"shape": (4, 6)} | desc), **options)


def test_bad_arrays_are_refused(handle):
    relu = ActivationDescriptor(handle, TensorDescriptor((4, 6)))
    x = DeviceArray(24, "float32", handle.device)
    with pytest.raises(ValueError, match="y must have 24 elements"):
        relu.forward(x, DeviceArray(23, "float32", handle.device))
    with pytest.raises(TypeError, match="dy must be float32"):
        relu.backward(x, x, DeviceArray(24, "float16", handle.device), x)
    relu.close()
    with pytest.raises(pymiopen.ClosedError):
        relu.forward(x, x)


def test_logged_lines_are_the_librarys():
    command = f"activ {SHAPE} -m 2 -A 0.123456789 -B 1e-7"
    code = f"""
import pymiopen
pymiopen.run('{command} -i 1 -V 0', 'miopen')
handle = pymiopen.Handle()
x = pymiopen.DeviceArray.zeros((4, 6), 'float32', handle.device)
pymiopen.ActivationDescriptor(handle, pymiopen.TensorDescriptor(x.shape)).forward(x, x)
handle.synchronize()
"""
    log = python(code, env=LOGGING).stderr
    problem = parse(command).problem
    for step in problem.needed_passes:
        assert f"{ACTIV.logged(problem, step, 0)}\n" in log
    assert "activ -n 4 -c 6 -H 1 -W 1 -m 3" in log


def test_miopen_driver_runs_the_line_for_it():
    done = miopen_driver(f"{ACTIV.for_driver(parse(f'activ {SHAPE} -m 2 -F 2').problem)} -i 1")
    assert "Backward Activation Verifies" in done.stdout
