"""Cycles of use, any order of closing, interpreter exit, Ctrl-C and threads."""

import gc
import random as draws
from concurrent.futures import ThreadPoolExecutor

import pytest

from helpers import assert_close, live_blocks, python, random
from pymiopen import (
    RNN,
    ClosedError,
    DeviceArray,
    DropoutDescriptor,
    Handle,
    RNNDescriptor,
    StepPasses,
    TensorDescriptor,
)


def wrappers(handle):
    """Every kind of object, and a training forward pass on them."""
    dropout, step = DropoutDescriptor(handle, 0.3), TensorDescriptor((4, 6))
    passes = StepPasses(handle, rnn := RNNDescriptor("gru", 6, 8, dropout=dropout), [step])
    arrays = [DeviceArray.zeros(passes.problem.shapes[name], "float32", handle.device) for name in "xwy"]
    reserve = passes.new_reserve()
    return [dropout, step, rnn, passes, reserve, *arrays], lambda: passes.forward(*arrays, reserve=reserve)


@pytest.mark.rig
def test_cycles_leave_no_device_block_and_no_object(handle):
    def counts_after(cycles):
        for _ in range(cycles):
            things, run = wrappers(handle)
            run()
            for thing in things:
                thing.close()
        return live_blocks(), len(gc.get_objects())

    (blocks, objects), (later_blocks, later_objects) = counts_after(20), counts_after(200)
    assert later_blocks == blocks
    assert later_objects < objects + 100


@pytest.mark.miopen
@pytest.mark.parametrize("seed", range(12))
def test_closing_in_any_order_gives_a_result_or_a_closed_error(seed):
    stream = Handle().device.create_stream()
    things, run = wrappers(handle := Handle(stream=stream))
    needed, order = set(things[3:]), draws.Random(seed).sample([*things, handle, stream], len(things) + 2)
    for thing in order:
        thing.close()
        gc.collect(0)
        if any(other.closed for other in needed):
            with pytest.raises(ClosedError):
                run()
        else:
            run()
            assert not things[-1].numpy().any()


def test_interrupts_anywhere_and_exit_with_work_under_way(backend):
    done = python(
        f"""
import signal, numpy as np, pymiopen
rnn, x, interrupts = pymiopen.RNN("lstm", 6, 8, backend={backend!r}), np.ones((5, 4, 6)), 0
def step(): return rnn.forward_training(x)[1].backward(np.ones((5, 4, 8)))[3]
expected = step()
def interrupt(*_): fired.append(True); raise KeyboardInterrupt
signal.signal(signal.SIGALRM, interrupt)
for microseconds in range(10, 3000, 30):
    fired = []
    try:
        signal.setitimer(signal.ITIMER_REAL, microseconds / 1e6)
        while not fired:  # a finaliser may swallow the exception
            rnn.weights = rnn.weights
            step()
    except KeyboardInterrupt:
        interrupts += 1
print(interrupts > 10, np.allclose(step(), expected))
cycle = [rnn, rnn.forward_training(pymiopen.DeviceArray.zeros(x.shape, "float32", rnn.device))]
cycle.append(cycle)
"""
    )
    assert (done.returncode, done.stdout) == (0, "True True\n"), done.stderr


def test_threads_with_a_network_each(backend):
    def train(seed, name=backend):
        rnn, x = RNN("lstm", 6, 8, 2, backend=name, seed=seed), random(seed, 5, 4, 6)
        for _ in range(3):
            (y, _, _), tape = rnn.forward_training(x, stream=rnn.device.create_stream())
            rnn.weights = rnn.weights - 0.01 * tape.backward(y)[3]
        return rnn(x)

    with ThreadPoolExecutor(4) as pool:
        for seed, got in enumerate(pool.map(train, range(8))):
            assert_close(got, train(seed, "reference"))
