"""ConvolutionDescriptor on the real MIOpen, against PyTorch in float64."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch

from helpers import assert_close, live_blocks, random
from pymiopen import ClosedError, DeviceArray, Handle, TensorDescriptor, UnsupportedError, load_library
from pymiopen.libraries.miopen_internals import solver_names
from pymiopen.native.conv_switches import switches
from pymiopen.native.convolution import ConvolutionDescriptor

pytestmark = pytest.mark.miopen
X, W, Y = (2, 8, 8, 8), (8, 8, 3, 3), (2, 8, 6, 6)  # the other solver tests' too, so that few kernels are compiled


class Tensor:
    """A logical array on the device. `both` is what a pass takes."""

    def __init__(self, handle, values, channels_last=False):
        self.order = (0, *range(2, values.ndim), 1) if channels_last else tuple(range(values.ndim))
        stored = values.transpose(self.order).copy()
        strides = [stored.strides[self.order.index(axis)] // stored.itemsize for axis in range(values.ndim)]
        self.desc = TensorDescriptor(values.shape, values.dtype, strides)
        self.array = DeviceArray.from_numpy(stored, handle.device)
        self.both = (self.desc, self.array)

    def values(self):
        return self.array.numpy().transpose(np.argsort(self.order))


def blank(handle, shape, channels_last=False):
    return Tensor(handle, np.full(shape, np.nan, np.float32), channels_last)


def by_torch(x, w, transposed=False, **settings):
    """y, and a function from dy to dx and dw."""
    x, w = (torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in (x, w))
    y = getattr(torch.nn.functional, f"conv{'_transpose' if transposed else ''}{x.ndim - 2}d")(x, w, **settings)
    return y.detach().numpy(), lambda dy: [g.numpy() for g in torch.autograd.grad(y, (x, w), torch.tensor(dy))]


@pytest.fixture
def plain(handle):
    """x, w and an empty y, and the right y."""
    x, w = random(0, *X), random(1, *W)
    return Tensor(handle, x), Tensor(handle, w), blank(handle, Y), by_torch(x, w)[0]


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "channels_last", "settings"),
    [
        (X, W, False, {}),
        ((1, 4, 5, 4), (6, 2, 3, 2), True, {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2), "groups": 2}),
        ((1, 4, 2, 3), (4, 3, 2, 3), True, {"transposed": True, "stride": 2, "output_padding": (1, 0), "groups": 2}),
        ((1, 2, 3, 2, 3), (3, 2, 2, 1, 2), True, {"padding": (1, 0, 0)}),
    ],
    ids=["plain", "strided groups", "transposed", "3-D"],
)
def test_each_pass_is_right_with_no_thought_of_find(handle, x_shape, w_shape, channels_last, settings):
    x_values, w_values = random(0, *x_shape), random(1, *w_shape)
    right_y, gradients = by_torch(x_values, w_values, **settings)
    dy_values = random(2, *right_y.shape)
    x, w, dy = (Tensor(handle, values, channels_last) for values in (x_values, w_values, dy_values))
    conv = ConvolutionDescriptor(handle, **settings)
    assert conv.output_shape(x.desc, w.desc) == right_y.shape
    y, dx, dw = (blank(handle, shape, channels_last) for shape in (right_y.shape, x_shape, w_shape))
    conv.forward(*x.both, *w.both, *y.both)
    conv.backward_data(*dy.both, *w.both, *dx.both)
    conv.backward_weights(*dy.both, *x.both, *dw.both)
    assert_close([y.values(), dx.values(), dw.values()], [right_y, *gradients(dy_values)])
    for tensor, values in (x, x_values), (w, w_values), (dy, dy_values):
        assert np.array_equal(tensor.values(), values)  # Find wrote to none of them


def test_int8_gives_exact_int32(handle):
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-128, 128, shape, np.int8) for shape in (X, W))
    y = Tensor(handle, np.zeros(Y, np.int32))
    conv = ConvolutionDescriptor(handle)
    inputs = (*Tensor(handle, x).both, *Tensor(handle, w).both)
    conv.forward(*inputs, *y.both, solver="ConvDirectNaiveConvFwd")
    assert np.array_equal(y.values(), by_torch(x, w)[0])
    with pytest.raises(TypeError, match="y_desc must be int32, not int8"):
        conv.forward(*inputs, *Tensor(handle, np.zeros(Y, np.int8)).both)
    with pytest.raises(TypeError, match="int8 has only a forward pass"):
        conv.find(inputs[0], inputs[2], y.desc, "backward_data")


@pytest.mark.parametrize(("shape", "channels_last"), [((2, 3, 3, 5), False), ((2, 3, 2, 1, 3), True)])
def test_the_bias_in_both_layouts(handle, shape, channels_last):
    """MIOpen's own gradient takes every tensor for channels first."""
    values, b = random(0, *shape), random(1, 3)
    y, db = Tensor(handle, values, channels_last), DeviceArray(3, "float32", handle.device)
    conv = ConvolutionDescriptor(handle, dimensions=len(shape) - 2)
    conv.backward_bias(*y.both, db)
    assert_close(db.numpy(), np.moveaxis(values, 1, 0).reshape(3, -1).sum(axis=1))
    conv.forward_bias(DeviceArray.from_numpy(b, handle.device), *y.both)
    assert_close(np.moveaxis(y.values(), 1, -1), np.moveaxis(values, 1, -1) + b)
    with pytest.raises(ValueError, match="b must have 3 elements"):
        conv.forward_bias(DeviceArray(2, "float32", handle.device), *y.both)


def test_a_bias_is_added_in_parts_where_indices_would_overflow(handle, monkeypatch):
    monkeypatch.setattr("pymiopen.native.conv_bias.INT_MAX", 100)  # two of these images
    values, b = random(0, 5, 3, 3, 5), random(1, 3)
    y, b_array = Tensor(handle, values), DeviceArray.from_numpy(b, handle.device)
    conv = ConvolutionDescriptor(handle)
    conv.forward_bias(b_array, *y.both)
    assert_close(y.values(), values + b[:, None, None])
    with pytest.raises(UnsupportedError, match="too large for MIOpen's bias gradient"):
        conv.backward_bias(*y.both, b_array)


def test_every_listed_solver_is_right_by_name_and_by_id(handle, plain):
    x, w, _, right = plain
    conv = ConvolutionDescriptor(handle)
    descs = x.desc, w.desc, TensorDescriptor(Y)
    solutions = conv.solutions(*descs)
    assert {"ConvDirectNaiveConvFwd", "GemmFwdRest", "ConvOclDirectFwd"} <= {solution.name for solution in solutions}
    assert [solution.name for solution in solutions if solution.is_naive] == ["ConvDirectNaiveConvFwd"]
    assert set(conv.find(*descs)) <= set(solutions)
    for solver in 0, *solutions, *(solution.name for solution in solutions), solutions[0].id:
        y = blank(handle, Y)
        conv.forward(*x.both, *w.both, *y.both, solver=solver)
        assert_close(y.values(), right)


@pytest.mark.parametrize(
    ("solver", "fault"),
    [
        ("ConvOclDirectFwd1x1", "does not apply"),  # MIOpen would run these two, since they need no workspace
        (86, "does not apply"),
        ("GemmFwd1x1_0_2", "does not apply"),
        ("Nonsense", "no convolution solver"),
        (99999, "no convolution solver"),
    ],
)
def test_a_solver_that_cannot_run_is_refused_with_those_that_can(handle, plain, solver, fault):
    x, w, y, _ = plain
    with pytest.raises(UnsupportedError, match=rf"{fault}.* has: .*ConvDirectNaiveConvFwd \(85\)"):
        ConvolutionDescriptor(handle).forward(*x.both, *w.both, *y.both, solver=solver)
    assert np.isnan(y.values()).all()


@pytest.mark.rig
def test_naming_a_solver_does_not_change_what_find_chose(plain):
    """MIOpen runs an algorithm with the solver that it prepared last. These two round differently."""
    x, w, y, _ = plain
    conv = ConvolutionDescriptor(Handle())
    chosen, *_ = conv.find(x.desc, w.desc, y.desc)
    results = {}
    for solver in "ConvOclDirectFwd", None, chosen:
        conv.forward(*x.both, *w.both, *y.both, solver=solver)
        results[solver] = y.values()
    assert np.array_equal(results[None], results[chosen])
    assert not np.array_equal(results[None], results["ConvOclDirectFwd"])


def test_the_workspace_must_be_large_enough(handle, plain):
    x, w, y, right = plain
    conv = ConvolutionDescriptor(handle)
    (gemm,) = (solution for solution in conv.solutions(x.desc, w.desc, y.desc) if solution.name == "GemmFwdRest")
    exact, short = (DeviceArray(gemm.workspace_size - less, "uint8", handle.device) for less in (0, 1))
    with pytest.raises(ValueError, match=f"at least {gemm.workspace_size} bytes"):
        conv.forward(*x.both, *w.both, *y.both, solver=gemm, workspace=short)
    conv.forward(*x.both, *w.both, *y.both, solver=gemm, workspace=exact)
    assert_close(y.values(), right)


def test_tensors_that_do_not_fit_never_reach_miopen(handle, plain):
    x, w, y, _ = plain
    conv = ConvolutionDescriptor(handle)
    with_gaps = TensorDescriptor(X, strides=(1024, 128, 16, 2))
    for arguments, error, message in [
        (
            (*x.both, *w.both, *blank(handle, (2, 8, 4, 9)).both),
            ValueError,
            r"y_desc must have the shape \(2, 8, 6, 6\)",
        ),
        ((*blank(handle, X, True).both, *w.both, *y.both), ValueError, "all channels first or all channels last"),
        ((with_gaps, x.array, *w.both, *y.both), ValueError, "must be packed"),
        ((*x.both, *blank(handle, (8, 4, 3, 3)).both, *y.both), ValueError, "takes 4 channels, but x_desc has 8"),
        ((*x.both, *blank(handle, (8, 8, 9, 3)).both, *y.both), ValueError, "the filter spans 9x3"),
        ((*blank(handle, (2, 8, 64)).both, *w.both, *y.both), ValueError, "2-D convolution cannot take x_desc"),
        ((*x.both, TensorDescriptor(W, "float16"), w.array, *y.both), TypeError, "w_desc must be float32"),
        ((*x.both, *w.both, y.desc, w.array.view((8,))), ValueError, "y must have 576 elements"),
        ((x.array, x.desc, *w.both, *y.both), TypeError, "x_desc must be a TensorDescriptor"),
    ]:
        with pytest.raises(error, match=message):
            conv.forward(*arguments, solver=0)
    assert np.isnan(y.values()).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"stride": 0}, "stride must be at least 1"),
        ({"padding": (1, 1), "stride": (1, 1, 1)}, "padding must be one number or 3"),
        ({"output_padding": 1, "stride": 2}, "needs transposed=True"),
        ({"output_padding": 1, "transposed": True}, "must be less than stride"),
        ({"dimensions": 1}, "dimensions must be between 2 and 3"),
    ],
)
def test_bad_settings(handle, settings, message):
    with pytest.raises(ValueError, match=message):
        ConvolutionDescriptor(handle, **settings)


def test_tensors_past_2_to_the_31_elements_are_described_rightly(handle):
    x_desc, w_desc = TensorDescriptor((2, 3, 40000, 40000)), TensorDescriptor((2, 3, 1, 1))
    conv = ConvolutionDescriptor(handle)
    y_desc = TensorDescriptor(conv.output_shape(x_desc, w_desc))
    assert y_desc.shape == (2, 2, 40000, 40000)
    assert "ConvDirectNaiveConvFwd" in [solution.name for solution in conv.solutions(x_desc, w_desc, y_desc)]


@pytest.mark.rig
def test_it_outlives_its_handle_and_leaves_nothing_behind(plain):
    x, w, y, right = plain
    before = live_blocks()
    with Handle() as handle:
        conv = ConvolutionDescriptor(handle)
    conv.forward(*x.both, *w.both, *y.both)
    conv.forward(*x.both, *w.both, *y.both, solver="GemmFwdRest")
    assert_close(y.values(), right)
    conv.close()
    assert live_blocks() == before
    with pytest.raises(ClosedError, match="ConvolutionDescriptor"):
        conv.forward(*x.both, *w.both, *y.both)


def test_each_solvers_own_switch_is_one_that_the_library_reads():
    in_library = set(re.findall(rb"MIOPEN_DEBUG_\w+", Path(load_library().path).read_bytes()))
    # These families have no switch of their own, or need Composable Kernel or MLIR, which a build may lack.
    elsewhere = re.compile(r"Gemm|fft|ConvWinoRage|ConvMlir|ConvHipImplicitGemm(3D)?(Group)?(Fwd|Bwd|Wrw)Xdlops")
    names = [name for name in solver_names().values() if not elsewhere.match(name)]
    assert len(names) > 60
    for name in names:
        (switch,) = switches(name, algorithm="")
        assert switch.encode() in in_library, name
