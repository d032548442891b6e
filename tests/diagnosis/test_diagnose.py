"""`diagnose` from end to end. The programs call the real MIOpen, on the CPU through the host rig."""

import getpass
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from markdown_it import MarkdownIt

import pymiopen
import pymiopen.torch
from helpers import ROOT, cli, environment
from log_helpers import LOGGED, PREFIX
from pymiopen.diagnosis.findings import Cause
from pymiopen.diagnosis.privacy import Scrubber

pytestmark = pytest.mark.filterwarnings("ignore:capture:")

NO_GPU = {"PYMIOPEN_LIBRARY": "/nowhere"}
GOOD = "rnn -m gru -n 4 -k 5 -W 6 -H 8 -b 1 -F 1"
WIDE = "rnn -m lstm -n 2 -k 1 -W 13 -H 1 -F 1"  # the rig's faults are set for an inner size of 13
LOST_DROPOUT = "rnn -m lstm -n 1 -k 33 -W 1 -H 1 -l 2 -b 0 -U 1 -P 0.3 -F 1"
CONV = "conv -n 1 -c 13 -H 2 -W 2 -k 2 -y 1 -x 1 -F 1"
PROGRAM = """
import sys, pymiopen, warnings
warnings.simplefilter("ignore")
print("starting", flush=True)
for command in sys.argv[1:]:
    pymiopen.run(command + " -V 0 -i 1", "miopen")
print("finished", file=sys.stderr)
"""


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.py").write_text(PROGRAM)


def report():
    return Path("pymiopen-report/report.md").read_text()


def section(title):
    return re.search(rf"(?ms)^## {title}\n(.*?)(?=^## |\Z)", report())[1]


def diagnose_program(*commands, options="", **more):
    return cli(f"diagnose {options} --", sys.executable, "train.py", *commands, **more)


def status_of(line, **options):
    return json.loads(cli(f"{line.removeprefix('pymiopen ')} --json", **options).stdout)["status"]


def lines_to_run():
    return re.findall(r"(?m)^pymiopen .*", section("Faults"))


@pytest.mark.rig
def test_a_clean_program():
    done = diagnose_program(GOOD, CONV, GOOD)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("starting\n- No fault found: 2 of 2")
    assert "finished\n" in done.stderr
    assert "MIOpenDriver" not in done.stdout + done.stderr
    assert [line.split()[:2] for line in Path("pymiopen-report/commands.txt").read_text().splitlines()] == [
        ["4", "rnn"],
        ["2", "conv"],
    ]
    assert "the library which the program loaded" in section("Verdict")
    assert "not on an AMD GPU" in section("Verdict")
    assert "gfx90a" in section("Machine")
    assert "MIOpen chooses" in section("Where the time goes") or "conv" in section("Where the time goes")
    assert Path("pymiopen-report/time.png").read_bytes().startswith(b"\x89PNG")
    for path in Path("pymiopen-report").glob("*.[jmt]*"):
        assert str(ROOT) not in path.read_text(), path

    records = Path("pymiopen-report/results.jsonl").read_text()
    assert cli("diagnose pymiopen-report").returncode == 0
    assert "python" in report().splitlines()[0]
    resumed = Path("pymiopen-report/results.jsonl").read_text()
    assert [json.loads(line)["passes"] for line in resumed.splitlines()] == [
        json.loads(line)["passes"] for line in records.splitlines()
    ]


@pytest.mark.rig
def test_lost_dropout_among_good_calls():
    if pymiopen.load_library().version >= (3, 5, 1):
        pytest.skip("this release has mended it")
    done = diagnose_program(GOOD, LOST_DROPOUT)
    assert done.returncode == 1
    assert re.match(
        r"\s*- \*\*Wrong results\*\* in `rnn lstm .* set `MIOPEN_RNNFWD_EXP=0` \(tested\)", section("Verdict")
    )
    logged, smallest, remedy, *_ = lines_to_run()
    assert " -n 1 -W 1 -H 1 -l 2 " in smallest
    assert " -k 32 " in smallest
    assert [status_of(line) for line in (logged, smallest, remedy)] == ["mismatch", "mismatch", "ok"]
    assert "\nMIOpenDriver rnn -n 1 " in report()
    assert "2 of 2 further runs" in report()

    # The inquiry is not made again.
    again = diagnose_program(GOOD, LOST_DROPOUT)
    assert (again.returncode, "shrinking" in again.stderr, lines_to_run()[1]) == (1, False, smallest)


@pytest.mark.rig
def test_a_wrong_product_is_traced_to_its_solver():
    fault = {"HOST_ROCM_FAULT": "skew 13"}
    Path("train.log").write_text(f"{CONV} -S GemmFwd1x1_0_1\n{GOOD}\n")
    assert cli("diagnose train.log", env=fault).returncode == 1
    faults = section("Faults")
    assert "`GemmFwd1x1_0_1: mismatch`" in faults
    assert "gets it right" in faults
    assert re.search(r"\*\*Workaround\*\*: set `MIOPEN_DEBUG_\w+=0`", faults)
    assert all(status_of(line, env=fault) == "ok" for line in lines_to_run()[2:])
    (case,) = Path("pymiopen-report").glob("fault-*.npz")
    assert status_of(f"{lines_to_run()[1]} --load {case} --judge", env=NO_GPU) == "mismatch"


@pytest.mark.rig
def test_a_program_that_crashes():
    done = diagnose_program(GOOD, WIDE, env={"HOST_ROCM_FAULT": "abort 13"})
    assert done.returncode == 1
    assert "**A crash** in `rnn lstm 13->1" in section("Verdict")
    assert "the program died of signal 6" in section("Errors in the log")
    assert "(in the replay: crash)" in section("Errors in the log")
    assert " -n 1 -W 13 -H 1 " in lines_to_run()[1]


@pytest.mark.rig
def test_a_program_that_hangs_is_stopped_with_ctrl_c():
    for command in GOOD, WIDE:  # so that no kernel is compiled within the short timeout
        pymiopen.run(f"{command} -i 1", "miopen")
    words = [sys.executable, "-m", "pymiopen", "diagnose", "--timeout", "3", "--"]
    env = environment({"HOST_ROCM_FAULT": "hang 13"})
    program = [sys.executable, "train.py", GOOD, WIDE]
    with subprocess.Popen(
        [*words, *program], stderr=subprocess.PIPE, text=True, env=env, start_new_session=True
    ) as run:
        for line in run.stderr:
            if "host-rocm: injected" in line or "Ctrl-C again" in line:
                os.killpg(run.pid, signal.SIGINT)
    assert run.returncode == 1
    assert "**A hang** in `rnn lstm 13->1" in section("Verdict")
    assert "stopped with Ctrl-C. Its last call was `rnn -n 2 -W 13" in section("Verdict")


@pytest.mark.rig
def test_it_replays_on_the_library_that_the_program_loaded():
    second = ROOT / ".rig-second"
    if not (second / "release").exists():
        pytest.skip("there is no second release")
    done = cli("diagnose --", "env", "MIOPEN_FIND_MODE=FAST", second / "run", sys.executable, "train.py", GOOD)
    assert done.returncode == 0, done.stderr
    assert f"MIOpen {(second / 'release').read_text().strip()}," in section("Verdict")
    assert cli("diagnose pymiopen-report").returncode == 0
    assert "MIOPEN_FIND_MODE: FAST" in report()
    is_second = pymiopen.load_library().path.startswith(f"{second.resolve()}/")
    assert ("own MIOpen was not tested" in section("Verdict")) != is_second


def test_with_no_gpu_it_reports_errors_known_faults_and_work():
    lines = [f"{PREFIX}{LOGGED}", "MIOpen Error: Code object build failed", LOST_DROPOUT, CONV, "layernorm --input 2x4"]
    Path("train.log").write_text("\n".join(lines) + "\n")
    done = cli("diagnose train.log", env=NO_GPU)
    assert done.returncode == 1
    assert "Your GPU was not tested" in section("Verdict")
    assert "No fault found" not in report()
    assert "train.log:2: MIOpen Error: Code object build failed" in section("Errors in the log")
    assert "leave dropout out" in section("Known faults that these commands may meet")
    assert re.search(r"\| 100\.0% \| 1 \| .* `rnn gru 16->128", section("Each family's share of the work"))
    assert "`layernorm`" in section("Not checked")
    assert Path("pymiopen-report/results.jsonl").read_text() == ""


def test_another_back_end_is_not_passed_off_as_the_gpu():
    Path("train.log").write_text(f"{GOOD}\n{CONV}\n")
    diagnosis = pymiopen.diagnose("train.log", backend="cpu")
    assert not diagnosis.found_fault
    assert diagnosis.text == report()
    assert "only 1 of 2" in diagnosis.verdict[0]
    assert "Your AMD GPU was not tested" in diagnosis.verdict[-1]
    # Records from another back end must not stand for this one's.
    assert [record.backend for record in pymiopen.diagnose("train.log", backend="reference").replay.records] == [
        "reference"
    ] * 2
    assert len(pymiopen.read_results("pymiopen-report/earlier-1/results.jsonl")) == 2


def test_text_from_the_log_stays_text_and_loses_its_names():
    user, host = getpass.getuser(), socket.gethostname()
    attack = "``` <img src=x> ![a](http://evil.example/a.png) @someone | # title `"
    private = f"gpu-box-17:/home/carol/src/a.cpp:3 /scratch/carol/x {Path.home()}/db dave@login4 {host}:/tmp/{user}/f"
    Path("carol").mkdir()
    Path("carol/a`b.log").write_text(f"{PREFIX}{LOGGED}\nMIOpen Error: {attack} {private}\nrnn -m <b>x</b>\n")
    secrets = {"MY_TOKEN": "hunter2", "MIOPEN_USER_DB_PATH": "/home/erin/db", "MIOPEN_FIND_MODE": "FAST"}
    assert cli("diagnose", "carol/a`b.log", env=NO_GPU | secrets).returncode == 1
    html = MarkdownIt("commonmark").enable("table").render(report())
    assert set(re.findall(r"<(\w+)", html)) <= set("h1 h2 ul li p pre code strong table thead tbody tr th td".split())  # noqa: SIM905
    assert "someone" not in re.sub(r"(?s)<code.*?</code>", "", html)
    everything = "".join(path.read_text() for path in Path("pymiopen-report").glob("*.*"))
    names = ["gpu-box-17", "carol", "dave", "login4", "erin", "hunter2", "MY_TOKEN", f"{Path.home()}/", f"{host}:"]
    assert [name for name in names if name in everything] == []
    assert "a.cpp:3" in report()
    assert "MIOPEN_FIND_MODE: FAST" in report()


@pytest.mark.parametrize(
    ("text", "scrubbed"),
    [
        ("/opt/rocm-6.4/lib/libMIOpen.so.1", "/opt/rocm-6.4/lib/libMIOpen.so.1"),
        ("y is off by 1e-2 in rows 3/4, on GPU node-2", "y is off by 1e-2 in rows 3/4, on GPU node-2"),
        (r"C:\Users\bob\x.db is locked by bob", "\u2026/x.db is locked by <user>"),
        ("/home/John Smith/project/x.db is locked", "\u2026/x.db is locked"),
        ("../dave/project/x.db, runs/erin/y.db", "\u2026/x.db, \u2026/y.db"),
        ("/usr/libexec/erin/x", "\u2026/x"),
        ("/home/al", "\u2026/<user>"),
        ("to 10.1.2.3:29500", "to <host>:29500"),
    ],
)
def test_what_is_taken_out(text, scrubbed):
    assert Scrubber()(text) == scrubbed


def test_a_folder_that_is_not_its_own_is_left_alone_before_the_program_runs():
    Path("mine").mkdir()
    Path("mine/report.md").write_text("my notes")
    done = cli("diagnose --report mine --", sys.executable, "-c", "print('ran')")
    assert (done.returncode, done.stdout, "left alone" in done.stderr) == (2, "", True)
    assert [path.read_text() for path in Path("mine").iterdir()] == ["my notes"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "give either logs"),
        (["train.py", "--", "true"], "give either logs"),
        (["train.py"], "found no command"),
        (["missing.log"], "missing.log"),
        (["--budget", "0", "train.py"], "budget"),
        (["--backend", "gpu", "--", "true"], "back end"),
        (["--", "no-such-program"], "cannot run no-such-program"),
        (["--", "false"], "exited with status 1, and had logged no call"),
    ],
)
def test_bad_input_is_one_line_and_leaves_no_folder(words, cause):
    done = cli("diagnose", *words)
    assert (done.returncode, done.stderr.count("\n"), cause in done.stderr) == (2, 1, True), done.stderr
    assert not Path("pymiopen-report").exists()


def test_a_programs_own_output_passes_through_and_its_log_is_not_stored():
    script = f"""
import os
os.write(1, b"50% \\xff\\r")
for _ in range(20_000):
    os.write(2, b"[rank0]: {PREFIX}{LOGGED}\\n")
    os.write(1, b"{LOGGED}\\n")
os.write(2, b"MIOpen Error: bad\\n")
os.write(1, b"the end")
"""
    done = cli("diagnose --", sys.executable, "-c", script, env=NO_GPU, text=False)
    assert done.stdout.startswith(b"50% \xff\rthe end")
    assert (done.returncode, done.stderr) == (1, b"MIOpen Error: bad\n")
    assert Path("pymiopen-report/commands.txt").read_text().startswith("20000\trnn ")
    assert sum(path.stat().st_size for path in Path("pymiopen-report").iterdir()) < 20_000


def test_ctrl_c_during_the_replay_leaves_a_report_and_a_way_to_go_on():
    Path("train.log").write_text("".join(f"rnn -m gru -H {size}\n" for size in range(1, 9)))
    words = [sys.executable, "-m", "pymiopen", "diagnose", "train.log", "--backend", "cpu"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as run:
        results = Path("pymiopen-report/results.jsonl")
        while run.poll() is None and not (results.exists() and results.read_text()):
            time.sleep(0.02)
        run.send_signal(signal.SIGINT)
        assert "has what was found" in run.stderr.read()
    assert run.returncode == 130
    assert "No fault found so far" in section("Verdict")
    first = results.read_text().splitlines()[0]
    assert cli("diagnose . --backend cpu").returncode == 0
    assert "8 of 8" in section("Verdict")
    assert first in results.read_text()


def captured(scale, spoil=False, dropout=0.0):
    torch.manual_seed(0)
    rnn = torch.nn.RNN(4, 4, 2, nonlinearity="relu", dropout=dropout).half()
    for parameter in rnn.parameters():
        torch.nn.init.constant_(parameter, scale)
    with pymiopen.torch.capture(rnn, "capture", modules=[""]):
        rnn(torch.rand(6, 3, 4).half())
    if spoil:
        arrays = dict(np.load("capture/rnn.npz"))
        arrays["y"][5, 1] = np.nan
        np.savez("capture/rnn.npz", **arrays)


@pytest.mark.parametrize("dropout", [0.0, 0.1])
@pytest.mark.parametrize(("scale", "spoil", "cause"), [(9.0, False, Cause.OVERFLOW), (0.1, True, Cause.LIBRARY)])
def test_a_librarys_fault_is_told_from_a_true_overflow(scale, spoil, cause, dropout, monkeypatch):
    monkeypatch.setenv(*next(iter(NO_GPU.items())))
    captured(scale, spoil, dropout)
    diagnosis = pymiopen.diagnose("capture")
    assert [case.cause for case in diagnosis.cases] == [cause]
    assert diagnosis.found_fault == spoil
    assert ("a true overflow" if cause is Cause.OVERFLOW else "a library's fault") in diagnosis.verdict[0]
    assert [entry.count for entry in diagnosis.log.commands] == [1]


def half_relu(first, second, dropout=0.0):
    rnn = torch.nn.RNN(2, 2, 2, nonlinearity="relu", bias=False, dropout=dropout).half()
    values = {"weight_ih_l0": first, "weight_ih_l1": second, "weight_hh_l0": 0.0, "weight_hh_l1": 0.0}
    rnn.load_state_dict({name: torch.tensor(value).expand(2, 2) for name, value in values.items()})
    return rnn


@pytest.mark.parametrize(
    ("make", "x", "scale"),
    [
        (lambda: half_relu(200.0, 0.001), torch.full((5, 2, 2), 300.0), 1),  # only the lower layer is large
        (lambda: half_relu(250.0, [100.0, -100.0], 0.5), torch.ones(5, 2, 2), 1),  # the terms cancel without dropout
        (lambda: torch.nn.BatchNorm1d(2).half(), torch.arange(64.0).reshape(4, 2, 8), 2**14),  # dbias is kept in fp16
    ],
)
def test_an_overflow_that_no_right_output_shows_is_still_true(make, x, scale):
    torch.manual_seed(0)
    module = make()
    with pymiopen.torch.capture(module, "capture"):
        y = module(x.half())
        (y[0] if isinstance(y, tuple) else y).float().mul(scale).sum().backward()
    diagnosis = pymiopen.diagnose("capture", backend="reference")
    assert ([case.cause for case in diagnosis.cases], diagnosis.found_fault) == ([Cause.OVERFLOW], False)
    assert "No fault found" not in diagnosis.text


def test_a_nan_that_was_not_saved_is_in_the_verdict():
    rnn = half_relu(200.0, 1.0)
    with pymiopen.torch.capture(rnn, "capture", max_bytes=3000):
        rnn(torch.full((5, 2, 2), 300.0).half())
    diagnosis = pymiopen.diagnose("capture", backend="cpu")
    assert "no room to save the call" in diagnosis.verdict[0]
    assert "No fault found" not in diagnosis.text


def test_no_later_run_loses_what_was_found():
    captured(0.1, spoil=True)
    assert pymiopen.diagnose("capture", backend="cpu").found_fault
    resumed = pymiopen.diagnose("pymiopen-report", backend="cpu")
    assert ([case.cause for case in resumed.cases], resumed.found_fault) == ([Cause.LIBRARY], True)
    Path("other.log").write_text(GOOD)
    other = pymiopen.diagnose("other.log", backend="cpu")
    assert not other.found_fault
    assert "earlier-1/report.md" in other.text
    assert Path("pymiopen-report/earlier-1/report.md").read_text() == resumed.text


def test_a_damaged_case_is_named_and_the_rest_goes_on():
    captured(0.1)
    Path("capture/other.npz").write_bytes(b"cut")
    Path("capture/other.txt").write_text(GOOD)
    diagnosis = pymiopen.diagnose("capture", backend="cpu")
    assert [(case.cause, case.replayed) for case in diagnosis.cases] == [(Cause.RIGHT, "ok"), (Cause.UNKNOWN, "")]
    assert "not an .npz file" in diagnosis.text


@pytest.mark.rig
def test_a_captured_call_that_miopen_gets_wrong_is_shrunk_with_its_data(monkeypatch):
    lstm = torch.nn.LSTM(13, 1, bias=False)
    with pymiopen.torch.capture(lstm, "capture", modules=[""]):
        lstm(torch.randn(2, 2, 13))
    Path("capture/commands.txt").write_text("")
    monkeypatch.setenv("HOST_ROCM_FAULT", "skew 13")
    (fault,) = pymiopen.diagnose("capture").faults
    assert " -n 1 -W 13 -H 1 " in fault.smallest
    small, whole = np.load(f"pymiopen-report/{fault.case_file}")["x"], np.load("capture/lstm.npz")["x"]
    assert any(np.array_equal(small[0], row) for row in whole)
