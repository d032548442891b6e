"""The cuda back end's kernels for wide batches, large layers and deep stacks. test_cuda.py runs its tests on them too."""

import numpy as np
import pytest

import pymiopen
from helpers import MODES, distance, random
from pymiopen import RNN, DeviceArray
from pymiopen.backends.cuda import large_products
from pymiopen.backends.cuda.blas import Matrix
from pymiopen.backends.cuda.tiling import ceil_div
from pymiopen.backends.cuda.tools import Tools

pytestmark = pytest.mark.cuda
real_gpu = pytest.mark.cudnn
ORDERS = [large_products.PROJECTION, large_products.INPUT_GRADIENT, large_products.WEIGHT_GRADIENT]
every_order = pytest.mark.parametrize("order", ORDERS, ids=["projection", "input-gradient", "weight-gradient"])


@pytest.fixture(scope="module")
def tools():
    return Tools(0)


@pytest.fixture
def hopper(tools):
    if not tools.kernels.chip.has_matrix_instructions:
        pytest.skip("needs Hopper's matrix instructions")
    return tools


def verified(command):
    record = pymiopen.run(command, "cuda").record
    assert record.status == "ok", record.message
    return record


def ragged(size, steps):
    return f"-n {size} -k {steps} -K {','.join(str((steps + 5 * i) % (steps + 1)) for i in range(size))}"


def large_product(tools, a, b, order, parts=1, before=None, padding=0):
    """a b on our own kernel, added to `before`. Each row in memory follows `padding` NaNs, which must stay unread."""
    (rows, depth), columns = a.shape, b.shape[1]
    c = np.full((rows, columns), np.nan, np.float32) if before is None else before
    arrays, matrices = [], []
    for values, transposed in zip((a, b, c), (*order, False), strict=True):
        stored = np.pad(values.T if transposed else values, ((0, 0), (padding, 0)), constant_values=np.nan)
        arrays.append(DeviceArray.from_numpy(np.ascontiguousarray(stored), tools.device))
        matrices.append(Matrix(arrays[-1].pointer + 4 * padding, stored.shape[1], transposed=transposed))
    room = DeviceArray((parts, rows, columns), np.float32, tools.device)
    division = large_products.Division(ceil_div(rows, 128) * ceil_div(columns, 128), parts, 32 * ceil_div(depth, 32 * parts))
    shape = rows, columns, depth
    large_products.multiply(tools.kernels, 0, matrices, shape, before is not None, division, room.pointer)
    result = arrays[-1].numpy()
    assert np.isnan(result[:, :padding]).all()
    return result[:, padding:]


class TestLargeProducts:
    @every_order
    @pytest.mark.parametrize(
        ("shape", "parts", "adds", "padding"),
        [
            ((128, 128, 256), 1, False, 0),
            ((1, 1, 1), 1, True, 0),
            ((131, 260, 77), 1, True, 3),
            ((70, 130, 300), 3, False, 4),
            ((200, 9, 100), 2, True, 1),
            ((13 * 128 + 1, 130, 40), 1, False, 0),  # more tiles than the rig has multiprocessors, in two bands
            pytest.param((3000, 1100, 2816), 1, False, 0, marks=real_gpu),
        ],
    )
    def test_any_shape_and_alignment(self, hopper, order, shape, parts, adds, padding):
        rows, columns, depth = shape
        a, b, before = random(0, rows, depth), random(1, depth, columns), random(2, rows, columns)
        got = large_product(hopper, a, b, order, parts, before if adds else None, padding)
        assert distance(got, a.astype(np.float64) @ b + (before if adds else 0)) < 1e-6

    @real_gpu
    def test_a_long_sum_of_one_sign_keeps_its_digits(self, hopper):
        """Left to the tensor cores, which round towards zero, this sum would be off by 1e-4."""
        a, b = abs(random(0, 64, 50_000)), abs(random(1, 50_000, 64))
        assert distance(large_product(hopper, a, b, large_products.WEIGHT_GRADIENT), a.astype(np.float64) @ b) < 2e-6

    @pytest.mark.parametrize(("a_scale", "b_scale"), [(1e-30, 1), (1e37, 1e-30), (1e-16, 1e-16), (1e18, 1e18)])
    def test_any_scale(self, hopper, a_scale, b_scale):
        a, b = random(0, 40, 64) * np.float32(a_scale), random(1, 64, 40) * np.float32(b_scale)
        assert distance(large_product(hopper, a, b, large_products.PROJECTION), a.astype(np.float64) @ b) < 1e-6

    @pytest.mark.parametrize("side", [0, 1])
    @pytest.mark.filterwarnings("ignore:invalid value")
    def test_the_largest_values_infinity_and_nan(self, hopper, side):
        factors = [random(0, 8, 40) / 8, random(1, 8, 40) / 8]
        factors[1 - side][:2, 0] = 0, 0.5  # infinity times the first is NaN; the second has no rest
        special = [0x7F7FFFFF, 0xFF7FF001, 0x7F800000, 0xFF800000, 0x7F800001, 0xFFFFFFFF]
        factors[side].view(np.uint32)[: len(special), 0] = special
        a, b = factors[0], factors[1].T
        expected = (a.astype(np.float64)[:, :, None] * b).sum(1)
        np.testing.assert_allclose(large_product(hopper, a, b, large_products.PROJECTION), expected, 1e-5, 1e-6)

    def test_only_large_ones_leave_cublas(self):
        assert large_products.best_division((3200, 8192, 2048), 132, 32 << 20).parts == 1
        assert large_products.best_division((512, 128, 100_000), 132, 32 << 20).parts > 16
        assert large_products.best_division((512, 512, 100_000), 132, 4 << 20).parts <= 4
        assert large_products.best_division((16, 512, 128), 132, 32 << 20) is None

    def test_a_two_way_stack_is_right_with_them(self, hopper):
        size = 400 if "rig" not in hopper.device.name else 40
        assert large_products.best_division((size * 12, 768, 256), hopper.kernels.chip.multiprocessors, 1 << 20)
        record = verified(f"rnn -m gru -n {size} -k 12 -W 256 -H 128 -l 2 -r 1 -b 1 -i 1")
        assert max(record.errors.values()) < 3e-6


class TestWavefronts:
    @pytest.fixture(params=["block", "cluster", "grid"])
    def exchange(self, request, monkeypatch, tools):
        if request.param == "cluster" and not tools.kernels.chip.clusters:
            pytest.skip("this GPU has no clusters")
        monkeypatch.setenv("PYMIOPEN_CUDA_EXCHANGE", request.param)

    @pytest.mark.parametrize(
        ("operation", "mode", "hidden"),
        [("rnn_seq", "lstm", 24), ("rnn_seq", "relu", 19), ("rnn_seqfp16", "gru", 19), ("rnn_seqbfp16", "tanh", 24)],
    )
    def test_every_exchange_with_lengths_and_dropout(self, exchange, operation, mode, hidden):
        record = verified(f"{operation} -m {mode} {ragged(7, 6)} -I 2 -W 9 -H {hidden} -l 3 -b 1 -U 1 -P 0.2 -i 2")
        assert record.engine.count("3 layers at once") == 2

    @pytest.mark.parametrize("options", ["-l 9", "-l 11 -c 1", "-l 2 -p 1 -k 1", "-l 10 -U 1 -P 0.1"])
    def test_stacks_of_several_waves_and_skip_input(self, options):
        assert "layers at once" in verified(f"rnn -m gru -n 2 -k 5 -W 16 -H 16 -b 1 -i 2 {options}").engine

    def test_two_way_stacks_run_a_layer_at_a_time(self):
        assert "layers at once" not in verified("rnn -m gru -n 2 -k 5 -W 16 -H 16 -l 3 -r 1 -i 1").engine

    @pytest.mark.parametrize("dtype", ["float32", "float16"])
    @pytest.mark.parametrize("where", ["x", "hx", "dy", "w"])
    @pytest.mark.filterwarnings("ignore:invalid value")
    def test_the_nan_that_marks_unwritten_memory_stalls_nothing(self, dtype, where):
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
    def test_deep_stacks_that_fill_the_chip(self, command):
        record = verified(f"{command} -b 1 -i 3")
        assert "layers at once" in record.engine
        assert "fp16" in command or max(record.errors.values()) < 3e-6


class TestBulkTilings:
    @pytest.mark.parametrize("mode", MODES)
    def test_weights_that_do_not_fit_on_the_chip(self, hopper, mode):
        hidden = {"lstm": 520, "gru": 700}.get(mode, 1300)
        if "rig" not in hopper.device.name:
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
    def test_shapes_that_fill_the_chip(self, hopper, command):
        record = verified(f"{command} -b 1 -i 3")
        assert "bulk" in record.engine
        assert "fp16" in command or max(record.errors.values()) < 3e-6


@pytest.mark.parametrize("exchange", ["grid", "bulk"])
def test_tf32_shortens_the_recurrent_product_fairly(hopper, monkeypatch, exchange):
    """With skip input there is no other product. Cutting the factors off, instead of rounding them, would give 7e-4."""
    monkeypatch.setenv("PYMIOPEN_CUDA_EXCHANGE", exchange)
    x, hx = np.zeros((1, 4096, 64), np.float32), random(0, 1, 4096, 64)
    options = {"bias": False, "skip_input": True}
    expected = RNN("relu", 64, 64, backend="reference", **options)(x, hx)[0]
    assert distance(RNN("relu", 64, 64, backend="cuda", **options)(x, hx)[0], expected) < 1e-6
    assert 1e-4 < distance(RNN("relu", 64, 64, backend="cuda", precision="tf32", **options)(x, hx)[0], expected) < 4e-4
