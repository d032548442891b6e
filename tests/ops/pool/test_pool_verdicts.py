"""Pooling's reference against PyTorch and against plain loops, and the verdicts that it gives."""

import numpy as np
import pytest

import pymiopen
from helpers import assert_close, random
from pymiopen.ops.base import Pass
from pymiopen.ops.calculator import Calculator
from pymiopen.ops.catalog import operation, parse
from pymiopen.ops.pieces import write_pieces

POOL = operation("pool")
MODES = ("max", "avg", "avg_in")
SHAPES = (
    "--input 2x4x9x8 -y 3 -x 2 -p 1 -q 0 -v 2 -u 1",
    "--input 2x2x5x6x7,NDHWC -Z 2 -y 3 -x 2 -o 1 -p 1 -q 0 -s 1 -v 2 -u 3",
    "--input 1x2x8x7 -y 3 -x 3 -v 2 -u 2 -O 1x2x4x3",  # PyTorch's ceil_mode
    "--input 2x2x4x7,NHWC -y 6 -x 3 -p 0 -q 2 -v 1 -u 2 -z same",  # nothing that PyTorch has
)
TIED = (
    "--input 1x4x8x8 -y 2 -x 2 -v 2 -u 2",
    "--input 1x4x9x9 -y 3 -x 3 -p 1 -q 1 -v 2 -u 2",
    "--input 1x4x6x6 -y 3 -x 3 -p 1 -q 1",
    "--input 1x4x3x5x4 -Z 2 -y 3 -x 2 -v 2",
)
TIE_BREAKERS = {
    "first": lambda tied, chance: tied[0],
    "last": lambda tied, chance: tied[-1],
    "any": lambda tied, chance: tied[chance.integers(len(tied))],
}


def by_loops(problem, x, dy, tie_breaker="first"):
    """y and dx, a window at a time. Gradients are added up in the data's own type, as a GPU may do."""
    chance = np.random.default_rng(0)
    y, dx = np.empty_like(dy), np.zeros_like(x)
    for image, channel, *output in np.ndindex(y.shape):
        starts = np.array(output) * problem.stride - problem.padding
        taps = [tuple(starts + tap) for tap in np.ndindex(problem.window)]
        places = [(image, channel, *tap) for tap in taps if min(tap) >= 0 and np.less(tap, problem.image).all()]
        values, here = [float(x[place]) for place in places], (image, channel, *output)
        if problem.mode == "max":
            y[here] = max(values)
            dx[TIE_BREAKERS[tie_breaker]([place for place in places if x[place] == y[here]], chance)] += dy[here]
        else:
            divisor = len(places if problem.mode == "avg" else taps)
            y[here] = sum(values) / divisor
            for place in places:
                dx[place] += dy[here] / divisor
    return {"x": x, "dy": dy, "y": y, "dx": dx}


def generated(command):
    problem = parse(command).problem
    return by_loops(problem, **POOL.generate(problem, 0, {}))


def after_relu(command, tie_breaker, dy=None):
    """Most of x is zero, so most windows have ties."""
    problem = parse(command).problem
    x = np.maximum(random(1, *problem.shapes["x"]) - 1, 0).astype(problem.dtype)
    dy = POOL.generate(problem, 0, {})["dy"] if dy is None else np.full(problem.shapes["y"], dy, problem.dtype)
    return by_loops(problem, x, dy, tie_breaker)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", SHAPES[:2])
def test_the_reference_agrees_with_autograd(shape, mode):
    torch = pytest.importorskip("torch")
    problem = parse(f"pool {shape} -m {mode}").problem
    inputs = POOL.generate(problem, 0, {})
    x = torch.tensor(inputs["x"], dtype=torch.float64, requires_grad=True)
    options = {} if mode == "max" else {"count_include_pad": mode == "avg_in"}
    function = getattr(torch.nn.functional, f"{mode[:3]}_pool{len(problem.image)}d")
    y = function(x, problem.window, problem.stride, problem.padding, **options)
    y.backward(torch.tensor(inputs["dy"], dtype=torch.float64))
    right = POOL.right_outputs(problem, inputs, {})
    assert_close([right["y"], right["dx"]], [y.detach().numpy(), x.grad.numpy()], 1e-14)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", SHAPES)
def test_the_reference_agrees_with_loops_even_in_tiny_boxes(shape, mode):
    command = f"pool {shape} -m {mode}"
    arrays = generated(command)
    right = {name: np.full(arrays[name].shape, np.nan) for name in ("y", "dx")}
    pieces = list(POOL.evaluate(parse(command).problem, arrays, {}, Pass.ALL, Calculator(memory=512 * 5)))
    write_pieces(pieces, right)
    assert len(pieces) > 4
    assert_close([right["y"], right["dx"]], [arrays["y"], arrays["dx"]], 1e-6)


@pytest.mark.parametrize("backend", ["reference", "torch"])
@pytest.mark.parametrize("mode", MODES)
def test_right_back_ends_are_ok(backend, mode):
    if backend == "torch":
        pytest.importorskip("torch")
    commands = [f"pool {shape}" for shape in SHAPES] + [f"poolfp16 {SHAPES[0]}", f"poolfp16 {SHAPES[3]}"]
    for command in [*commands, "poolfp16 --input 1x1x1x1 -y 1 -x 1 -F 2"]:
        record = pymiopen.run(f"{command} -m {mode} -i 1", backend).record
        assert record.status == "ok", (command, record.message)


@pytest.mark.parametrize("name", ["pool", "poolfp16"])
@pytest.mark.parametrize("tie_breaker", TIE_BREAKERS)
@pytest.mark.parametrize("shape", TIED)
def test_any_way_to_break_ties_is_ok(name, shape, tie_breaker):
    record = pymiopen.judge(f"{name} {shape}", after_relu(f"{name} {shape}", tie_breaker))
    assert record.status == "ok", record.message


def test_ties_are_ok_with_equal_gradients():
    command = f"poolfp16 {TIED[1]}"
    assert pymiopen.judge(command, after_relu(command, "any", dy=1)).status == "ok"


@pytest.mark.parametrize("fault", ["dropped", "doubled", "to a smaller input", "to another window"])
@pytest.mark.parametrize("command", [f"poolfp16 {TIED[0]}", f"poolfp16 {TIED[1]}", f"pool {TIED[2]}"])
def test_a_stray_gradient_among_ties_is_a_mismatch(command, fault):
    arrays = after_relu(command, "first")
    arrays["dx"][0, 2] = after_relu(command, "any")["dx"][0, 2]  # only there, since searching takes time
    x, dx = arrays["x"][0, 2].reshape(-1), arrays["dx"][0, 2].reshape(-1)
    tied = np.flatnonzero((x == 0) & (dx != 0))
    if fault == "dropped":
        dx[tied[0]] = 0
    elif fault == "doubled":
        dx[tied[0]] *= 2
    elif fault == "to a smaller input":
        source = np.argmax(x)
        dx[source - 1] += dx[source]
        dx[source] = 0
    else:
        dx[tied[-1]] += dx[tied[0]]
        dx[tied[0]] = 0
    record = pymiopen.judge(command, arrays)
    assert (record.status, record.wrong) == ("mismatch", ["dx"])
    assert "in channel 2" in record.message


def test_a_gradient_for_each_of_the_tied_inputs_is_a_mismatch():
    command = "pool --input 1x1x2x2 -y 2 -x 2"
    ones = np.ones((1, 1, 2, 2), np.float32)
    arrays = {"x": ones, "y": ones[..., :1, :1], "dy": ones[..., :1, :1], "dx": ones}
    assert pymiopen.judge(command, arrays).wrong == ["dx"]


def test_ties_that_cannot_be_worked_out_are_unverified():
    command = "pool --input 1x1x12x12 -y 5 -x 5 -p 4 -q 4"  # each input lies in 25 windows
    problem = parse(command).problem
    arrays = by_loops(problem, np.zeros(problem.shapes["x"], np.float32), random(0, *problem.shapes["y"]), "any")
    record = pymiopen.judge(command, arrays)
    assert record.status == "unverified"
    assert "ties" in record.message
    arrays["dx"][0, 0, 5, 5] += 1
    assert pymiopen.judge(command, arrays).status == "mismatch"


@pytest.mark.parametrize(("name", "mode"), [("poolfp16", "max"), ("poolfp16", "avg"), ("pool", "avg_in")])
@pytest.mark.parametrize("output", ["y", "dx"])
def test_planted_faults_are_found_and_placed(name, mode, output):
    command = f"{name} {SHAPES[0]} -m {mode}"
    arrays = generated(command)
    assert pymiopen.judge(command, arrays).status == "ok"
    element, channel = arrays[output].copy(), arrays[output].copy()
    element[1, 2, 3, 4] += 0.2
    channel[:, 1] = channel[:, 0]
    faults = [(element, "channel 2, image 1, row 3, column 4"), (channel, "channel 1"), (arrays[output] * 1.02, "off")]
    for wrong, place in faults:
        record = pymiopen.judge(command, arrays | {output: wrong})
        assert (record.status, record.wrong) == ("mismatch", [output])
        assert place in record.message


def test_the_other_average_is_a_mismatch():
    arrays = generated(f"poolfp16 {SHAPES[0]} -m avg_in")
    assert pymiopen.judge(f"poolfp16 {SHAPES[0]} -m avg", arrays).wrong == ["y", "dx"]


def test_generated_data_shows_padding_that_counts_as_zero():
    command = f"poolfp16 {SHAPES[0]}"
    arrays = generated(command)
    arrays["y"][:, :, 0] = np.maximum(arrays["y"][:, :, 0], 0)
    assert "row 0" in pymiopen.judge(command, arrays).message
