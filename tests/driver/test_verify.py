"""Verification must catch small faults in large results, and raise no false alarm."""

import dataclasses

import numpy as np
import pytest

import pymiopen
from pymiopen import backends
from pymiopen.driver.bench import Bench, Observation
from pymiopen.driver.verify import verify
from pymiopen.ops.base import TOLERANCES
from pymiopen.ops.catalog import operation_of, parse
from pymiopen.ops.rnn.data import generate_inputs
from pymiopen.ops.rnn.weights import blocks

every_type = pytest.mark.parametrize("operation", ["rnn", "rnnfp16", "rnnbfp16"])


def observe(command):
    problem = parse(command).problem
    inputs = generate_inputs(problem, 0, {})
    seen = Bench(backends.open_backend("cpu"), problem, inputs).observed_round()
    assert verify(problem, inputs, seen).status == "ok"
    return problem, inputs, seen


@every_type
@pytest.mark.parametrize("name", ["y", "dx"])
def test_one_bad_row_among_100000(operation, name):
    problem, inputs, seen = observe(f"{operation} -m gru -n 1000 -k 100 -W 4 -H 4 -b 1")
    rows = seen.outputs[name]
    rows[70_001] = rows[70_001] * 1.01 if operation == "rnn" else rows[70_002]
    verdict = verify(problem, inputs, seen)
    assert verdict.errors[name] < TOLERANCES[problem.network.dtype]  # the whole tensor's error does not show it
    assert (verdict.status, list(verdict.faults)) == ("mismatch", [name])
    assert verdict.message.startswith(name)
    assert "in row 70,001" in verdict.message


@every_type
@pytest.mark.parametrize(("name", "index"), [("dx", 7), ("dhx", 0), ("dcx", 0)])
def test_a_faint_row_or_layer_of_a_deep_network(operation, name, index):
    problem, inputs, seen = observe(f"{operation} -m lstm -n 16 -k 20 -l 4 -b 1")
    seen.outputs[name][index] = 0
    verdict = verify(problem, inputs, seen)
    assert (verdict.status, list(verdict.faults)) == ("mismatch", [name])


@pytest.mark.parametrize("kept", [True, False])
def test_a_mask_that_ignores_the_rate(kept):
    problem, inputs, seen = observe("rnn -m lstm -k 20 -l 2 -U 1 -P 0.3")
    masks = np.full_like(seen.choices["masks"], kept)
    outputs = operation_of(problem).right_outputs(problem, inputs, {"masks": masks})
    verdict = verify(problem, inputs, Observation(outputs, {"masks": masks}))
    assert (verdict.status, verdict.message) == (
        "mismatch",
        f"the dropout mask keeps {kept:.1%} of the values, not 70.0%",
    )


@pytest.mark.parametrize("mode", ["tanh", "lstm", "gru"])
@pytest.mark.parametrize("scale", [300, 1e4])
def test_saturated_gates_are_no_mismatch(mode, scale):
    for seed in range(6):
        x = scale * np.random.default_rng(seed).standard_normal((40, 32))
        record = pymiopen.run(f"rnn -m {mode} -k 10 -i 1", "cpu", inputs={"x": x}).record
        assert not record.failed, record.message


def test_an_overflow_that_no_back_end_could_avoid_excuses_no_earlier_pass():
    problem = parse("rnnfp16 -m relu -k 20 -b 1").problem
    inputs = generate_inputs(problem, 0, {"dy": np.full((80, 32), 6e3, np.float16)})
    seen = Bench(backends.open_backend("cpu"), problem, inputs).observed_round()
    verdict = verify(problem, inputs, seen)
    assert (verdict.status, verdict.message) == ("unverified", "the right dw overflows float16")
    seen.outputs["y"][3] = 0
    assert verify(problem, inputs, seen).status == "mismatch"


def test_a_bias_gradient_summed_in_fp16_is_no_mismatch():
    """MIOpen's GRU sums one so. With skip input, the terms of a tanh cell's are the rows of dx."""
    problem, inputs, seen = observe("rnnfp16 -m tanh -p 1 -n 2000 -k 50 -W 8 -H 8 -b 1")
    seen.outputs["dw"][-8:] = np.add.accumulate(seen.outputs["dx"], dtype=np.float16)[-1]
    verdict = verify(problem, inputs, seen)
    assert (verdict.status, verdict.errors["dw"] > TOLERANCES["float16"]) == ("ok", True)


@pytest.mark.parametrize(("operation", "mode"), [("rnn", "relu"), ("rnnfp16", "gru"), ("rnnbfp16", "lstm")])
def test_any_missing_bias_gradient(operation, mode):
    problem, inputs, seen = observe(f"{operation} -m {mode} -n 4 -k 6 -W 300 -H 24 -l 2 -r 1 -b 1")
    right = seen.outputs["dw"]
    for block in (block for block in blocks(problem.network) if block.kind.startswith("bias")):
        seen.outputs["dw"] = right.copy()
        block.of(seen.outputs["dw"])[-24:] = 0  # one gate's alone
        verdict = verify(problem, inputs, seen)
        assert (verdict.status, list(verdict.faults)) == ("mismatch", ["dw"]), block.name


def test_a_missing_bias_gradient_shows_where_dws_tolerance_is_widest():
    problem, inputs, seen = observe("rnnfp16 -m gru -n 3000 -k 100 -W 4 -H 4 -b 1")
    seen.outputs["dw"][-4:] = 0
    assert list(verify(problem, inputs, seen).faults) == ["dw"]


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["y", "hy", "cy", "dx", "dhx", "dcx", "dw"])
def test_one_nan_anywhere_even_without_the_dropout_mask(name, value):
    problem, inputs, seen = observe("rnn -m lstm -n 4 -k 5 -l 2 -U 1 -P 0.2")
    blind = dataclasses.replace(seen, choices={})
    assert verify(problem, inputs, blind).status == "unverified"
    seen.outputs[name].flat[7] = value
    for observation in seen, blind:
        verdict = verify(problem, inputs, observation)
        assert (verdict.status, list(verdict.faults)) == ("mismatch", [name])


def test_stale_padding_and_a_wrong_dropout_mask():
    problem, inputs, seen = observe("rnn_seq -m lstm -n 40 -k 50 -K 50,3 -I 2 -l 2 -U 1 -P 0.2")
    shifted = {"masks": np.roll(seen.choices["masks"], 1)}
    assert verify(problem, inputs, dataclasses.replace(seen, choices=shifted)).status == "mismatch"
    seen.outputs["y"][49, 39, 0] = 0.01
    assert list(verify(problem, inputs, seen).faults) == ["y"]


@pytest.mark.parametrize(
    "command",
    [
        "rnn -m relu -n 32 -k 50 -W 512 -H 512 -l 3 -b 1",
        "rnnfp16 -m relu -n 16 -k 25 -W 1760 -H 1760 -b 1",
        "rnn -m relu -n 2 -k 3000 -W 2 -H 2 -l 2 -r 1",
        "rnnfp16 -m lstm -n 4 -k 3000 -W 32 -H 32 -l 2 -b 1",
        "rnnfp16 -m gru -n 4 -k 20 -W 16 -H 16 -l 24",
        "rnnbfp16 -m tanh -n 4 -k 3000 -W 32 -H 32 -b 1",
    ],
)
def test_no_false_alarm_on_large_or_long_cases(command):
    record = pymiopen.run(f"{command} -i 1", "cpu").record
    assert record.status == "ok", record.message


@pytest.mark.miopen
@pytest.mark.parametrize(
    "command",
    [
        "rnnfp16 -m relu -n 16 -k 12 -W 64 -H 64 -l 3 -b 1",
        "rnnfp16 -m lstm -n 4 -k 1500 -W 6 -H 8 -b 1",
    ],
)
def test_no_false_alarm_on_miopens_fp16_arithmetic(command):
    record = pymiopen.run(f"{command} -i 1", "miopen").record
    assert record.status == "ok", record.message


def test_relu_gates_are_believed_only_at_ties():
    """A back end that blocks the wrong gradients, and reports just those gates, is still wrong."""
    problem, inputs, seen = observe("rnn -m relu -n 8 -k 1 -W 16 -H 16")
    blocked = inputs | {"dy": inputs["dy"] * 0, "dhy": inputs["dhy"] * 0}
    wrong = Bench(backends.open_backend("cpu"), problem, blocked).observed_round()
    wrong.choices["gates"] = np.zeros_like(seen.choices["gates"])
    assert verify(problem, inputs, wrong).status == "mismatch"


@pytest.mark.miopen
def test_unreadable_relu_gates_give_unverified_not_mismatch():
    problem = parse("rnnfp16 -m relu -n 16 -k 20 -W 128 -H 128 -l 3 -b 1").problem
    inputs = generate_inputs(problem, 0, {})
    blind = dataclasses.replace(Bench(backends.open_backend("miopen"), problem, inputs).observed_round(), choices={})
    assert verify(problem, inputs, blind).status == "unverified"
    blind.outputs["dx"] *= 2
    assert verify(problem, inputs, blind).status == "mismatch"


def test_a_chaotic_network_is_unverified_not_a_mismatch():
    w = np.random.default_rng(0).standard_normal(2 * 32 * 32)
    record = pymiopen.run("rnn -m tanh -k 300 -c 1 -i 1", "cpu", inputs={"w": w}).record
    assert record.status == "unverified"
    assert "rounding alone" in record.message


@pytest.mark.miopen
def test_one_value_that_nearly_cancels_is_no_mismatch():
    assert pymiopen.run("rnnfp16 -m gru -n 1 -k 1 -W 1 -H 16 -b 1 -i 1", "miopen", seed=80).record.status == "ok"


def test_a_direction_with_masks_of_its_own():
    """Each direction's outputs are those of a network that has its masks for both."""
    problem, inputs, seen = observe("rnn -m gru -n 4 -k 5 -W 6 -H 8 -l 2 -r 1 -U 1 -P 0.5")
    masks = {"masks": seen.choices["masks"], "reverse_masks": ~seen.choices["masks"]}
    right_outputs = operation_of(problem).right_outputs
    only_forward = {"dy": inputs["dy"] * (np.arange(16) < 8), "dhy": inputs["dhy"] * (np.arange(4) != 3)[:, None, None]}
    only_reverse = {name: inputs[name] - part for name, part in only_forward.items()}
    forward = right_outputs(problem, inputs | only_forward, {"masks": masks["masks"]})
    reverse = right_outputs(problem, inputs | only_reverse, {"masks": masks["reverse_masks"]})
    outputs = {name: forward[name] + reverse[name] for name in ("dx", "dhx", "dw")}
    outputs["y"] = np.concatenate([forward["y"][:, :8], reverse["y"][:, 8:]], axis=1)
    assert verify(problem, inputs, Observation(outputs, masks)).status == "ok"
    assert verify(problem, inputs, Observation(outputs, seen.choices)).status == "mismatch"


@pytest.mark.parametrize("mode", ["tanh", "lstm"])
def test_a_step_whose_share_of_dw_underflows_is_not_missing(mode):
    """A text classifier without loss scaling: one-hot inputs, and a tiny gradient at the last step alone."""
    for seed in range(8):
        draw = np.random.default_rng(seed)
        dy, zeros = np.zeros((50, 32)), np.zeros((1, 1, 32))
        dy[-1] = draw.standard_normal(32) * 1e-5
        inputs = {"x": np.eye(32)[draw.integers(0, 32, 50)], "dy": dy, "dhy": zeros}
        inputs |= {"dcy": zeros} if mode == "lstm" else {}
        record = pymiopen.run(f"rnnfp16 -m {mode} -n 1 -k 50 -W 32 -H 32 -i 1", "cpu", inputs=inputs).record
        assert not record.failed, record.message
