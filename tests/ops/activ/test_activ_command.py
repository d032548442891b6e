"""Activation commands: their canonical text, and their errors."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pymiopen.ops.activ.problem import BOTH_PASSES, MODES, ActivationProblem
from pymiopen.ops.base import Pass
from pymiopen.ops.catalog import canonical, operation, parse
from pymiopen.ops.search import Search

ACTIV = operation("activ")
PARAMETER = st.floats(-6e4, 6e4)


def problem(text):
    return parse(text).problem


@given(
    st.builds(
        ActivationProblem,
        dtype=st.sampled_from(["float32", "float16"]),
        shape=st.tuples(*[st.integers(1, 300)] * 4),
        mode=st.sampled_from(MODES),
        alpha=PARAMETER,
        beta=PARAMETER,
        gamma=PARAMETER,
        passes=st.sampled_from([Pass.FORWARD, Pass.BACKWARD_DATA, BOTH_PASSES]),
    )
)
def test_the_canonical_text_gives_the_problem_back(activation):
    assert problem(canonical(activation)) == activation


def test_the_defaults_are_the_drivers():
    assert canonical(problem("activ")) == "activ -n 100 -c 3 -H 32 -W 32 -m 3 --forw 0 -A 0 -B 0 -G 0"
    assert canonical(problem("activfp16 -m 6")).endswith("-m 6 --forw 0 -A 1 -B 1 -G 1")


def test_only_parameters_that_the_mode_uses_count():
    assert problem("activ -m 3 -A 1 -B 2 -G 3") == problem("activ -m 3 -A 0 -B 0 -G 0")
    assert problem("activ -m 8 -A 0.1 -B 5") == problem("activ -m 8 -A 0.1") != problem("activ -m 8 -A 0.2")
    assert canonical(problem("activ -m 8 -A -0")) == canonical(problem("activ -m 8 -A 0"))


def test_backward_alone_still_runs_forward():
    backward = problem("activ -F 2")
    assert backward.needed_passes == (Pass.FORWARD, Pass.BACKWARD_DATA)
    assert problem(ACTIV.for_driver(backward)) == problem("activ -F 0")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("activ -m 11", "-m must be between 0 and 10"),
        ("activ -n 0", "-n must be at least 1"),
        ("activ -A nan", "-A needs a number"),
        ("activ -F 4", "-F must be between 0 and 2"),
        ("activfp16 -m 8 -A 1e5", "--alpha 100000 is too large for float16"),
        ("activ -n 99999 -c 99999 -H 9999", "x would have"),
    ],
)
def test_a_bad_command_is_named(command, message):
    with pytest.raises(ValueError, match=message):
        parse(command)


def test_known_faults_are_only_miopens():
    assert not ACTIV.known_faults(problem("activ -m 6"), {})
    for sound in "activ -m 4", "activfp16 -m 4 -F 1", "activfp16 -m 2", "activ -m 6 -G 0.5 -F 1":
        assert not ACTIV.known_faults(problem(sound), {"miopen": "3.4.0"})


def test_shrinking_keeps_only_what_the_fault_needs():
    search = Search(problem("activ -m 8 -A 0.1"), lambda activation: activation.shape[2] > 4)
    ACTIV.shrink(search)
    assert ACTIV.label(canonical(search.best)) == "activ -n 1 -c 1 -H 5 -W 1 -m 8 --forw 1 -A 0.1"
