"""The CTC reference against PyTorch in float64: its own loss, and autograd through a sum over every path."""

import itertools

import numpy as np
import pytest
import torch

from helpers import assert_close, random
from pymiopen.ops.calculator import MEMORY, Calculator
from pymiopen.ops.catalog import operation, parse
from pymiopen.ops.pieces import write_pieces

CTC = operation("ctc")


def evaluated(problem, inputs, memory=MEMORY):
    outputs = {name: np.full(problem.tensors[name].shape, np.nan) for name in ("loss", "dx")}
    write_pieces(CTC.evaluate(problem, inputs, {}, problem.passes, Calculator(memory=memory)), outputs)
    return outputs["loss"], outputs["dx"]


@pytest.mark.parametrize("memory", [MEMORY, 1024], ids=["together", "one at a time"])
@pytest.mark.parametrize("flags", ["-n 5 -k 30,7,1,12,6 -l 9,7,1,0,3 -b 4", "-c 1 -k 9,14 -b 1", "-c 40 -k 200 -l 50"])
def test_against_pytorchs_loss(flags, memory):
    problem = parse(f"ctc {flags}").problem
    inputs = CTC.generate(problem, 0, {})
    x = torch.tensor(inputs["x"], dtype=torch.float64, requires_grad=True)
    lengths = problem.input_lengths, problem.label_lengths
    loss = torch.nn.functional.ctc_loss(
        x.log_softmax(2), torch.tensor(inputs["labels"]), *lengths, problem.blank, "none"
    )
    loss.sum().backward()
    assert_close(evaluated(problem, inputs, memory), [loss.detach().numpy(), x.grad.numpy()], 1e-11)


@pytest.mark.parametrize("labels", [[], [2], [0, 0], [2, 0, 0], [0, 2, 0, 2, 0]])
def test_without_softmax_the_gradient_is_that_of_the_probabilities(labels):
    """PyTorch's own gradient assumes a softmax, and these probabilities do not even sum to 1."""
    problem = parse(f"ctc -n 1 -c 2 -b 1 -k 5 -l {len(labels)} -m 0").problem
    x = random(0, 5, 1, 3)
    probabilities = torch.tensor(x, dtype=torch.float64).exp().requires_grad_()
    total = 0
    for path in itertools.product(range(3), repeat=5):
        if [label for label, _ in itertools.groupby(path) if label != 1] == labels:
            total = total + probabilities[range(5), 0, path].prod()
    loss = -total.log()
    loss.backward()
    got = evaluated(problem, {"x": x, "labels": np.array(labels, np.int32)})
    assert_close(got, [np.array([loss.item()]), probabilities.grad.numpy()], 1e-12)
