"""The float64 reference against PyTorch's autograd."""

import itertools

import numpy as np
import pytest

from helpers import MODES, assert_close, random
from oracle import oracle
from pymiopen.ops.base import Pass
from pymiopen.ops.calculator import MEMORY, Calculator, RoundingCalculator
from pymiopen.ops.pieces import write_pieces
from pymiopen.ops.rnn import reference, sweep
from pymiopen.ops.rnn.check import evaluate
from pymiopen.ops.rnn.problem import Batch, Layout, Network, Problem

SWITCHES = list(itertools.product([False, True], repeat=3))


def inputs(problem):
    names = [name for name in ("w", "x", "dy", "hx", "cx", "dhy", "dcy") if name in problem.shapes]
    return {name: random(seed, *problem.shapes[name], dtype=np.float64) for seed, name in enumerate(names)}


def evaluated(problem, arrays, choices, calculator):
    got = {name: np.full(tensor.shape, np.nan) for name, tensor in problem.tensors.items() if tensor.written_by}
    write_pieces(evaluate(problem, arrays, choices, Pass.ALL, calculator), got)
    return [got.get(name) for name in ("y", "hy", "cy", "dx", "dhx", "dcx", "dw")]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("bidirectional", "bias", "skip_input"), SWITCHES)
@pytest.mark.parametrize(("layers", "dropout"), [(1, 0), (3, 0), (3, 0.4)])
@pytest.mark.parametrize("memory", [MEMORY, 1500, 0], ids=["whole", "in chunks", "row by row from a file"])
def test_agrees_with_autograd(mode, bidirectional, bias, skip_input, layers, dropout, memory):
    net = Network(mode, 3 if skip_input else 4, 3, layers, bias, bidirectional, skip_input, dropout)
    lengths = [2, 5, 0, 4, 2]
    problem = Problem(net, Batch.from_lengths(lengths, 6, Layout.PADDED), sequence_api=True)
    a = inputs(problem)
    kept = random(9, layers - 1, 6, 5, net.output_size) > 0
    # Packed order by hand: step after step, and within a step the longest sequences first.
    rows = [(step, sequence) for step in range(6) for sequence in (1, 3, 0, 4) if step < lengths[sequence]]
    masks = np.stack([kept[:, step, sequence] for step, sequence in rows], axis=1)

    got = evaluated(problem, a, {"masks": masks} if dropout else {}, Calculator(memory=memory))

    outputs, gradients = oracle(net, **a, lengths=lengths, factors=kept / 0.6 if dropout else None)
    assert_close(got, outputs + gradients, 1e-12)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("memory", [MEMORY, 3000], ids=["whole", "in chunks"])
def test_threads_agree_with_autograd_and_repeat_their_rounding(mode, memory, monkeypatch):
    """Every sequence counts as worth a lane here, and the lanes end at different steps."""
    monkeypatch.setattr(reference, "array_threads", lambda: 4)
    monkeypatch.setattr(sweep, "_FEWEST_LANE_SEQUENCES", 1)
    monkeypatch.setattr(sweep, "_FEWEST_LANE_VALUES", 1)
    net, lengths = Network(mode, 4, 3, num_layers=2, bidirectional=True), [2, 5, 0, 4, 2, 1]
    problem = Problem(net, Batch.from_lengths(lengths, 6, Layout.PADDED), sequence_api=True)
    a = inputs(problem)

    outputs, gradients = oracle(net, **a, lengths=lengths)
    assert_close(evaluated(problem, a, {}, Calculator(memory=memory)), outputs + gradients, 1e-12)
    first, second = (evaluated(problem, a, {}, RoundingCalculator("bfloat16", 0, memory)) for _ in range(2))
    np.testing.assert_equal(first, second)
