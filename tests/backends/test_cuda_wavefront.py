"""The cuda back end's wavefronts, in which the layers of a one-way stack run at once."""

import numpy as np
import pytest

from cuda_helpers import H100, force_exchange, is_on_rig, ragged, real_gpu, this_chip, verified
from helpers import random
from pymiopen import RNN
from pymiopen.backends.cuda import cost, wavefront
from pymiopen.backends.cuda.choice import choose, choose_for_stack
from pymiopen.backends.cuda.tiling import EXCHANGES, Sweep

pytestmark = pytest.mark.cuda


@pytest.fixture(params=["block", "cluster", "grid"])
def exchange(request, monkeypatch):
    force_exchange(monkeypatch, request.param)


@pytest.mark.parametrize(
    ("operation", "mode", "hidden"),
    [("rnn_seq", "lstm", 24), ("rnn_seq", "relu", 19), ("rnn_seqfp16", "gru", 19), ("rnn_seqbfp16", "tanh", 24)],
)
def test_every_exchange_with_lengths_and_dropout(exchange, operation, mode, hidden):
    record = verified(f"{operation} -m {mode} {ragged(7, 6)} -I 2 -W 9 -H {hidden} -l 3 -b 1 -U 1 -P 0.2 -i 2")
    assert record.engine.count("3 layers at once") == 2


@pytest.mark.parametrize("options", ["-l 9", "-l 11 -c 1", "-l 2 -p 1 -k 1", "-l 10 -U 1 -P 0.1"])
def test_stacks_of_several_waves_and_skip_input(options):
    assert "layers at once" in verified(f"rnn -m gru -n 2 -k 5 -W 16 -H 16 -b 1 -i 2 {options}").engine


def test_two_way_stacks_run_a_layer_at_a_time():
    assert "layers at once" not in verified("rnn -m gru -n 2 -k 5 -W 16 -H 16 -l 3 -r 1 -i 1").engine


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("where", ["x", "hx", "dy", "w"])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_the_nan_that_marks_unwritten_memory_stalls_nothing(dtype, where):
    networks = [RNN("relu", 8, 8, 3, skip_input=True, dtype=dtype, backend=name) for name in ("cuda", "reference")]
    shapes = {"x": (3, 2, 8), "hx": (3, 2, 8), "dy": (3, 2, 8), "w": networks[0].weights.shape}
    given = {name: abs(random(0, *shape) / 4).astype(dtype) for name, shape in shapes.items()}
    given[where].reshape(-1)[: 80 if where == "w" else 8].view(np.uint8)[:] = 0xFF
    results = []
    for rnn in networks:
        rnn.weights = given["w"]
        outputs, tape = rnn.forward_training(given["x"], given["hx"])
        results.append([np.isnan(array) for array in (*outputs, *tape.backward(given["dy"])) if array is not None])
    np.testing.assert_equal(*results)
    assert any(array.any() for array in results[0])


@real_gpu
@pytest.mark.parametrize(
    "command",
    [
        "rnn -m lstm -n 1 -W 640 -H 640 -k 100 -l 2",
        "rnn -m lstm -n 32 -W 64 -H 64 -k 100 -l 8",
        "rnnfp16 -m gru -n 4 -W 256 -H 256 -k 200 -l 4",
    ],
)
def test_deep_stacks_that_fill_the_chip(command):
    record = verified(f"{command} -b 1 -i 3")
    assert "layers at once" in record.engine
    assert "fp16" in command or max(record.errors.values()) < 3e-6


def test_more_sequences_than_the_chip_takes_at_once(monkeypatch):
    force_exchange(monkeypatch, "block")
    size = 400 if is_on_rig() else 3000
    tiling = choose(Sweep("gru", "float32", 8, 1, False, layers=3), size, this_chip(), ("block",))
    assert size > tiling.batch * this_chip().groups(tiling.sweep, "block", 1)
    # The rule would run so many a layer at a time.
    monkeypatch.setattr(cost, "_WAVE_NANOSECONDS", 10**9)
    assert "3 layers at once" in verified(f"rnn_seq -m gru {ragged(size, 3)} -I 3 -W 3 -H 8 -l 3 -b 1 -i 1").engine


def test_sequences_too_long_for_the_workspace_go_a_layer_at_a_time_and_compile_nothing(monkeypatch, tmp_path):
    monkeypatch.setenv("PYMIOPEN_CACHE", str(tmp_path))
    monkeypatch.setattr(wavefront, "MOST_BRIDGE_BYTES", 20_000)
    command = "rnn -m gru -n 2 -W 17 -H 17 -l 4 -b 1 -U 1 -P 0.1 -i 1 -k"
    assert "4 layers at once" in verified(f"{command} 5").engine
    compiled = set(tmp_path.iterdir())
    assert "layers at once" not in verified(f"{command} 40").engine
    assert set(tmp_path.iterdir()) == compiled


def test_similar_batch_sizes_share_a_wavefront():
    sweep = Sweep("lstm", "float16", 128, 1, False)
    (tiling,) = {choose_for_stack(sweep, 4, size, H100, EXCHANGES) for size in range(25, 33)}
    assert tiling.sweep.layers == 4
