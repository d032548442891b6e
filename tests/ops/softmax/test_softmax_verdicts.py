"""Right softmaxes are ok on each back end, and planted faults are mismatches that say where they lie."""

import numpy as np
import pytest

import pymiopen

WIDE = "softmaxfp16 -n 2 -c 50000 -H 1 -W 1"  # nearly all of its y is subnormal
SMALL = "-n 3 -c 10 -H 2 -W 3"
# Between them: both types, each algorithm and mode, alpha, beta, and MIOpen's kernels for few and for many channels.
COMMANDS = [
    f"softmax {SMALL}",
    f"softmax {SMALL} -a 2 -m 0 -A -0.5 -B 2 -F 2",
    f"softmaxfp16 {SMALL} -a 0 -m 0 -B -1",
    WIDE,
]


def right_arrays(command, backend="torch", **inputs):
    result = pymiopen.run(f"{command} -i 2", backend, inputs=inputs)
    assert result.record.status == "ok", result.record.message
    return result.arrays


def assert_mismatch(command, arrays, wrong, phrase=""):
    record = pymiopen.judge(command, arrays)
    assert (record.status, record.wrong) == ("mismatch", wrong.split()), record.message
    assert phrase in record.message


@pytest.mark.parametrize("name", ["reference", "torch", pytest.param("miopen", marks=pytest.mark.miopen)])
@pytest.mark.parametrize("command", COMMANDS)
def test_each_back_end_is_right(command, name):
    right_arrays(command, name)


@pytest.mark.parametrize("suffix", ["", "fp16"])
@pytest.mark.parametrize("algorithm", [0, 1, 2])
@pytest.mark.parametrize("channels", [1, 2])
def test_tiny_commands_whose_gradient_cancels(suffix, algorithm, channels):
    for seed in range(5):
        record = pymiopen.run(
            f"softmax{suffix} -n 1 -c {channels} -H 1 -W 1 -a {algorithm} -i 1", "torch", seed=seed
        ).record
        assert record.status == "ok", record.message


@pytest.mark.parametrize("command", [f"softmax {SMALL}", f"softmaxfp16 {SMALL}", f"softmaxfp16 {SMALL} -a 2", WIDE])
class TestPlantedFaults:
    def test_an_element(self, command):
        arrays = right_arrays(command)
        channel = np.argsort(arrays["y"][1, :, 0, 0])[arrays["y"].shape[1] // 2]
        arrays["y"][1, channel, 0, 0] = 0
        assert_mismatch(command, arrays, "y", f"in channel {channel:,}, image 1")

    def test_a_channel(self, command):
        arrays = right_arrays(command)
        arrays["dx"][:, 3] = arrays["dx"][:, 4]
        assert_mismatch(command, arrays, "dx", "in channel 3")

    @pytest.mark.parametrize("factor", [0, 1.05])
    def test_a_factor(self, command, factor):
        arrays = right_arrays(command)
        arrays["y"] *= factor
        arrays["dx"] *= factor
        assert_mismatch(command, arrays, "y dx")

    def test_the_gradient_without_its_sum(self, command):
        arrays = right_arrays(command)
        arrays["dx"] = arrays["dy"] if "-a 2" in command else arrays["dy"] * arrays["y"]
        assert_mismatch(command, arrays, "dx")


@pytest.mark.parametrize("suffix", ["", "fp16"])
@pytest.mark.parametrize("other", ["-m 0", "-a 2", "-A 1.1", "-B 0.9"])
def test_other_settings_are_a_mismatch(suffix, other):
    command = f"softmax{suffix} {SMALL} -B 1"
    assert_mismatch(command, right_arrays(f"{command} {other}"), "y dx")


@pytest.mark.parametrize("suffix", ["", "fp16"])
def test_the_data_shows_a_maximum_that_was_not_subtracted(suffix):
    def with_plain_formula(command):
        arrays = right_arrays(command)
        with np.errstate(all="ignore"):
            powers = np.exp(arrays["x"])
            return pymiopen.judge(command, arrays | {"y": powers / powers.sum(1, keepdims=True)}).status

    assert with_plain_formula(f"softmax{suffix} {SMALL} -a 0") == "ok"
    assert with_plain_formula(f"softmax{suffix} {SMALL} -a 1") == "mismatch"


@pytest.mark.parametrize(("channels", "status"), [(100, "ok"), (50000, "unverified")])
def test_flushed_subnormals_are_no_mismatch(channels, status):
    command = f"softmaxfp16 -n 2 -c {channels} -H 1 -W 1"
    x = np.random.default_rng(0).uniform(0, 8, (2, channels, 1, 1))
    arrays = right_arrays(command, x=x)
    for name in "y", "dx":
        is_subnormal = abs(arrays[name]) < 2.0**-14
        arrays[name][is_subnormal] = 0
    assert (arrays["y"] == 0).any()
    assert pymiopen.judge(command, arrays).status == status


def test_earlier_values_need_a_beta():
    with pytest.raises(ValueError, match="y_before needs a beta"):
        pymiopen.run(f"softmax {SMALL}", "reference", inputs={"y_before": np.zeros((3, 10, 2, 3))})


@pytest.mark.miopen
@pytest.mark.parametrize(
    ("flags", "fault"), [("-c 150000 -a 2", "loses small terms"), ("-c 300000 -a 1", "all zeros")], ids=["log", "sum"]
)
def test_miopens_sums_in_fp16_are_a_mismatch_with_a_warning(flags, fault):
    with pytest.warns(RuntimeWarning, match=fault):
        record = pymiopen.run(f"softmaxfp16 -n 1 -H 1 -W 1 -F 1 -i 1 {flags}", "miopen").record
    assert record.status == "mismatch"


@pytest.mark.miopen
def test_a_shape_that_miopen_cannot_index_is_unsupported():
    record = pymiopen.run("softmax -n 2 -c 8388608 -H 1 -W 1 -F 1", "miopen").record
    assert record.status == "unsupported"
    assert "8,388,607 values together" in record.message
