"""Replaying logs: the child process, result files, shards and reports."""

import csv
import dataclasses
import io
import json
import os
import pty
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import pymiopen
from helpers import LOGGING, cli, environment, miopen_driver, python, record
from pymiopen import Record, Report, read_logs, read_results
from pymiopen.cli import main
from pymiopen.driver.replaying.shards import take_shard
from pymiopen.ops.catalog import parse

# The rig's faults pick a command by its -W.
LOG = "".join(f"{count}\trnn -m lstm -n 4 -k 5 -W {width} -H 8\n" for count, width in [(1, 6), (9000, 13), (30, 14)])
STRICT = {"HOST_ROCM_STRICT": "1"}  # which has two devices
QUICK = "replay train.log -i 1 --backend cpu"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "train.log").write_text(LOG)
    monkeypatch.chdir(tmp_path)


def widths(records):
    return [parse(record.command).problem.network.input_size for record in records]


def lines_of(path):
    return Path(path).read_text().splitlines(keepends=True)


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def train_three_steps(backend):
    return python(
        f"import numpy as np, pymiopen; rnn = pymiopen.RNN('lstm', 6, 8, 2, dropout=0.5, backend={backend!r})\n"
        "for _ in range(3): rnn.forward_training(np.ones((5, 4, 6)))[1].backward(np.ones((5, 4, 8)))",
        env=LOGGING,
    )


def assert_replays_on_miopen_and_on_the_cpu(done, counts):
    Path("real.log").write_text(done.stdout + done.stderr)
    for name in "miopen", "cpu":
        assert cli(f"replay real.log -i 1 --backend {name} --output {name}.jsonl").returncode == 0
        records = read_results(f"{name}.jsonl")
        assert {record.command: record.count for record in records} == counts
        assert {(record.status, record.backend) for record in records} == {("ok", name)}
    assert f"over {len(counts)} of {len(counts)} commands" in cli("compare miopen.jsonl cpu.jsonl").stdout


@pytest.mark.miopen
def test_the_real_librarys_log_replays():
    lstm = "rnn -n 4 -W 6 -H 8 -l 2 -b 1 -m lstm -p 0 -r 0 -k 5 -c 0 -F {} -t 1 -w 1 -U 1 -P 0.500000 -L 0 -M 0"
    assert_replays_on_miopen_and_on_the_cpu(train_three_steps("miopen"), {lstm.format(step): 3 for step in (1, 2, 4)})


@pytest.mark.miopen
def test_the_real_drivers_log_replays():
    driver = miopen_driver("rnn -m gru -n 4,3,1 -k 3 -W 6 -H 8 -b 1", env=LOGGING)
    gru = "rnn -n 4,3,1 -W 6 -H 8 -l 1 -b 1 -m gru -p 0 -r 0 -k 3 -c 0{} -t 1 -w 1"
    counts = {gru.format(f" -F {step}"): 1 for step in (1, 2, 4)}
    counts[gru.format("")] = 1  # the driver's echo of its own arguments
    assert_replays_on_miopen_and_on_the_cpu(driver, counts)


def test_from_a_programs_log_to_a_verified_report(backend):
    program = train_three_steps(backend)
    done = cli(f"replay - -i 1 --json --backend {backend}", input=program.stdout + program.stderr, env=LOGGING)
    records = list(map(Record.from_json, done.stdout.splitlines()))
    assert (done.returncode, done.stderr) == (0, "")
    assert sorted((*record.passes, record.count) for record in records) == [
        ("backward_data", 3), ("backward_weights", 3), ("forward", 3),
    ]  # fmt: skip
    assert {(r.status, r.backend) for r in records} == {("ok", backend)}


def test_from_python_one_child_serves_all_commands():
    children = []

    def note_child(record):
        children.append(Path(f"/proc/self/task/{threading.get_native_id()}/children").read_text().split())

    report = pymiopen.replay(read_logs("train.log"), "cpu", iterations=2, seed=5, on_record=note_child)
    assert sorted(widths(report.records)) == [6, 13, 14]
    assert {(r.status, r.seed, r.passes["forward"].calls) for r in report.records} == {("ok", 5, 2)}
    assert children == [[children[0][0]]] * 3


def test_a_folder_with_a_module_of_a_familiar_name_does_no_harm():
    Path("json.py").write_text("raise SystemExit('imported from the current folder')")
    program = Path(sys.executable).with_name("pymiopen")
    assert subprocess.run([program, *QUICK.split()], capture_output=True).returncode == 0


@pytest.mark.rig
@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [
        ("abort", "crash", r"signal 6 \(Aborted\)\n  \| host-rocm: injected \\x1b\[31mabort"),
        ("hang", "timeout", r"no result within 8 s\n  \| host-rocm: injected"),
        ("exhaust", "crash", "memory ran out"),
        ("skew", "mismatch", "y is off by"),
    ],
)
def test_a_failure_is_one_commands_status_and_has_a_line_that_repeats_it(fault, status, words):
    assert cli("replay train.log -i 1 --backend miopen").returncode == 0  # compiles the kernels
    env = {"HOST_ROCM_FAULT": f"{fault} 13"}
    done = cli("replay train.log -i 1 --seed 3 --backend miopen --timeout 8 --output out.jsonl", env=env)
    assert (done.returncode, [r.status for r in read_results("out.jsonl")]) == (1, ["ok", status, "ok"])
    assert re.search(f"^{status}: .*{words}", done.stdout, re.M)
    assert "\x1b" not in done.stdout + done.stderr
    line = done.stdout.splitlines()[-1].strip()
    assert re.fullmatch(r"pymiopen rnn -n 4 -W 13 .* -i 1 --backend miopen --seed 3", line)
    if fault != "hang":
        assert cli(line.removeprefix("pymiopen "), env=env).returncode != 0


@pytest.mark.miopen
def test_unsupported_and_oversized_commands_do_not_stop_the_rest():
    log = "rnn -m gru -a 2\nrnn -m lstm -b 1 -n 70000 -k 9000 -H 9000\n" + LOG
    done = cli("replay - -i 1 --json --backend miopen", input=log)
    statuses = [json.loads(line)["status"] for line in done.stdout.splitlines()]
    assert (done.returncode, statuses) == (1, ["ok", "ok", "ok", "unsupported", "error"])
    assert "out of memory" in done.stdout
    assert ("pytorch#177834" in done.stderr) == (pymiopen.load_library().version < (3, 6))


@pytest.mark.rig
@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_replay_resumes_and_leaves_no_child(interruption):
    words = "replay train.log -i 1 --backend miopen --output out.jsonl"
    with subprocess.Popen(
        [sys.executable, "-m", "pymiopen", *words.split()],
        env=environment({"HOST_ROCM_FAULT": "hang 13"}),
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as first:
        wait_until(lambda: Path("out.jsonl").exists() and lines_of("out.jsonl"))
        child = Path("/proc", Path(f"/proc/{first.pid}/task/{first.pid}/children").read_text().strip())
        assert "another replay is writing" in cli(words).stderr
        first.send_signal(interruption)
        assert "Traceback" not in first.stderr.read()
    wait_until(lambda: not child.exists() or not (child / "cmdline").read_text())
    assert first.returncode == (130 if interruption == signal.SIGINT else -9)
    before = lines_of("out.jsonl")
    assert cli(words).returncode == 0
    assert lines_of("out.jsonl")[:1] == before
    assert widths(map(Record.from_json, lines_of("out.jsonl"))) == [6, 13, 14]


def children_of(process):
    return Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()


@pytest.mark.rig
def test_two_devices_share_a_file_and_a_crash_names_its_device():
    done = cli(
        "replay train.log -i 1 --backend miopen --device all --output out.jsonl",
        env=STRICT | {"HOST_ROCM_FAULT": "abort 13"},
    )
    records = {width: record for record in read_results("out.jsonl") for width in widths([record])}
    assert {width: record.status for width, record in records.items()} == {6: "ok", 13: "crash", 14: "ok"}
    assert (done.returncode, records[6].device_index, records[13].device_index) == (1, 0, 1)
    assert done.stdout.endswith("-i 1 --backend miopen --device 1\n")


@pytest.mark.rig
def test_one_device_goes_on_while_the_other_hangs_and_ctrl_c_ends_both():
    words = "replay train.log -i 1 --backend miopen --device 1,0 --output out.jsonl"
    with subprocess.Popen(
        [sys.executable, "-m", "pymiopen", *words.split()],
        env=environment(STRICT | {"HOST_ROCM_FAULT": "hang 13"}),
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as replay:
        wait_until(lambda: Path("out.jsonl").exists() and len(lines_of("out.jsonl")) == 2)
        children = children_of(replay)
        replay.send_signal(signal.SIGINT)
        assert "Traceback" not in replay.stderr.read()
    assert (replay.returncode, [Path("/proc", child).exists() for child in children]) == (130, [False, False])
    assert [(record.status, record.device_index) for record in read_results("out.jsonl")] == [("ok", 1), ("ok", 1)]


def test_an_error_in_a_folders_log_is_shown_and_leaves_the_exit_status_alone():
    Path("ranks").mkdir()
    Path("ranks/0.log").write_text("MIOpenDriver rnn -n 2\nMemory access fault by GPU node-1 on address 0x7f00\n")
    for flags in "--list", "--json -i 1 --backend cpu":
        done = CliRunner().invoke(main, ["replay", "ranks", *flags.split()])
        assert (done.exit_code, len(done.stdout.splitlines())) == (0, 1)
        assert "0.log:2: Memory access fault" in done.stderr


@pytest.fixture
def finished():
    pymiopen.replay("train.log", "cpu", iterations=1, output="out.jsonl")
    return lines_of("out.jsonl")


@pytest.mark.parametrize(("whole", "kept"), [(2, 3), (2, 200), (0, 1), (0, 200), (2, -2), (2, -1), (3, 0)])
def test_a_torn_last_line_is_run_again_and_nothing_else(finished, whole, kept):
    Path("out.jsonl").write_text("".join(finished[:whole]) + "".join(finished[whole:][:1])[:kept])
    assert cli(f"{QUICK} --output out.jsonl").returncode == 0
    after, whole = lines_of("out.jsonl"), whole + (kept == -1)
    assert after[:whole] == finished[:whole]
    assert widths(map(Record.from_json, after)) == [6, 13, 14]


def test_records_are_reused_only_where_they_answer_the_question():
    for flags, lines in [("-V 0", 3), ("-V 0", 3), ("", 6), ("-V 0", 6), ("--seed 1", 9), ("--backend reference", 12)]:
        assert cli(f"{QUICK} --output out.jsonl {flags}").returncode == 0
        assert len(lines_of("out.jsonl")) == lines
    before = read_results("out.jsonl")
    cli(f"{QUICK} train.log --seed 1 --output out.jsonl")
    assert read_results("out.jsonl")[:3] == [dataclasses.replace(r, count=2 * r.count) for r in before[:3]]


def test_reused_records_are_named_and_a_changed_environment_is_a_warning(finished):
    assert cli(f"{QUICK} --output out.jsonl").stderr == "3 of 3 records were taken from out.jsonl, and not run again\n"
    assert "another MIOPEN_FIND_MODE;" in cli(f"{QUICK} --output out.jsonl", env={"MIOPEN_FIND_MODE": "1"}).stderr


def test_a_timeout_is_retried_with_more_time():
    def replay(timeout):
        log = io.BytesIO(b"rnn -k 2000 -c 1")
        report = pymiopen.replay(log, "reference", iterations=1, timeout=timeout, output="out.jsonl")
        return report.records[0].status, report.reused

    assert [replay(seconds) for seconds in (1e-6, 1e-6, 600)] == [("timeout", 0), ("timeout", 1), ("ok", 0)]


@pytest.mark.rig
def test_a_child_that_a_scheduler_terminated_is_retried():
    words = "replay train.log -i 1 --backend miopen --output out.jsonl"
    assert cli(words, env={"HOST_ROCM_FAULT": "terminate 13"}).returncode == 1
    assert "2 of 3 records were taken" in cli(words).stderr


def test_the_report_says_what_was_not_run():
    report = pymiopen.replay(io.BytesIO(b"rnn -H 0\nconv -n 1\nrnn -n 1\n"), "cpu", iterations=1)
    assert "not run: 1 invalid lines, 1 of other operations" in report.text()
    with pytest.raises(ValueError, match="left alone"):
        report.plot(Path("train.log").rename("mine.png"))


@pytest.mark.parametrize("option", ["--output notes.jsonl", "--csv notes.csv", "--plot notes.png"])
@pytest.mark.parametrize(
    "text",
    [
        LOG,
        "one line, unfinished",
        "\0" * 9,
        '{"schema": 1, "name": "x"}\n',
        '{"schema": 1, "command": "rnn", "x": 1}\n',
    ],
)
def test_a_file_that_is_not_ours_is_never_overwritten(option, text):
    path = Path(option.split()[1])
    path.write_text(text)
    done = cli(f"{QUICK} {option}")
    assert (done.returncode, done.stderr.count("\n"), path.read_text()) == (2, 1, text)
    assert path.name in done.stderr


def test_a_file_of_a_later_schema_is_refused_by_name(finished):
    Path("out.jsonl").write_text(finished[0].replace('"schema": 1', '"schema": 2'))
    assert "has schema 2" in cli(f"{QUICK} --output out.jsonl").stderr


def test_shards_merge_by_concatenation():
    for index in 1, 2:
        assert cli(f"{QUICK} --shard {index}/2 --output {index}.jsonl").returncode == 0
    one, two = Path("1.jsonl").read_text(), Path("2.jsonl").read_text()
    Path("all.jsonl").write_text(merged := one + two[:150] + two)  # with the torn end of a killed shard
    done = cli(f"{QUICK} --output all.jsonl --json")
    assert sorted(done.stdout.splitlines()) == sorted((one + two).splitlines())
    assert (Path("all.jsonl").read_text(), sorted(widths(read_results("all.jsonl")))) == (merged, [6, 13, 14])
    assert cli(f"{QUICK} --shard 5/5").returncode == 0  # more shards than commands


@given(sizes=st.lists(st.integers(1, 999), unique=True, min_size=1), count=st.integers(1, 9), order=st.randoms())
def test_shards_are_even_complete_and_repeatable(sizes, count, order):
    commands = read_logs(io.BytesIO("".join(f"rnn -k {size}\n" for size in sizes).encode())).commands
    shards = [take_shard(commands, index, count) for index in range(1, count + 1)]
    steps = [[entry.problem.batch.steps for entry in shard] for shard in shards]
    assert sorted(size for shard in steps for size in shard) == sorted(sizes)
    assert max(map(len, steps)) - min(map(len, steps)) <= 1
    assert max(map(sum, steps)) - min(map(sum, steps)) <= max(sizes)
    order.shuffle(commands)
    assert [set(take_shard(commands, index, count)) for index in (*range(1, count), 0)] == list(map(set, shards))


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("--shard 3/2", 2, "I/N"),
        ("--shard 0/0", 2, "I/N"),
        ("--shard half", 2, "I/N"),
        ("--timeout 0", 2, "timeout"),
        ("--timeout nan", 2, "timeout"),
        ("--plot out.bmp", 2, ".png"),
        ("--list --json", 2, "--list"),
        ("--output a.png --plot a.png", 2, "same place"),
        ("--output -", 2, "--json"),
        ("--output /dev/null", 2, "regular file"),
        ("--output nowhere/out.jsonl", 2, "nowhere"),
        ("missing.log", 2, "missing.log"),
        ("--backend tpu", 2, "tpu"),
        ("--budget 0", 2, "budget"),
        ("--budget nan", 2, "budget"),
        ("--device 0,0", 2, "named once"),
        ("--device 0,", 2, "0,1"),
        ("--device 0,1", 3, "only device 0"),
        ("--device 1", 3, "only device 0"),
    ],
)
def test_bad_usage_is_one_line(flags, status, words):
    done = cli(f"{QUICK} {flags}")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1)
    assert words in done.stderr


def test_the_progress_bar_shows_on_a_terminal_only():
    ours, theirs = pty.openpty()
    done = cli(QUICK, capture_output=False, stdout=subprocess.PIPE, stderr=theirs)
    assert "3/3" in os.read(ours, 10_000).decode()
    assert "3/3" not in done.stdout
    assert cli(QUICK).stderr == ""


REPORT = Report(
    [
        record("rnn -n 1", 1, 10.0),
        record("rnn -n 2", 5, 0, status="crash", message="=cmd|' /C calc'!A0\n\x1b]0;title\x07"),
        record("rnn -n " + ",".join(map(str, range(99, 0, -1))), 60, 0.5, engine="@home"),
    ],
    device=2,
)


def test_the_table_ranks_by_calls_times_time():
    assert REPORT.text().splitlines() == [
        "back end: cpu on a CPU",
        "",
        "share  total ms  calls  ms a call  GFLOP/s  status  command",
        "75.0%     30.00     60     0.5000    16.00  ok      rnn -n 99,98,97,96,95,94,93,...,1",
        "25.0%     10.00      1      10.00   0.8000  ok      rnn -n 1",
        "    -         -      5          -        -  crash   rnn -n 2",
        "",
        "commands: 3 (2 ok, 1 crash); calls: 66; total: 40.00 ms",
        "",
        "crash: =cmd|' /C calc'!A0",
        "  | \\x1b]0;title\\x07",
        "  pymiopen rnn -n 2 --backend cpu --device 2",
    ]


def test_csv_keeps_text_as_text():
    REPORT.write_csv(file := io.StringIO(newline=""))
    rows = list(csv.DictReader(io.StringIO(file.getvalue())))
    assert [(row["rank"], row["total_ms"], row["share"]) for row in rows] == [
        ("1", "30.0", "0.75"), ("2", "10.0", "0.25"), ("3", "", ""),
    ]  # fmt: skip
    assert (rows[0]["command"], rows[0]["engine"]) == (REPORT.records[0].command, "'@home")
    assert rows[2]["message"] == "'=cmd|' /C calc'!A0 | \\x1b]0;title\\x07"


@pytest.mark.parametrize(("name", "start"), [("a.png", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF")])
def test_our_own_csv_and_plot_may_be_written_again(name, start):
    for _ in range(2):
        assert CliRunner().invoke(main, f"{QUICK} --csv a.csv --plot {name}").exit_code == 0
    assert (len(lines_of("a.csv")), Path(name).read_bytes()[: len(start)]) == (4, start)


def test_the_plot_names_commands_shares_and_failures():
    Report([*REPORT.records, *(record(f"rnn -H {size}", 1, 1.0) for size in range(1, 61))]).plot("a.svg")
    for words in "rnn -n 99,98,...,1", "30.0%", "44 other commands", "1 failed", "a CPU":
        assert words in Path("a.svg").read_text()


def test_plotting_without_matplotlib_fails_before_anything_runs():
    words = [*QUICK.split(), "--plot", "a.png"]
    done = python(f"import sys; sys.modules['matplotlib'] = None; from pymiopen.cli import main; main({words})")
    assert (done.returncode, done.stdout, "needs matplotlib" in done.stderr) == (2, "", True)
