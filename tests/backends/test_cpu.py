"""What is particular to the CPU engine: tile edges, thread shares, instruction sets and number formats."""

import ctypes
import ctypes.util
import platform
import re
import shutil

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pymiopen
from helpers import MODES, ROOT, assert_close, cli, execute, python, random
from pymiopen.backends.cpu import library
from pymiopen.backends.cpu.library import INSTRUCTION_SETS, kernels

every_instruction_set = pytest.mark.parametrize(
    "isa", [name for name in INSTRUCTION_SETS if kernels().rnn_engine(name.encode())]
)


def run(command, isa, threads):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYMIOPEN_CPU_ISA", isa)
        patch.setenv("PYMIOPEN_THREADS", str(threads))
        patch.setattr(library, "usable_cpus", lambda: frozenset(range(threads)))  # teams beyond this machine's
        record = pymiopen.run(f"{command} -i 1", "cpu").record
    assert record.status == "ok", f"{record.command}: {record.message}"
    assert record.engine.startswith(isa)
    return record


@st.composite
def commands(draw):
    sizes = st.one_of(st.integers(1, 40), st.integers(41, 140))
    hidden, skip, steps = draw(sizes), draw(st.booleans()), draw(st.integers(1, 7))
    layout = draw(st.integers(1, 3))
    lengths = draw(st.lists(st.integers(0, steps), min_size=1, max_size=30))
    lengths = [steps, *sorted(lengths, reverse=True)] if layout == 1 else [*lengths, 1]
    return (
        f"{draw(st.sampled_from(['rnn_seq', 'rnn_seq', 'rnn_seqfp16']))} -m {draw(st.sampled_from(MODES))} "
        f"-n {len(lengths)} -K {','.join(map(str, lengths))} -k {steps} -I {layout} -H {hidden} "
        f"-W {hidden if skip else draw(sizes)} -p {int(skip)} -l {draw(st.integers(1, 4))} "
        + " ".join(f"-{flag} {int(draw(st.booleans()))}" for flag in "brcU")
        + " -P 0.3"
    )


@every_instruction_set
@given(command=commands(), threads=st.integers(1, 7))
def test_any_shape_on_any_number_of_threads(isa, command, threads):
    run(command, isa, threads)


@every_instruction_set
@pytest.mark.parametrize("threads", [1, 3, 8])
@pytest.mark.parametrize(
    "command",
    [
        "rnn -m lstm -n 1 -k 9 -W 300 -H 530 -b 1",  # one row: the threads split the units
        "rnn -m gru -n 2,2,1 -k 4 -W 1100 -H 270 -l 2 -r 1 -b 1",  # several blocks of k and of gradient columns
        "rnn -m tanh -n 230,200,97,5 -k 5 -W 20 -H 150 -r 1",  # more sequences than one product takes
        "rnn -m lstm -n 230,200,97,5 -k 5 -W 33 -H 33 -l 3 -r 1 -p 1 -b 1 -c 1",
        "rnn -m relu -n 7,3 -k 4 -W 700 -H 700 -p 1 -b 1",
        "rnn -m lstm -n 40,40,40,33,33,20 -k 60 -W 20 -H 40 -l 3 -b 1 -c 1",  # inference in several chunks of steps
        "rnn_seq -m gru -n 30 -k 90 -K 7,0,61,33,55 -I 3 -W 40 -H 40 -l 3 -r 1 -p 1 -b 1 -c 1",
        "rnn -m tanh -n 700,300,9 -k 4 -W 70 -H 70 -l 2 -r 1 -c 1",
    ],
)
def test_shapes_larger_than_a_tile(isa, threads, command):
    assert run(command, isa, threads).engine.endswith(f"{threads} thread{'s' * (threads > 1)}")


@every_instruction_set
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_types_are_read_exactly_and_rounded_to_nearest(monkeypatch, isa, dtype):
    """One ReLU step with skip input and an identity matrix gives x + hx."""
    monkeypatch.setenv("PYMIOPEN_CPU_ISA", isa)
    values = np.arange(0x7C00 if dtype is np.float16 else 0x7F00, dtype=np.uint16).view(dtype)
    x = (values if dtype is np.float16 else values[0x80:]).reshape(1, -1, 16)  # fp32's subnormals are flushed
    rnn = pymiopen.RNN("relu", 16, 16, bias=False, skip_input=True, dtype=dtype, backend="cpu")
    rnn.weights = np.eye(16).ravel()
    np.testing.assert_array_equal(rnn(x)[0].view(np.uint16), x.view(np.uint16))
    for hx in np.roll(x, 1), np.roll(x, 777):
        with np.errstate(over="ignore"):
            expected = (x.astype(np.float32) + hx.astype(np.float32)).astype(dtype)
        np.testing.assert_array_equal(rnn(x, hx)[0].view(np.uint16), expected.view(np.uint16))


@every_instruction_set
def test_tanh_is_accurate_from_tiny_to_huge(monkeypatch, isa):
    monkeypatch.setenv("PYMIOPEN_CPU_ISA", isa)
    magnitudes = np.concatenate([np.logspace(-30, 30, 2000), np.linspace(0.01, 12, 2000)])
    x = np.concatenate([magnitudes, -magnitudes]).astype(np.float32).reshape(1, -1, 16)
    rnn = pymiopen.RNN("tanh", 16, 16, bias=False, skip_input=True, backend="cpu")
    np.testing.assert_allclose(rnn(x)[0], np.tanh(x.astype(np.float64)), rtol=5e-7)


@every_instruction_set
def test_sigmoid_is_accurate_and_saturates(monkeypatch, isa):
    """With skip input and no weights, one GRU step gives sigmoid(x) * hx + (1 - sigmoid(x)) * tanh(x)."""
    monkeypatch.setenv("PYMIOPEN_CPU_ISA", isa)
    x = np.concatenate([np.linspace(-30, 30, 3996), [-1e30, -100, 100, 1e30]]).astype(np.float32).reshape(1, -1, 16)
    results = []
    for name in "cpu", "reference":
        rnn = pymiopen.RNN("gru", 16, 16, bias=False, skip_input=True, backend=name)
        rnn.weights = 0 * rnn.weights
        results.append(rnn(x, np.full(x.shape, 2))[0])
    np.testing.assert_allclose(*results, rtol=0, atol=6e-7)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_recurrent_weight_shows_even_against_a_zero_state(value):
    rnn = pymiopen.RNN("tanh", 3, 3, backend="cpu")
    rnn.set_weight("weight_hh", np.diag([0, value, 0]))
    assert np.isnan(rnn(np.ones((1, 1, 3)))[0]).ravel().tolist() == [False, True, False]


@pytest.mark.parametrize("mode", ["tanh", "lstm"])
def test_an_infinite_input_only_saturates_its_gates(mode):
    x, dy = random(0, 5, 4, 6), random(1, 5, 4, 19)
    x[2, 1, 3], results = np.inf, []
    for name in "cpu", "reference":
        outputs, tape = pymiopen.RNN(mode, 6, 19, 2, backend=name).forward_training(x)
        with np.errstate(invalid="ignore"):  # dw has infinity times zero
            results.append(outputs + tape.backward(dy)[:3])
    assert_close(*results)


def test_every_way_to_pass_a_small_array_gives_the_same():
    for dtype in "float32", "bfloat16":
        rnn = pymiopen.RNN("lstm", 6, 8, dtype=dtype, backend="cpu")
        x, (hx, cx) = random(0, 5, 4, 6, dtype=rnn.weights.dtype), random(1, 2, 1, 4, 8, dtype=rnn.weights.dtype)
        unaligned = np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)
        read_only = np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape)
        for states in (hx, cx), (None, cx), ():
            expected = rnn.forward_training(x, *states)[0]
            for form in x, unaligned, read_only, np.asfortranarray(x):
                assert_close(rnn(form, *states), expected, 0)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the engine sets the mode only on x86-64")
def test_the_callers_floating_point_mode_neither_matters_nor_changes():
    libm, upward = ctypes.CDLL(ctypes.util.find_library("m")), 0x800
    rnn, x = pymiopen.RNN("lstm", 6, 8, backend="cpu"), random(0, 5, 4, 6)
    expected = rnn(x)
    libm.fesetround(upward)
    try:
        got, rounds_up = rnn(x), np.float32(1) + np.float32(1e-20) > 1
    finally:
        libm.fesetround(0)
    assert rounds_up
    assert np.float32(1e-38) * np.float32(0.01) > 0  # subnormals are not flushed
    assert_close(got, expected, 0)


def test_threads_follow_the_affinity_mask_and_sleep_when_idle():
    done = python(
        "import os, pathlib, time, pymiopen\n"
        "def run(): return pymiopen.run('rnn -m lstm -n 8 -k 9 -W 128 -H 128 -i 1 -V 0', 'cpu').record.engine\n"
        "def running(): return sum(') R ' in p.read_text() for p in pathlib.Path('/proc/self/task').glob('*/stat'))\n"
        "print(run())\n"
        "while running() > 1: time.sleep(0.01)\n"
        "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); print(run())",
        env={"PYMIOPEN_THREADS": "2"},
        timeout=120,
    )
    assert re.findall(r"(\d) thread", done.stdout) == [str(min(2, len(library.usable_cpus()))), "1"]


def test_under_address_and_undefined_behaviour_sanitizers(tmp_path):
    """The tests of shapes and teams again, on a copy of the package with instrumented kernels."""
    shutil.copytree(ROOT / "pymiopen", tmp_path / "pymiopen", ignore=shutil.ignore_patterns("*.so"))
    folder = tmp_path / "pymiopen/backends/cpu"
    flags = "-O1 -g1 -std=gnu11 -shared -fPIC -pthread -fsanitize=address,undefined -fno-sanitize-recover=all"
    built = execute("gcc", *flags.split(), *folder.glob("kernels/*.c"), "-o", folder / "_kernels.abi3.so")
    assert built.returncode == 0, built.stderr
    files = [__file__, str(ROOT / "tests/backends/test_cpu_direct.py")]
    done = python(
        "import sys, pytest\n"
        "from pymiopen.backends.cpu.library import kernels\n"
        "kernels().__asan_init\n"
        f"sys.exit(pytest.main([*{files}, '-qsx', '-p', 'no:cacheprovider', '-k', 'any_shape or tile and -3-']))",
        cwd=tmp_path,
        env={
            "LD_PRELOAD": " ".join(
                execute("gcc", f"-print-file-name={name}.so").stdout.strip() for name in ("libasan", "libstdc++")
            ),
            "ASAN_OPTIONS": "detect_leaks=0",
        },
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_threads_work_again_after_a_fork():
    done = python(
        "import os, pymiopen\n"
        "def run(): return pymiopen.run('rnn -m lstm -n 8 -k 9 -W 128 -H 128 -i 1', 'cpu').record\n"
        "print(run().engine, flush=True)\n"
        "if os.fork() == 0: print(run().status, flush=True); os._exit(0)\n"
        "os.wait()",
        env={"PYMIOPEN_THREADS": "2"},
        timeout=60,
    )
    assert done.stdout.endswith("2 threads\nok\n")


@pytest.mark.parametrize("variable", ["PYMIOPEN_THREADS", "PYMIOPEN_CPU_ISA"])
def test_a_bad_setting_is_named(variable):
    done = cli("rnn --backend cpu", env={variable: "many"})
    assert done.returncode == 2
    assert variable in done.stderr
