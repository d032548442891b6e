"""The errors that a log itself shows, and the commands that they are tied to."""

import pytest

from helpers import cli
from log_helpers import DROPOUT, LOGGED, PREFIX, SAMPLES, SEQUENCE, SHORT, listed, read
from pymiopen.logs import source

NUMERICS = "MIOpen(HIP): Warning [checkNumericsImpl] OUTPUT ptr=0x7f00 zeros=0 nans={} infs={}  {{4, 16}}"
CONV = "conv -n 2 -c 4 -H 8 -W 8 -k 6 -y 3 -x 3 -p 1 -q 1 -u 1 -v 1 -l 1 -j 1 -m conv -g 1 -F 1 -t 1"


def ties(text, **options):
    return [(error.line, error.command) for error in read(text, **options).errors]


@pytest.mark.parametrize(
    "error",
    [
        "MIOpen Error: /src/hipoc_program.cpp:299: Code object build failed. Source: a.cpp",
        "MIOpen(HIP): Error [BuildHip] HIPRTC status = HIPRTC_ERROR_COMPILATION (6)",
        "MIOpen(HIP)  12.345 (2026-01-02 03:04:05.678): Error [Do] 'amd_comgr_do_action' failed",
        "MIOpen: Fatal [Run] no device",
        "Memory access fault by GPU node-2 (Agent handle: 0x55) on address 0x7f00. Reason: Unknown.",
        "HW Exception by GPU node-1 (Agent handle: 0x55) reason :GPU Hang",
        "HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION: The agent attempted to access memory",
        "RuntimeError: miopenStatusInternalError",
        "RuntimeError: HIP error: an illegal memory access was encountered",
        "Segmentation fault (core dumped)",
        NUMERICS.format(1, 0),
        NUMERICS.format(0, 1),
    ],
)
@pytest.mark.parametrize("shift", range(4))
def test_each_kind_of_error_is_found_wherever_it_starts(error, shift):
    log = read(f"{PREFIX}{SEQUENCE}\n{PREFIX}{LOGGED}\nloss 0.3\n{'12:0'[:shift]} {error}\n{PREFIX}{SEQUENCE}\n")
    assert [(each.line, each.text, each.command) for each in log.errors] == [
        (4, " ".join(error.split()), listed(LOGGED))
    ]


@pytest.mark.parametrize(
    "line",
    [
        NUMERICS.format(0, 0),
        "Installing handler for segmentation fault; Memory access faults: 0, HSA_STATUS_ERROR count: 0",
        "word error rate 0.3, Mean Error [cm] 4",
        "MIOpen(HIP): Warning [SQLiteBase] Missing system database file",
        "status = miopenStatusSuccess, nans=10",
    ],
)
def test_other_lines_are_no_errors(line):
    assert ties(f"{PREFIX}{LOGGED}\n{line}\n") == []


@pytest.mark.parametrize(
    "label",
    [
        "[rank{}]: ",
        "[trainer{}]:",
        "[{}]<stderr>:",
        "10.0.0.{}: ",
        "n{}.cluster.local: ",
        "python[1{}]: ",
        "[1,{}]<stderr>:",
        " {}: ",
        "node0{}: ",
        "train-{}  | ",
        "(Worker pid=7{}) ",
        "424{} ",
    ],
)
def test_an_error_goes_to_its_own_process(label):
    lines = [
        (0, PREFIX + LOGGED),
        (1, PREFIX + SEQUENCE),
        *[(process, "MIOpen(HIP): Error [f] bad") for process in (0, 1, 2)],
    ]
    text = "".join(f"{label.format(process)}{line}\n" for process, line in lines)
    assert ties(text) == [(3, listed(LOGGED)), (4, listed(SEQUENCE)), (5, None)]


def test_an_error_that_names_no_process_says_so():
    error = "Memory access fault by GPU node-2\n"
    (among_two,) = read(f"[rank0]: {PREFIX}{LOGGED}\n[rank1]: {PREFIX}{SEQUENCE}\n{error}").errors
    (alone,) = read(f"[rank0]: {PREFIX}{LOGGED}\n{error}").errors
    assert (among_two.command, among_two.may_be_other_process) == (listed(SEQUENCE), True)
    assert not alone.may_be_other_process


def test_an_error_is_tied_across_blocks_but_not_across_files(monkeypatch):
    monkeypatch.setattr(source, "_READ_BYTES", 300)
    filler = f"[rank1]: {PREFIX}{SEQUENCE}\n" * 10 + "loss 0.3\n" * 1000
    assert ties(f"[rank0]: {PREFIX}{LOGGED}\n{filler}[rank0]: MIOpen Error: bad\n") == [(1012, listed(LOGGED))]
    assert [error.command for error in read(f"{PREFIX}{LOGGED}\n", "MIOpen Error: bad\n").errors] == [None]


def test_the_command_before_may_be_of_any_kind():
    error = "MIOpen Error: bad\n"
    conv = f"{PREFIX.replace('RNN', 'Convolution')}{CONV}\n"
    assert ties(f"{PREFIX}{LOGGED}\n{conv}{error}") == [(3, CONV)]
    assert ties(f"{PREFIX}{LOGGED}\n{PREFIX.replace('RNN', 'Lrn')}lrn -n 2\n{error}") == [(3, "lrn -n 2")]
    assert ties(f"{PREFIX}{LOGGED}\n{SEQUENCE}\n{error}") == [(3, listed(LOGGED))]  # stdout comes late
    assert ties(f"{SEQUENCE}\n{error}") == [(2, listed(SEQUENCE))]
    typed = f"export MIOPEN_FIND_MODE=1\n$ ./MIOpenDriver {SHORT}\nMIOpenDriver {SHORT}\n{error}"
    assert ties(typed.replace("export ", "$ ").replace("\n$", "")) == [(3, listed(f"{SHORT} --set MIOPEN_FIND_MODE=1"))]
    assert ties(typed) == [(4, listed(f"{SHORT} --set MIOPEN_FIND_MODE=1"))]


def test_errors_that_differ_only_in_numbers_and_seeds_are_counted():
    text = "".join(
        f"{PREFIX}{LOGGED}{DROPOUT.replace('77', str(seed))}\nMIOpen Error: at {seed}\n" for seed in (77, 5, 6)
    )
    (error,) = read(text).errors
    assert (error.line, error.count, error.command) == (2, 3, listed(LOGGED + DROPOUT))


@pytest.mark.parametrize("options", ["--list", "--backend cpu -i 1", "--backend cpu -i 1 --json"])
def test_they_are_reported_whatever_the_replay_finds(options):
    done = cli(f"replay {options}", SAMPLES / "error-after-command.log")
    text = done.stdout + done.stderr
    assert done.returncode == 0
    assert "error-after-command.log:4: MIOpen Error: Code object build failed" in text
    assert "after rnn -n 4 -W 8 -H 16 -l 1 -b 1 -m lstm -p 0 -r 0 -k 5 -c 0 -F 4" in text


def test_reading_reports_progress_and_can_be_stopped(monkeypatch):
    monkeypatch.setattr(source, "_READ_BYTES", 1000)
    text = f"{PREFIX}{LOGGED}\n" * 100
    tasks = []
    whole = read(text, on_progress=lambda task, share: tasks.append(task))
    assert (whole.complete, whole.commands[0].count, len(tasks) > 10) == (True, 100, True)
    part = read(text, text, must_stop=lambda commands: commands == 1)
    assert not part.complete
    assert 0 < part.commands[0].count < 10
