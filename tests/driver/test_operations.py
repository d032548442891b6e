"""The harness with several operations: which of them a replay takes, and on which back end."""

import json
import warnings

import pytest

import pymiopen
from helpers import ROOT, WITHOUT_CUDA_RIG, cli

RNN = "rnn -n 2 -W 4 -H 4 -m gru"
CONV = "conv -n 2 -c 4 -H 8 -W 8 -k 6 -F 1"
BNORM = "bnorm -n 4 -c 3 -H 4 -W 4 -m 1"


def log_of(*commands):
    return "".join(f"./bin/MIOpenDriver {command}\n" for command in commands)


def listed(done):
    return [line.split()[1] for line in done.stdout.splitlines()]


def test_a_log_with_rnns_gives_only_those_and_says_how_to_get_the_rest():
    done = cli("replay - --list", input=log_of(CONV, RNN, BNORM))
    assert (done.returncode, listed(done)) == (0, ["rnn"])
    assert "--ops all also takes conv, bnorm" in done.stderr


@pytest.mark.parametrize(
    ("flags", "commands", "expected"),
    [
        ("", (CONV, BNORM), ["conv", "bnorm"]),
        ("--ops all", (CONV, RNN, BNORM), ["conv", "rnn", "bnorm"]),
        ("--ops bnorm,rnn", (CONV, RNN, BNORM), ["rnn", "bnorm"]),
    ],
)
def test_choosing_operations(flags, commands, expected):
    assert listed(cli(f"replay - --list {flags}", input=log_of(*commands))) == expected


@pytest.mark.parametrize(
    ("flags", "command", "message"),
    [
        ("--ops rnn", CONV, "found no command for --ops rnn"),
        ("", "lrn -n 2 -c 6 -m within", "found no command of an operation that pymiopen runs"),
        ("--ops convolution", CONV, "'convolution'"),
    ],
)
def test_a_log_with_nothing_to_run_is_not_blamed_on_logging(flags, command, message):
    done = cli(f"replay - {flags}", input=log_of(command))
    assert done.returncode == 2
    assert message in done.stderr
    assert "MIOPEN_ENABLE_LOGGING_CMD" not in done.stderr


@pytest.fixture
def without_miopen(tmp_path):
    return {"PYMIOPEN_LIBRARY": str(tmp_path / "absent.so"), "CUDA_VISIBLE_DEVICES": "", **WITHOUT_CUDA_RIG}


@pytest.fixture
def without_either(without_miopen, tmp_path):
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(\"No module named 'torch'\", name='torch')")
    return without_miopen | {"PYTHONPATH": f"{tmp_path}:{ROOT}"}


def test_auto_gives_each_operation_its_own_back_end_and_resumes(without_miopen, tmp_path):
    words = f"replay - --ops all -i 1 --json --output {tmp_path / 'results.jsonl'}"
    for note in "", "2 of 2 records were taken":
        done = cli(words, input=log_of(CONV, RNN), env=without_miopen)
        records = [json.loads(line) for line in done.stdout.splitlines()]
        found = {(record["command"].split()[0], record["backend"], record["status"]) for record in records}
        assert found == {("conv", "torch", "ok"), ("rnn", "cpu", "ok")}
        assert note in done.stderr


def test_with_neither_library_a_command_says_what_to_install(without_either):
    done = cli(CONV, env=without_either)
    assert done.returncode == 3
    assert "pip install 'pymiopen[torch]'" in done.stderr


def test_with_neither_library_a_replay_skips_those_commands(without_either):
    done = cli("replay - --ops all -i 1", input=log_of(CONV, RNN, CONV, BNORM), env=without_either)
    assert done.returncode == 0
    assert "commands: 1 (1 ok)" in done.stdout
    assert "3 of other operations" in done.stdout
    assert "skipping the conv, bnorm commands" in done.stderr
    assert cli("replay -", input=log_of(CONV), env=without_either).returncode == 3


def test_a_back_end_without_the_operation_names_those_that_have_it():
    record = pymiopen.run(CONV, "cpu").record
    assert record.status == "unsupported"
    assert record.message == "the cpu back end has no conv; miopen, torch and reference have"


def test_compare_and_plot_take_any_operation(tmp_path):
    (tmp_path / "log").write_text(log_of(CONV, BNORM))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        report = pymiopen.replay(tmp_path / "log", "reference", iterations=1, output=tmp_path / "a.jsonl")
        report.plot(tmp_path / "ranking.svg")
    comparison = pymiopen.compare(tmp_path / "a.jsonl", tmp_path / "a.jsonl")
    assert [pair.ratio for pair in comparison.pairs] == [1, 1]
    assert "conv -n 2 -c 4 -H 8 -W 8 -k 6 -y 3 -x 3 -F 1" in (tmp_path / "ranking.svg").read_text()


@pytest.mark.rig
def test_shrink_finds_the_smallest_convolution_with_a_wrong_product(monkeypatch):
    monkeypatch.setenv("HOST_ROCM_FAULT", "skew 3")
    record = pymiopen.shrink("conv -n 4 -c 3 -H 4 -W 4 -k 4 -y 1 -x 1 -F 1 -S GemmFwd1x1_0_1 -i 1", "miopen")
    assert record.status == "mismatch"
    assert record.command.startswith("conv -n 1 -c 3 -H 1 -W 1 -k 1 ")
