"""Softmax commands: their flags, their texts, and the smaller ones that `shrink` tries."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import LOGGING, miopen_driver
from pymiopen.driver.shrink import smallest
from pymiopen.ops.base import Pass
from pymiopen.ops.catalog import canonical, operation, parse

SOFTMAX = operation("softmax")
FACTORS = st.floats(-6e4, 6e4)


def test_the_defaults_are_the_drivers():
    expected = "softmax -n 100 -c 3 -H 32 -W 32 -F 0 -a 1 -m 1 -A 1.000000 -B 0.000000"
    assert canonical(parse("softmax").problem) == expected
    assert canonical(parse("softmax --forw 3 --alpha 1.00000001 --beta -0.0").problem) == expected
    assert SOFTMAX.label(expected) == "softmax -n 100 -c 3 -H 32 -W 32"


@given(st.sampled_from(["", "fp16"]), st.integers(0, 2), st.integers(0, 1), st.integers(0, 3), FACTORS, FACTORS)
def test_the_canonical_text_gives_the_problem_back(suffix, algorithm, mode, passes, alpha, beta):
    problem = parse(f"softmax{suffix} -W 7 -a {algorithm} -m {mode} -F {passes} -A {alpha} -B {beta}").problem
    assert parse(canonical(problem)).problem == problem


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("softmax -c 0", "-c must be at least 1"),
        ("softmax -a 3", "-a must be between 0 and 2"),
        ("softmax -m 2", "-m must be between 0 and 1"),
        ("softmax -F 4", "-F must be between 0 and 3"),
        ("softmax -A nan", "-A needs a number"),
        ("softmax -A 1e39", "too large for float32"),
        ("softmaxfp16 -B 70000", "too large for float16"),
        ("softmax -n 2000000 -c 2000000", "x would have"),
    ],
)
def test_bad_flags(command, message):
    with pytest.raises(ValueError, match=message):
        parse(command)


def test_shrink_keeps_only_what_the_fault_needs():
    def fails(problem):
        return problem.shape[1] >= 17 and problem.beta != 0 and Pass.BACKWARD_DATA in problem.passes

    best = smallest(parse("softmaxfp16 -c 90 -a 2 -A 3 -B 2").problem, fails)
    assert canonical(best) == "softmaxfp16 -n 1 -c 17 -H 1 -W 1 -F 2 -a 2 -m 1 -A 1.000000 -B 2.000000"


def test_only_a_wide_fp16_softmax_on_miopen_has_a_known_fault():
    def faults(command, environment):
        return " ".join(SOFTMAX.known_faults(parse(command).problem, environment))

    miopen = {"miopen": "3.4.0"}
    assert "loses small terms" in faults("softmaxfp16 -c 50000 -a 2", miopen)
    assert "all zeros" in faults("softmaxfp16 -c 100 -m 0", miopen)
    for command in "softmaxfp16 -c 50000", "softmaxfp16 -c 1000 -a 2", "softmax -c 50000 -a 2":
        assert not faults(command, miopen)
    assert not faults("softmaxfp16 -c 50000 -a 2", {})


@pytest.mark.miopen
def test_the_real_driver_runs_our_line_and_logs_what_we_would():
    problem = parse("softmax -n 2 -c 10 -H 2 -W 3 -F 2").problem
    done = miopen_driver(SOFTMAX.for_driver(problem), env=LOGGING)
    assert done.stdout.count("Verifies") == 2
    for step in problem.needed_passes:
        assert f"{SOFTMAX.logged(problem, step, 0)}\n" in done.stderr


@pytest.mark.miopen
def test_the_real_driver_verifies_a_beta_only_with_one_call():
    problem = parse("softmaxfp16 -n 3 -c 10 -H 2 -W 3 -a 0 -m 0 -B -1 -F 1").problem
    assert not SOFTMAX.driver_caveats(problem)
    assert "Verifies" in miopen_driver(SOFTMAX.for_driver(problem)).stdout
    assert "FAILED" in miopen_driver(canonical(problem)).stdout
