"""The miopen back end on the strict host rig: late work, failed calls, two devices and borrowed memory."""

import ctypes
import gc
import itertools
import os
import warnings
import weakref
from functools import partial

import numpy as np
import pytest

from helpers import assert_close, distance, live_blocks, python, random, rig
from pymiopen import RNN, DeviceArray, DeviceError, OutOfMemoryError, load_library, run
from pymiopen.devices.hip import hip_device
from pymiopen.libraries.hip import runtime

pytestmark = [
    pytest.mark.miopen,
    pytest.mark.rig,
    pytest.mark.skipif(os.environ.get("HOST_ROCM_STRICT", "0") == "0", reason="needs HOST_ROCM_STRICT=1"),
]
X, DY = random(0, 5, 4, 6), random(1, 5, 4, 8)
# From 32 steps on, MIOpen gives a deep LSTM several streams. RNN lets it do so only without bias.
LONG_X, LONG_DY = random(0, 33, 4, 6), random(1, 33, 4, 8)


def train(rnn, x=X, dy=DY, **options):
    outputs, tape = rnn.forward_training(x, **options)
    return [None if array is None else np.asarray(array) for array in outputs + tape.backward(dy)]


def lstm(backend="miopen", layers=2, **options):
    return RNN("lstm", 6, 8, layers, backend=backend, **options)


@pytest.fixture
def streams():
    """Two streams that, like PyTorch's, do not wait for the null stream."""
    hip_device().activate()
    pair = [int(runtime().call("hipStreamCreateWithFlags", 1)) for _ in range(2)]
    yield pair
    for stream in pair:
        runtime().call("hipStreamDestroy", stream)


@pytest.mark.parametrize(
    ("function", "x", "route"),
    [
        pytest.param("hipStreamSynchronize", X, (0, 1, 1), id="after-an-upload"),
        pytest.param("hipStreamWaitEvent", X, (0, 0, 1), id="before-a-download"),
        pytest.param("hipStreamWaitEvent", LONG_X, (0, 0, 0), id="inside-miopen"),
    ],
)
def test_results_go_wrong_without_a_synchronisation(function, x, route, streams, monkeypatch):
    upload, compute, download = (streams[index] for index in route)

    def error():
        rnn = lstm(layers=3, bias=False)
        rnn.forward_training(-x, stream=compute)  # planning waits for the device
        on_device = DeviceArray.from_numpy(x, rnn.device, upload)
        y = rnn.forward_training(on_device, stream=compute)[0][0]
        return distance(y.numpy(download), lstm("reference", 3, bias=False)(x)[0])

    assert error() < 2e-5
    monkeypatch.setenv("HOST_ROCM_IGNORE", function)
    assert not error() < 1e-2  # it may be NaN


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("lengths", [None, [33, 7, 0, 32]], ids=["steps", "sequences"])
def test_a_long_lstm_with_bias_stays_off_the_streams_that_race(training, lengths, monkeypatch):
    """On one stream, the output does not depend on any wait between streams."""
    if load_library().version >= (3, 6, 3):
        pytest.skip("this release has no such race")
    rnn, expected = lstm(layers=3), lstm("reference", 3)(LONG_X, lengths=lengths)
    monkeypatch.setenv("HOST_ROCM_IGNORE", "hipStreamWaitEvent")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        got = rnn.forward_training(LONG_X, lengths=lengths)[0] if training else rnn(LONG_X, lengths=lengths)
    assert_close(got, expected)
    assert " -a 1" not in rnn.command(LONG_X, lengths, training)  # which takes about twice the launches of -a 2
    assert (rnn.memory(LONG_X.shape, lengths, training).reserve > 0) == training


@pytest.mark.parametrize("lengths", [[33, 7, 0, 32], [32, 7, 3, 1]], ids=["unsorted", "last-step-empty"])
def test_the_way_round_the_race_keeps_the_results(lengths):
    """Algorithm 2 computes steps beyond the batch's own, which must reach neither the states nor the gradients."""
    states = {"hx": random(2, 3, 4, 8), "cx": random(3, 3, 4, 8)}
    got, expected = (
        train(lstm(name, 3), LONG_X, LONG_DY, lengths=lengths, **states) for name in ("miopen", "reference")
    )
    assert_close(got, expected)
    # Inference runs as a training forward pass, which must not drop anything.
    assert_close(lstm(layers=3, dropout=0.5)(LONG_X, lengths=lengths, **states), expected[:3])


def test_commands_and_new_streams_add_no_blas_handles():
    rnn, counts = lstm(layers=3, bias=False), []
    streams = [rnn.device.create_stream() for _ in range(3)]
    for stream in streams:
        assert run("rnn -m lstm -n 4 -k 33 -W 6 -H 8 -l 3 -i 1 -V 0", "miopen").record.passes
        rnn(LONG_X, stream=stream)
        counts.append(rig().host_rocm_live_blas_handles())
    assert counts == counts[:1] * 3


STREAMS = """
import numpy as np, pymiopen
from pymiopen import RNN, DeviceArray, Handle, RNNDescriptor, StepPasses, TensorDescriptor
rnn, command = RNN("lstm", 6, 8, backend="miopen"), "rnn -m lstm -n 4 -k 5 -W 6 -H 8 -b 1 -i 1"
x = DeviceArray.from_numpy(np.ones((5, 4, 6), "float32"), rnn.device)
one, other = rnn.device.create_stream(1), rnn.device.create_stream(1)
"""
MOVE_A_HANDLE = """
handle = Handle(stream=one)
passes = StepPasses(handle, RNNDescriptor("lstm", 6, 8), [TensorDescriptor((4, 6))] * 5)
w, y, z = (DeviceArray.zeros(passes.problem.shapes[name], "float32", rnn.device) for name in "wyy")
passes.forward(x, w, y)
handle.stream = other
passes.forward(x, w, z)
"""


@pytest.mark.parametrize(
    "code",
    [
        "pymiopen.run(command, 'miopen'); pymiopen.run(command, 'miopen'); rnn(x)",
        "rnn(x, stream=one.pointer)[0].numpy(); one.close(); rnn(x, stream=other)",
        "results = [rnn(x, stream=stream) for stream in (one, other, None) * 2]",
        MOVE_A_HANDLE,
    ],
    ids=["commands", "destroyed-stream", "alternating-streams", "low-level"],
)
def test_changing_streams_keeps_rocblas_s_rules(code):
    """The rig aborts if a rocBLAS handle's old stream is gone, or may still be running its work."""
    done = python(STREAMS + code)
    assert (done.returncode, done.stderr) == (0, "")


def test_new_dropout_seeds_add_nothing_to_the_kernel_cache():
    rnn = lstm(dropout=0.5, bias=False)  # MIOpen stores the kernel that sums the biases' gradients anew in each call
    outputs = [train(rnn)[0].tobytes()]
    before = rig().host_rocm_kernel_lookups()
    outputs += [train(rnn)[0].tobytes() for _ in range(3)]
    assert rig().host_rocm_kernel_lookups() == before
    assert len(set(outputs)) == 4


def fails(kind, n, run, expected=None):
    """Run with the nth allocation or launch failing, and tell whether there were that many.

    The pool may survive a failed allocation by giving up its free blocks. Then the results must be as `expected`.
    """
    arm, error = getattr(rig(), f"host_rocm_fail_{kind}"), None
    arm(n)
    try:
        results = run()
    except DeviceError as raised:
        error = type(raised)
    finally:
        came = arm(0) == 0
    if came and error is None and kind == "allocation":
        assert_close(results, expected)
        return came
    assert (error is not None) == came, f"{kind} {n}"
    assert not came or kind == "launch" or issubclass(error, OutOfMemoryError)
    return came


@pytest.mark.parametrize("kind", ["allocation", "launch"])
@pytest.mark.parametrize("lengths", [None, [3, 5, 0, 3]], ids=["steps", "sequences"])
def test_a_failure_at_each_n_leaks_nothing_and_the_rnn_still_works(kind, lengths):
    expected = train(lstm("reference", 1), lengths=lengths)
    negated = train(lstm("reference", 1), -X, lengths=lengths)
    before = live_blocks()
    for n in itertools.count(1):
        rnn = lstm(layers=1)
        came = fails(kind, n, partial(train, rnn, -X, lengths=lengths), negated)
        assert_close(train(rnn, lengths=lengths), expected)
        del rnn
        if live_blocks(collect=False) != before:
            gc.collect()
        assert live_blocks(collect=False) == before, f"{kind} {n}"
        if not came:
            break
    assert n > 10


def test_a_failure_among_miopen_s_own_streams_leaves_the_rnn_working(streams):
    """A failed call never joins them, and what it left there would run during the next."""
    rnn, expected = lstm(layers=3, bias=False), train(lstm("reference", 3, bias=False), LONG_X, LONG_DY)
    for n in itertools.count(1, 23):
        if not fails("launch", n, lambda: train(rnn, -LONG_X, LONG_DY, stream=streams[0])):
            break
        assert_close(train(rnn, LONG_X, LONG_DY, stream=streams[0]), expected)
    assert n > 200


def test_a_tape_survives_a_failed_backward():
    rnn, reference = lstm(layers=1), lstm("reference", 1)
    for n in itertools.count(1):
        tape = rnn.forward_training(X)[1]
        if not fails("launch", n, partial(tape.backward, DY)):
            break
        dy = random(n, *DY.shape)
        assert_close(tape.backward(dy), train(reference, dy=dy)[3:])
    assert n > 10


@pytest.mark.parametrize(
    ("x", "dy", "lengths"), [(X, DY, [3, 5, 0, 3]), (LONG_X, LONG_DY, None)], ids=["short", "long"]
)
def test_two_devices_take_turns(x, dy, lengths):
    expected = train(lstm("reference", 3, bias=False), x, dy, lengths=lengths)
    rnns = [lstm(layers=3, bias=False, device=index) for index in (1, 0)]
    passes = [rnn.forward_training(DeviceArray.from_numpy(x, rnn.device), lengths=lengths) for rnn in rnns]
    for index, (outputs, tape) in zip((1, 0), passes, strict=True):
        assert outputs[0].__dlpack_device__() == (10, index)
        assert_close([np.asarray(array) for array in outputs + tape.backward(dy)], expected)


def test_dropout_on_the_second_device():
    assert_close(train(lstm(dropout=0.5, device=1)), train(lstm(dropout=0.5)), 0)


def test_releasing_keeps_the_current_device():
    """The collector may run a finaliser between choosing a device and using it."""
    first = hip_device(0)
    things = [DeviceArray(1, "uint8", first), first.create_stream(), first.create_timer(), first.record_event(0)]
    hip_device(1).activate()
    things.clear()
    assert runtime().call("hipGetDevice") == 1


class Lender:
    """Another library's array. Its allocator reuses the memory without waiting, as PyTorch's does."""

    def __init__(self, memory, stream):
        def reuse():
            memory.device.fill(memory.pointer, 0xFF, memory.nbytes, stream)
            runtime().call("hipStreamSynchronize", stream)

        array = DeviceArray.borrow(memory.pointer, memory.shape, memory.dtype, memory.device, None)
        self.reuse = weakref.finalize(array.claim(), reuse)
        self.reuse.atexit = False
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_a_borrowed_input_lives_while_work_is_pending(streams):
    rnn, (ours, theirs) = lstm(), streams
    x = Lender(DeviceArray.from_numpy(X, rnn.device), theirs)
    y, reuse = rnn(x, stream=ours)[0], x.reuse
    del x
    rnn.device.synchronize(theirs)  # lets go of the loans whose work has ended
    assert (reuse.alive, rig().hipStreamQuery(ctypes.c_void_p(ours))) == (True, 600)
    assert_close(y.numpy(), lstm("reference")(X)[0])
    assert not reuse.alive


def test_a_failed_call_leaves_no_work_pending_on_a_borrowed_input(streams):
    rnn, (ours, theirs) = lstm(layers=1), streams
    x = Lender(DeviceArray.from_numpy(X, rnn.device), theirs)
    rnn(x, lengths=[3, 5, 0, 3], stream=ours)[0].numpy()
    for n in itertools.count(1):
        if not fails("launch", n, lambda: rnn(x, lengths=[3, 5, 0, 3], stream=ours)):
            break
        assert rig().hipStreamQuery(ctypes.c_void_p(ours)) == 0, n
    rnn.device.synchronize(ours)
    assert n > 10
