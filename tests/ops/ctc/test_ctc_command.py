"""CTC commands: their flags, their texts, their labels, and the smaller ones that `shrink` tries."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pymiopen
from helpers import LOGGING, miopen_driver
from pymiopen.driver.shrink import smallest
from pymiopen.ops.catalog import canonical, operation, parse
from pymiopen.ops.ctc.problem import CtcProblem

CTC = operation("ctc")


@st.composite
def problems(draw):
    classes = draw(st.integers(2, 5))
    steps = draw(st.lists(st.integers(1, 12), min_size=1, max_size=4))
    labels = [draw(st.integers(0, (count + 1) // 2 if classes == 2 else count)) for count in steps]
    return CtcProblem(tuple(steps), tuple(labels), classes, draw(st.integers(0, classes - 1)), draw(st.booleans()))


def test_the_defaults_are_the_drivers():
    assert canonical(parse("ctc").problem) == "ctc -a 0 -b 0 -c 9 -m 1 -n 4 -l 5 -k 20"


@given(problems())
def test_the_canonical_and_logged_texts_give_the_problem_back(problem):
    assert parse(canonical(problem)).problem == problem
    assert parse(CTC.logged(problem, problem.passes, 0).partition("MIOpenDriver")[2]).problem == problem


@pytest.mark.parametrize(
    ("flags", "same", "warning"),
    [
        ("-k 9,7 -F 0", "-k 9,7,7,7", ""),
        ("-l 1,2,3,4,5", "-l 1,2,3,4", "only the first 4"),
        ("-b -1", "-b 0", "nearest one, 0"),
        ("-b 10", "-b 9", "nearest one, 9"),
        ("-a 1", "", "-a is ignored"),
    ],
)
def test_flags_have_the_drivers_meaning(flags, same, warning):
    command = parse(f"ctc {flags}")
    assert command.problem == parse(f"ctc {same}").problem
    assert len(command.warnings) == bool(warning)
    assert warning in "".join(command.warnings)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-k 20,4", "sequence 1 has 5 labels .-l., but only 4 steps"),
        ("-c 1 -k 8", "need 9 steps"),
        ("-k 0", "-k must be at least 1"),
        ("-l 3,,2", "-l needs a whole number"),
        ("-c 0", "-c must be at least 1"),
        ("-F 2", "-F must be between 0 and 1"),
        ("-n 2000000000", "would list"),
        ("-k 2000000000 -c 1000", "x would have"),
    ],
)
def test_bad_flags(flags, message):
    with pytest.raises(ValueError, match=message):
        parse(f"ctc {flags}")


def test_a_label_shortens_long_lists():
    assert CTC.label(canonical(parse("ctc -k 30,9,40,12").problem)) == "ctc -c 9 -n 4 -l 5 -k 9..40"


@given(problems(), st.integers(0, 9))
def test_generated_labels_fit_and_repeat_wherever_they_can(problem, seed):
    labels = CTC.generate(problem, seed, {})["labels"]
    assert set(labels) <= set(range(problem.classes)) - {problem.blank}
    sequences = np.split(labels, np.cumsum(problem.label_lengths)[:-1])
    for own, count, steps in zip(sequences, problem.label_lengths, problem.input_lengths, strict=True):
        repeats = np.count_nonzero(own[1:] == own[:-1])
        assert len(own) == count <= steps - repeats
        assert bool(repeats) == (1 < count < steps)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, 1, 4, 1], r"labels\[2\], of sequence 1, is 4, which is not a class: those are 0 to 3"),
        ([-1, 1, 3, 1], "is -1, which is not a class"),
        ([0, 2, 3, 1], "is 2, which is the blank"),
        ([0, 1, 3, 3], "sequence 1 has 2 steps, but its 2 labels need 3"),
        ([0, 1, 3, 1.5], "labels"),
        ([0, 1, 3, 2**32 + 1], "labels"),
        ([[0, 1], [3, 1]], r"must have shape \(4,\)"),
    ],
)
def test_bad_labels(labels, message):
    command = "ctc -n 2 -c 3 -b 2 -l 2 -k 5,2"
    with pytest.raises(ValueError, match=message):
        pymiopen.run(command, "reference", inputs={"labels": labels})
    with pytest.raises(ValueError, match=message):
        pymiopen.judge(command, {"labels": labels, "x": np.zeros((5, 2, 4)), "loss": np.zeros(2)})


def test_equal_labels_of_two_sequences_are_no_repeat():
    record = pymiopen.run("ctc -n 2 -l 2 -k 2 -i 1", "reference", inputs={"labels": [1, 2, 2, 1]}).record
    assert record.status == "ok"


def test_shrink_finds_the_one_sequence_that_fails():
    def fails(problem):
        lengths = zip(problem.input_lengths, problem.label_lengths, strict=True)
        return problem.classes > 4 and any(steps > 32 and labels > 2 for steps, labels in lengths)

    best = smallest(parse("ctc -n 5 -k 9,20,70,8,30 -l 4,9,11,2 -c 28 -b 28 -m 0").problem, fails)
    assert canonical(best) == "ctc -a 0 -b 0 -c 4 -m 0 -n 1 -l 3 -k 33"


def test_the_driver_is_warned_of_labels_that_may_not_fit():
    assert not CTC.driver_caveats(parse("ctc -l 5 -k 9").problem)
    assert "repeats" in CTC.driver_caveats(parse("ctc -l 5 -k 8").problem)[0]


@pytest.mark.miopen
def test_the_real_driver_runs_our_line_and_logs_what_we_would():
    problem = parse("ctc -n 2 -c 5 -l 3,2 -k 10,7").problem
    done = miopen_driver(CTC.for_driver(problem), env=LOGGING)
    assert done.stdout.count("Verifies") == 2
    assert f"{CTC.logged(problem, problem.passes, 0)}\n" in done.stderr
