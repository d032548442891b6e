"""Forking while another thread is inside a call. Each case needs a fresh process."""

import pytest

from helpers import python

IN_CHILD = """
import functools, gc, os, sys, threading, time, warnings
import numpy as np
import pymiopen

warnings.simplefilter("ignore", DeprecationWarning)  # Python 3.12 warns of any fork with threads

def in_child(work):
    'Prints what `work` returns in a forked child, or its error, or "hung".'
    child = os.fork()
    if child == 0:
        try:
            print(work(), flush=True)
        except Exception as error:
            print(f"{type(error).__name__}: {error}", flush=True)
        os._exit(0)
    deadline = time.monotonic() + 20
    while os.waitpid(child, os.WNOHANG) == (0, 0):
        if time.monotonic() > deadline:
            os.kill(child, 9)
            print("hung", flush=True)
            os._exit(0)
        time.sleep(0.005)
"""

SETUP = """
def train(rnn, x):
    outputs, tape = rnn.forward_training(x)
    return [array.tobytes() for array in (*outputs, *tape.backward(outputs[0]), *rnn(x))]

def in_another_thread(work):
    'Starts `work(pause)`, and returns once that has called `pause`, which never returns.'
    has_paused = threading.Event()
    def pause():
        has_paused.set()
        threading.Event().wait()
    threading.Thread(target=work, args=[pause], daemon=True).start()
    assert has_paused.wait(60)

def stop_inside_a_call(pause):
    class State:
        def __array__(self, dtype=None, copy=None):
            pause()
    rnn(x, State())

def stop_holding_every_lock(pause):
    kinds = type(threading.Lock()), type(threading.RLock())
    locks = set()
    for owner in gc.get_objects():
        is_property = issubclass(type(owner), functools.cached_property)
        if str((owner.func if is_property else type(owner)).__module__).startswith("pymiopen."):
            locks |= {value for value in getattr(owner, "__dict__", {}).values() if type(value) in kinds}
    assert len(locks) > 10
    for lock in locks:
        lock.acquire()
    pause()

rnn = pymiopen.RNN("lstm", SIZE, SIZE, backend=BACKEND)
x = np.random.default_rng(0).standard_normal((9, SIZE // 4, SIZE), np.float32)
expected = train(rnn, x)
"""

REFUSAL = "BackendUnavailableError: the GPU cannot be used in a process that was forked"
ON_HOST = pytest.mark.parametrize("backend", ["cpu", "reference"])
ON_GPU = pytest.mark.parametrize(
    "backend", [pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("miopen", "cuda", "cudnn")]
)
STOPS = pytest.mark.parametrize("stop", ["stop_inside_a_call", "stop_holding_every_lock"])


def printed(backend, code, size=16, **options):
    done = python(f"BACKEND, SIZE = {backend!r}, {size}\n{IN_CHILD}\n{SETUP}\n{code}\nos._exit(0)", **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


@ON_HOST
@STOPS
def test_a_child_goes_on_with_the_rnn_that_another_thread_was_using(backend, stop):
    code = f"""
def work():
    same = train(rnn, x) == expected
    rnn.set_weight("bias_ih", 0, gate="i")
    other = pymiopen.RNN("gru", SIZE, 3, backend=BACKEND)
    return same, other(x)[0].shape, pymiopen.run("rnn -i 1", BACKEND).record.status == "ok"

in_another_thread({stop})
in_child(work)
"""
    assert printed(backend, code) == ["(True, (9, 4, 3), True)"]


FIRST_CALL = """
def work():
    x = np.ones((2, 1, 3), np.float32)
    y = pymiopen.RNN("gru", 3, 5, backend="cpu", dtype="bfloat16")(x)[0]
    return y.shape, pymiopen.run("rnn -i 1", "cpu").record.status == "ok"

is_importing, is_forking = threading.Event(), threading.Event()

def pause_in_import(event, arguments):
    if event == "exec" and arguments[0].co_filename.endswith(FILE) and not is_importing.is_set():
        is_importing.set()
        is_forking.wait()

sys.addaudithook(pause_in_import)
os.register_at_fork(before=is_forking.set)
threading.Thread(target=work, daemon=True).start()
assert is_importing.wait(60)
in_child(work)
os._exit(0)
"""


@pytest.mark.parametrize(
    "package", ["pymiopen/rnn", "pymiopen/backends/cpu", "numpy/random", "ml_dtypes", "pymiopen/driver"]
)
def test_a_fork_during_another_threads_first_call_which_imports(package):
    done = python(f"FILE = '{package}/__init__.py'\n{IN_CHILD}\n{FIRST_CALL}", env={"OPENBLAS_NUM_THREADS": "1"})
    assert (done.stdout, done.stderr) == ("((2, 1, 5), True)\n", "")


BUSY = """
def keep_training():
    while True:
        rnn.weights = rnn.weights  # so that they are loaded and packed again
        assert train(rnn, x) == expected

threading.Thread(target=keep_training, daemon=True).start()
for _ in range(20):
    in_child(lambda: train(rnn, x) == expected)
"""


def test_forks_at_any_moment_of_the_cpu_threads_work():
    assert printed("cpu", BUSY, size=128, env={"PYMIOPEN_THREADS": "2"}) == ["True"] * 20


@ON_GPU
@STOPS
def test_a_child_is_told_that_it_cannot_use_the_gpu_and_can_use_the_cpu(backend, stop):
    code = f"""
array = pymiopen.DeviceArray.from_numpy(x, rnn.device)
in_another_thread({stop})
in_child(lambda: rnn(x))
in_child(lambda: rnn(array))
in_child(lambda: rnn.memory((3, 2, SIZE)))
in_child(array.numpy)
in_child(lambda: pymiopen.RNN("gru", SIZE, 3, backend=BACKEND, device=1))
in_child(lambda: pymiopen.RNN("gru", SIZE, 3, backend="cpu")(x)[0].shape)
"""
    *refusals, on_cpu = printed(backend, code)
    assert [line[: len(REFUSAL)] for line in refusals] == [REFUSAL] * 5, on_cpu
    assert on_cpu == "(9, 4, 3)"


@ON_GPU
def test_the_parent_keeps_its_gpu(backend):
    code = "in_child(lambda: rnn(x)); print(train(rnn, x) == expected, flush=True)"
    refusal, parent = printed(backend, code)
    assert refusal.startswith(REFUSAL)
    assert parent == "True"


def test_a_child_does_not_release_its_parents_native_objects():
    code = """
from pymiopen.support.resource import Resource
def release(pointer):
    print("released", pointer, flush=True)
inherited = Resource(1, release)
in_child(inherited.close)
in_child(lambda: Resource(2, release).close())
inherited.close()
"""
    assert python(IN_CHILD + code).stdout.splitlines() == ["None", "released 2", "None", "released 1"]
