"""Shrinking a command together with its real data."""

import json

import numpy as np
import pytest

import pymiopen
from helpers import cli
from pymiopen.driver.shrink import smallest
from pymiopen.ops.catalog import operation_of, parse


def cut(command, smaller, from_end):
    problem, target = parse(command).problem, parse(smaller).problem
    operation = operation_of(problem)
    inputs = operation.generate(problem, 0, {})
    return problem, inputs, target, operation.cut(problem, inputs, target, from_end)


def right(problem, inputs):
    return operation_of(problem).right_outputs(problem, inputs, {})


@pytest.mark.parametrize("from_end", [False, True])
def test_some_of_an_rnns_sequences_keep_their_results(from_end):
    network = "rnn_seq -m lstm -W 3 -H 4 -l 2 -r 1 -b 1 -k 5 -I 3"
    kept = slice(2, 4) if from_end else slice(0, 2)
    lengths = ",".join(["3", "5", "1", "4"][kept])
    problem, inputs, smaller, part = cut(f"{network} -n 4 -K 3,5,1,4", f"{network} -n 2 -K {lengths}", from_end)
    whole, small = right(problem, inputs), right(smaller, part)
    for name in "y", "dx":
        np.testing.assert_allclose(small[name], whole[name][kept], atol=1e-12)
    np.testing.assert_allclose(small["dhx"], whole["dhx"][:, kept], atol=1e-12)


@pytest.mark.parametrize("from_end", [False, True])
def test_an_rnns_units_keep_their_gates_and_directions(from_end):
    _, inputs, _, part = cut("rnn -m gru -W 3 -H 4 -l 3 -r 1 -b 1", "rnn -m gru -W 2 -H 2 -l 2 -r 1", from_end)
    units = slice(2, 4) if from_end else slice(0, 2)
    whole, small = pymiopen.RNN("gru", 3, 4, 3, bidirectional=True), pymiopen.RNN("gru", 2, 2, 2, False, True)
    whole.weights, small.weights = inputs["w"], part["w"]
    expected = whole.state_dict()["weight_ih_l1_reverse"].reshape(3, 4, 2, 4)[:, units, :, units]
    assert np.array_equal(small.state_dict()["weight_ih_l1_reverse"].reshape(3, 2, 2, 2), expected)


@pytest.mark.parametrize(
    "command",
    [
        "rnn -m lstm -n 5,4,2 -k 4 -q 1 -W 4 -H 4 -p 1 -l 2 -r 1 -b 1",
        "conv -n 2 -c 4 -k 4 -g 2 --spatial_dim 3 --in_d 4 -H 5 -W 5 -u 2 -b 1",
        "bnorm -n 3 -c 2 -D 2 -H 3 -W 3 -m 0 -r 1",
        "pool --input 2x3x6x6",
        "softmax -n 2 -c 5 -H 2 -W 2",
    ],
)
def test_every_problem_that_shrink_offers_gets_inputs_of_its_shapes(command):
    problem = parse(command).problem
    operation = operation_of(problem)
    inputs = operation.generate(problem, 0, {})
    offered = []

    def fails(smaller):
        offered.append(smaller)
        for from_end in False, True:
            part = operation.cut(problem, inputs, smaller, from_end)
            assert {name: array.shape for name, array in part.items()} == {
                name: smaller.tensors[name].shape for name in part
            }
        return len(offered) % 3 == 0

    smallest(problem, fails)
    assert len(offered) > 3


@pytest.mark.rig
def test_the_data_that_shows_a_fault_is_kept_wherever_it_lies(tmp_path):
    """The planted product is 1% too large, which shows only where x is not zero."""
    command = "conv -n 6 -c 13 -H 1 -W 1 -k 2 -y 1 -x 1 -F 1 -S GemmFwd1x1_0_1 -i 1"
    x = np.zeros((6, 13, 1, 1), np.float32)
    x[3] = np.arange(13).reshape(13, 1, 1)
    np.savez(tmp_path / "call.npz", x=x, w=np.ones((2, 13, 1, 1)))
    options = {"env": {"HOST_ROCM_FAULT": "skew 13"}, "cwd": tmp_path}
    done = cli(f"shrink {command} --backend miopen --load call.npz", **options)
    assert done.stdout.startswith("conv -n 1 -c 13 -H 1 -W 1 -k 1 "), done.stderr
    assert np.array_equal(np.load(tmp_path / "call.shrunk.npz")["x"], x[3:4])
    line = done.stdout.splitlines()[-1].strip().removeprefix("pymiopen ")
    assert json.loads(cli(f"{line} --json", **options).stdout)["status"] == "mismatch"
    assert "would replace" in cli(f"shrink {command} --load call.npz --save call.npz", **options).stderr
