"""The reference against PyTorch's float64 autograd, and the torch back end against the reference."""

import numpy as np
import pytest

import pymiopen
from pymiopen.ops.calculator import MEMORY, Calculator
from pymiopen.ops.catalog import operation, parse
from pymiopen.ops.pieces import write_pieces

torch = pytest.importorskip("torch")

BNORM = operation("bnorm")
CALLS = ("-F 1", "-F 1 -s 1 -r 1", "-F 2", "-F 2 -r 1", "-b 1", "-b 1 -s 1")


def by_pytorch(problem, inputs):
    """For the per-activation mode, each value of an image is a channel."""
    data_shape = problem.shape if problem.spatial else (problem.batch, -1)
    given = {
        name: torch.tensor(array, dtype=torch.float64).reshape(data_shape if name in ("x", "dy") else -1)
        for name, array in inputs.items()
    }
    x, scale = given["x"].requires_grad_(), given["scale"].requires_grad_()
    bias = given.get("bias", torch.zeros_like(scale)).requires_grad_()
    running = given.get("running_mean"), given.get("running_var")
    training = not (problem.inference and problem.running)
    y, mean, inv_std = torch.native_batch_norm(x, scale, bias, *running, training, problem.momentum, problem.epsilon)
    if problem.is_backward:
        return dict(zip(("dx", "dscale", "dbias"), torch.autograd.grad(y, (x, scale, bias), given["dy"]), strict=True))
    new_running = {"new_running_mean": running[0], "new_running_var": running[1]}
    return {"y": y, "saved_mean": mean, "saved_inv_std": inv_std, **new_running}


@pytest.mark.parametrize("memory", [MEMORY, 7 * 512], ids=["whole", "boxes of 7 values"])
@pytest.mark.parametrize("shape", ["-n 2 -c 9 -H 1 -W 2", "-n 9 -c 2 -D 2 -H 2 -W 1 --epsilon 0.1 --momentum 0.7"])
@pytest.mark.parametrize("mode", [0, 1])
def test_the_reference_agrees_with_pytorch(mode, shape, memory):
    for call in CALLS:
        problem = parse(f"bnorm {shape} -m {mode} {call}").problem
        inputs = BNORM.generate(problem, 1, {})
        outputs = {name: np.full(problem.tensors[name].shape, np.nan) for name in problem.needed_outputs}
        write_pieces(BNORM.evaluate(problem, inputs, {}, problem.passes, Calculator(memory=memory)), outputs)
        expected = by_pytorch(problem, inputs)
        for name, values in outputs.items():
            right = expected[name].detach().numpy().reshape(values.shape)
            np.testing.assert_allclose(values, right, rtol=1e-9, atol=1e-11, err_msg=f"{name} of {call}")


def test_no_piece_outgrows_its_memory_however_many_statistics_there_are():
    problem = parse("bnorm -n 2 -c 30 -H 10 -W 10 -m 0 -s 1 -r 1").problem
    pieces = BNORM.evaluate(problem, BNORM.generate(problem, 0, {}), {}, problem.passes, Calculator(memory=200 * 512))
    assert max(piece.values.size for piece in pieces) <= 200


def test_one_value_has_a_variance_of_zero():
    problem = parse("bnorm -n 1 -c 3 -H 2 -W 2 -m 0 -r 1").problem
    inputs = BNORM.generate(problem, 0, {})
    outputs = BNORM.right_outputs(problem, inputs, {})
    np.testing.assert_array_equal(outputs["y"][0], inputs["bias"])
    np.testing.assert_allclose(outputs["new_running_var"], 0.9 * inputs["running_var"], rtol=1e-6)


@pytest.mark.parametrize("name", ["bnorm", "bnormfp16", "bnormbfp16"])
@pytest.mark.parametrize("mode", [0, 1])
@pytest.mark.parametrize("layout", ["", "-L NHWC", "-D 2", "-D 2 -L NDHWC"])
def test_the_torch_back_end_is_right(name, mode, layout):
    for call in CALLS:
        record = pymiopen.run(f"{name} -n 5 -c 8 -H 3 -W 4 -m {mode} {layout} {call} -i 2", "torch").record
        assert (record.status, record.message) == ("ok", ""), call


def test_the_torch_back_end_has_no_running_variance_of_one_value():
    record = pymiopen.run("bnorm -n 1 -c 2 -H 2 -W 2 -m 0 -r 1", "torch").record
    assert record.status == "unsupported"
    assert "one value" in record.message


@pytest.mark.filterwarnings("ignore:not judged")
def test_a_training_step_from_pytorch_is_judged_from_one_set_of_arrays():
    torch.manual_seed(0)
    layer = torch.nn.BatchNorm2d(4)
    x, dy = (0.05 * torch.randn(3, 4, 5, 5) + 0.1).requires_grad_(), torch.randn(3, 4, 5, 5)
    tensors = {"running_mean": layer.running_mean.clone(), "running_var": layer.running_var.clone()}
    y = layer(x)
    y.backward(dy)
    tensors |= {"x": x, "scale": layer.weight, "bias": layer.bias, "dy": dy, "y": y}
    tensors |= {"new_running_mean": layer.running_mean, "new_running_var": layer.running_var}
    tensors |= {"dx": x.grad, "dscale": layer.weight.grad, "dbias": layer.bias.grad}
    arrays = {name: tensor.detach().numpy() for name, tensor in tensors.items()}
    for call in "-r 1", "-b 1 -s 1":
        command = f"bnorm -n 3 -c 4 -H 5 -W 5 -m 1 {call}"
        assert pymiopen.judge(f"{command} --epsilon 1e-5", arrays).status == "ok"
        assert pymiopen.judge(command, arrays).status == "mismatch"
