"""The convolution reference against PyTorch's float64 autograd, whole and cut into many boxes."""

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

from pymiopen.ops.base import Pass
from pymiopen.ops.calculator import MEMORY, Calculator
from pymiopen.ops.catalog import canonical, operation, parse
from pymiopen.ops.conv.problem import ConvProblem
from pymiopen.ops.pieces import Piece, Terms, write_pieces

CONV = operation("conv")


@st.composite
def problems(draw):
    dimensions = draw(st.sampled_from([2, 2, 3]))

    def sizes(low, high):
        return draw(st.tuples(*[st.integers(low, high)] * dimensions))

    groups, transposed, stride = draw(st.integers(1, 3)), draw(st.booleans()), sizes(1, 3)
    try:
        return ConvProblem(
            dtype="float32",
            batch=draw(st.integers(1, 3)),
            in_channels=groups * draw(st.integers(1, 3)),
            out_channels=groups * draw(st.integers(1, 3)),
            image=sizes(1, 6),
            kernel=sizes(1, 3),
            padding=sizes(0, 3),
            stride=stride,
            dilation=sizes(1, 2),
            output_padding=tuple(draw(st.integers(0, step - 1)) if transposed else 0 for step in stride),
            groups=groups,
            transposed=transposed,
            bias=draw(st.booleans()),
            channels_last=draw(st.booleans()),
        )
    except ValueError:
        assume(False)


def autograd(problem, inputs):
    leaves = {name: torch.tensor(array.astype(np.float64), requires_grad=True) for name, array in inputs.items()}
    options = problem.stride, problem.padding, problem.dilation, problem.transposed, problem.output_padding
    y = torch.convolution(leaves["x"], leaves["w"], leaves.get("b"), *options, problem.groups)
    y.backward(leaves.pop("dy"))
    return {"y": y.detach().numpy()} | {f"d{name}": leaf.grad.numpy() for name, leaf in leaves.items()}


def assert_agrees(problem, memory):
    inputs = CONV.generate(problem, 1, {})
    outputs = {name: np.full(problem.tensors[name].shape, np.nan) for name in problem.needed_outputs}
    pieces = list(CONV.evaluate(problem, inputs, {}, Pass.ALL, Calculator(memory=memory)))
    write_pieces(pieces, outputs)
    for name, expected in autograd(problem, inputs).items():
        np.testing.assert_allclose(outputs[name], expected, rtol=1e-10, atol=1e-11, err_msg=name)
    assert sum(piece.values.size for piece in pieces if isinstance(piece, Piece)) == sum(map(np.size, outputs.values()))
    return pieces


@given(problems(), st.sampled_from([MEMORY, 512 * 100]))
def test_any_problem_agrees_with_autograd(problem, memory):
    assert_agrees(problem, memory)


@pytest.mark.parametrize(
    "flags",
    [
        "-n 2 -c 260 -k 4 -g 2 -H 4 -W 3 -p 1",  # a group is cut into tiles
        "-n 2 -c 300 -k 300 -g 150 -H 4 -W 3 -p 1 -b 1",  # a tile has many groups
        "-n 2 -c 4 -k 260 -g 2 -H 4 -W 3 -m trans -u 2 -Y 1 -b 1",
        "-n 1 -c 2 -k 2 -H 9 -W 30 -p 7 -q 9 -l 5 -j 6 -v 4",  # boxes that read only padding
    ],
)
@pytest.mark.parametrize("memory", [MEMORY, 512 * 20])
def test_many_channels_and_tiny_boxes(flags, memory):
    assert_agrees(parse(f"conv {flags}").problem, memory)


@pytest.mark.parametrize("flags", ["-c 5 -k 40", "-c 12 -k 36 -g 12", "-c 6 -k 4 -g 2 -m trans"])
def test_the_images_terms_add_up_to_their_sample_of_dw(flags):
    (sample,) = (p for p in assert_agrees(parse(f"conv -n 33 -H 4 -W 4 {flags}").problem, 1 << 20) if type(p) is Terms)
    np.testing.assert_allclose(sample.terms.sum(axis=0), sample.sums, atol=1e-10)


def test_int8_is_exact_beyond_what_float32_holds():
    problem = parse("convint8 -n 1 -c 2001 -k 1 -H 1 -W 1 -y 1 -x 1").problem
    inputs = {name: np.full(problem.tensors[name].shape, 127, np.int8) for name in ("x", "w")}
    assert CONV.right_outputs(problem, inputs, {})["y"].item() == 2001 * 127 * 127


@given(problems())
def test_the_canonical_form_gives_the_problem_back(problem):
    command = parse(canonical(problem))
    assert (command.problem, command.warnings) == (problem, ())
