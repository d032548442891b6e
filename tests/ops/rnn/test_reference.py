"""The float64 reference against PyTorch's autograd."""

import itertools

import numpy as np
import pytest

from helpers import MODES, assert_close, random
from oracle import oracle
from pymiopen.ops.base import Pass
from pymiopen.ops.calculator import MEMORY, Calculator
from pymiopen.ops.pieces import write_pieces
from pymiopen.ops.rnn.check import evaluate
from pymiopen.ops.rnn.problem import Batch, Layout, Network, Problem

SWITCHES = list(itertools.product([False, True], repeat=3))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("bidirectional", "bias", "skip_input"), SWITCHES)
@pytest.mark.parametrize(("layers", "dropout"), [(1, 0), (3, 0), (3, 0.4)])
@pytest.mark.parametrize("memory", [MEMORY, 1500, 0], ids=["whole", "in chunks", "row by row from a file"])
def test_agrees_with_autograd(mode, bidirectional, bias, skip_input, layers, dropout, memory):
    net = Network(mode, 3 if skip_input else 4, 3, layers, bias, bidirectional, skip_input, dropout)
    lengths = [2, 5, 0, 4, 2]
    problem = Problem(net, Batch.from_lengths(lengths, 6, Layout.PADDED), sequence_api=True)
    names = [name for name in ("w", "x", "dy", "hx", "cx", "dhy", "dcy") if name in problem.shapes]
    a = {name: random(seed, *problem.shapes[name], dtype=np.float64) for seed, name in enumerate(names)}
    kept = random(9, layers - 1, 6, 5, net.output_size) > 0
    # Packed order by hand: step after step, and within a step the longest sequences first.
    rows = [(step, sequence) for step in range(6) for sequence in (1, 3, 0, 4) if step < lengths[sequence]]
    masks = np.stack([kept[:, step, sequence] for step, sequence in rows], axis=1)

    got = {name: np.full(tensor.shape, np.nan) for name, tensor in problem.tensors.items() if tensor.written_by}
    choices = {"masks": masks} if dropout else {}
    write_pieces(evaluate(problem, a, choices, Pass.ALL, Calculator(memory=memory)), got)

    outputs, gradients = oracle(net, **a, lengths=lengths, factors=kept / 0.6 if dropout else None)
    assert_close([got.get(name) for name in ("y", "hy", "cy", "dx", "dhx", "dcx", "dw")], outputs + gradients, 1e-12)
