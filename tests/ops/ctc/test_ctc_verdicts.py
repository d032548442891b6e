"""Right CTC losses are ok on each back end, and planted faults are mismatches that say where they lie."""

from functools import cache

import numpy as np
import pytest

import pymiopen

SMALL = "ctc -n 2 -c 5 -l 3,2 -k 10,7"
WITHOUT_SOFTMAX = "ctc -n 3 -c 5 -l 4,4,1 -k 9,4,1 -b 5 -m 0"
LONG = "ctc -n 2 -c 28 -l 60,40 -k 400,300"  # a right fp32 gradient is further off than the usual tolerance
BACKENDS = ["reference", "torch", pytest.param("miopen", marks=pytest.mark.miopen)]


def run(command, backend="torch", **inputs):
    result = pymiopen.run(f"{command} -i 1", backend, inputs=inputs)
    assert result.record.status == "ok", result.record.message
    return result.arrays


_cached_run = cache(run)


def right_arrays(command):
    return {name: array.copy() for name, array in _cached_run(command).items()}


def assert_mismatch(command, arrays, wrong, phrase=""):
    record = pymiopen.judge(command, arrays)
    assert (record.status, record.wrong) == ("mismatch", wrong.split()), record.message
    assert phrase in record.message


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize("command", [SMALL, WITHOUT_SOFTMAX])
def test_each_back_end_is_right_and_ignores_x_past_a_sequences_end(command, name):
    x = run(command, name)["x"].copy()
    x[7:, 1] = np.nan
    assert not run(command, name, x=x)["dx"][7:, 1].any()


@pytest.mark.parametrize(
    "flags", ["-l 0", "-l 0,3 -m 0", "-n 1 -c 1 -k 1 -l 1", "-k 300 -l 300", "-c 3000", "-n 2 -c 28 -k 800 -l 200"]
)
def test_unusual_sizes(flags):
    run(f"ctc {flags}")


def test_a_confident_model_has_a_loss_near_zero():
    x = np.zeros((200, 1, 5), np.float32)
    x[range(200), 0, [0, 1, 0, 2] * 50] = 12
    assert run("ctc -n 1 -c 4 -k 200 -l 100", x=x, labels=[1, 2] * 50)["loss"] < 0.01


def test_equal_probabilities_pile_up_rounding_errors_but_are_no_mismatch():
    record = pymiopen.run(f"{LONG} -i 1", "torch", inputs={"x": np.zeros((400, 2, 29))}).record
    assert record.status in ("ok", "unverified"), record.message


@pytest.mark.parametrize("command", [SMALL, f"{SMALL} -m 0", LONG])
class TestPlantedFaults:
    def test_an_element(self, command):
        arrays = right_arrays(command)
        typical = np.argsort(abs(arrays["dx"][4, 1]))[-2]
        arrays["dx"][4, 1, typical] = 0
        assert_mismatch(command, arrays, "dx", f"in step 4, sequence 1, class {typical}")

    def test_a_step(self, command):
        arrays = right_arrays(command)
        arrays["dx"][5, 0] = arrays["dx"][6, 0]
        assert_mismatch(command, arrays, "dx", "in step 5, sequence 0")

    def test_a_factor(self, command):
        arrays = right_arrays(command)
        arrays["dx"] *= 1.01
        arrays["loss"][1] *= 1.001
        assert_mismatch(command, arrays, "loss dx", "in sequence 1;")

    def test_a_step_past_the_end(self, command):
        arrays = right_arrays(command)
        arrays["dx"][-1, 1] = 1e-6
        assert_mismatch(command, arrays, "dx", "past a sequence's end")

    def test_another_label(self, command):
        arrays = right_arrays(command)
        arrays["labels"][-1] = arrays["labels"][-1] % 5 + 1
        assert "dx" in pymiopen.judge(command, arrays).wrong


def test_the_gradient_of_the_other_mode():
    arrays = right_arrays(f"{SMALL} -m 0")
    assert_mismatch(SMALL, arrays, "dx")


def test_pytorch_cannot_give_the_gradient_of_a_probability_that_underflows():
    record = pymiopen.run(f"{SMALL} -m 0", "torch", inputs={"x": np.full((10, 2, 6), -200)}).record
    assert record.status == "unsupported"
    assert "within 70 of 0" in record.message


@pytest.mark.miopen
def test_miopen_is_not_given_a_sequence_without_labels():
    record = pymiopen.run("ctc -l 2,0", "miopen").record
    assert record.status == "unsupported"
    assert "sequence 1 has no labels" in record.message
