"""What was released keeps working. `version-1/` was written by `record_release.py` at commit b3b0298."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

import pymiopen
import pymiopen.torch
from helpers import assert_close, cli, python
from interface import describe_interface

RELEASE = Path(__file__).with_name("version-1")
EXPECTED = dict(np.load(RELEASE / "expected.npz"))
NETWORK = pymiopen.Network("lstm", 3, 2, 2, bidirectional=True, dropout=0.25)


def unpickled(name):
    return pickle.loads((RELEASE / f"{name}.pickle").read_bytes())


def takes_the_same_calls(released, current):
    """Parameters may be added after the released ones if they are optional, and a required one may gain a default."""
    positional, other = {}, {}
    for name, kind, default in current:
        (positional if kind.startswith("POSITIONAL") else other)[name] = kind, default
    old_positional = [name for name, kind, _ in released if kind.startswith("POSITIONAL")]
    if list(positional)[: len(old_positional)] != old_positional:
        return False
    parameters = positional | other
    for name, kind, default in released:
        new_kind, new_default = parameters.pop(name, (None, None))
        if new_kind != kind or default not in (None, new_default):
            return False
    return all(default is not None or kind.startswith("VAR") for kind, default in parameters.values())


def is_kept(released, current):
    if current is None:
        return False
    if "parameters" in released:
        return "parameters" in current and takes_the_same_calls(released["parameters"], current["parameters"])
    if "bases" in released:
        return set(released["bases"]) <= set(current.get("bases", ()))
    return current == released or (not released and current == {"settable": True})


def test_every_public_name_parameter_and_flag_is_kept():
    released, current = json.loads((RELEASE / "interface.json").read_text()), describe_interface()
    assert {name: current.get(name) for name in released if not is_kept(released[name], current.get(name))} == {}


X, Y, OPTIONAL_Y = (["x", "POSITIONAL_OR_KEYWORD", None], *(["y", "POSITIONAL_OR_KEYWORD", d] for d in (None, "1")))


@pytest.mark.parametrize(
    ("released", "current", "kept"),
    [
        ([X], [X, OPTIONAL_Y], True),
        ([X, Y], [X, OPTIONAL_Y], True),
        ([X], [X, Y], False),
        ([X, Y], [Y, X], False),
        ([X, OPTIONAL_Y], [X], False),
        ([X, OPTIONAL_Y], [X, ["y", "POSITIONAL_OR_KEYWORD", "2"]], False),
        ([X, OPTIONAL_Y], [X, ["y", "KEYWORD_ONLY", "1"]], False),
    ],
)
def test_the_check_tells_an_addition_from_a_break(released, current, kept):
    assert takes_the_same_calls(released, current) == kept


def test_the_attributes_of_returned_objects_are_kept():
    log = pymiopen.Log()
    report = pymiopen.Report([pymiopen.read_results(RELEASE / "results.jsonl")[0]], log=log)
    array = pymiopen.DeviceArray((2, 3), "float32", pymiopen.RNN("gru", 1, 1, backend="cpu").device)
    for value, names in {
        report: "log reused records total_ms",
        pymiopen.compare(report, report): "pairs only_a only_b threshold",
        array: "device shape dtype size nbytes",
        array.device: "index name dlpack_type",
        pymiopen.BadParmError("miopenCreate", 3): "function status",
        pymiopen.BackendUnavailableError("none"): "tried hint broken",
    }.items():
        assert [name for name in names.split() if not hasattr(value, name)] == []


@pytest.mark.miopen
def test_the_attributes_of_the_wrappers_are_kept(handle):
    rnn = pymiopen.RNNDescriptor("gru", 6, 8)
    for value, names in {
        handle: "device",
        rnn: "network",
        pymiopen.load_library(): "path found_by version prepare file_of size create",
        pymiopen.StepPasses(handle, rnn, [pymiopen.TensorDescriptor((4, 6))]): (
            "problem workspace_size reserve_size input_nbytes state_nbytes"
        ),
        pymiopen.SequencePasses(handle, rnn, pymiopen.SeqTensorDescriptor([2], 6)): (
            "problem workspace_size reserve_size"
        ),
    }.items():
        assert [name for name in names.split() if not hasattr(value, name)] == []


@pytest.mark.parametrize("path", [RELEASE / "results.jsonl", RELEASE.with_name("schema-1.jsonl")], ids=["ok", "failed"])
def test_result_files_open_whole(path):
    written = [json.loads(line) for line in path.read_text().splitlines()]
    assert [json.loads(record.to_json()) for record in pymiopen.read_results(path)] == written


def test_a_replay_resumes_from_a_released_file(tmp_path):
    (tmp_path / "results.jsonl").write_bytes((RELEASE / "results.jsonl").read_bytes())
    with pytest.warns(RuntimeWarning, match="earlier records"), pytest.MonkeyPatch.context() as patch:  # noqa: PT031
        patch.setenv("MIOPEN_ANOTHER_SETTING", "1")
        report = pymiopen.replay(unpickled("log"), "reference", iterations=1, output=tmp_path / "results.jsonl")
    assert (report.reused, report.text()) == (2, (RELEASE / "report.txt").read_text())


@pytest.mark.parametrize("name", ["rnn", "rnnbfp16"])
@pytest.mark.parametrize("source", ["--seed 5", "--load case-{}.npz"], ids=["generated", "loaded"])
def test_a_case_file_is_read_whole_and_its_seed_gives_the_same_data(name, source, tmp_path):
    command = f"{name} -m lstm -n 3,2 -k 2 -W 3 -H 2 -b 1 -i 1 --backend reference {source.format(name)} --save"
    assert cli(command, tmp_path / "again.npz", cwd=RELEASE).returncode == 0
    released, again = np.load(RELEASE / f"case-{name}.npz"), np.load(tmp_path / "again.npz")
    assert list(again) == list(released)
    assert_close(list(again.values()), list(released.values()), 1e-7)


def test_a_saved_call_runs():
    command = unpickled("rnn").command(EXPECTED["x"], training=False)
    result = pymiopen.run(f"{command} -i 1", "reference", inputs=np.load(RELEASE / "case-call.npz"))
    assert_close(result.arrays["y"], EXPECTED["y"])


@pytest.mark.parametrize("name", ["weights.npz", "weights.safetensors"])
def test_weight_files(name):
    rnn = pymiopen.RNN.from_weights(RELEASE / name, dropout=0.25, backend="cpu")
    assert (rnn.network, rnn.weights.tobytes()) == (NETWORK, EXPECTED["weights"].tobytes())


def test_a_pickled_rnn():
    rnn = unpickled("rnn")
    assert (type(rnn), rnn.network, rnn.backend, rnn.batch_first) == (pymiopen.RNN, NETWORK, "cpu", True)
    assert rnn.command(EXPECTED["x"]).endswith(" -L 8 -M 0")
    assert_close(rnn(EXPECTED["x"])[0], EXPECTED["y"])


def test_pickled_values():
    assert unpickled("network") == NETWORK
    assert unpickled("layout") is pymiopen.Layout.BATCH_FIRST
    assert repr(unpickled("memory")) == "Memory(workspace=64, reserve=128)"
    bad, unavailable = unpickled("errors")
    assert (type(bad), bad.function, bad.status) == (pymiopen.BadParmError, "miopenCreate", 3)
    assert (type(unavailable), unavailable.hint) == (pymiopen.BackendUnavailableError, "get it")


def test_pickled_results():
    report, log, result = unpickled("report"), unpickled("log"), unpickled("result")
    assert report.text() == (RELEASE / "report.txt").read_text()
    assert unpickled("comparison").text() == (RELEASE / "comparison.txt").read_text()
    assert sorted(report.to_json().splitlines()) == sorted((RELEASE / "results.jsonl").read_text().splitlines())
    assert [(entry.count, entry.problem.batch.rows) for entry in log.commands] == [(3, 7), (1, 8)]
    assert (log.skipped, [note.line for note in log.notes]) == ({"conv": 1}, [3])
    assert (result.record.status, result.record.failed, result.arrays["y"].shape) == ("ok", False, (2, 2))


def test_pickled_layers():
    layers = torch.load(RELEASE / "layers.pt", weights_only=False)
    assert list(map(type, layers)) == [pymiopen.torch.GRU, pymiopen.torch.LSTM, pymiopen.torch.RNN]
    for layer in layers:
        y = layer(torch.from_numpy(EXPECTED["x"]))[0]
        assert_close(y.detach().numpy(), EXPECTED[f"{type(layer).__name__}_y"])


@pytest.mark.parametrize("path", sorted(RELEASE.glob("*.pickle")), ids=lambda path: path.stem)
def test_a_pickle_opens_in_a_process_that_has_not_imported_the_package(path):
    done = python(f"import pickle; pickle.load(open({str(path)!r}, 'rb'))")
    assert (done.returncode, done.stderr) == (0, "")
