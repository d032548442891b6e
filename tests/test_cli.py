"""The six operations, as a user runs them."""

import functools
import json
import re

import numpy as np
import pytest
from click.testing import CliRunner

from helpers import LOGGING, assert_close, cli, logged_lines, miopen_driver, random
from oracle import oracle
from pymiopen.cli import main
from pymiopen.ops.catalog import parse
from pymiopen.ops.rnn.flags import SUBCOMMANDS

SMALL = "-m lstm -n 4 -k 5 -W 6 -H 8 -b 1"


def invoke(words, *more):
    return CliRunner().invoke(main, [*words.split(), *map(str, more)], catch_exceptions=False)


def record_of(words, *more):
    return json.loads(invoke(f"{words} --json --backend cpu", *more).stdout)


def test_the_main_job(backend):
    done = cli("rnn -n 4 -W 8 -H 16 -m lstm", env={"PYMIOPEN_BACKEND": backend})
    lines = done.stdout.splitlines()
    assert (done.returncode, done.stderr) == (0, "")
    assert lines[0] == "rnn -n 4 -W 8 -H 16 -l 1 -b 0 -m lstm -p 0 -r 0 -k 1 -c 0 -t 1 -w 1"
    assert lines[1].startswith(f"back end: {backend} (")
    assert [line.split()[0] for line in lines[2:] if line] == (
        "device: pass forward backward_data backward_weights tensor y hy cy dx dhx dcx dw status:".split()  # noqa: SIM905
    )
    assert lines[-1] == "status: ok"


@pytest.mark.parametrize("operation", SUBCOMMANDS)
def test_the_record(operation, monkeypatch):
    monkeypatch.setenv("MIOPEN_SOME_SETTING", "7")
    record = record_of(f"{operation} {SMALL} -i 3 --seed 9")
    assert (
        " ".join(record) == "schema command count backend engine device seed status passes errors tolerance tolerances "
        "wrong message environment"
    )
    assert [record[key] for key in ("schema", "count", "backend", "seed", "status")] == [1, 1, "cpu", 9, "ok"]
    assert 0 < max(record["errors"].values()) < record["tolerance"]
    assert record["environment"]["MIOPEN_SOME_SETTING"] == "7"
    for timing in record["passes"].values():
        assert timing["calls"] == 3
        assert 0 < timing["min_ms"] <= timing["median_ms"] <= timing["wall_ms"]
        assert timing["gflops"] * timing["median_ms"] * 1e6 == pytest.approx(2 * 20 * 4 * 8 * (6 + 8))


@pytest.mark.parametrize(
    ("flags", "timed", "last_checked"),
    [
        ("-F 1", ["forward"], "cy"),
        ("-c 1", ["forward"], "cy"),
        ("-F 2", ["backward_data"], "dcx"),
        ("-F 4", ["backward_weights"], "dw"),
        ("-F 5", ["forward", "backward_weights"], "dw"),
    ],
)
def test_only_the_chosen_passes_are_timed(flags, timed, last_checked):
    record = record_of(f"rnn {SMALL} -i 1 {flags}")
    assert (list(record["passes"]), list(record["errors"])[-1], record["status"]) == (timed, last_checked, "ok")


def test_without_verification_the_status_is_unverified():
    done = invoke("rnn -V 0 -i 1 --json --backend cpu")
    assert (done.exit_code, json.loads(done.stdout)["status"], json.loads(done.stdout)["errors"]) == (
        0,
        "unverified",
        {},
    )


def test_the_last_repeat_wins_and_a_long_list_is_cut_with_a_warning():
    done = invoke("rnn -H 0 --hid_h 3 -n 9 -n 4,3,1 -k 2 -i 1 --backend cpu")
    assert done.stdout.startswith("rnn -n 4,3 -W 32 -H 3 ")
    assert (done.exit_code, done.stderr) == (
        0,
        "warning: -n lists 3 batch sizes but -k is 2, so the list is cut to 2\n",
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        *((f"rnn -{letter} {size}", f"-{letter} must be at least 1") for letter in "nWHlki" for size in (0, -3)),
        *((f"rnn -{letter} 9", f"-{letter} must be between") for letter in "brpqcFaUVotwP"),
        ("rnn -n 4,0 -k 2", "-n must be at least 1"),
        ("rnn -n 1,3 -k 2", "never rise"),
        ("rnn -H 99999999999", "16777216"),
        ("rnn -H 1.5", "whole number"),
        ("rnn -L 4294967296", "-L must be"),
        ("rnn -U 1 -P nan", "-P must be"),
        ("rnn -m elman", "elman"),
        ("rnn -p 1 -W 8 -H 16", "skip input"),
        ("rnn -c 1 -F 2", "inference"),
        ("rnn -Z 1", "-Z"),
        ("rnn -H", "-H"),
        ("rnn stray", "stray"),
        ("rnn_seq -K 11", "-K must be between 0 and 10"),
        ("rnn_seq -K 1,2", "never rise"),
        ("rnn_seq -n 1 -K 2,1", "-K lists 2"),
        ("rnn_seq -I 0", "-I must be"),
        ("rnn --backend tpu", "tpu"),
        ("rnn --seed -1", "--seed"),
        ("rnn --load nowhere.npz", "nowhere.npz: No such file"),
        ("rnn --save nowhere/out.npz", "nowhere"),
        ("gemm -n 4", "gemm"),
    ],
)
def test_bad_input_is_one_line_and_exit_2(words, cause):
    done = invoke(words)
    assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr


@pytest.mark.parametrize("flags", ["-H 2000000 -W 2000000", "-n 16000000 -k 16000000", "-l 4096 -H 100000"])
def test_a_problem_too_large_is_a_failed_run(flags):
    done = invoke(f"rnn {flags} --backend cpu")
    assert (done.exit_code, done.stderr.startswith("error: out of memory")) == (1, True)


@pytest.mark.rig
def test_wrong_results_from_the_library_exit_1():
    done = cli(f"rnn {SMALL} -i 1 --backend miopen", env={"HOST_ROCM_FAULT": "skew 6"})
    assert done.returncode == 1
    (error, tolerance), *_ = re.findall(r"^y +(\S+) +(\S+) +FAILED$", done.stdout, re.M)
    assert float(tolerance) <= 1e-4 < float(error)
    assert "status: mismatch: y is off by" in done.stdout


def test_a_nan_in_an_output_exits_1_with_valid_json(tmp_path):
    assert invoke("rnn -i 1 --backend cpu --save", tmp_path / "call.npz").exit_code == 0
    np.savez(tmp_path / "nan.npz", **dict(np.load(tmp_path / "call.npz")) | {"y": np.full((4, 32), np.nan)})
    done = invoke("rnn --json --judge --load", tmp_path / "nan.npz")
    record = json.loads(done.stdout, parse_constant=pytest.fail)
    assert (done.exit_code, record["status"], record["errors"]["y"]) == (1, "mismatch", None)


@pytest.mark.parametrize(
    ("name", "index", "value", "place", "judged"),
    [
        ("x", (7, 2), np.nan, "x has NaN at [7, 2]", []),
        ("w", (4 * 8 * 6 + 9,), np.inf, "w (weight_hh_l0) has infinity at [1, 1]", []),
        ("dy", (0, 5), np.nan, "dy has NaN at [0, 5]", ["y", "hy", "cy"]),
    ],
)
def test_a_nan_in_an_input_is_named_with_its_place(tmp_path, name, index, value, place, judged):
    array = np.zeros(parse(f"rnn {SMALL}").problem.shapes[name])
    array[index] = value
    np.savez(tmp_path / "in.npz", **{name: array})
    record = record_of(f"rnn {SMALL} -i 1", "--load", tmp_path / "in.npz")
    assert (record["status"], list(record["errors"])) == ("unverified", judged)
    assert record["message"].startswith(f"the input {place}")


def test_load_and_save(backend, tmp_path):
    command = f"rnn_seq {SMALL} -K 3,5,1,3 -I 3 -i 1 --backend {backend}"
    np.savez(tmp_path / "in.npz", x=random(0, 4, 5, 6, dtype=np.float64))
    assert invoke(command, "--load", tmp_path / "in.npz", "--save", tmp_path / "out").exit_code == 0
    a = dict(np.load(tmp_path / "out"))
    np.testing.assert_array_equal(a["x"], random(0, 4, 5, 6))
    a |= {name: a[name].swapaxes(0, 1) for name in ("x", "y", "dx", "dy")}
    inputs = {name: a.pop(name) for name in ("w", "x", "dy", "hx", "cx", "dhy", "dcy")}
    outputs, gradients = oracle(parse(f"rnn {SMALL}").problem.network, **inputs, lengths=[3, 5, 1, 3])
    assert list(a) == ["y", "hy", "cy", "dx", "dhx", "dcx", "dw"]
    assert_close(a.values(), outputs + gradients)


@pytest.mark.parametrize("operation", ["rnn", "rnnfp16", "rnnbfp16"])
def test_a_saved_case_loads_whole_and_the_seed_fills_the_rest(tmp_path, operation):
    def saved(*flags):
        assert invoke(f"{operation} {SMALL} -i 1 --backend cpu --save", tmp_path / "case.npz", *flags).exit_code == 0
        return {name: array.tolist() for name, array in np.load(tmp_path / "case.npz").items()}

    first = saved()
    assert saved("--seed", 1, "--load", tmp_path / "case.npz") == first == saved()
    assert saved("--seed", 1)["x"] != first["x"]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": np.zeros((3, 3))}, "x must have shape (4, 32)"),
        ({"weights": np.zeros(3)}, "no input named 'weights'"),
        ({"cx": np.zeros((1, 4, 32))}, "only an LSTM"),
        ({"x": np.full((4, 32), "a")}, "real numbers"),
        ({"x": np.full((4, 32), 1e300)}, "too large"),
        ({"x": np.array([{}])}, "is a pickle"),
        (None, "not an .npz file"),
    ],
)
def test_a_bad_case_file_is_named(tmp_path, arrays, cause):
    path = tmp_path / "in.npz"
    path.write_text("text") if arrays is None else np.savez(path, **arrays)
    done = invoke("rnn --load", path)
    assert (done.exit_code, done.stderr.count("\n")) == (2, 1)
    assert f"cannot load {path}" in done.stderr
    assert cause in done.stderr


@pytest.mark.miopen
@pytest.mark.parametrize("command", [f"rnn {SMALL}", f"rnnfp16 {SMALL}", f"rnn_seq {SMALL} -K 3,5,1,3 -I 2"])
def test_dump_files_match_miopendrivers(tmp_path, command):
    def sizes():
        return {path.name: path.stat().st_size for path in tmp_path.glob("dump_*")}

    miopen_driver(f"{command} -o 1", cwd=tmp_path)
    theirs = sizes()
    for name in theirs:
        (tmp_path / name).unlink()
    cli(f"{command} -o 1 -V 0 -i 1 --backend cpu --save case.npz", cwd=tmp_path)
    assert (sizes(), len(theirs)) == (theirs, 5)
    case = np.load(tmp_path / "case.npz")
    assert (tmp_path / "dump_wei.bin").read_bytes() == case["w"].tobytes()
    assert_close(np.fromfile(tmp_path / "dump_bwd_dwei_cpu.bin"), case["dw"], 1e-3)


@pytest.mark.miopen
@pytest.mark.parametrize("operation", SUBCOMMANDS)
def test_every_flag_of_miopendriver_is_taken_and_explained(operation):
    theirs = re.findall(r"^ +(--\w+) +(-\w) ", miopen_driver(f"{operation.split('fp')[0].rstrip('b')} -h").stdout, re.M)
    text, values = invoke(f"{operation} --help").stdout, {"-m": "gru", "-p": "0", "-o": "0"}
    assert len(theirs) > 20
    for long, short in [*theirs, ("--time", "-t")]:
        assert re.search(rf"^  {short}, .*{long}\b.*\s+[A-Z01]\w*\W", text, re.M), long
    flags = [(long, short, values.get(short, "1")) for long, short in theirs if short != "-h"]
    by_long, by_short = (record_of(operation, *(w for flag in flags for w in (flag[form], flag[2]))) for form in (0, 1))
    assert by_long["command"] == by_short["command"]
    assert by_long["status"] == "ok"


every_kind_of_logged_line = pytest.mark.parametrize(
    "command",
    [
        "rnn",
        "rnn_seq",
        f"rnn {SMALL} -n 4,3,3,1 -q 1 -r 1",
        f"rnn {SMALL} -W 8 -p 1 -a 1",
        f"rnnfp16 {SMALL} -m gru -c 1 -F 1 -l 2 -U 1 -P 0.3 -L 5",
        f"rnn {SMALL} -l 2 -U 1 -P 0.123456789 -L 7 -M 1",
        f"rnn_seqfp16 {SMALL} -K 3,5,1,3 -I 3 -a 1 -l 2 -U 1 -P 0.25 -L 7 -M 1",
    ],
)


@functools.cache
def lines_logged_by(backend, command):
    return logged_lines(cli(f"{command} -i 1 --backend {backend}", env=LOGGING).stderr)


@pytest.mark.miopen
@every_kind_of_logged_line
def test_logged_lines_are_the_real_librarys(command):
    assert lines_logged_by("cpu", command) == lines_logged_by("miopen", command) != []


@pytest.mark.miopen
@every_kind_of_logged_line
def test_a_command_makes_the_calls_that_miopendriver_makes(command):
    """MIOpenDriver makes each call once, and we make it twice. Given no flags, this also compares the defaults."""
    theirs = [line.partition("MIOpenDriver ")[2] for line in logged_lines(miopen_driver(command, env=LOGGING).stderr)]
    assert [line.partition("MIOpenDriver ")[2] for line in lines_logged_by("miopen", command)] == theirs * 2 != []
