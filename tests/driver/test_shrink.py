"""Shrinking: the search against rules whose answer is known, and the command against faults planted in the rig."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pymiopen
from helpers import cli
from pymiopen.driver.shrink import smallest
from pymiopen.ops.base import Pass
from pymiopen.ops.catalog import parse
from pymiopen.ops.rnn.command import canonical
from pymiopen.ops.rnn.problem import Layout

LARGE = "rnn -m lstm -b 1 -r 1 -l 3 -W 200 -H 192 -n 256 -k 300 -q 1 -a 1 -U 1 -P 0.5"
RAGGED = "rnn_seq -m lstm -b 1 -n 6 -k 12 -K 9,0,11,4,4,7 -I 3"
LEAST = "-m lstm -n 1 -k 1 -W 1 -H 1 -c 1"


def shrunk(command, fails):
    problem, asked = parse(command).problem, set()
    assert fails(problem)
    result = smallest(problem, lambda candidate: asked.add(candidate) or fails(candidate))
    assert all(parse(canonical(candidate)).problem == candidate for candidate in asked)
    return result, len(asked)


@pytest.mark.parametrize(
    ("command", "fails", "left"),
    [
        (LARGE, lambda p: True, ""),
        (LARGE, lambda p: p.network.bias and p.batch.rows > 65_535, "-b 1 -n 65536"),
        (LARGE, lambda p: p.batch.rows > 1000 and p.batch.steps > 1, "-k 1001"),
        (LARGE, lambda p: p.batch.rows > 11 and 1 < p.batch.size < 300 and p.batch.steps > 1, "-n 6 -k 2"),
        (LARGE, lambda p: p.network.num_layers > 1 and p.batch.steps >= 32, "-l 2 -k 32"),
        (LARGE, lambda p: p.network.hidden_size % 64 == 0, "-H 64"),
        (LARGE, lambda p: p.drops, "-c 0 -F 1 -l 2 -U 1 -P 0.5"),
        (LARGE, lambda p: Pass.BACKWARD_DATA in p.needed_passes and p.network.bidirectional, "-c 0 -F 2 -r 1"),
        (LARGE, lambda p: Pass.BACKWARD_WEIGHTS in p.needed_passes and p.algorithm == 1, "-c 0 -a 1"),
        ("rnn -m lstm -p 1", lambda p: p.network.skip_input and p.network.input_size > 20, "-p 1 -W 21 -H 21"),
        ("rnn -m lstm --precision tf32", lambda p: p.network.input_size > 20, "-W 21 -H 1"),
        ("rnn -m lstm --precision tf32", lambda p: p.precision == "tf32", "-W 1 -H 1 --precision tf32"),
        ("rnn -m lstm -n 40,40,40,40,40,39 -k 6", lambda p: not p.batch.is_full, "-n 2,1 -k 2"),
        (RAGGED, lambda p: True, ""),
        (RAGGED, lambda p: 0 in p.batch.lengths and p.batch.rows > 0, "-n 2 -K 1,0"),
        (RAGGED, lambda p: not p.batch.is_sorted and p.batch.layout is Layout.BATCH_FIRST, "-n 2 -K 0,1 -I 3"),
    ],
)  # fmt: skip
def test_only_what_the_failure_needs_is_left(command, fails, left):
    result, trials = shrunk(command, fails)
    assert result == parse(f"{command.split()[0]} {LEAST} {left}").problem
    assert trials < 250


@given(sizes=st.lists(st.integers(1, 60), min_size=1, max_size=30), data=st.data(), one_step_is_safe=st.booleans())
def test_a_limit_on_rows_is_found_exactly(sizes, data, one_step_is_safe):
    limit = data.draw(st.integers(0, sum(sizes) - 1))
    command = f"rnn -k {len(sizes)} -n {','.join(map(str, sorted(sizes, reverse=True)))}"
    most = max(sizes) if one_step_is_safe else 10**6
    result, _ = shrunk(command, lambda p: p.batch.rows > limit and p.batch.size <= most and p.batch.steps <= 30)
    assert result.batch.rows == limit + 1


@pytest.mark.rig
def test_it_finds_the_row_at_which_the_librarys_kernels_stop():
    """The planted fault also spoils dw once 4 * H passes the limit, which is another way to fail."""
    env = {"HOST_ROCM_FAULT": "drop 20"}
    done = cli("shrink rnn -m lstm -n 4 -k 7 -W 6 -H 8 -b 1 --seed 2 --backend miopen", env=env)
    first, *_, cause, again = done.stdout.splitlines()
    assert (done.returncode, first) == (0, canonical(parse(f"rnn {LEAST} -n 21").problem))
    assert cause.startswith("mismatch: y ")
    assert again.strip() == f"pymiopen {first} --backend miopen --seed 2"
    statuses = [cli(f"{again.split(None, 1)[1]} {change}", env=env).returncode for change in ("", "-n 20")]
    assert statuses == [1, 0]


@pytest.mark.rig
def test_a_crash_is_not_traded_for_a_mismatch(monkeypatch):
    monkeypatch.setenv("HOST_ROCM_FAULT", "abort 5 skew 1 skew 2")
    seen = []
    result = pymiopen.shrink("rnn -m tanh -n 1 -W 5 -H 3 -c 1 -i 1", "miopen", on_failure=seen.append)
    assert (result.status, result.command) == ("crash", canonical(parse(f"rnn {LEAST} -m tanh -W 5").problem))
    assert [record.status for record in seen] == ["crash"] * 2


@pytest.mark.rig
def test_a_quoted_command_and_json():
    done = cli("shrink --json --backend miopen", f"rnn {LEAST} -n 2 -i 1", env={"HOST_ROCM_FAULT": "skew 1"})
    assert (json.loads(done.stdout)["command"], done.returncode) == (canonical(parse(f"rnn {LEAST}").problem), 0)


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("rnn -i 1 --backend cpu", 2, "nothing to shrink: on cpu this command's status is ok"),
        ("rnn -i 1 -V 0 --backend cpu", 2, "status is unverified"),
        ("gemm -n 4", 2, "operation"),
        ("rnn -H 0", 2, "-H"),
        ("rnn --load case.npz", 2, "case.npz"),
        ("rnn -o 1", 2, "dump"),
        ("rnn --timeout 0", 2, "timeout"),
        pytest.param("rnn -m gru -a 2 --backend miopen", 3, "LSTM only", marks=pytest.mark.miopen),
    ],
)
def test_what_cannot_be_shrunk_gets_one_line(words, status, cause):
    done = cli(f"shrink {words}")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1)
    assert cause in done.stderr
