"""The torch back end, on PyTorch's GPU if it has one and else on the CPU."""

import gc
import sys

import numpy as np
import pytest

import pymiopen
from helpers import MODES
from pymiopen.backends import open_backend
from pymiopen.devices.array import DeviceArray
from pymiopen.errors import DeviceError, OutOfMemoryError, UnsupportedError
from pymiopen.support.types import numpy_dtype

torch = pytest.importorskip("torch")

from torch.multiprocessing.reductions import StorageWeakRef  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

from pymiopen.backends.torch import TorchBackend  # noqa: E402
from pymiopen.backends.torch.device import to_numpy  # noqa: E402
from pymiopen.backends.torch.failures import translated_errors  # noqa: E402
from pymiopen.torch import LSTM  # noqa: E402

IMAGES = "-n 2 -c 8 -H 7 -W 6 -k 12"
NHWC = "-I NHWC -f NHWC -O NHWC"
NETWORK = "-W 5 -H 6 -l 2"
HAS_PRECISIONS = hasattr(torch.backends.cudnn, "conv")  # from PyTorch 2.9 on


def run(command, **options):
    return pymiopen.run(f"{command} -i 2", "torch", **options)


def assert_ok(command):
    record = run(command).record
    assert (record.status, record.message) == ("ok", "")
    return record


class Watch(TorchDispatchMode):
    """It keeps what `look(arguments, result)` says of each call of one of PyTorch's operators."""

    def __init__(self, operator, look):
        super().__init__()
        self.operator, self.look, self.seen = operator, look, []

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **(options or {}))
        if self.operator in (None, function.overloadpacket):
            self.seen.append(self.look(arguments, result))
        return result


@pytest.fixture
def device():
    return open_backend("torch").device


# The back end and its device


def test_it_runs_on_the_gpu_if_pytorch_has_one_and_names_the_build():
    record = assert_ok(f"conv {IMAGES}")
    assert record.environment["torch"] == torch.__version__
    if torch.cuda.is_available():
        assert record.device == torch.cuda.get_device_name(0)
        assert record.environment["miopen" if torch.version.hip else "cudnn"].count(".") == 2
        assert ("MIOpen" if torch.version.hip else "cuDNN") in record.engine
    else:
        assert record.environment["torch_device"] == "cpu"
    assert all(timing.median_ms > 0 for timing in record.passes.values())


def test_a_device_that_does_not_exist_is_named():
    with pytest.raises(pymiopen.BackendUnavailableError, match="PyTorch has no device 99: it sees"):
        run(f"conv {IMAGES}", device=99)


def test_without_pytorch_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(pymiopen.BackendUnavailableError, match="PyTorch is not installed") as caught:
        TorchBackend()
    assert "pymiopen[torch]" in caught.value.hint
    assert not caught.value.broken


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8"])
def test_a_tensor_is_a_view_of_its_array(device, dtype):
    values = np.arange(6).reshape(2, 3).astype(numpy_dtype(dtype))
    values.flags.writeable = False
    array = DeviceArray.from_numpy(values, device)
    tensor = device.tensor(array)
    tensor *= 2
    assert array.numpy().tolist() == [[0, 2, 4], [6, 8, 10]]
    assert to_numpy(tensor.T).tolist() == [[0, 6], [2, 8], [4, 10]]


def test_pytorchs_errors_become_ours(device):
    with pytest.raises(OutOfMemoryError, match="cannot allocate"):
        DeviceArray(2**70, np.uint8, device)
    with pytest.raises(OutOfMemoryError, match="in PyTorch"), translated_errors():
        torch.empty(2**50, device=device.place)
    whole_numbers = torch.ones(3, dtype=torch.int64, device=device.place)
    with pytest.raises(UnsupportedError, match="not implemented for 'Long'"), translated_errors():
        whole_numbers.softmax(0)
    with pytest.raises(DeviceError, match=r"PyTorch failed: .* size 3") as caught, translated_errors():
        whole_numbers.view(2, 2)
    assert "3" not in caught.value.cause


@pytest.mark.parametrize("command", [f"conv {IMAGES} -b 1", f"rnn -n 3,2 -k 3 {NETWORK} -m relu"])
def test_a_command_frees_its_memory_without_the_collector(command):
    def storage(arguments, result):
        return StorageWeakRef(result.untyped_storage()) if isinstance(result, torch.Tensor) else None

    with Watch(None, storage):
        run(command)  # PyTorch sets itself up
    gc.disable()
    try:
        with Watch(None, storage) as watch:
            run(command)
        freed = [reference.expired() for reference in watch.seen if reference]
    finally:
        gc.enable()
    assert freed
    assert all(freed)


def test_networks_in_a_users_code_refuse_it():
    with pytest.raises(UnsupportedError, match="torch back end only runs commands"):
        pymiopen.RNN("lstm", 3, 4, backend="torch")
    with pytest.raises(UnsupportedError, match="torch back end only runs commands"):
        LSTM(3, 4, backend="torch")(torch.zeros(2, 1, 3))


# Settings


def settings():
    backends = torch.backends
    found = {
        "benchmark": backends.cudnn.benchmark,
        "deterministic": backends.cudnn.deterministic or torch.are_deterministic_algorithms_enabled(),
        "fp16 sums": backends.cuda.matmul.allow_fp16_reduced_precision_reduction,
        "bf16 sums": backends.cuda.matmul.allow_bf16_reduced_precision_reduction,
    }
    if HAS_PRECISIONS:
        owners = backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul, backends.mkldnn.matmul
        return found | {"tf32": [owner.fp32_precision == "tf32" for owner in owners]}
    return found | {"tf32": [backends.cudnn.allow_tf32, backends.cuda.matmul.allow_tf32]}


@pytest.fixture
def users_settings():
    torch.set_float32_matmul_precision("high")
    torch.backends.cudnn.deterministic = True
    yield settings()
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.deterministic = False


def test_the_best_settings_hold_during_a_pass_and_the_users_afterwards(users_settings):
    assert all(users_settings["tf32"])
    with Watch(torch.ops.aten.convolution, lambda *_: settings()) as watch:
        assert_ok(f"conv {IMAGES} -F 1")
    best = {"benchmark": True, "deterministic": False, "fp16 sums": False, "bf16 sums": False}
    assert watch.seen == [best | {"tf32": [False] * len(users_settings["tf32"])}] * 3
    assert settings() == users_settings
    assert torch.get_float32_matmul_precision() == "high"  # this raises if the old and the new switches disagree
    assert torch.backends.cudnn.allow_tf32


def test_a_failure_within_a_pass_is_a_record_and_puts_the_settings_back(users_settings):
    with Watch(torch.ops.aten.convolution, lambda *_: torch.empty(2**50)):
        record = run(f"conv {IMAGES}").record
    assert (record.status, record.cause) == ("error", "OutOfMemoryError")
    assert settings() == users_settings


@pytest.mark.parametrize(
    "command", ["conv -n 4 -c 64 -H 14 -W 14 -k 64", "rnn -n 32 -k 4 -W 128 -H 128 -m lstm"], ids=["conv", "rnn"]
)
def test_fp32_is_true_fp32_inside_any_of_the_users_modes(device, users_settings, command):
    with torch.inference_mode(), torch.autocast(device.place.type):
        record = assert_ok(command)
    assert max(record.errors.values()) < 2e-5  # TF32 gives about 3e-4


@pytest.mark.parametrize("users_choice", [False, True])
def test_tf32_is_allowed_to_the_rnn_that_asks_for_it(monkeypatch, users_choice):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", users_choice)
    before = settings()
    with Watch(None, lambda *_: tuple(settings()["tf32"])) as watch:
        assert_ok(f"rnn -m gru -n 2 -k 2 {NETWORK} --precision tf32")
    assert ((False, True, False, False) if HAS_PRECISIONS else (True, False)) in watch.seen
    assert (settings(), torch.backends.cudnn.allow_tf32) == (before, users_choice)


@pytest.mark.cudnn
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a PyTorch with CUDA")
@pytest.mark.parametrize("mode", MODES)
def test_tf32_on_a_gpu_is_used_and_verified(mode):
    record = assert_ok(f"rnn -m {mode} -n 64 -k 8 -W 512 -H 512 -l 2 --precision tf32")
    assert record.errors["y"] > 2e-5


# Convolution


@pytest.mark.parametrize("name", ["conv", "convfp16", "convbfp16"])
@pytest.mark.parametrize(
    "flags",
    [
        "-p 1 -q 2 -u 2 -j 2 -b 1",
        f"-g 4 -y 1 -x 2 -b 1 {NHWC}",
        "-m trans -u 2 -v 3 -Y 1 -X 2 -p 1 -g 2 -b 1",
        "-_ 3 -! 4 -@ 2 -$ 1 -# 2 -I NDHWC -f NDHWC -O NDHWC",
    ],
)
def test_convolutions_are_right(name, flags):
    assert_ok(f"{name} {IMAGES} {flags}")


@pytest.mark.parametrize(("passes", "wanted"), [(2, [True, False, False]), (4, [False, True, True])])
def test_a_backward_pass_runs_alone_and_in_the_commands_layout(passes, wanted):
    def look(arguments, result):
        return arguments[-1], [tensor.stride(1) for tensor in arguments[:3]]

    with Watch(torch.ops.aten.convolution, look) as forward, Watch(torch.ops.aten.convolution_backward, look) as back:
        assert_ok(f"conv {IMAGES} -b 1 -F {passes} {NHWC}")
    assert forward.seen == []
    assert back.seen == [(wanted, [1, 1, 1])] * 3


def test_a_transposed_convolution_names_the_same_library_as_a_plain_one():
    assert assert_ok(f"conv {IMAGES} -m trans").engine == assert_ok(f"conv {IMAGES}").engine


def test_int8_is_exact_beyond_what_fp32_can_hold():
    inputs = {name: np.full((1, 257, 3, 3), 127, np.int8) for name in ("x", "w")}
    with pytest.warns(RuntimeWarning, match="no int8 convolution"):
        result = run("convint8 -n 1 -c 257 -H 3 -W 3 -k 1 -F 1", inputs=inputs)
    assert result.arrays["y"].item() == 127 * 127 * 257 * 9  # odd, and above 2**24
    assert result.record.status == "ok"
    assert result.record.engine.endswith("in float64")


def test_miopens_choice_of_solver_does_not_stop_a_command():
    assert_ok(f"conv {IMAGES} -S 0")
    assert_ok(f"conv {IMAGES} -s 1")
    with pytest.warns(RuntimeWarning, match=r"-S ConvDirectNaiveConvFwd .* PyTorch chooses"):
        assert_ok(f"conv {IMAGES} -F 1 -S ConvDirectNaiveConvFwd")


# RNNs


@pytest.mark.parametrize("suffix", ["", "fp16", "bfp16"])
@pytest.mark.parametrize("mode", MODES)
def test_each_cell_is_right_in_each_type(mode, suffix):
    assert_ok(f"rnn{suffix} -n 4,3,1 -k 4 {NETWORK} -m {mode} -r 1 -b 1")


@pytest.mark.parametrize(
    "command",
    [
        "rnn -n 3 -k 4 -m lstm -b 0",
        "rnn -n 3 -k 4 -m gru -c 1",
        "rnn -n 3,2 -k 4 -q 1 -m tanh -F 2",
        "rnn_seq -n 3 -k 4 -I 3 -m lstm -r 1 -b 1 -F 4",
        "rnn_seq -n 4 -k 5 -K 2,0,4,2 -I 2 -m lstm -r 1 -b 1",
        "rnn_seq -n 4 -k 5 -K 0,3,1,5 -I 3 -m relu -r 1 -b 1",
        "rnn_seq -n 3 -k 5 -K 4,2,0 -I 1 -m gru",
        "rnn_seq -n 2 -k 3 -K 0,0 -I 2 -m lstm -U 1 -P 0.5",
    ],
)
def test_each_form_of_batch_and_choice_of_passes_is_right(command):
    assert_ok(f"{command} {NETWORK}")


@pytest.mark.parametrize("mode", MODES)
def test_skip_input_runs_through_identity_matrices(mode):
    assert "identity" in assert_ok(f"rnn -n 3 -k 4 -W 6 -H 6 -l 2 -p 1 -r 1 -b 1 -m {mode}").engine


def test_the_engine_says_when_the_weights_pass_repeats_the_data_pass():
    command = f"rnn -n 3 -k 4 {NETWORK} -m lstm"
    engine = assert_ok(command).engine
    assert "backward_weights repeats backward_data" in engine
    assert "repeats" not in assert_ok(f"{command} -F 2").engine
    if torch.cuda.is_available():
        assert ("MIOpen" if torch.version.hip else "cuDNN") in engine


@pytest.mark.parametrize("layers", [1, 2])
def test_a_relu_input_of_exactly_zero_is_no_mismatch(layers):
    """cuDNN lets the gradient through there, and PyTorch's own kernels do not."""
    inputs = {"x": np.zeros((6, 5)), "hx": np.zeros((layers, 2, 4))}
    record = pymiopen.run(f"rnn -m relu -n 2 -k 3 -W 5 -H 4 -l {layers} -i 1", "torch", inputs=inputs).record
    assert record.status == "ok", record.message


def test_the_relu_gates_of_every_layer_are_reported():
    command = "rnn_seq -n 4 -k 5 -K 2,0,5,3 -I 2 -W 5 -H 6 -l 3 -r 1 -b 1 -m relu"
    result = run(command)
    if torch.cuda.is_available() and "gates unknown" in result.record.engine:
        pytest.skip("this library rounds differently when it runs one layer at a time")
    expected = pymiopen.run(f"{command} -i 1", "cpu").arrays["gates"]
    np.testing.assert_array_equal(result.arrays["gates"], expected)


def test_dropout_follows_its_seed_and_leaves_the_users_random_numbers_alone(device):
    def random_states():
        states = [torch.get_rng_state()]
        if torch.cuda.is_available():
            states.append(torch.cuda.get_rng_state())
        return [state.tolist() for state in states]

    before = random_states()
    first, again, other = (run(f"rnn -n 3 -k 4 {NETWORK} -m gru -U 1 -P 0.5 -L {seed}") for seed in (1, 1, 2))
    assert random_states() == before
    assert first.record.status == "unverified"
    assert "dropout mask" in first.record.message
    assert not np.array_equal(first.arrays["y"], other.arrays["y"])
    if not torch.version.hip:  # there PyTorch seeds MIOpen's dropout only once
        np.testing.assert_array_equal(first.arrays["y"], again.arrays["y"])
