"""What batch norm's flags mean, and how its problems are written."""

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import pymiopen
from pymiopen.cli import main
from pymiopen.driver.shrink import smallest
from pymiopen.ops.catalog import canonical, operation, parse

BNORM = operation("bnorm")
SMALL = "bnorm -n 2 -c 3 -H 4 -W 5 -m 1"


def invoke(words, *more):
    return CliRunner().invoke(main, [*words.split(), *map(str, more)], catch_exceptions=False)


def test_the_defaults_are_the_drivers():
    problem = parse("bnorm").problem
    assert canonical(problem) == "bnorm -n 32 -c 3 -H 32 -W 32 -m 0 --forw 1 -b 0"
    assert (problem.epsilon, problem.momentum) == (1e-3, 0.1)


@pytest.mark.parametrize(
    ("flags", "meaning", "warning"),
    [
        ("-F 0 -b 0", "--forw 1 -b 0", ""),
        ("-b 1", "--forw 0 -b 1", ""),
        ("-F 1 -b 1", "--forw 1 -b 0", "the backward pass needs -F 0"),
        ("-F 2 -b 1 -r 1", "--forw 2 -b 0 -r 1", "the backward pass needs -F 0"),
        ("-s 1", "--forw 1 -b 0 -s 1 -r 0", ""),
        ("-r 1", "--forw 1 -b 0 -s 0 -r 1", ""),
        ("--run 1 --save 1 -L NCHW", "--forw 1 -b 0 -s 1 -r 1", ""),
        ("-F 2", "--forw 2 -b 0", ""),
        ("-F 2 -s 1", "--forw 2 -b 0", "from a log, the call had -r 1"),
        ("-b 1 -r 1", "--forw 0 -b 1", "from a log, the call had -s 1"),
        ("-b 1 -s 1 -r 1", "--forw 0 -b 1 -s 1", "it is not for the backward pass"),
        ("--momentum 0.5", "--forw 1 -b 0", "only for training with -r 1"),
        ("-A 2", "--forw 1 -b 0", "-A is ignored"),
        ("--tuning_policy 4", "--forw 1 -b 0", "--tuning_policy is ignored"),
    ],
)
def test_each_combination_of_calls_and_statistics(flags, meaning, warning):
    command = parse(f"{SMALL} {flags}")
    assert canonical(command.problem) == f"{SMALL} {meaning}"
    assert len(command.warnings) == bool(warning)
    assert warning in "".join(command.warnings)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-n 0", "-n must be at least 1"),
        ("-D -1", "-D must be at least 0"),
        ("-m 2", "-m must be between 0 and 1"),
        ("-F 3", "-F must be between 0 and 2"),
        ("-s 2", "-s must be between 0 and 1"),
        ("-L NDHWC", "-L must be one of NCHW, NHWC"),
        ("-D 2 -L NHWC", "-L must be one of NCDHW, NDHWC"),
        ("-n 2000000000 -c 2000000000", "x would have"),
        ("-f 3", "fused activations are not supported"),
        ("--epsilon -1", "--epsilon must be at least 0"),
        ("--epsilon nan", "--epsilon needs a number"),
        ("-r 1 --momentum 2", "--momentum must be between 0 and 1"),
    ],
)
def test_a_bad_flag_is_named(flags, message):
    with pytest.raises(ValueError, match=message):
        parse(f"{SMALL} {flags}")


@st.composite
def commands(draw):
    words = [draw(st.sampled_from(["bnorm", "bnormfp16", "bnormbfp16"]))]
    words += [f"-{letter} {draw(st.integers(1, 3))}" for letter in "ncHW"]
    words += [f"-{letter} {draw(st.integers(0, 1))}" for letter in "mbsr"]
    words.append(f"-F {draw(st.integers(0, 2))}")
    words.append(draw(st.sampled_from(["", "-L NHWC", "-D 1", "-D 2 -L NDHWC"])))
    words.append(draw(st.sampled_from(["", "--epsilon 1e-5", "--momentum 0.01"])))
    return " ".join(words)


@given(commands())
def test_the_canonical_form_gives_the_problem_back(text):
    problem = parse(text).problem
    again = parse(canonical(problem))
    assert (again.problem, again.warnings) == (problem, ())


def test_the_driver_is_not_given_our_own_flags():
    problem = parse(f"{SMALL} -s 1 -r 1 --epsilon 1e-5 --momentum 0.5").problem
    assert BNORM.for_driver(problem) == f"{SMALL} --forw 1 -b 0 -s 1 -r 1"
    assert "epsilon and momentum" in BNORM.driver_caveats(problem)[0]
    assert BNORM.driver_caveats(parse(SMALL).problem) == []


def test_a_label_keeps_what_tells_calls_apart():
    labels = [BNORM.label(canonical(parse(f"{SMALL} {flags}").problem)) for flags in ("-s 1", "-b 1", "-F 2 -r 1")]
    assert [label.removeprefix(SMALL) for label in labels] == [" --forw 1 -s 1", " -b 1", " --forw 2 -r 1"]


def test_shrinking_keeps_only_what_the_fault_needs():
    start = parse("bnormfp16 -n 9 -c 20 -D 3 -H 7 -W 7 -m 1 -s 1 -r 1 -L NDHWC --momentum 0.5").problem
    best = smallest(start, lambda problem: problem.running and problem.channels >= 5 and problem.image[-1] >= 3)
    assert canonical(best) == "bnormfp16 -n 1 -c 5 -H 1 -W 3 -m 1 --forw 1 -b 0 -s 0 -r 1"


def test_save_takes_the_drivers_switch_and_our_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = f"{SMALL} -i 1 --backend reference"
    assert "saved_mean" in invoke(f"{run} --save 1").stdout
    assert "saved_mean" not in invoke(f"{run} --save 0").stdout
    assert list(tmp_path.iterdir()) == []
    assert invoke(f"{run} -r 1 --save 1 --save case.npz").exit_code == 0
    with np.load("case.npz") as case:
        shapes = {name: case[name].shape for name in case}
    per_channel = "scale bias running_mean running_var new_running_mean new_running_var saved_mean saved_inv_std"
    assert shapes == dict.fromkeys("xy", (2, 3, 4, 5)) | dict.fromkeys(per_channel.split(), (3,))
    assert "status: ok" in invoke(f"{SMALL} -r 1 --save 1 --load case.npz --judge").stdout


def test_a_backward_call_takes_the_statistics_of_its_own_x():
    x = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5)
    stale = {"x": x, "saved_mean": np.zeros(3), "saved_inv_std": np.ones(3)}
    result = pymiopen.run(f"{SMALL} -b 1 -s 1 -i 1", "reference", inputs=stale)
    assert list(result.record.passes) == ["backward_data"]
    np.testing.assert_allclose(result.arrays["saved_mean"], x.mean((0, 2, 3)), rtol=1e-6)
    np.testing.assert_allclose(result.arrays["saved_inv_std"], (x.var((0, 2, 3)) + 1e-3) ** -0.5, rtol=1e-6)


def test_inference_on_a_negative_variance_is_refused():
    with pytest.raises(ValueError, match="running_var has negative values"):
        pymiopen.run(f"{SMALL} -F 2 -r 1", "reference", inputs={"running_var": [1, -1, 1]})


def test_running_statistics_that_would_go_unused_are_refused():
    with pytest.raises(ValueError, match="running_mean needs -r 1"):
        pymiopen.run(f"{SMALL} -F 2", "reference", inputs={"running_mean": np.zeros(3)})
