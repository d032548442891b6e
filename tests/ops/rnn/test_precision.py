"""`precision`: in commands, logs and RNN objects, and in the verdict on outputs that were computed in TF32."""

import json
import pickle

import numpy as np
import pytest

import pymiopen
from helpers import MODES, cli
from pymiopen.ops.base import Pass
from pymiopen.ops.catalog import canonical, operation, parse
from pymiopen.ops.rnn.data import generate_inputs
from pymiopen.ops.rnn.weights import blocks
from tf32 import outputs_in_tf32, rounded, truncated

RNN = operation("rnn")
TF32 = " --precision tf32"
PLAIN = "rnn -n 4 -W 8 -H 16 -l 2 -b 1 -m gru -p 0 -r 0 -k 3 -c 0 -t 1 -w 1"
DROPPING = f"{PLAIN} -U 1 -P 0.250000 -L 77 -M 0"


# Commands


@pytest.mark.parametrize("command", [PLAIN, DROPPING])
def test_only_tf32_is_in_the_canonical_command_and_neither_is_in_miopens(command):
    ieee, tf32 = (parse(f"{command} --precision={name}").problem for name in ("ieee", "tf32"))
    assert (canonical(ieee), canonical(tf32)) == (command, command + TF32)
    assert RNN.without_seed(command + TF32) == RNN.without_seed(command) + TF32
    assert RNN.family(tf32) == f"{RNN.family(ieee)} tf32"
    assert RNN.logged(tf32, Pass.FORWARD, 5) == RNN.logged(ieee, Pass.FORWARD, 5)
    assert RNN.for_driver(tf32) == RNN.for_driver(ieee)
    assert "no --precision" in RNN.driver_caveats(tf32)[-1]
    assert ieee in [way.problem for way in RNN.ways_round(tf32, {})]


def test_it_means_nothing_in_16_bits():
    assert parse(f"rnn_seqfp16{TF32}") == parse("rnn_seqfp16")
    assert pymiopen.Network("gru", 2, 2, dtype="bfloat16", precision="tf32").precision == "ieee"


def test_another_word_is_refused():
    with pytest.raises(ValueError, match="--precision must be one of ieee, tf32, not 'fp32'"):
        parse("rnnfp16 --precision fp32")
    with pytest.raises(ValueError, match="precision must be one of ieee, tf32, not 'pytorch'"):
        pymiopen.RNN("gru", 2, 2, precision="pytorch")


@pytest.mark.parametrize("command", [PLAIN, DROPPING])
@pytest.mark.parametrize("form", ["{}{}", "1\t{}{}", "$ pymiopen {}{} --json", "{}\n  {}", "{} --precision\ntf32"])
def test_a_list_keeps_the_two_apart(command, form, tmp_path):
    (tmp_path / "list").write_text(f"{form.format(command, TF32)}\n{command}\n" * 2)
    log = pymiopen.read_logs(tmp_path / "list")
    assert {entry.command: entry.count for entry in log.commands} == {command: 2, command + TF32: 2}


def test_an_rnn_keeps_it_and_its_saved_case_runs(tmp_path):
    weights = pymiopen.RNN("gru", 3, 4, backend="cpu").state_dict()
    rnn = pickle.loads(pickle.dumps(pymiopen.RNN.from_weights(weights, backend="cpu", precision="tf32")))
    assert "precision='tf32'" in repr(rnn)
    x = np.ones((5, 2, 3))
    rnn.save_case(tmp_path / "case.npz", x)
    done = cli(f"{rnn.command(x)} -i 1 --backend cpu --json --load case.npz --save out.npz", cwd=tmp_path)
    record = json.loads(done.stdout)
    assert (record["status"], record["command"].endswith(TF32), record["tolerance"]) == ("ok", True, 1e-2)
    done = cli(f"{rnn.command(x).removesuffix(TF32)} --load out.npz --judge", cwd=tmp_path)
    assert (done.returncode, TF32 in done.stderr) == (2, True)


# Verdicts


def arrays_in_tf32(command, shorten):
    problem = parse(command).problem
    inputs = generate_inputs(problem, 0, {})
    return inputs | outputs_in_tf32(problem, inputs, shorten)


def statuses(command, arrays):
    return [pymiopen.judge(f"{command} --precision {name}", arrays).status for name in ("ieee", "tf32")]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("shorten", "expected"),
    [(rounded, ["mismatch", "ok"]), (truncated, ["mismatch", "ok"]), (lambda values: values, ["ok", "ok"])],
    ids=["rounded", "truncated", "fp32"],
)
def test_tf32_is_right_only_where_it_is_allowed(mode, shorten, expected):
    command = f"rnn_seq -m {mode} -n 4 -k 6 -K 6,2,0,5 -I 2 -W 12 -H 16 -l 2 -r 1 -b 1"
    assert statuses(command, arrays_in_tf32(command, shorten)) == expected


@pytest.mark.parametrize("flags", ["-m relu -l 8 -W 8", "-m lstm -p 1 -W 16"], ids=["deep", "skip input"])
def test_the_errors_of_truncation_may_add_up(flags):
    command = f"rnn_seq -n 4 -k 5 -I 2 -H 16 {flags}"
    assert statuses(command, arrays_in_tf32(command, truncated)) == ["mismatch", "ok"]


@pytest.mark.parametrize("mode", ["relu", "lstm"])
def test_factors_in_bf16_are_a_mismatch(mode):
    command = f"rnn_seq -m {mode} -n 4 -k 6 -I 2 -W 32 -H 32 -b 1{TF32}"
    arrays = arrays_in_tf32(command, lambda values: values.bfloat16().float())
    assert pymiopen.judge(command, arrays).status == "mismatch"


def test_a_long_sum_gets_no_room_for_adding_in_tf32():
    command = f"rnn_seq -m tanh -n 1024 -k 8 -I 2 -W 8 -H 8{TF32}"
    arrays = arrays_in_tf32(command, truncated)
    assert pymiopen.judge(command, arrays).status == "ok"
    next(iter(blocks(parse(command).problem.network))).of(arrays["dw"])[...] *= 1.01
    assert pymiopen.judge(command, arrays).wrong == ["dw"]
