"""Every kind of fault, planted in right outputs, is a mismatch that says where it lies."""

from functools import lru_cache

import numpy as np
import pytest

import pymiopen
from pymiopen.ops.catalog import parse
from pymiopen.ops.rnn.data import generate_inputs
from pymiopen.ops.rnn.weights import blocks
from tf32 import outputs_in_tf32, rounded

SHAPES = {
    "small": "-m gru -n 4 -k 6 -K 6,6,6,3 -W 8 -H 16",
    "wide": "-m lstm -n 8 -k 8 -K 8,8,8,5 -W 96 -H 768",
    "long": "-m tanh -n 8 -k 600 -K 600,600,600,560 -W 32 -H 32",
}


class Case:
    """A command's right arrays, to be spoilt and judged."""

    def __init__(self, command, backend="cpu"):
        self.command = command
        self.problem = parse(command).problem
        self.arrays = {name: array.copy() for name, array in right_arrays(command, backend).items()}

    def rows(self, name):
        return self.arrays[name].reshape(-1, self.arrays[name].shape[-1])

    def block(self, name="weight_hh_l0"):
        return next(block for block in blocks(self.problem.network) if block.name == name).of(self.arrays["dw"])

    def leave_last_step_out_of_dw(self):
        """What the last step adds to `dw` is the `dw` of a command that has this step alone."""
        problem, arrays = self.problem, self.arrays
        step = problem.batch.steps - 1
        net, size = problem.network, int(problem.batch.batch_sizes[step])
        before = int(problem.batch.batch_sizes[step - 1])
        x, y, dy = (problem.batch.pack(arrays[name]) for name in ("x", "y", "dy"))
        inputs = {"w": arrays["w"], "x": x[-size:], "dy": dy[-size:], "dhy": arrays["dhy"][:, :size]}
        inputs["hx"] = y[np.newaxis, -size - before :][:, :size]
        if net.mode == "lstm":
            inputs |= {"cx": self._cell_state_before(step, size), "dcy": arrays["dcy"][:, :size]}
        share = pymiopen.run(self._in_fp32(size, 1), "cpu", inputs=inputs).arrays["dw"]
        arrays["dw"][...] = arrays["dw"].astype(np.float32) - share

    def _in_fp32(self, size, steps):
        net = self.problem.network
        return f"rnn -m {net.mode} -n {size} -k {steps} -W {net.input_size} -H {net.hidden_size} -b 1 -i 1 -V 0"

    def _cell_state_before(self, step, size):
        arrays = self.arrays
        x = arrays["x"].reshape(step + 1, self.problem.batch.size, -1)[:step, :size].reshape(step * size, -1)
        inputs = {"w": arrays["w"], "x": x, "hx": arrays["hx"][:, :size], "cx": arrays["cx"][:, :size]}
        return pymiopen.run(self._in_fp32(size, step), "cpu", inputs=inputs).arrays["cy"]

    def assert_mismatch(self, wrong, *phrases):
        record = pymiopen.judge(self.command, self.arrays)
        assert (record.status, record.wrong) == ("mismatch", wrong.split()), record.message
        for phrase in phrases:
            assert phrase in record.message


@lru_cache(maxsize=2)
def right_arrays(command, backend):
    problem = parse(command).problem
    if problem.precision == "tf32":  # the back end would compute in true fp32, which is easier to tell from a fault
        inputs = generate_inputs(problem, 0, {})
        return inputs | outputs_in_tf32(problem, inputs, rounded)
    result = pymiopen.run(f"{command} -i 1", backend)
    assert result.record.status == "ok", result.record.message
    return result.arrays


@pytest.fixture(
    scope="module", params=[*(f"{name}-{shape}" for name in ("", "fp16", "bfp16") for shape in SHAPES), "tf32-small"]
)
def command(request):
    suffix, shape = request.param.split("-")
    if suffix == "tf32":
        return f"rnn_seq {SHAPES[shape]} -I 2 -b 1 --precision tf32"
    return f"rnn_seq{suffix} {SHAPES[shape]} -I 2 -b 1"


@pytest.fixture
def case(command):
    return Case(command)


def zero_a_typical_value(matrix, row):
    column = np.argsort(abs(matrix[row].astype(np.float32)))[matrix.shape[1] // 2]
    matrix[row, column] = 0
    return column


def test_a_typical_element(case):
    in_y = zero_a_typical_value(case.rows("y"), 9)
    in_dx = zero_a_typical_value(case.rows("dx"), 2)
    in_dhx = zero_a_typical_value(case.rows("dhx"), 1)
    in_dw = zero_a_typical_value(case.block(), 5)
    places = f"row 9, unit {in_y}", f"row 2, column {in_dx}", f"sequence 1, unit {in_dhx}", f", column {in_dw}"
    case.assert_mismatch("y dx dhx dw", *places)


def test_a_row(case):
    case.rows("y")[9] = 0
    case.rows("hy")[3] = 0
    case.rows("dx")[2] = case.rows("dx")[1]
    case.block()[5] = 0
    case.assert_mismatch("y hy dx dw", "in row 9;", "in sequence 3;", "in row 2;", "in row 5")


def test_a_column(case):
    case.rows("y")[:, 15] = 0
    case.rows("dx")[:, 7] = 0
    case.block()[:, 3] = 0
    case.assert_mismatch("y dx dw", "unit 15;", "column 7;", "column 3")


def test_a_gate(case):
    units = case.problem.network.hidden_size
    case.block()[:units] = 0
    case.block("bias_ih_l0")[-units:] = 0
    case.assert_mismatch("dw", "dw (weight_hh_l0)", "dw (bias_ih_l0)")


@pytest.mark.parametrize("name", ["weight_hh_l0", "bias_ih_l0"])
def test_a_scaled_block(case, name):
    case.block(name)[...] *= 1.1
    case.arrays["dx"][1] *= 1.1  # one step
    case.arrays["hy"] *= 0.9
    case.assert_mismatch("hy dx dw", f"dw ({name})")


def test_a_missing_step(case):
    case.leave_last_step_out_of_dw()
    case.assert_mismatch("dw")


def test_padding(case):
    case.arrays["y"][-1, -1, 3] = 1e-5
    case.arrays["dx"][-1, -1] = 0.02
    case.assert_mismatch("y dx", "y's padding is not zero", "dx's padding is not zero")


def test_one_unit_and_one_column_of_512_in_bf16():
    case = Case("rnnbfp16 -m lstm -n 8 -k 16 -W 512 -H 512 -b 1")
    case.arrays["y"][:, 511] = 0
    case.block()[:, 100] = 0
    case.assert_mismatch("y dw", "in unit 511;", "in column 100")


def test_the_last_of_1500_steps_is_named():
    case = Case("rnnfp16 -m gru -n 32 -k 1500 -W 128 -H 128 -b 1")
    case.leave_last_step_out_of_dw()
    case.assert_mismatch("dw", "lacks step 1,499")


def test_a_missing_step_is_found_behind_an_error_that_rounding_explains():
    case = Case("rnnbfp16 -m tanh -n 8 -k 1500 -W 32 -H 32 -b 1")
    case.leave_last_step_out_of_dw()
    case.arrays["y"][5, 3] += 0.06
    assert "dw" in pymiopen.judge(case.command, case.arrays).wrong


@pytest.mark.parametrize("lost", [1, 16])
def test_the_last_sequences_of_2048_left_out_of_dw(lost):
    case = Case("rnnbfp16 -m lstm -n 2048 -k 4 -W 16 -H 16 -b 1 -q 1")
    inputs = {name: case.arrays[name].copy() for name in ("x", "w", "hx", "cx", "dy", "dhy", "dcy")}
    for name in "dy", "dhy", "dcy":
        inputs[name][:, -lost:] = 0
    case.arrays["dw"] = pymiopen.run(f"{case.command} -i 1 -V 0", "cpu", inputs=inputs).arrays["dw"]
    case.assert_mismatch("dw", *["lacks sequence 2,047"] * (lost == 1))


def test_the_faint_first_steps_of_a_deep_networks_dx():
    case = Case("rnnbfp16 -m lstm -n 4 -k 20 -W 16 -H 16 -b 1 -l 8")
    case.arrays["dx"][:20] = 0
    case.assert_mismatch("dx", "rows 0 to 19")


@pytest.mark.parametrize("name", ["rnn", "rnnfp16", "rnnbfp16"])
@pytest.mark.parametrize("mode", ["relu", "gru"])
def test_the_lowest_layer_of_a_two_way_stack(name, mode):
    case = Case(f"{name} -m {mode} -n 8 -k 40 -W 32 -H 32 -b 1 -l 3 -r 1")
    case.arrays["dx"][100] = 0
    case.block("bias_hh_l0_reverse")[...] = 0
    case.assert_mismatch("dx dw", "in row 100", "dw (bias_hh_l0_reverse)")


def test_zeros_are_never_ok_even_where_rounding_could_give_them():
    command = "rnnfp16 -m gru -n 4 -k 5 -W 16 -H 16 -i 1"
    faint = {name: pymiopen.run(command, "cpu").arrays[name] * 1e-4 for name in ("dy", "dhy")}
    arrays = pymiopen.run(command, "cpu", inputs=faint).arrays
    assert pymiopen.judge(command, arrays).status == "ok"
    assert pymiopen.judge(command, arrays | {"dx": arrays["dx"] * 0}).status == "unverified"


def test_a_tenth_too_much_in_a_long_fp16_sum():
    case = Case("rnnfp16 -m lstm -n 32 -k 1500 -W 32 -H 32 -b 1")
    case.block()[...] *= 1.1
    case.assert_mismatch("dw", "dw (weight_hh_l0) is off by 1.0e-01")


def test_all_rows_past_a_launch_limit():
    case = Case("rnnfp16 -m lstm -n 700 -k 100 -W 4 -H 4 -b 1 -c 1")
    case.arrays["y"][65_536:] *= 0.5
    case.assert_mismatch("y", "in rows 65,536 and up")
