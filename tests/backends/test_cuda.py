"""What is particular to the cuda back end's kernels. The shared suite is test_backends.py."""

import json
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pymiopen
from cuda_helpers import force_exchange, is_on_rig, ragged, real_gpu, this_chip, verified
from helpers import MODES, assert_close, cli, distance, execute, python, random
from pymiopen import RNN, DeviceArray
from pymiopen.backends.cuda.choice import choose
from pymiopen.backends.cuda.cost import break_even_steps
from pymiopen.backends.cuda.tiling import EXCHANGES, Sweep

pytestmark = pytest.mark.cuda
OPERATIONS = {"float32": "rnn_seq", "float16": "rnn_seqfp16", "bfloat16": "rnn_seqbfp16"}
every_type = pytest.mark.parametrize("dtype", OPERATIONS)


@pytest.fixture(params=EXCHANGES)
def exchange(request, monkeypatch):
    force_exchange(monkeypatch, request.param)
    return request.param


def train(rnn, x, dy, hx=None):
    outputs, tape = rnn.forward_training(x, hx)
    return outputs + tape.backward(dy)


def twins(mode, hidden, **options):
    return [RNN(mode, 5, hidden, backend=name, **options) for name in ("cuda", "reference")]


@every_type
@pytest.mark.parametrize("mode", MODES)
def test_every_exchange(exchange, mode, dtype):
    record = verified(f"{OPERATIONS[dtype]} -m {mode} {ragged(20, 6)} -I 2 -W 9 -H 67 -l 2 -r 1 -b 1 -U 1 -P 0.2 -i 2")
    assert record.engine.count(exchange) == 2
    assert record.engine.endswith("CUDA graphs")


def test_more_sequences_than_the_chip_takes_at_once(exchange):
    size = 1100 if is_on_rig() else 9000
    verified(f"rnn_seq -m gru {ragged(size, 2)} -I 3 -W 3 -H 24 -b 1 -i 1")


@pytest.mark.parametrize("size", [3, 20, 100])
@pytest.mark.parametrize("hidden", [1, 67, 200, pytest.param(650, marks=real_gpu)])
@pytest.mark.parametrize(("mode", "dtype"), [("lstm", "float32"), ("gru", "float16"), ("tanh", "bfloat16")])
def test_any_size(mode, dtype, hidden, size):
    verified(f"{OPERATIONS[dtype]} -m {mode} -n {size} -k 4 -I 3 -W 30 -H {hidden} -b 1 -i 1")


@real_gpu
@pytest.mark.parametrize(
    "command",
    [
        "rnn -m lstm -n 64 -k 9 -W 64 -H 1024",
        "rnn -m relu -n 32 -k 9 -W 1760 -H 1760 -p 1",
        "rnnfp16 -m lstm -n 32 -k 30 -W 80 -H 512 -l 3 -r 1 -U 1 -P 0.1",
        "rnnfp16 -m gru -n 32,30,9 -k 200 -W 64 -H 1024",
        "rnnbfp16 -m gru -n 16 -k 20 -W 64 -H 1536",
        "rnn -m gru -n 1 -k 3000 -W 64 -H 512",
    ],
)
def test_weights_that_fill_the_chip(command):
    record = verified(f"{command} -b 1 -i 2")
    assert "fp16" in command or max(record.errors.values()) < 3e-6


@pytest.mark.parametrize(
    ("mode", "x_scale", "dy_scale"),
    [("lstm", 1, 1e-28), ("gru", 1, 1e30), ("relu", 1e25, 1e-20), ("tanh", 1e-20, 1), ("lstm", 1e-12, 1)],
)
def test_fp32_keeps_its_digits_at_any_scale(exchange, mode, x_scale, dy_scale):
    x, dy = random(0, 6, 40, 5) * np.float32(x_scale), random(1, 6, 40, 48) * np.float32(dy_scale)
    assert_close(*(train(rnn, x, dy) for rnn in twins(mode, 48, bias=False)), 1e-6)  # TF32 would give 1e-4


@pytest.mark.parametrize("name", ["grid", "bulk"])
def test_tf32_rounds_the_factors_of_the_recurrent_product(monkeypatch, name):
    """With skip input there is no other product. Cutting the factors off, instead of rounding them, would give 7e-4."""
    force_exchange(monkeypatch, name)
    size = 128 if is_on_rig() else 4096  # enough for tensor cores
    x, hx = np.zeros((1, size, 64), np.float32), random(0, 1, size, 64)
    options = {"bias": False, "skip_input": True}
    expected = RNN("relu", 64, 64, backend="reference", **options)(x, hx)[0]
    assert distance(RNN("relu", 64, 64, backend="cuda", **options)(x, hx)[0], expected) < 1e-6
    assert 1e-4 < distance(RNN("relu", 64, 64, backend="cuda", precision="tf32", **options)(x, hx)[0], expected) < 4e-4


NOT_FINITE = {
    "float32": [0xFFFFFFFF, 0x7FFFFFFF, 0x7F800001, 0xFF800002, 0x7F800000, 0xFF800000],
    "float16": [0xFFFF, 0x7FFF, 0x7C01, 0xFC02, 0x7C00, 0xFC00],
    "bfloat16": [0xFFFF, 0x7FFF, 0x7F81, 0xFF82, 0x7F80, 0xFF80],
}


@pytest.mark.parametrize(
    ("mode", "dtype"), [("tanh", "float32"), ("relu", "float32"), ("lstm", "float16"), ("gru", "bfloat16")]
)
@pytest.mark.parametrize("where", ["x", "hx", "dy", "w"])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_nan_and_infinity_of_any_pattern_flow_through(exchange, mode, dtype, where):
    networks = twins(mode, 24, dtype=dtype)
    for bits in NOT_FINITE[dtype]:
        shapes = {"x": (3, 9, 5), "hx": (1, 9, 24), "dy": (3, 9, 24), "w": networks[0].weights.shape}
        a = {name: (random(0, *shape) / 4).astype(networks[0].weights.dtype) for name, shape in shapes.items()}
        a[where].reshape(-1).view(f"u{a[where].itemsize}")[
            {"w": 5 * 24 * networks[0].network.gates, "dy": -24}.get(where, 0)
        ] = bits
        for rnn in networks:
            rnn.weights = a["w"]
        for got, expected in zip(*(train(rnn, a["x"], a["dy"], a["hx"]) for rnn in networks), strict=True):
            if expected is not None:
                got, expected = got.astype(np.float32), expected.astype(np.float32)
                np.testing.assert_array_equal(np.isfinite(got), np.isfinite(expected))
                assert_close(*(np.nan_to_num(array, posinf=0, neginf=0) for array in (got, expected)), 3e-2)


@every_type
def test_repeated_runs_agree_bit_for_bit(exchange, dtype):
    """Two inputs take turns, so that a stale read cannot find the right value. Their steps are odd and even."""
    rnn, first = RNN("lstm", 5, 40, 2, bidirectional=True, dtype=dtype, backend="cuda"), {}
    for turn in range(8):
        seed, steps = turn % 2, 3 + turn // 4
        results = [array.tobytes() for array in train(rnn, random(seed, steps, 9, 5), random(seed, steps, 9, 80))]
        assert results == first.setdefault((seed, steps), results)
    assert len({results[0] for results in first.values()}) == 4


@every_type
def test_device_arrays_need_only_their_elements_alignment(dtype):
    ours, reference = twins("gru", 8, dtype=dtype)
    arrays = [random(0, *shape).astype(ours.weights.dtype) for shape in ((4, 3, 5), (4, 3, 8), (1, 3, 8))]
    shifted = [
        DeviceArray.from_numpy(np.append(array.flat[:1], array), ours.device).view(array.shape, None, array.itemsize)
        for array in arrays
    ]
    assert_close([array and array.numpy() for array in train(ours, *shifted)], train(reference, *arrays), 2e-2)


@real_gpu
@pytest.mark.parametrize(("hidden", "layers"), [(1024, 1), (2816, 1), (256, 4)], ids=["resident", "bulk", "wavefront"])
def test_grids_that_fill_the_chip_run_on_several_streams_at_once(hidden, layers):
    rnn, x = RNN("gru", 5, hidden, layers, dtype="float16", backend="cuda"), random(0, 300, 32, 5).astype(np.float16)
    expected, given = rnn(x)[1], DeviceArray.from_numpy(x, rnn.device)

    def work(_):
        with rnn.device.create_stream() as stream:
            return [hy.numpy() for hy in [rnn(given, stream=stream)[1] for _ in range(20)]]

    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(hy, expected) for results in pool.map(work, range(4)) for hy in results)


@real_gpu
@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("rnnfp16 -m lstm -n 2 -k 1 -W 8 -H 4800 -r 1 -V 0", "the layer is too large for the chip"),
        ("rnnfp16 -m lstm -n 512 -k 2 -W 8 -H 2048 -c 1", "cuDNN is faster for this shape"),
        ("rnnfp16 -m lstm -n 64 -k 1 -W 8 -H 1024 -c 1", "cuDNN is faster for this shape"),
    ],
)
def test_the_report_says_when_cudnn_runs_the_plan(command, reason):
    record = pymiopen.run(f"{command} -b 1 -i 2", "cuda").record
    assert (record.status, record.backend) == ("unverified" if "-V 0" in command else "ok", "cuda")
    assert record.engine.startswith("cuDNN")
    assert record.engine.endswith(reason)


@real_gpu
def test_one_networks_weights_serve_both_our_kernels_and_cudnn():
    rnn, x = RNN("gru", 4, 1536, dtype="float16", backend="cuda"), random(0, 30, 64, 4)
    assert "cuDNN" in pymiopen.run(rnn.command(x[:1], training=False) + " -V 0 -i 1", "cuda").record.engine
    assert "own" in pymiopen.run(rnn.command(x, training=False) + " -V 0 -i 1", "cuda").record.engine
    assert_close(rnn(x)[0][:1], rnn(x[:1])[0], 4e-3)


@real_gpu
@pytest.mark.parametrize("hidden", [2816, 64], ids=["large", "small"])
def test_weights_from_the_device_serve_any_size(hidden):
    from pymiopen.megengine import LSTM

    x, w = random(0, 2, 3, 4), random(1, 4 * hidden * (4 + hidden + 2)) / hidden
    results = []
    for name in "cuda", "cpu":
        operator, device = LSTM(4, hidden, backend=name), RNN("gru", 1, 1, backend=name).device
        y, _, _, reserve = operator.forward(
            DeviceArray.from_numpy(x, device), None, None, DeviceArray.from_numpy(w, device)
        )
        results.append([np.asarray(array) for array in (y, *operator.backward(y, None, None, reserve))])
    assert_close(*results)


def check_with_sanitizer(tool, commands):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer")
    code = f"import pymiopen; print([pymiopen.run(c + ' -i 2', 'cuda').record.status for c in {commands}])"
    output = execute("compute-sanitizer", "--tool", tool, sys.executable, "-c", code).stdout
    assert str(["ok"] * len(commands)) in output
    reported = int(re.search(r"SUMMARY: (\d+)", output)[1])
    # racecheck reports some of cuBLAS's own kernels, and fails if it is told to leave them out.
    assert reported == len(re.findall(r"Race reported between \w+ access at nvjet", output)), output


@real_gpu
@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_the_sanitizer_finds_nothing_in_any_exchange(exchange, tool):
    commands = [
        f"rnn_seq -m lstm {ragged(20, 6)} -I 2 -W 9 -H 67 -l 2 -r 1 -b 1 -U 1 -P 0.2",
        f"rnn_seqfp16 -m gru {ragged(3, 6)} -I 3 -W 67 -H 67 -p 1 -l 3 -b 1",  # a wavefront, where the exchange has one
        "rnnbfp16 -m relu -n 100,100,3 -k 5 -W 30 -H 200 -r 1 -b 1",
    ]
    check_with_sanitizer(tool, commands)


@real_gpu
@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
@pytest.mark.parametrize("command", ["rnnfp16 -m gru -n 20 -k 3 -W 8 -H 2816", "rnn -m lstm -n 256 -k 2 -W 512 -H 512"])
def test_the_sanitizer_finds_nothing_in_large_layers(command, tool):
    check_with_sanitizer(tool, [command])


def test_a_thread_that_outlives_the_main_one_can_load_kernels():
    done = python(
        "import threading, pymiopen\n"
        "def work(): threading.main_thread().join(); print(pymiopen.run('rnn -H 8 -i 1', 'cuda').record.status)\n"
        "threading.Thread(target=work).start()"
    )
    assert (done.stdout, done.stderr) == ("ok\n", "")


def test_a_forced_exchange_runs_or_fails(monkeypatch):
    monkeypatch.setenv("PYMIOPEN_CUDA_EXCHANGE", "block")
    record = pymiopen.run("rnn -m lstm -H 512", "cuda").record
    assert (record.status, "PYMIOPEN_CUDA_EXCHANGE=block" in record.message) == ("unsupported", True)
    monkeypatch.setenv("PYMIOPEN_CUDA_EXCHANGE", "pigeon")
    with pytest.raises(ValueError, match="must be one of block, cluster, grid, stream, bulk, not 'pigeon'"):
        pymiopen.run("rnn", "cuda")


class TestOnTheRig:
    @pytest.fixture(autouse=True)
    def on_the_rig(self):
        if not is_on_rig():
            pytest.skip("needs the CUDA rig, to play another chip or to lack cuDNN")

    @staticmethod
    def record(architecture):
        command = "rnn -m lstm -n 2 -k 3 -W 8 -H 200 -b 1 -i 1 --json --backend cuda"
        return json.loads(cli(command, env={"HOST_CUDA_ARCH": architecture}).stdout)

    def test_ampere_does_without_clusters(self):
        hopper, ampere = self.record("90"), self.record("80")
        assert hopper["status"] == ampere["status"] == "ok"
        assert ("cluster" in hopper["engine"], "cluster" in ampere["engine"]) == (True, False)

    def test_turing_needs_cudnn_which_the_rig_lacks(self):
        done = cli("rnn --backend cuda", env={"HOST_CUDA_ARCH": "75"})
        assert done.returncode == 3
        assert "the kernels cannot be built for sm_75, and cuDNN cannot be loaded" in done.stderr
        assert "pip install '.[cudnn]'" in done.stderr

    def test_without_cudnn_our_kernels_run_all_that_fits(self):
        command = "rnnfp16 -m lstm -n 4096 -k 1 -W 4 -H 256 -c 1 -i 1"
        tiling = choose(Sweep("lstm", "float16", 256, 1, False), 4096, chip := this_chip(), EXCHANGES)
        assert break_even_steps([tiling], 4096, chip) > 1
        verified(command)
        message = pymiopen.run("rnn -m lstm -H 2048 -k 1", "cuda").record.message
        assert message.startswith("the layer is too large for the chip, and cuDNN cannot be loaded")
