"""The cuda back end's bulk exchange, for wide batches and large layers. test_cuda.py runs its tests on it too."""

import pytest

from cuda_helpers import force_exchange, hopper_tools, is_on_rig, ragged, real_gpu, verified
from helpers import MODES
from pymiopen.backends.cuda.selection import Selection
from pymiopen.ops.catalog import parse

pytestmark = pytest.mark.cuda


@pytest.fixture(autouse=True)
def hopper():
    hopper_tools()


@pytest.mark.parametrize("mode", MODES)
def test_weights_that_do_not_fit_on_the_chip(mode):
    hidden = {"lstm": 520, "gru": 700}.get(mode, 1300)
    if not is_on_rig():
        hidden = 4 * hidden + 1
    record = verified(f"rnn -m {mode} -n 9,9,4 -k 3 -W 8 -H {hidden} -b 1 -i 1")
    assert record.engine.count("bulk") == 2
    assert max(record.errors.values()) < 3e-6


@real_gpu
@pytest.mark.parametrize(
    "command",
    [
        "rnn -m lstm -n 128 -W 64 -H 2048 -k 6",
        "rnnfp16 -m gru -n 32 -W 64 -H 2816 -k 9",
        "rnnbfp16 -m lstm -n 512,300,7 -W 64 -H 1024 -k 7",
        "rnn -m gru -n 1000 -W 64 -H 700 -k 5 -r 1",
    ],
)
def test_shapes_that_fill_the_chip(command):
    record = verified(f"{command} -b 1 -i 3")
    assert "bulk" in record.engine
    assert "fp16" in command or max(record.errors.values()) < 3e-6


@pytest.mark.parametrize(
    ("command", "hidden"),
    [("rnn_seqfp16 -m gru", 1001), ("rnn_seqbfp16 -m gru", 1000), ("rnn_seq -m tanh -r 1 --precision tf32", 900)],
)
def test_weights_in_registers_in_shared_memory_and_streamed(monkeypatch, command, hidden):
    force_exchange(monkeypatch, "bulk")
    command = f"{command} {ragged(11, 3)} -I 2 -W 8 -H {hidden if is_on_rig() else 3 * hidden + 400} -b 1 -i 1"
    tilings = Selection(hopper_tools(), parse(command).problem.network).tilings(11, training=True)
    assert any(tiling.register_slices and tiling.held_slices and tiling.streamed_bytes for tiling in tilings)
    verified(command)
