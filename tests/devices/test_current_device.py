"""PyTorch and CuPy follow the thread's current GPU, so it must be right for them, and never change by surprise."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from helpers import python
from pymiopen import DeviceArray
from pymiopen.devices.cuda import cuda_device
from pymiopen.libraries import cuda_driver

ON_CUDA = """
from pymiopen.devices.cuda import cuda_device as open_device
from pymiopen.libraries.cuda_driver import call
count = call("cuDeviceGetCount")
def current(): return int(call("cuCtxGetDevice"))
"""

ON_HIP = """
from pymiopen.devices.hip import hip_device as open_device
from pymiopen.libraries.hip import runtime
count = runtime().call("hipGetDeviceCount")
def current(): return runtime().call("hipGetDevice")
"""

TWO_DEVICES = """
import numpy as np
from pymiopen import DeviceArray
if count < 2:
    raise SystemExit("one GPU")
first, second = open_device(0), open_device(1)
"""

IMPORT = """
class Tensor:
    'Like PyTorch, it exports only from the current device.'
    def __init__(self, array):
        self.array, self.__dlpack_device__ = array, array.__dlpack_device__
    def __dlpack__(self, **options):
        if current() != self.array.device.index:
            raise BufferError("the tensor is not on the current device")
        return self.array.__dlpack__(**options)

tensor = Tensor(DeviceArray.from_numpy(np.arange(3), second))
first.activate()
print(DeviceArray.from_dlpack(tensor).numpy())
"""

DROP = """
objects = [DeviceArray(4, "float32", second), second.create_stream(), second.create_timer()]
while objects:
    first.activate()
    objects.pop()
    print(current())
"""

DROP_GRAPH = """
import gc
from pymiopen import RNN
rnn = RNN("lstm", 16, 16, backend="cuda", device=1)
x = np.ones((9, 4, 16), np.float32)
for _ in range(3):  # a repeated call is captured
    rnn.forward_training(x)
print(any("CUDA graphs" in plan.engine for plan in gc.get_objects() if type(plan).__name__ == "CudaPlan"))
first.activate()
del rnn
gc.collect()
print(current())
"""


@pytest.fixture(params=[pytest.param("cuda", marks=pytest.mark.cuda), pytest.param("hip", marks=pytest.mark.miopen)])
def with_two_gpus(request):
    """Runs code in a fresh process that has the devices `first` and `second`, and gives its output."""

    def run(code):
        runtime = ON_CUDA if request.param == "cuda" else ON_HIP
        done = python(runtime + TWO_DEVICES + code, env={"HOST_CUDA_DEVICES": "2", "HOST_ROCM_STRICT": "1"})
        if done.stderr == "one GPU\n":
            pytest.skip("needs two GPUs, or a rig")
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run


def test_an_array_is_imported_from_a_device_that_is_not_the_current_one(with_two_gpus):
    assert with_two_gpus(IMPORT) == "[0 1 2]\n"


def test_dropping_an_object_leaves_the_current_device_alone(with_two_gpus):
    assert with_two_gpus(DROP).split() == ["0", "0", "0"]


@pytest.mark.parametrize("with_two_gpus", [pytest.param("cuda", marks=pytest.mark.cuda)], indirect=True)
def test_dropping_a_network_with_a_cuda_graph_leaves_the_current_device_alone(with_two_gpus):
    assert with_two_gpus(DROP_GRAPH).split() == ["True", "0"]


@pytest.mark.cuda
@pytest.mark.filterwarnings("error")
def test_a_thread_with_no_context_frees_memory_and_still_has_none():
    array = DeviceArray(4, np.float32, cuda_device(0))
    pointer = array.pointer

    def drop():
        array.close()
        return int(cuda_driver.call("cuCtxGetCurrent"))

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(drop).result() == 0
    cuda = cuda_driver.driver()
    status, _ = cuda.cuPointerGetAttribute(cuda.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE, pointer)
    assert status == cuda.CUresult.CUDA_ERROR_INVALID_VALUE
