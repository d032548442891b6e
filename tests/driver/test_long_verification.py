"""Verification shows its progress, and never costs a command its timings."""

import json
import os
import resource
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pymiopen
from helpers import cli
from pymiopen.driver.worker import Worker
from pymiopen.ops.catalog import parse

# Quick on the cpu back end, but the reference takes several Python calls for each step.
LONG = "rnn -m lstm -n 1 -k 4000 -W 1 -H 1 -l 4"
TIMEOUT = 5


def run_with(disturb):
    """The record of LONG from a child process. `disturb` gets that process's id once it has begun to verify."""
    children = Path(f"/proc/self/task/{threading.get_native_id()}/children")
    earlier = set(children.read_text().split())

    def wait_and_disturb():
        deadline = time.monotonic() + 2 * TIMEOUT
        while worker.timed is None:
            assert time.monotonic() < deadline
            time.sleep(0.005)
        (child,) = set(children.read_text().split()) - earlier
        disturb(int(child))

    with closing(Worker("cpu", 0, 0, TIMEOUT)) as worker, ThreadPoolExecutor(1) as pool:
        worker.start()
        disturbance = pool.submit(wait_and_disturb)
        record = worker.run(parse(f"{LONG} -i 1"))
        disturbance.result()
    return record


def test_verification_does_not_count_towards_the_timeout():
    def hold_up(child):
        os.kill(child, signal.SIGSTOP)
        time.sleep(TIMEOUT + 0.5)
        os.kill(child, signal.SIGCONT)

    assert run_with(hold_up).status == "ok"


def test_a_killed_verification_keeps_the_timings_and_is_tried_again(tmp_path):
    record = run_with(lambda child: os.kill(child, signal.SIGKILL))
    assert (record.status, len(record.passes)) == ("unverified", 3)
    assert record.message.startswith("the verification stopped: the process died of signal 9")
    (tmp_path / "out.jsonl").write_text(record.to_json() + "\n")
    done = cli("replay - -i 1 --json --backend cpu --output", tmp_path / "out.jsonl", input=LONG)
    assert json.loads(done.stdout)["status"] == "ok"


def test_a_full_temporary_folder_keeps_the_timings():
    """The first layer's output is larger than what the reference keeps in memory."""

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 16, 1 << 16))

    done = cli("rnn -m tanh -n 4096 -k 300 -W 1 -H 32 -l 2 -c 1 -i 1 --json --backend cpu", preexec_fn=limit_files)
    record = json.loads(done.stdout)
    assert (done.returncode, record["status"], list(record["passes"])) == (0, "unverified", ["forward"])
    assert "set TMPDIR" in record["message"]


def test_progress_rises_to_the_end():
    heard = []
    pymiopen.run("rnn -m gru -n 64 -k 200 -W 4 -H 4 -l 2 -i 1", "cpu", on_progress=lambda *report: heard.append(report))
    tasks, shares = zip(*heard, strict=True)
    assert set(tasks) == {"verifying"}
    assert (list(shares), len(shares) > 10, shares[-1]) == (sorted(shares), True, 1)
