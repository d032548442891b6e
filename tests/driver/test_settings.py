"""`--set`: which variables a log may choose, and running a command under them."""

import io
import json
import os
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import pymiopen
from helpers import cli
from pymiopen.backends import open_backend
from pymiopen.cli import main
from pymiopen.ops import settings
from pymiopen.ops.base import Pass
from pymiopen.ops.catalog import SUBCOMMANDS, canonical, parse

SMALL = "rnn -m gru -n 2 -k 3 -W 4 -H 4 -i 1"


@pytest.mark.parametrize(
    "assignment",
    [
        "MIOPEN_DEBUG_CONV_GEMM=0",
        "MIOPEN_FIND_MODE=NORMAL",
        "MIOPEN_FIND_ENFORCE=none",
        "MIOPEN_GEMM_ENFORCE_BACKEND=5",
        "MIOPEN_RNNFWD_exp=0",
        "MIOPEN_DEBUG_DISABLE_FIND_DB=1",
        "MIOPEN_DEBUG_FIND_ONLY_SOLVER=ConvWinograd3x3MultipassWrW<3-2>",
        "MIOPEN_DEBUG_CONV_DIRECT_ASM_1X1U_PERF_VALS=1,16,1,64",
    ],
)
def test_a_log_may_choose_the_code_that_runs(assignment):
    pair = tuple(assignment.split("="))
    assert settings.from_log([pair]) == ((pair,), {})


@pytest.mark.parametrize(
    ("assignment", "reason"),
    [
        ("LD_PRELOAD=x", "not one of"),
        ("PYMIOPEN_LIBRARY=x", "not one of"),
        ("MIOPEN_SOMETHING_NEW=1", "not one of"),
        ("MIOPEN_USER_DB_PATH=x", "files"),
        ("MIOPEN_CUSTOM_CACHE_DIR=x", "files"),
        ("MIOPEN_DEBUG_SAVE_TEMP_DIR=1", "files"),
        ("MIOPEN_DEBUG_HIP_DUMP=1", "files"),
        ("MIOPEN_FIND_ENFORCE=DB_CLEAN", "databases"),
        ("MIOPEN_FIND_ENFORCE=3", "databases"),
        ("MIOPEN_FIND_CONV_INSUFFICIENT_WORKSPACE_ALLOW_FINDDB_UPDATE=1", "databases"),
        ("MIOPEN_DEBUG_TUNING_ITERATIONS_MAX=1", "databases"),
        ("MIOPEN_DEBUG_ENFORCE_DEVICE=gfx900", "kernel cache"),
        ("MIOPEN_LOG_LEVEL=6", "messages"),
        ("MIOPEN_DEBUG_CONV_GEMM=../x", "plain"),
        ("MIOPEN_DEBUG_CONV_GEMM=$X", "plain"),
        ("MIOPEN_DEBUG_CONV_GEMM=0;ls", "plain"),
        ("MIOPEN_DEBUG_CONV_GEMM=0\n", "plain"),
        ("MIOPEN_DEBUG_CONV_GEMM=", "plain"),
    ],
)
def test_a_log_may_choose_nothing_else(assignment, reason):
    name, value = assignment.split("=")
    taken, left_out = settings.from_log([(name, value)])
    assert (taken, reason in left_out[name]) == ((), True)


def test_a_set_flag_in_a_log_is_held_to_the_logs_rule():
    line = f"pymiopen {SMALL} --set MIOPEN_USER_DB_PATH=x --set MIOPEN_FIND_MODE=1 --set MIOPEN_FIND_ENFORCE=5\n"
    log = pymiopen.read_logs(io.BytesIO(line.encode()))
    assert [entry.settings for entry in log.commands] == [(("MIOPEN_FIND_MODE", "1"),)]


def test_settings_are_sorted_into_the_canonical_command_and_the_last_counts():
    command = parse("rnn --set MIOPEN_B=1 -n 2 --set=MIOPEN_A=x=y --set MIOPEN_B=2")
    text = canonical(command.problem, command.settings)
    assert text == canonical(parse("rnn -n 2").problem) + " --set MIOPEN_A=x=y --set MIOPEN_B=2"
    assert parse(text) == command


@pytest.mark.parametrize("name", SUBCOMMANDS)
def test_every_operation_takes_only_miopens_variables(name):
    for assignment in "PATH=x", "MIOPEN_A", "MIOPEN_A=", "MIOPEN_A=b c":
        done = CliRunner().invoke(main, [name, "--set", assignment])
        assert (done.exit_code, done.stderr.startswith("error: --set")) == (2, True)


def test_run_gives_the_same_arrays_under_a_setting_and_leaves_this_process_alone():
    inputs = {"x": np.ones((6, 4), np.float32)}
    plain = pymiopen.run(SMALL, "reference", inputs=inputs)
    switched = pymiopen.run(f"{SMALL} --set MIOPEN_TRIED=1", "reference", inputs=inputs)
    assert (switched.record.status, switched.record.environment["MIOPEN_TRIED"]) == ("ok", "1")
    assert "MIOPEN_TRIED" not in os.environ
    np.testing.assert_equal(switched.arrays, plain.arrays)
    with pytest.raises(pymiopen.BackendUnavailableError, match="only device 0"):
        pymiopen.run(f"{SMALL} --set MIOPEN_TRIED=1", "reference", device=1)


def test_a_saved_case_loads_and_is_judged(tmp_path):
    def record(*more):
        words = [*f"{SMALL} --set MIOPEN_TRIED=1 --backend reference --json".split(), *map(str, more)]
        return json.loads(CliRunner().invoke(main, words).stdout)

    first, second = tmp_path / "first.npz", tmp_path / "second.npz"
    records = [record("--save", first), record("--load", first, "--seed", 5, "--save", second)]
    records.append(record("--load", second, "--judge"))
    assert {(each["status"], each["command"].split()[-1]) for each in records} == {("ok", "MIOPEN_TRIED=1")}
    np.testing.assert_equal(dict(np.load(second)), dict(np.load(first)))


def test_a_replay_starts_one_child_for_each_setting():
    commands = [
        pymiopen.LoggedCommand(parse(f"rnn -n {size}").problem, 1, (("MIOPEN_FIND_MODE", "1"),) if size % 2 else ())
        for size in range(2, 8)
    ]
    children = set()

    def note_child(record):
        children.update(*(path.read_text().split() for path in Path("/proc/self/task").glob("*/children")))

    note_child(None)
    earlier = len(children)
    report = pymiopen.replay(pymiopen.Log(commands), "reference", iterations=1, on_record=note_child)
    assert len(children) - earlier == 2
    for record in report.records:
        assert record.command.endswith("--set MIOPEN_FIND_MODE=1") == ("MIOPEN_FIND_MODE" in record.environment)
        assert ("--set" in record.command) == ("--set MIOPEN_FIND_MODE=1 -i 1" in report.reproduce(record))


@pytest.mark.miopen
def test_miopen_heeds_a_setting_after_this_process_has_used_it():
    conv = "conv -n 1 -c 2 -H 4 -W 4 -k 2 -y 1 -x 1 -F 1 -i 1"
    solvers = open_backend("miopen").implementation("conv").solvers(parse(conv).problem, Pass.FORWARD)
    assert any("Gemm" in solver.name for solver in solvers)
    report = pymiopen.compare_solvers(f"{conv} --set MIOPEN_DEBUG_CONV_GEMM=0", "miopen")
    assert [record.engine for record in report.records if "Gemm" in record.engine] == []
    assert all(record.command.endswith(" --set MIOPEN_DEBUG_CONV_GEMM=0") for record in report.records)


@pytest.mark.rig
def test_a_crash_under_a_setting_is_a_record():
    words = "rnn -m lstm -n 4 -k 5 -W 13 -H 8 -i 1 --backend miopen --json --set MIOPEN_FIND_MODE=1"
    done = cli(words, env={"HOST_ROCM_FAULT": "abort 13"})
    assert (done.returncode, json.loads(done.stdout)["status"]) == (1, "crash")
    assert "injected" in done.stderr
