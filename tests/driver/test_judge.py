"""Verifying recorded outputs."""

import json

import numpy as np
import pytest

import pymiopen
from helpers import cli
from oracle import oracle

COMMAND = "rnn -m lstm -n 4 -k 5 -W 6 -H 8 -l 2 -b 1"


@pytest.fixture(scope="module")
def arrays():
    return pymiopen.run(f"{COMMAND} -i 1", "cpu").arrays


def without(arrays, names):
    return {name: array for name, array in arrays.items() if name not in names.split()}


@pytest.mark.parametrize("command", ["rnn -m relu -r 1", "rnn_seqfp16 -m gru -K 2,5,0,3 -I 3 -r 1 -U 1 -P 0.3"])
def test_what_a_back_end_saved_is_judged_without_one(backend, command, tmp_path):
    command = f"{command} -n 4 -k 5 -W 6 -H 8 -l 2 --json"
    ran = json.loads(cli(f"{command} -i 1 --backend {backend} --save", tmp_path / "call.npz").stdout)
    done = cli(f"{command} --judge --load", tmp_path / "call.npz", env={"PYTHONPROFILEIMPORTTIME": "1"})
    judged = json.loads(done.stdout)
    assert (done.returncode, judged["status"], judged["passes"]) == (0, "ok", {})
    assert judged["errors"] == pytest.approx(ran["errors"])
    assert "pymiopen.libraries" not in done.stderr


def test_a_wrong_output_exits_1_and_is_located(arrays, tmp_path):
    y = arrays["y"].copy()
    y[:, 5] = 0
    np.savez(tmp_path / "call.npz", **arrays | {"y": y})
    done = cli(f"{COMMAND} --judge --load", tmp_path / "call.npz")
    assert done.returncode == 1
    assert "status: mismatch: y is off by 1.0e+00 in unit 5\n" in done.stdout


def test_outputs_from_pytorch_are_judged_and_the_absent_ones_named(arrays):
    network = pymiopen.RNN("lstm", 6, 8, 2, backend="cpu").network
    x, dy = arrays["x"].reshape(5, 4, 6), arrays["dy"].reshape(5, 4, 8)
    y = oracle(network, arrays["w"], x, dy)[0][0].reshape(20, 8)
    zeros = np.zeros((2, 4, 8))
    with pytest.warns(RuntimeWarning, match="not judged.*: hy cy dx dhx dcx dw$"):
        record = pymiopen.judge(COMMAND, {"x": arrays["x"], "w": arrays["w"], "hx": zeros, "cx": zeros, "y": y})
    assert (record.status, list(record.errors)) == ("ok", ["y"])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda arrays: without(arrays, "hx dcy"), "it lacks hx dcy"),
        (lambda arrays: without(arrays, "y hy cy dx dhx dcx dw"), "nothing to judge"),
        (lambda arrays: arrays | {"y": arrays["y"].T}, r"y must have shape \(20, 8\)"),
        (lambda arrays: arrays | {"y": arrays["y"].astype(np.float16)}, "too coarse"),
        (lambda arrays: arrays | {"y": arrays["y"].astype(str)}, "real numbers"),
    ],
)
def test_a_recording_that_allows_no_verdict_is_refused(arrays, change, cause):
    with pytest.raises(ValueError, match=cause):
        pymiopen.judge(COMMAND, change(arrays))


@pytest.mark.parametrize("kept", [True, np.uint8(1), np.float32(2)])
def test_dropout_needs_its_masks_in_any_type(kept, tmp_path):
    command = f"{COMMAND} -U 1 -P 0.5 -i 1"
    arrays = pymiopen.run(command, "cpu").arrays
    np.savez(tmp_path / "call.npz", **arrays | {"masks": arrays["masks"] * kept})
    assert cli(f"{command} --judge --load", tmp_path / "call.npz").stdout.endswith("status: ok\n")
    with pytest.raises(ValueError, match="needs the dropout mask"):
        pymiopen.judge(command, without(arrays, "masks"))


def test_a_deep_relu_network_without_its_gates_gets_a_warning():
    command = "rnn -m relu -l 2 -i 1"
    with pytest.warns(RuntimeWarning, match="without `gates`"):
        assert pymiopen.judge(command, without(pymiopen.run(command, "cpu").arrays, "gates")).status == "ok"


def test_bfloat16_as_numpy_saves_it_is_named(tmp_path):
    np.savez(tmp_path / "call.npz", **pymiopen.run("rnnbfp16 -i 1", "cpu").arrays)
    assert "save it as float32" in cli("rnnbfp16 --judge --load", tmp_path / "call.npz").stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-m tanh --load call.npz", "another command saved it"),
        ("-m relu", "needs --load"),
        ("-m relu --load call.npz -V 0", "only verifies"),
    ],
)
def test_bad_usage_exits_2(tmp_path, flags, cause):
    assert cli("rnn -m relu -i 1 --backend cpu --save call.npz", cwd=tmp_path).returncode == 0
    done = cli(f"rnn --judge {flags}", cwd=tmp_path)
    assert (done.returncode, cause in done.stderr) == (2, True)
