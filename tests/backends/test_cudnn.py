"""What is particular to the cuDNN back end. The shared suite is test_backends.py."""

import pytest

import pymiopen
from helpers import MODES, NVIDIA, cli

pytestmark = pytest.mark.cudnn


@pytest.mark.parametrize("algorithm", ["standard", "static", "small"])
@pytest.mark.parametrize("operation", ["rnn", "rnnfp16"])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("flags", ["-W 24 -b 1 -l 2", "-W 64 -r 1 -l 2", "-W 64 -p 1 -b 1", "-W 24 -b 1 -c 1"])
def test_every_algorithm_that_tuning_may_choose(monkeypatch, algorithm, operation, mode, flags):
    monkeypatch.setenv("PYMIOPEN_CUDNN_ALGORITHM", algorithm)
    record = pymiopen.run(f"{operation} -m {mode} -n 8 -k 20 -H 64 {flags} -i 3", "cudnn").record
    if record.status == "unsupported" and algorithm != "standard":
        pytest.skip(record.message)
    assert record.status == "ok", record.message
    assert record.engine.endswith(f"{algorithm} algorithm, CUDA graphs")


@pytest.mark.parametrize("mode", ["relu", "tanh"])
def test_tuning_passes_over_the_algorithm_that_is_fastest_but_wrong(mode):
    record = pymiopen.run(f"rnnfp16 -m {mode} -n 16 -k 7 -W 3 -H 64 -l 2 -b 1 -r 1 -i 1", "cudnn").record
    assert (record.status, "small" in record.engine) == ("ok", False)


@pytest.mark.parametrize("flags", ["-b 1 -c 1", "-b 1 -l 3", "-b 1 -l 3 -r 1 -U 1 -P 0.5"])
def test_tuning_notices_an_algorithm_that_disagrees(flags):
    """cuDNN 9.19's small algorithm gets three in four of these sequences wrong."""
    record = pymiopen.run(f"rnnfp16 -m lstm -n 16 -k 6 -W 24 -H 40 {flags} -i 1", "cudnn").record
    assert record.status == "ok", record.message


@pytest.mark.parametrize("operation", ["rnn_seq", "rnn_seqfp16", "rnn_seqbfp16"])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "batch", ["-K 2,5,0,2,3 -I 2", "-K 0,4,0,0,3 -I 3 -r 1", "-K 5,4,4,1,0 -I 1 -r 1", "-I 3 -r 1"]
)
def test_dropout_is_verified(operation, mode, batch):
    record = pymiopen.run(f"{operation} -m {mode} -n 5 -k 6 {batch} -W 3 -H 23 -l 3 -U 1 -P 0.3 -i 1", "cudnn").record
    assert record.status == "ok", record.message


def test_the_dynamic_algorithm_serves_any_number_of_steps(monkeypatch):
    monkeypatch.setenv("PYMIOPEN_CUDNN_ALGORITHM", "dynamic")
    for steps in 20, 7:
        record = pymiopen.run(f"rnn -m gru -n 8 -k {steps} -W 24 -H 64 -l 2 -b 1 -i 3", "cudnn").record
        assert record.status == "ok", record.message


def test_fp32_is_not_tf32():
    record = pymiopen.run("rnn -m lstm -n 64 -k 8 -W 512 -H 512 -i 1", "cudnn").record
    assert max(record.errors.values()) < 1e-5  # TF32 gives 3e-4


def test_tf32_is_used_where_it_is_allowed(monkeypatch):
    monkeypatch.setenv("PYMIOPEN_CUDNN_ALGORITHM", "standard")
    record = pymiopen.run("rnn -m lstm -n 64 -k 8 -W 512 -H 512 -i 1 --precision tf32", "cudnn").record
    assert record.status == "ok", record.message
    assert record.errors["y"] > 2e-5


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("flags", ["-n 32 -b 1 -r 1", "-n 32,20,7 -U 1 -P 0.3", "-n 32 -p 1 -c 1"])
def test_tf32_is_verified(mode, flags):
    record = pymiopen.run(f"rnn -m {mode} -k 40 -W 128 -H 128 -l 3 {flags} -i 1 --precision tf32", "cudnn").record
    assert record.status == "ok", record.message


@pytest.mark.parametrize("operation", ["rnn", "rnnfp16"])
def test_deep_wide_relu_raises_no_false_alarm(operation):
    record = pymiopen.run(f"{operation} -m relu -n 32 -k 50 -W 512 -H 512 -l 3 -b 1 -i 2", "cudnn").record
    assert record.status == "ok", record.message


def test_too_much_memory_is_a_memory_error():
    with pytest.raises(MemoryError, match="cannot allocate"):
        pymiopen.DeviceArray(2**42, "uint8", pymiopen.RNN("gru", 2, 2, backend="cudnn").device)


@pytest.mark.parametrize("backend", NVIDIA)
def test_pytorch_is_not_needed(backend):
    done = cli(f"rnn --backend {backend}", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0
    assert "cuda.bindings" in done.stderr
    assert "torch" not in done.stderr


@pytest.mark.parametrize("backend", NVIDIA)
def test_a_missing_device_is_named(backend):
    done = cli(f"rnn --backend {backend} --device 99")
    assert done.returncode == 3
    assert "no CUDA device 99" in done.stderr
