"""PoolingDescriptor and the back end on it, against the real MIOpen. Each new window or mode compiles two kernels."""

import numpy as np
import pytest

import pymiopen
from helpers import LOGGING, assert_close, miopen_driver, python, random
from pymiopen import DeviceArray, PoolingDescriptor, TensorDescriptor
from pymiopen.ops.catalog import operation, parse

pytestmark = pytest.mark.miopen

POOL = operation("pool")
HALVING = "-y 2 -x 2 -v 2 -u 2"
IMAGE_INDICES = "pool --input 1x2x16x17 -y 3 -x 2 -p 1 -v 2 -u 1 -M 1 -z same -F 2"  # too many for 8 bits
SHAPE = (2, 3, 4, 6)


def arrays(handle, pooling):
    """x, y, dy and dx."""
    shapes = SHAPE, pooling.output_shape, pooling.output_shape, SHAPE
    return [DeviceArray.from_numpy(random(seed, *shape), handle.device) for seed, shape in enumerate(shapes)]


@pytest.mark.parametrize(
    "command",
    [
        IMAGE_INDICES,
        f"pool --input 2x16x16x16,NHWC {HALVING}",  # far more than the workspace that MIOpen asks for
        "poolfp16 --input 2x3x7x6 -y 3 -x 2 -p 1 -q 1 -v 2 -m avg",
        "pool --input 2x2x4x5x6 -Z 2 -y 3 -x 2 -o 1 -s 2 -u 3 -m avg_in",
        "poolfp16 --input 2x2x4x5x6 -Z 2 -y 3 -x 2 -p 1 -v 2 -I miopenIndexUint32",
    ],
)
@pytest.mark.filterwarnings("ignore:MIOpen asks for too small a workspace")
def test_commands_are_ok(command):
    problem = parse(command).problem
    after_relu = np.maximum(random(0, *problem.shapes["x"]), 0)
    for inputs in {}, {"x": after_relu}:
        record = pymiopen.run(f"{command} -i 1", "miopen", inputs=inputs).record
        assert record.status == "ok", record.message


def test_max_pooling_through_the_wrapper(handle):
    with PoolingDescriptor(handle, TensorDescriptor(SHAPE), 2) as pooling:
        x, y, dy, dx = arrays(handle, pooling)
        pooling.backward(x, y, dy, dx, pooling.forward(x, y))
    windows = x.numpy().reshape(2, 3, 2, 2, 3, 2)
    maxima = windows.max(axis=(3, 5), keepdims=True)
    assert_close(y.numpy(), maxima.reshape(2, 3, 2, 3), 0)
    assert_close(dx.numpy(), ((windows == maxima) * dy.numpy().reshape(maxima.shape)).reshape(SHAPE), 0)


def test_backward_needs_the_indices_of_a_forward_pass(handle):
    pooling = PoolingDescriptor(handle, TensorDescriptor(SHAPE), 2)
    x, y, dy, dx = arrays(handle, pooling)
    overwritten = pooling.forward(x, y, pooling.forward(x, y), training=False)
    for workspace in overwritten, DeviceArray(pooling.workspace_size, "uint8", handle.device):
        with pytest.raises(ValueError, match="training=True"):
            pooling.backward(x, y, dy, dx, workspace)


def test_the_workspace_follows_the_index_type(handle):
    desc = TensorDescriptor((1, 1, 32, 32))
    assert PoolingDescriptor(handle, desc, 2).workspace_size == 256
    assert PoolingDescriptor(handle, desc, 2, image_indices=True).workspace_size == 2 * 256
    assert PoolingDescriptor(handle, desc, 2, index_bits=64).workspace_size == 8 * 256


def test_channels_last_has_room_for_copies_of_x_and_y(handle):
    x, y = (TensorDescriptor((1, 8, size, size), strides=(8 * size**2, 1, 8 * size, 8)) for size in (32, 16))
    pooling = PoolingDescriptor(handle, x, 2, "avg")
    reported = pymiopen.load_library().size("miopenPoolingGetWorkSpaceSizeV2", pooling.pointer, y.pointer)
    assert reported < x.nbytes + y.nbytes <= pooling.workspace_size


@pytest.mark.parametrize(
    ("desc", "options", "error", "message"),
    [
        ({"shape": (4, 4)}, {}, ValueError, "not the shape"),
        ({"dtype": "bfloat16"}, {}, TypeError, "float32 or float16"),
        ({"strides": (144, 48, 12, 1)}, {}, ValueError, "packed"),
        ({}, {"mode": "min"}, ValueError, "mode must be one of"),
        ({}, {"stride": (1, 2, 3)}, ValueError, "stride must be one number or 2"),
        ({}, {"stride": 0}, ValueError, "stride must be at least 1"),
        ({}, {"stride": 1.5}, TypeError, "stride must be an integer"),
        ({}, {"padding": 2}, ValueError, "less than the window"),
        ({}, {"output": 3}, ValueError, "windows that miss"),
        ({"shape": (1, 1, 32, 32)}, {"image_indices": True, "index_bits": 8}, ValueError, "need index_bits=16"),
    ],
)
def test_a_bad_descriptor_is_refused(handle, desc, options, error, message):
    with pytest.raises(error, match=message):
        PoolingDescriptor(handle, TensorDescriptor(**{"shape": SHAPE} | desc), 2, **options)


def test_bad_arrays_are_refused(handle):
    pooling = PoolingDescriptor(handle, TensorDescriptor(SHAPE), 2)
    x, y, _, _ = arrays(handle, pooling)
    with pytest.raises(ValueError, match="y must have 36 elements"):
        pooling.forward(x, x)
    with pytest.raises(ValueError, match="workspace must have 36 elements"):
        pooling.forward(x, y, DeviceArray(35, "uint8", handle.device))
    with pytest.raises(TypeError, match="x must be a DeviceArray"):
        pooling.forward(x.numpy(), y)
    pooling.close()
    with pytest.raises(pymiopen.ClosedError):
        pooling.forward(x, y)


def test_logged_lines_are_the_librarys():
    command = f"pool --input 2x3x4x6,NHWC {HALVING}"
    problem = parse(command).problem
    log = python(f"import pymiopen; pymiopen.run('{command} -i 1 -V 0', 'miopen')", env=LOGGING).stderr
    for step in problem.needed_passes:
        assert f"{POOL.logged(problem, step, 0)}\n" in log


def test_miopen_driver_runs_the_line_for_it():
    done = miopen_driver(f"{POOL.for_driver(parse(IMAGE_INDICES).problem)} -i 1")
    assert "Forward Pooling Verifies" in done.stdout
    assert "Backward Pooling Verifies" in done.stdout
