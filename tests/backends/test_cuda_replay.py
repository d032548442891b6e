"""The cuda back end's direct passes as CUDA graphs, and their casts."""

import _thread
import gc
import math
import queue
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import torch
from test_cuda_direct import BACKWARD_ARRAYS, LSTM, SIZE, Step, direct_rnn, driver_calls, full, packed

import pymiopen.torch
from helpers import WITHOUT_CUDA_RIG, python, random
from pymiopen import DeviceArray
from pymiopen.backends.cuda.replay import CAPTURES_IN_ADVANCE, MOST_GRAPHS, PLAIN_PASSES
from pymiopen.libraries import cuda_driver
from pymiopen.ops.rnn.problem import Network

pytestmark = pytest.mark.cuda

TINY = Network("tanh", 2, 2, bias=False)


def repeat(work, *arguments, times=PLAIN_PASSES + 1):
    """The driver's calls. By default the last turn is the one that is captured."""
    with driver_calls() as calls:
        for _ in range(times):
            work(*arguments)
    return calls


def launches(calls):
    return [name for name in calls if "Launch" in name or "Instantiate" in name]


@contextmanager
def users_capture(device, stream):
    """In the strictest mode, as PyTorch captures. The graph is launched once at the end."""
    mode = cuda_driver.driver().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL
    gc.collect()  # freeing an earlier test's arrays would spoil the capture
    device.call("cuStreamBeginCapture", stream, mode)
    try:
        yield
    finally:
        graph = device.call("cuStreamEndCapture", stream)
    executable = device.call("cuGraphInstantiate", graph, 0)
    device.call("cuGraphLaunch", executable, stream)
    device.synchronize(stream)
    device.call("cuGraphExecDestroy", executable)
    device.call("cuGraphDestroy", graph)


def new_pass(step, number):
    """An inference pass with the step's arrays, whose key differs for each number. One layer never reads its seed."""
    arrays = step.addresses(("x", "hx", "cx", "y", "hy", "cy"))
    parameters = step.addresses(step.parameters)
    return lambda: step.rnn.forward(step.sequences, arrays, parameters, step.workspaces[0].pointer, 0, number, 0)


@pytest.mark.parametrize("sequences", [full(SIZE, 3), packed(3, 3, 1)], ids=["full", "packed"])
def test_a_repeated_step_is_two_graphs_that_read_new_data_parameters_and_seed(sequences):
    step = Step(replace(LSTM, input_size=301, dropout=0.5), sequences)
    step.draw(1)
    assert "cuStreamBeginCapture" not in repeat(step.train, times=PLAIN_PASSES)
    expected = step.bits()
    step.draw(2)
    step.train()
    assert step.bits() != expected
    step.draw(1)
    assert launches(repeat(step.train, times=1)) == ["cuGraphLaunch"] * 2
    assert step.bits() == expected


@pytest.mark.parametrize(
    ("first", "second"),
    [(packed(3, 3, 1), packed(3, 2, 2)), (full(SIZE, 3), full(SIZE, 3, batch_first=True))],
    ids=["lengths", "layout"],
)
def test_another_batch_in_the_same_arrays_is_not_replayed(first, second):
    step = Step(LSTM, first)
    repeat(step.train)
    step.sequences = second
    step.train()
    step.check()


def test_another_network_in_the_same_arrays_is_not_replayed():
    step = Step(TINY, full(SIZE, 2))
    repeat(step.forward)
    step.rnn = direct_rnn(TINY)
    assert "cuGraphLaunch" not in repeat(step.forward, times=1)


def test_a_stream_that_is_captured_gets_no_graph_and_starts_no_capture():
    step = Step(LSTM, full(SIZE, 2))
    with step.device.create_stream() as stream:
        repeat(step.forward, stream.pointer)
        repeat(step.backward, stream.pointer, times=PLAIN_PASSES)
        step.device.synchronize(stream.pointer)
        step.draw(1)
        with users_capture(step.device, stream.pointer):
            calls = repeat(step.train, stream.pointer)
        assert set(launches(calls)) == {"cuLaunchKernelEx"}
        step.check()


def test_graphs_are_bounded_and_come_and_go_during_a_capture_on_another_stream():
    steps = [Step(TINY, full(SIZE, 1)) for _ in range(MOST_GRAPHS // CAPTURES_IN_ADVANCE + 1)]
    passes = [new_pass(step, number) for step in steps for number in range(CAPTURES_IN_ADVANCE)]
    for work in passes[:-1]:
        repeat(work)
    device = steps[0].device
    non_blocking = int(cuda_driver.driver().CUstream_flags.CU_STREAM_NON_BLOCKING)
    with device.create_stream(non_blocking) as stream, users_capture(device, stream.pointer):
        calls = repeat(passes[-1])
    assert calls.count("cuGraphInstantiate") == calls.count("cuGraphExecDestroy") == 1
    assert "cuGraphLaunch" in repeat(passes[-MOST_GRAPHS], times=1)
    assert "cuGraphLaunch" not in repeat(passes[-MOST_GRAPHS - 1], times=1)


def test_captures_stop_while_graphs_are_not_replayed_and_go_on_when_they_are():
    step = Step(TINY, full(SIZE, 1))
    passes = [new_pass(step, number) for number in range(2 * CAPTURES_IN_ADVANCE)]
    assert sum(repeat(work).count("cuGraphInstantiate") for work in passes) == CAPTURES_IN_ADVANCE
    repeat(passes[0], times=10)
    assert "cuGraphInstantiate" in repeat(passes[-1])


def test_nothing_is_captured_while_another_thread_may_wait_for_the_device():
    step, finished = Step(TINY, full(SIZE, 1)), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(finished.wait)
        try:
            assert "cuStreamBeginCapture" not in repeat(step.forward)
        finally:
            finished.set()
    assert "cuGraphLaunch" in repeat(step.forward)


def test_a_thread_like_autograds_captures_even_after_python_has_listed_it():
    step, results = Step(TINY, full(SIZE, 1)), queue.SimpleQueue()

    def work():
        threading.current_thread()  # as any logging call does
        results.put(repeat(step.forward))

    _thread.start_new_thread(work, ())
    assert "cuGraphLaunch" in results.get(timeout=120)


def test_threads_replay_graphs_on_their_own_streams():
    rnn = direct_rnn(LSTM)
    steps = [Step(LSTM, packed(3, *[2] * count), rnn=rnn) for count in range(1, 4)]
    streams = [step.device.create_stream() for step in steps]
    for step, stream in zip(steps, streams, strict=True):
        repeat(step.train, stream.pointer)
        step.device.synchronize(stream.pointer)
        step.draw(1)
    with ThreadPoolExecutor(len(steps)) as pool:
        results = list(pool.map(lambda step, stream: repeat(step.train, stream.pointer), steps, streams))
    for step, stream, calls in zip(steps, streams, results, strict=True):
        assert set(launches(calls)) == {"cuGraphLaunch"}
        step.check(stream=stream.pointer)


@pytest.mark.cudnn
@pytest.mark.parametrize("autocast", [False, True])
def test_a_pytorch_layer_in_a_loop_is_replayed_and_can_still_be_captured(autocast):
    if not torch.cuda.is_available():
        pytest.skip("needs a PyTorch with CUDA")
    layer, x = pymiopen.torch.LSTM(6, 8, 2, device="cuda"), torch.randn(5, 4, 6, device="cuda")

    def train():
        with torch.autocast("cuda", enabled=autocast):
            return torch.autograd.grad(layer(x)[0].sum(), list(layer.parameters()))

    # The backward pass has to run in this thread for its calls to be seen.
    with torch.autograd.set_multithreading_enabled(False):
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            stream.wait_stream(torch.cuda.default_stream())
            expected = train()
            repeat(train, times=30)
            assert launches(repeat(train, times=1)) == ["cuGraphLaunch"] * 2
            torch.testing.assert_close(train(), expected, rtol=0, atol=0)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
            assert set(launches(repeat(train, times=10))) == {"cuLaunchKernelEx"}
            got = train()
    graph.replay()
    torch.testing.assert_close(got, expected, rtol=0, atol=0)


@pytest.mark.cudnn
def test_a_replay_survives_the_allocator_giving_its_memory_back():
    if not torch.cuda.is_available():
        pytest.skip("needs a PyTorch with CUDA")
    layer, x = pymiopen.torch.GRU(6, 2048, device="cuda"), torch.randn(5, 40, 6, device="cuda")

    def train():
        torch.cuda.empty_cache()
        return [gradient.cpu() for gradient in torch.autograd.grad(layer(x)[1].sum(), list(layer.parameters()))]

    expected = train()
    with driver_calls() as calls:
        for _ in range(12):
            torch.testing.assert_close(train(), expected, rtol=0, atol=0)
    assert "cuGraphLaunch" in calls


def test_graphs_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("PYMIOPEN_CUDA_GRAPHS", "0")
    assert set(launches(repeat(Step(TINY, full(SIZE, 1)).train))) == {"cuLaunchKernelEx"}


def test_a_forked_child_is_refused_a_replay():
    done = python(
        f"import os, sys; sys.path[:0] = {sys.path!r}\n"
        "from test_cuda_replay import *\n"
        "step = Step(TINY, full(SIZE, 1)); repeat(step.forward)\n"
        "if os.fork() == 0: step.forward()\n"
        "os.wait(); print(launches(repeat(step.forward, times=1)))"
    )
    assert "cannot be used in a process that was forked" in done.stderr
    assert done.stdout == "['cuGraphLaunch']\n"


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("shift", [0, 1], ids=["aligned", "shifted"])
def test_casts_round_before_the_forward_pass_and_widen_after_the_backward_pass(dtype, shift):
    step = Step(replace(TINY, dtype=dtype), full(SIZE, 2))
    narrow = step.net.numpy_dtype

    def fp32_array(values):
        array = DeviceArray(values.size + shift, np.float32, step.device).view(values.shape, None, 4 * shift)
        array.write(values.astype(np.float32))
        return array

    # Besides the step's own arrays there are more than one launch takes, and one that outlasts the grid.
    others = [DeviceArray(count, narrow, step.device) for count in (*range(1, 70), 530_001)]
    arrays = step.addresses(("x", "hx", "cx", "y", "hy", "cy"))
    parameters = step.addresses(step.parameters)
    copies = [step.arrays["x"], *others]
    wide = [fp32_array(random(index, *copy.shape)) for index, copy in enumerate(copies)]
    wide[4].write(np.array([np.inf, -1e30, 1e-7, -0.0], np.float32))
    casts = [(array.pointer, copy.pointer, math.prod(copy.shape)) for array, copy in zip(wide, copies, strict=True)]
    step.rnn.forward(step.sequences, arrays, parameters, step.workspaces[0].pointer, step.reserve.pointer, 0, 0, casts)
    with np.errstate(over="ignore"):
        for array, copy in zip(wide, copies, strict=True):
            assert copy.numpy().tobytes() == array.numpy().astype(narrow).tobytes()

    copies[0] = step.arrays["dx"]
    casts[0] = wide[0].pointer, copies[0].pointer, casts[0][2]
    arrays = step.addresses(BACKWARD_ARRAYS)
    gradients = step.addresses(f"d{name}" for name in step.parameters)
    memory = step.workspaces[1].pointer, step.reserve.pointer
    step.rnn.backward(step.sequences, arrays, parameters, gradients, *memory, 0, 0, casts)
    for array, copy in zip(wide, copies, strict=True):
        assert array.numpy().tobytes() == copy.numpy().astype(np.float32).tobytes()
    step.check()


def test_the_real_nvrtc_compiles_the_casts_without_a_stack():
    done = python(
        "from pymiopen.backends.cuda import casts, compiler\n"
        "for dtype, architecture in ('float16', 90), ('bfloat16', 80):\n"
        "    print(compiler.compile_file(*casts.cast_source(dtype), architecture)[1])",
        env=WITHOUT_CUDA_RIG | {"CUDA_CACHE_DISABLE": "1"},  # a kernel from the driver's cache comes with no log
    )
    assert done.stdout.count(" 0 bytes stack frame") == 4, done.stdout + done.stderr
    assert "warning" not in done.stdout
