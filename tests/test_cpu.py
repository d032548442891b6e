"""What is particular to the CPU engine: tile edges, thread shares, instruction sets and number formats."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pymiopen
from pymiopen.backends.cpu import library
from pymiopen.backends.cpu.library import INSTRUCTION_SETS, kernels
from support import MODES, cli, python

every_instruction_set = pytest.mark.parametrize(
    "isa", [name for name in INSTRUCTION_SETS if kernels().rnn_engine(name.encode())]
)


def run(command, isa, threads):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYMIOPEN_CPU_ISA", isa)
        patch.setenv("PYMIOPEN_THREADS", str(threads))
        patch.setattr(
            library, "usable_cpus", lambda: frozenset(range(threads))
        )  # teams that a small machine never forms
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
