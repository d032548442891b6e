"""The softmax reference against PyTorch's float64 autograd."""

import numpy as np
import pytest
import torch

from helpers import assert_close
from pymiopen.ops.calculator import MEMORY, Calculator
from pymiopen.ops.catalog import operation, parse
from pymiopen.ops.pieces import write_pieces

SOFTMAX = operation("softmax")


@pytest.mark.parametrize("memory", [MEMORY, 2048], ids=["whole", "cut within a vector"])
@pytest.mark.parametrize(("alpha", "beta"), [(1, 0), (-0.5, 3)])
@pytest.mark.parametrize("mode", [0, 1])
@pytest.mark.parametrize("algorithm", [0, 1, 2])
def test_against_autograd(algorithm, mode, alpha, beta, memory):
    problem = parse(f"softmax -n 3 -c 7 -H 2 -W 5 -a {algorithm} -m {mode} -A {alpha} -B {beta}").problem
    inputs = SOFTMAX.generate(problem, 1, {})
    pieces = list(SOFTMAX.evaluate(problem, inputs, {}, problem.passes, Calculator(memory=memory)))
    got = {name: np.full(problem.shape, np.nan) for name in ("y", "dx")}
    write_pieces(pieces, got)
    assert max(piece.values.size for piece in pieces) <= memory // 512

    tensors = {name: torch.tensor(array, dtype=torch.float64) for name, array in inputs.items()}
    x = tensors["x"].requires_grad_()
    vectors = x.flatten(1) if mode == 0 else x
    y = alpha * (vectors.log_softmax(1) if algorithm == 2 else vectors.softmax(1)).view_as(x)
    y.backward(tensors["dy"])
    assert_close(got["y"], (y.detach() + beta * tensors.get("y_before", 0)).numpy(), 1e-13)
    assert_close(got["dx"], (x.grad + beta * tensors.get("dx_before", 0)).numpy(), 1e-13)
