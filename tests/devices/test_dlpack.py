"""Other libraries' arrays in and ours out, with no copy, on the right stream, and for long enough."""

import gc
import weakref

import numpy as np
import pytest
import torch

from helpers import NVIDIA, assert_close, python, random
from pymiopen import RNN, DeviceArray

X = random(0, 5, 4, 6)


class Foreign:
    """An array of a library that offers nothing but DLPack, from before its version 1."""

    def __init__(self, array):
        self._array, self.streams, self.__dlpack_device__ = array, [], array.__dlpack_device__

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        return self._array.__dlpack__(stream=stream)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.int64, torch.bool])
def test_host_memory_goes_in_and_out_at_one_address(dtype):
    tensor = torch.arange(24).to(dtype)[6:].view(3, 6)
    array = DeviceArray.from_dlpack(tensor)
    back = torch.from_dlpack(array)
    assert array.pointer == tensor.data_ptr() == back.data_ptr()
    assert (back.dtype, back.tolist()) == (dtype, tensor.tolist())


def test_lent_memory_lives_exactly_as_long_as_its_last_user():
    owner = np.arange(6.0)
    alive, array = weakref.ref(owner), DeviceArray.from_dlpack(owner)
    unused_capsule, tensor = array.__dlpack__(), torch.from_dlpack(array.view((3,), byte_offset=24))
    array.close()
    del owner, unused_capsule
    assert (alive() is not None, tensor.tolist()) == (True, [3, 4, 5])
    del tensor
    assert alive() is None


def test_loans_survive_an_exception_and_interpreter_exit():
    done = python(
        "import numpy as np, pymiopen\n"
        "array = pymiopen.DeviceArray.from_dlpack(np.ones(3)); kept = np.from_dlpack(array), array.__dlpack__()\n"
        "[array.__dlpack__(), 1 / 0]"
    )
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "ZeroDivisionError: division by zero")


@pytest.mark.parametrize("wrap", [lambda array: array, Foreign])
@pytest.mark.parametrize(
    "view", [X.T, X[::-1, :, ::2], X[:, 1], X[:0], np.lib.stride_tricks.as_strided(X, (3, 6), (0, 4))]
)
def test_any_strides(view, wrap):
    np.testing.assert_array_equal(DeviceArray.from_dlpack(wrap(view)).numpy(), view)


def test_an_output_that_was_lent_is_not_overwritten_by_later_calls():
    rnn = RNN("gru", 6, 8, backend="cpu")
    lent = [torch.from_dlpack(rnn(DeviceArray.from_dlpack(X * scale))[0]) for scale in range(6)]
    assert_close([tensor.numpy() for tensor in lent], [rnn(X * scale)[0] for scale in range(6)], 0)


def test_every_back_end_takes_bare_dlpack_arrays_on_its_device(backend):
    rnn, dy, hx = RNN("gru", 6, 8, backend=backend), random(1, 5, 4, 8), random(2, 1, 4, 8)
    outputs, tape = rnn.forward_training(X, hx)
    expected = outputs + tape.backward(dy)
    with rnn.device.create_stream() as stream:
        for named in None, stream:
            x, state, gradient = (Foreign(DeviceArray.from_numpy(array, rnn.device)) for array in (X, hx, dy))
            outputs, tape = rnn.forward_training(x, state, stream=named)
            got = outputs + tape.backward(gradient)
            assert_close([None if array is None else DeviceArray.from_dlpack(array).numpy() for array in got], expected)
            kind, default = {"miopen": (10, 0), "cuda": (2, 1), "cudnn": (2, 1)}.get(backend, (1, None))
            assert got[0].__dlpack_device__() == (kind, 0)
            assert x.streams == state.streams == gradient.streams == [stream.pointer if named and kind > 1 else default]
            assert rnn.command(x) == rnn.command(X)


@pytest.mark.miopen
def test_a_gpu_array_must_fit_the_network():
    rnn = RNN("gru", 6, 8, backend="miopen")
    with pytest.raises(ValueError, match="x is on ROCm device 0, but this RNN is on the CPU"):
        RNN("gru", 6, 8, backend="cpu")(Foreign(DeviceArray.from_numpy(X, rnn.device)))
    with pytest.raises(TypeError, match="hx must be float32, not float64"):
        rnn(X, Foreign(DeviceArray((1, 4, 8), "float64", rnn.device)))
    with pytest.raises(BufferError, match="never copied"):
        DeviceArray.from_numpy(X, rnn.device).__dlpack__(dl_device=(1, 0))


@pytest.mark.miopen
def test_borrowed_memory_is_held_past_the_call_and_let_go_once_the_work_has_ended():
    rnn = RNN("gru", 6, 8, backend="miopen")
    memory = DeviceArray.from_numpy(X, rnn.device)
    alive = weakref.ref(memory.claim())
    rnn(Foreign(memory))
    memory.close()
    assert alive() is not None
    rnn.device.synchronize()
    assert alive() is None


@pytest.mark.cudnn
class TestOnTheGpu:
    """Each stream is kept busy, so that a missing wait or an early release gives wrong numbers."""

    @pytest.fixture(params=NVIDIA)
    def rnn(self, request):
        return RNN("lstm", 6, 8, backend=request.param)

    @staticmethod
    def stall(stream):
        with torch.cuda.stream(stream):
            torch.cuda._sleep(200_000_000)

    def test_pytorch_on_three_streams(self, rnn):
        producer, ours, consumer = (torch.cuda.Stream() for _ in range(3))
        source = torch.from_numpy(X).cuda()
        for scale in range(1, 6):  # the later calls replay graphs, on recycled memory
            expected = rnn(X * scale)[0]
            self.stall(producer)
            with torch.cuda.stream(producer):
                y = rnn(source * scale, stream=ours)[0]
            assert scale not in (2, 3) or not ours.query()  # the first call plans, and later ones free memory
            with torch.cuda.stream(consumer):
                tensor = torch.from_dlpack(y)
                assert tensor.data_ptr() == y.pointer
                assert_close(tensor.cpu().numpy(), expected)

    def test_a_tensor_dropped_while_the_work_is_queued(self, rnn):
        ours, expected = torch.cuda.Stream(), rnn(X)[0]
        rnn(torch.full(X.shape, np.nan, device="cuda"), stream=ours)  # loading a kernel waits for the device
        torch.cuda.synchronize()
        x = torch.from_numpy(X).cuda()
        address = x.data_ptr()
        assert DeviceArray.from_dlpack(x).pointer == address
        self.stall(ours)
        y = rnn(x, stream=ours)[0]
        del x
        others = [torch.full(X.shape, np.nan, device="cuda") for _ in range(20)]
        assert not ours.query()
        assert address not in [tensor.data_ptr() for tensor in others]
        before = torch.cuda.memory_allocated()
        assert_close(y.numpy(), expected)
        assert torch.cuda.memory_allocated() < before

    def test_an_output_that_another_stream_has_yet_to_read(self, rnn):
        ours, consumer = torch.cuda.Stream(), torch.cuda.Stream()
        x, expected = torch.from_numpy(X).cuda(), rnn(X)[0]
        zeros, copy = x * 0, torch.empty(5, 4, 8, device="cuda")
        y = rnn(x, stream=ours)[0]
        self.stall(consumer)
        with torch.cuda.stream(consumer):
            copy.copy_(torch.from_dlpack(y))
        del y
        gc.collect()
        rnn(zeros, stream=ours)
        torch.cuda.synchronize()
        assert_close(copy.cpu().numpy(), expected)

    def test_cupy_trains_on_its_own_stream_with_strided_arrays(self, rnn):
        cupy = pytest.importorskip("cupy")
        dy = random(1, 5, 4, 8)
        outputs, tape = rnn.forward_training(X)
        expected = outputs + tape.backward(dy)
        with cupy.cuda.Stream(non_blocking=True) as stream:
            x, gradient = (cupy.asarray(np.ascontiguousarray(array.T)) for array in (X, dy))
            for wrap in (lambda array: array), Foreign, (lambda array: array):
                self.stall(torch.cuda.ExternalStream(stream.ptr))
                outputs, tape = rnn.forward_training(wrap(x.copy().T), stream=stream)
                got = outputs + tape.backward(gradient.T)
                lent = list(map(cupy.from_dlpack, got))
                assert [array.data.ptr for array in lent] == [array.pointer for array in got]
                assert_close([array.get() for array in lent], expected)
