"""Convolution commands on the real MIOpen: solvers in records, Find, and the user's databases."""

import json
import re

import pytest

import pymiopen
from helpers import LOGGING, cli, live_blocks, python
from pymiopen import backends
from pymiopen.ops.catalog import parse
from pymiopen.results.text import reproducer, timing_text

pytestmark = pytest.mark.miopen
SHAPE = "-n 2 -c 8 -H 8 -W 8 -k 8"
FORWARD = f"conv {SHAPE} -F 1 -i 1"
NAIVE, GEMM, DIRECT = "ConvDirectNaiveConvFwd", "GemmFwdRest", "ConvOclDirectFwd"


def run(command):
    return pymiopen.run(command, "miopen").record


def engines(commands, env):
    """Of commands that are run one after the other in a new process, and its stderr."""
    code = f"import pymiopen\nfor c in {commands}: print(pymiopen.run(c, 'miopen').record.to_json())"
    done = python(code, env=env)
    assert done.returncode == 0, done.stderr
    records = [json.loads(line) for line in done.stdout.splitlines()]
    assert [record["status"] for record in records] == ["ok"] * len(commands)
    return [record["engine"] for record in records], done.stderr


def test_a_record_names_each_passes_solver_and_the_time_of_find():
    record = run(f"conv {SHAPE} -b 1 -i 1")
    assert (record.status, list(record.errors)) == ("ok", ["y", "dx", "dw", "db"])
    assert re.fullmatch(r"forward: \S+, backward_data: \S+, backward_weights: \S+", record.engine)
    assert record.find_ms > 0
    assert "Find took" in timing_text(record)
    assert pymiopen.Record.from_json(record.to_json()) == record


@pytest.mark.parametrize(
    ("command", "engine"),
    [
        (f"conv {SHAPE} -F 1 -S 85", NAIVE),
        (f"conv {SHAPE} -F 3 -S {DIRECT}", DIRECT),
        (f"conv {SHAPE} -F 1 -m trans -S GemmBwdRest", "GemmBwdRest"),
        (f"convfp16 {SHAPE} -F 1 -b 1 -S {GEMM}", GEMM),
        (f"convbfp16 {SHAPE} -F 4 -S 102", "GemmWrwUniversal"),
    ],
)
def test_a_named_solver_runs_without_find(command, engine):
    record = run(f"{command} -i 1")
    assert (record.status, record.engine, record.find_ms) == ("ok", engine, None)
    assert bool(record.workspace_bytes) == engine.startswith("Gemm")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"conv {SHAPE} -S 85", r"85 does not apply.*backward_data pass .*ConvDirectNaiveConvBwd \(86\)"),
        (f"convbfp16 {SHAPE} -b 1", "bias calls take only float32 and float16"),
        ("conv -n 70000 -c 1 -H 128 -W 128 -k 2 -y 1 -x 1 -b 1 -F 4", "too large for MIOpen's bias gradient"),
    ],
)
def test_what_miopen_cannot_run_says_why(command, message):
    with pytest.raises(pymiopen.UnsupportedError, match=message):
        backends.plan(backends.open_backend("miopen"), parse(command).problem)


@pytest.mark.rig
def test_find_keeps_no_memory():
    backend, problem = backends.open_backend("miopen"), parse(FORWARD).problem
    before = live_blocks()
    plan = backends.plan(backend, problem)
    assert plan.find_ms > 0
    assert live_blocks() == before


def test_the_command_log_is_like_a_programs():
    done = cli(f"{FORWARD} --backend miopen", env=LOGGING)
    tags, commands = zip(*re.findall(r"Command \[(\w+)\] ./bin/MIOpenDriver (.*)", done.stderr), strict=True)
    assert tags == ("LogCmdFindConvolution", "LogCmdConvolution", "LogCmdConvolution")
    assert commands[1] == commands[2] == done.stdout.splitlines()[0]


def databases(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.rig
def test_the_users_databases_decide_but_only_tuning_changes_them(tmp_path):
    env = {"MIOPEN_USER_DB_PATH": str(tmp_path)}
    engines([f"conv {SHAPE} -F 2 -i 1", f"{FORWARD} -s 1"], env)
    (find_db,) = tmp_path.glob("*.ufdb.txt")
    (line,) = find_db.read_text().splitlines()
    key = line.partition("=")[0]
    assert key.endswith("-F")

    # Find's default search never tries this solver, so only the database can make it the choice.
    find_db.write_text(f"{key}={DIRECT}:0.1,0,miopenConvolutionFwdAlgoDirect\n")
    perf_db = tmp_path / find_db.name.replace("ufdb", "udb")
    # MIOpen cannot read these parameters, so it compiles no new kernel for them. But it can delete them.
    perf_db.write_text(f"2x8x8x8x1x3x3x1x8x2x0x0x0x1x1x0x1x1x0x0x1xNCHWxFP32xF={DIRECT}:tuned\n")
    before = databases(tmp_path)
    commands = [FORWARD, f"{FORWARD} -S 0", f"conv {SHAPE} -F 2 -i 1"]
    assert engines(commands, env)[0][:2] == [DIRECT, DIRECT]
    assert databases(tmp_path) == before

    # With these, MIOpen would search again, and delete the tuned parameters.
    chosen, stderr = engines([FORWARD] * 2, env | {"MIOPEN_FIND_MODE": "NORMAL", "MIOPEN_FIND_ENFORCE": "DB_CLEAN"})
    assert set(chosen) <= {NAIVE, GEMM, DIRECT}
    assert stderr.count("MIOPEN_FIND_ENFORCE would change your databases") == 1
    assert databases(tmp_path) == before


@pytest.mark.rig
def test_a_naive_choice_is_told_again_only_of_a_much_larger_command(tmp_path):
    """Only plans are made: immediate mode takes the database's answer, and compiles nothing yet."""
    env = {"MIOPEN_USER_DB_PATH": str(tmp_path)}
    engines([f"{FORWARD} -s 1"], env)  # which shows the database's name
    (find_db,) = tmp_path.glob("*.ufdb.txt")
    keys = [f"8-8-8-3x3-8-6-6-{batch}-0x0-1x1-1x1-0-NCHW-FP32-F" for batch in (2, 400)]
    find_db.write_text("".join(f"{key}={NAIVE}:0.1,0,miopenConvolutionFwdAlgoDirect\n" for key in keys))
    told = {"-n 2 -S 85": False, "-n 2 -S 0": True, "-n 300 -S 0 -I NHWC": True, "-n 400 -S 0": False}
    code = f"""
from pymiopen import backends
from pymiopen.ops.catalog import parse
for flags in {list(told)}:
    plan = backends.plan(backends.open_backend("miopen"), parse("conv -c 8 -H 8 -W 8 -k 8 -F 1 " + flags).problem)
    print(plan.engine, "naive solver for forward" in plan.caveat)
"""
    done = python(code, env=env)
    assert done.stdout.splitlines() == [f"{NAIVE} {is_told}" for is_told in told.values()], done.stderr


def test_a_reproducer_keeps_a_solvers_name_from_the_shell():
    record = run(f"{FORWARD} -S ConvOclBwdWrW2<1>")
    assert record.status == "unsupported"
    assert " -S 'ConvOclBwdWrW2<1>' " in reproducer(record, 0, None)


@pytest.mark.rig
def test_a_build_without_the_cpp_symbols_goes_by_ids(tmp_path):
    """Looking for other names stands in for such a build."""
    code = f"""
from pymiopen.libraries import miopen_internals
miopen_internals._SOLVER_TO_STRING = miopen_internals.FIND_DB_ENABLED = "absent"
import pymiopen
for flags in "-S 91", "-S 13", "-S {GEMM}", "":
    record = pymiopen.run("{FORWARD} " + flags, "miopen").record
    print(record.status, record.engine or record.message)
"""
    done = python(code, env={"MIOPEN_USER_DB_PATH": str(tmp_path)})
    by_id, inapplicable, by_name, found = done.stdout.splitlines()
    assert by_id == "ok 91"
    assert inapplicable.startswith("unsupported this MIOpen takes solvers only by id, and 13 is not known to apply")
    assert by_name.startswith("unsupported this MIOpen takes solvers only by id")
    assert found in ("ok 85", "ok 91")
    assert "cannot be kept from adding to your find database" in done.stderr
