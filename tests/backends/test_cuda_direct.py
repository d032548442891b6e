"""The cuda back end's passes in a framework's memory, against torch.nn in float64.

The rig compiles each kernel slowly, so most tests share a cell, type, hidden size and batch size.
"""

import math
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import sympy
import torch
from torch.nn.utils.rnn import PackedSequence

from cuda_helpers import H100, force_exchange
from helpers import assert_close, distance, random, torch_module
from pymiopen import DeviceArray, UnsupportedError
from pymiopen.backends import open_backend
from pymiopen.backends.base import Call
from pymiopen.backends.cuda import wavefront
from pymiopen.backends.cuda.choice import choose
from pymiopen.backends.cuda.cost import break_even_steps
from pymiopen.backends.cuda.tiling import EXCHANGES, Sweep
from pymiopen.backends.direct import HostThreads, Sequences
from pymiopen.backends.rnn import rnn_implementation
from pymiopen.libraries import cuda_driver
from pymiopen.ops.base import Pass
from pymiopen.ops.rnn.problem import Batch, Network, Problem

pytestmark = pytest.mark.cuda

TOLERANCES = {"float32": 2e-6, "float16": 2e-3, "bfloat16": 2e-2}
GARBAGE = 0xFF  # a NaN in every type, and in a mailbox the flag that the first packets carry
OUTPUTS = ("y", "hy", "cy")
BACKWARD_ARRAYS = ("x", "dy", "dhy", "dcy", "dx", "dhx", "dcx")

LSTM = Network("lstm", 5, 12, num_layers=2, bidirectional=True)
SIZE = 3  # of LSTM's batches


def full(size, steps, batch_first=False):
    return Sequences(size, steps, size * steps, batch_first)


def packed(*batch_sizes):
    return Sequences(batch_sizes[0], len(batch_sizes), sum(batch_sizes), False, np.array(batch_sizes, np.int64))


def implementation():
    return rnn_implementation(open_backend("cuda"))


def direct_rnn(net):
    return implementation().direct(net, HostThreads(lambda: 1))


def torch_layer(net):
    options = {"num_layers": net.num_layers, "bias": net.bias, "bidirectional": net.bidirectional}
    return torch_module(net.mode, net.input_size, net.hidden_size, dtype=torch.float64, **options)


class Step:
    """The memory of one forward and backward pass. The arrays have PyTorch's names, and a gradient's starts with d.

    `absent` names arrays to leave out. With `shifted`, each array starts one element into its allocation.
    """

    def __init__(self, net, sequences, absent=(), shifted=False, rnn=None):
        self.net = net
        self.sequences = sequences
        self.rnn = rnn or direct_rnn(net)
        self.device = implementation().device
        self.layer = torch_layer(net)
        parameter_shapes = {name: tuple(value.shape) for name, value in self.layer.named_parameters()}
        self.parameters = list(parameter_shapes)

        state = net.num_layers * net.directions, sequences.size, net.hidden_size
        shapes = {"x": (sequences.rows, net.input_size), "y": (sequences.rows, net.output_size)}
        shapes |= dict.fromkeys(("hx", "hy", "cx", "cy") if net.mode == "lstm" else ("hx", "hy"), state)
        shapes |= parameter_shapes
        shapes |= {f"d{name}": shape for name, shape in shapes.items()}
        self.arrays = {name: self.allocate(shape, shifted) for name, shape in shapes.items() if name not in absent}
        inputs = "x", "hx", "cx", "dy", "dhy", "dcy", *self.parameters
        self.inputs = [name for name in self.arrays if name in inputs]

        self.reserve = DeviceArray(self.rnn.reserve_bytes(sequences.rows, sequences.size), np.uint8, self.device)
        self.workspaces = [
            DeviceArray(self.rnn.workspace_bytes(sequences, True, backward), np.uint8, self.device)
            for backward in (False, True)
        ]
        self.seed = DeviceArray(1, np.uint64, self.device) if net.dropout else None
        self.draw(0)

    def allocate(self, shape, shifted):
        if not shifted:
            return DeviceArray(shape, self.net.dtype, self.device)
        whole = DeviceArray(math.prod(shape) + 1, self.net.dtype, self.device)
        return whole.view(shape, None, self.net.numpy_dtype.itemsize)

    def draw(self, seed):
        """New inputs and a new dropout seed, and garbage everywhere else."""
        for array in *self.arrays.values(), *self.workspaces, self.reserve:
            self.device.fill(array.pointer, GARBAGE, array.nbytes)
        for index, name in enumerate(self.inputs):
            shape = self.arrays[name].shape
            scale = shape[-1] ** -0.5 if name in self.parameters else 1  # so that wide inputs do not saturate the gates
            values = scale * random([seed, index], *shape)
            self.arrays[name].write(values.astype(self.net.numpy_dtype))
        if self.seed:
            self.seed.write(np.array([seed], np.uint64))
        self.device.synchronize()

    def addresses(self, names):
        return [self.arrays[name].pointer if name in self.arrays else 0 for name in names]

    def forward(self, stream=0, training=True):
        arrays = self.addresses(("x", "hx", "cx", *OUTPUTS))
        reserve = self.reserve.pointer if training else 0
        seed = self.seed.pointer if self.seed else 0
        parameters = self.addresses(self.parameters)
        self.rnn.forward(self.sequences, arrays, parameters, self.workspaces[0].pointer, reserve, seed, stream)

    def backward(self, stream=0):
        arrays = self.addresses(BACKWARD_ARRAYS)
        parameters = self.addresses(self.parameters)
        gradients = self.addresses(f"d{name}" for name in self.parameters)
        seed = self.seed.pointer if self.seed else 0
        workspace = self.workspaces[1].pointer
        self.rnn.backward(self.sequences, arrays, parameters, gradients, workspace, self.reserve.pointer, seed, stream)

    def train(self, stream=0):
        self.forward(stream)
        self.backward(stream)

    def results(self, stream=0):
        return {name: array.numpy(stream) for name, array in self.arrays.items() if name not in self.inputs}

    def bits(self, stream=0):
        return {name: values.tobytes() for name, values in self.results(stream).items()}

    def tensor(self, name):
        """An input in float64. One that is absent is a state or a gradient, and is zero."""
        if name in self.arrays:
            return torch.from_numpy(self.arrays[name].numpy().astype(np.float64))
        return torch.zeros(self.arrays["y" if name == "dy" else "hy"].shape, dtype=torch.float64)

    def run_in_torch(self, layer, x, states):
        """x and y are rows, in the order in which they lie."""
        size, steps, rows, batch_first, batch_sizes = self.sequences
        is_lstm = self.net.mode == "lstm"
        initial = tuple(states) if is_lstm else states[0]
        if batch_sizes is not None:
            y, final = layer(PackedSequence(x, torch.from_numpy(batch_sizes)), initial)
            y = y.data
        else:
            layer.batch_first = batch_first
            y, final = layer(x.view(size, steps, -1) if batch_first else x.view(steps, size, -1), initial)
        return [y.reshape(rows, -1), *(final if is_lstm else [final])]

    def expected(self):
        self.layer.load_state_dict({name: self.tensor(name) for name in self.parameters})
        names = ("x", "hx", "cx") if self.net.mode == "lstm" else ("x", "hx")
        leaves = {name: self.tensor(name).requires_grad_() for name in names}
        x, *states = leaves.values()
        outputs = dict(zip(OUTPUTS, self.run_in_torch(self.layer, x, states), strict=False))
        leaves |= dict(self.layer.named_parameters())
        loss = sum((value * self.tensor(f"d{name}")).sum() for name, value in outputs.items())
        gradients = torch.autograd.grad(loss, list(leaves.values()))
        results = outputs | {f"d{name}": gradient for name, gradient in zip(leaves, gradients, strict=True)}
        return {name: value.detach().numpy() for name, value in results.items()}

    def check(self, names=None, stream=0):
        results, expected = self.results(stream), self.expected()
        for name in names or results:
            assert distance(results[name], expected[name]) <= TOLERANCES[self.net.dtype], name


def check_training(net, sequences, **options):
    step = Step(net, sequences, **options)
    step.train()
    step.check()


@contextmanager
def driver_calls():
    """The names of the driver's functions that pymiopen calls meanwhile."""
    names = []

    def note(frame, event, _):
        if event == "call" and frame.f_code is cuda_driver.call.__code__:
            names.append(frame.f_locals["function"])

    sys.setprofile(note)
    try:
        yield names
    finally:
        sys.setprofile(None)


@pytest.mark.parametrize(
    "sequences",
    [full(SIZE, 4), full(SIZE, 4, batch_first=True), full(SIZE, 1), packed(3, 3, 2, 1, 1), packed(3, 3)],
    ids=["time first", "batch first", "one step", "packed", "packed and full"],
)
@pytest.mark.parametrize("absent", [(), ("hx", "cx")], ids=["states", "no states"])
def test_every_layout(sequences, absent):
    check_training(LSTM, sequences, absent=absent)
    inference = Step(LSTM, sequences, absent)
    inference.forward(training=False)
    inference.check(OUTPUTS)


@pytest.mark.parametrize(
    ("exchange", "net"),
    [
        ("block", Network("relu", 3, 7, bias=False)),
        ("cluster", Network("tanh", 9, 34, num_layers=2, dtype="bfloat16")),
        ("grid", Network("gru", 9, 35, num_layers=2, bidirectional=True, dtype="float16")),
        ("stream", Network("lstm", 4, 18, num_layers=3, bias=False)),
        ("bulk", Network("gru", 9, 70, num_layers=2, bidirectional=True, dtype="float16")),
        ("bulk", Network("lstm", 4, 36)),
    ],
)
def test_every_exchange_cell_and_type(monkeypatch, exchange, net):
    force_exchange(monkeypatch, exchange)
    rnn = direct_rnn(net)
    assert rnn.is_fastest(full(20, 1), False)
    check_training(net, packed(20, 19, 7, 7, 2), rnn=rnn, shifted=True)
    check_training(net, full(20, 2), rnn=rnn)


@pytest.mark.parametrize("input_size", [5, 301], ids=["small products", "cuBLAS"])
def test_arrays_need_only_their_elements_alignment(input_size):
    check_training(replace(LSTM, input_size=input_size), full(SIZE, 3), shifted=True)


def test_cublas_adds_both_directions_into_dx():
    check_training(replace(LSTM, input_size=2000, num_layers=1), full(SIZE, 4), shifted=True)


def test_more_layers_than_one_launch_takes():
    check_training(replace(LSTM, num_layers=10), full(SIZE, 2))


def test_more_steps_than_one_launch_brings_the_tables_for():
    check_training(replace(LSTM, num_layers=1), packed(*[3] * 5, *[2] * 990, *[1] * 9))


@pytest.mark.parametrize("absent", [("dy",), ("dhy", "dcy"), ("dy", "dhy")], ids=" ".join)
def test_an_absent_gradient_of_an_output_is_zero(absent):
    check_training(LSTM, packed(3, 2, 2), absent=absent)


# Each backward pass starts with one launch. A layer takes one, and a product takes one for each direction.
@pytest.mark.parametrize(
    ("wanted", "launches"),
    [
        ((), 0),
        (("dweight_hh_l1_reverse",), 3),
        (("dbias_ih_l1", "dbias_hh_l1_reverse"), 3),
        (("dcx",), 5),
        (("dweight_ih_l0", "dbias_hh_l0"), 7),
        (("dx",), 7),
    ],
)
def test_only_the_gradients_asked_for_are_computed(wanted, launches):
    gradients = {"dx", "dhx", "dcx", *(f"d{name}" for name, _ in torch_layer(LSTM).named_parameters())}
    step = Step(LSTM, full(SIZE, 3), absent=gradients - set(wanted))
    step.train()
    step.check()
    with driver_calls() as calls:
        step.backward()
    assert calls.count("cuLaunchKernelEx") == launches


@pytest.mark.parametrize("wanted", [None, ("dweight_ih_l3",), ("dbias_hh_l1", "dweight_hh_l9"), ("dhx",)])
def test_a_wavefront_stops_at_the_lowest_layer_that_needs_a_gradient(wanted):
    net = Network("gru", 5, 12, num_layers=10)
    gradients = {"dx", "dhx", *(f"d{name}" for name, _ in torch_layer(net).named_parameters())}
    check_training(net, packed(3, 3, 2, 1), absent=gradients - set(wanted or gradients))


def test_one_network_takes_a_wavefront_and_sequences_too_long_for_it(monkeypatch):
    monkeypatch.setattr(wavefront, "MOST_BRIDGE_BYTES", 20_000)
    net = Network("gru", 5, 12, num_layers=3)
    rnn = direct_rnn(net)
    for steps in 2, 20, 90, 3:
        check_training(net, full(SIZE, steps), rnn=rnn)


def test_backward_only_reads_the_reserve_and_needs_no_outputs():
    step = Step(LSTM, packed(3, 2, 2))
    step.forward()
    reserve = step.reserve.numpy().tobytes()
    for array in step.workspaces[0], *map(step.arrays.get, OUTPUTS):
        step.device.fill(array.pointer, GARBAGE, array.nbytes)
    step.backward()
    first = step.bits()
    step.backward()
    assert step.bits() == first
    assert step.reserve.numpy().tobytes() == reserve
    step.check([name for name in first if name not in OUTPUTS])


def test_dropout_masks_both_passes_alike():
    """The mask is read from the upper layer's weight gradient, and torch.nn then runs the layers one by one."""
    net = replace(LSTM, dropout=0.25)
    step = Step(net, full(SIZE, 1), absent=("hx", "cx", "dhy", "dcy"))
    dy = step.arrays["dy"].numpy()
    kept = []
    for row in range(SIZE):
        step.arrays["dy"].write(dy * (np.arange(SIZE) == row)[:, None])
        step.train()
        kept.append(step.results()["dweight_ih_l1"].any(axis=0))
    assert 0.55 < np.mean(kept) < 0.95
    assert (step.rnn.dropout_mask(step.sequences, 0, step.seed.pointer, 0) == kept).all()
    step.arrays["dy"].write(dy)
    step.train()

    lower = torch_layer(replace(net, num_layers=1))
    upper = torch_layer(replace(net, num_layers=1, input_size=net.output_size))
    lower.load_state_dict({name: step.tensor(name) for name in lower.state_dict()})
    upper.load_state_dict({name: step.tensor(name.replace("l0", "l1")) for name in upper.state_dict()})
    x = step.tensor("x").requires_grad_()
    y = upper(lower(x[None])[0] * torch.from_numpy(np.array(kept)).double() * net.dropout_scale)[0][0]
    y.backward(step.tensor("dy"))
    results = step.results()
    expected = y.detach(), x.grad, lower.weight_ih_l0.grad, upper.weight_ih_l0.grad
    got = [results[name] for name in ("y", "dx", "dweight_ih_l0", "dweight_ih_l1")]
    assert_close(got, [value.numpy() for value in expected], TOLERANCES["float32"])


@pytest.mark.parametrize("sequences", [full(SIZE, 3), packed(3, 3, 1)], ids=["full", "packed"])
def test_a_captured_step_replays_with_new_data_parameters_and_seed(sequences):
    step = Step(replace(LSTM, input_size=301, dropout=0.5), sequences, absent=("dy",))
    device = step.device
    with device.create_stream() as stream:
        step.train(stream.pointer)
        device.synchronize(stream.pointer)
        # In this mode the collector may free other tests' arrays meanwhile.
        mode = cuda_driver.driver().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        device.call("cuStreamBeginCapture", stream.pointer, mode)
        step.train(stream.pointer)
        graph = device.call("cuStreamEndCapture", stream.pointer)
        executable = device.call("cuGraphInstantiate", graph, 0)
        for seed in 1, 2:
            step.draw(seed)
            step.train(stream.pointer)
            expected = step.bits(stream.pointer)
            step.draw(seed)
            device.call("cuGraphLaunch", executable, stream.pointer)
            assert step.bits(stream.pointer) == expected
        step.seed.write(np.array([3], np.uint64))
        device.call("cuGraphLaunch", executable, stream.pointer)
        assert step.bits(stream.pointer)["y"] != expected["y"]
        device.call("cuGraphExecDestroy", executable)
        device.call("cuGraphDestroy", graph)


def test_new_lengths_only_launch_kernels():
    rnn = direct_rnn(LSTM)
    Step(LSTM, packed(3, 1), rnn=rnn).train()
    for sequences in full(SIZE, 1), full(SIZE, 9, batch_first=True), packed(3, 2, 2, 2, 1):
        step = Step(LSTM, sequences, rnn=rnn)
        with driver_calls() as calls:
            rnn.is_fastest(sequences, True)
            step.train()
        collectors = {"cuCtxPushCurrent", "cuMemFree", "cuCtxPopCurrent"}  # of earlier steps' arrays
        assert set(calls) - collectors == {"cuLaunchKernelEx"}


def test_threads_share_one_network_and_get_the_primary_context():
    rnn = direct_rnn(LSTM)
    steps = [Step(LSTM, packed(3, *[2] * count), rnn=rnn) for count in range(1, 5)]
    device = steps[0].device
    primary = int(cuda_driver.call("cuCtxGetCurrent"))

    def work(step):
        with device.create_stream() as stream:
            for _ in range(3):
                cuda_driver.call("cuCtxSetCurrent", 0)
                step.train(stream.pointer)
                assert int(cuda_driver.call("cuCtxGetCurrent")) == primary
            device.synchronize(stream.pointer)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, steps))
    for step in steps:
        step.check()


def test_the_reserves_size_takes_symbols():
    rnn = direct_rnn(LSTM)
    rows, size = sympy.symbols("rows size")
    formula = rnn.reserve_bytes(rows, size)
    assert formula.is_polynomial()
    assert formula.subs({rows: 70, size: 7}) == rnn.reserve_bytes(70, 7)


def test_what_has_no_tiling_cannot_run(monkeypatch):
    too_wide = direct_rnn(Network("lstm", 4, 16384))
    assert not too_wide.can_run(full(2, 9), False)
    assert not too_wide.is_fastest(full(2, 9), False)
    with pytest.raises(UnsupportedError, match="the layer is too large for the chip"):
        too_wide.workspace_bytes(full(2, 9), False, False)
    assert direct_rnn(LSTM).can_run(full(SIZE, 9), True)
    assert direct_rnn(LSTM).is_fastest(full(SIZE, 9), True)
    assert not direct_rnn(LSTM).can_run(full(SIZE, 2**30), True)
    monkeypatch.setenv("PYMIOPEN_CUDA_EXCHANGE", "block")
    assert not direct_rnn(Network("lstm", 4, 512)).can_run(full(2, 9), False)


def test_one_step_is_not_left_to_the_frameworks_cudnn():
    assert direct_rnn(Network("lstm", 4, 256)).is_fastest(full(1, 1), False)


class TestTf32:
    WIDE_INPUT = replace(LSTM, input_size=512, num_layers=1)  # so that cuBLAS does the first product
    STEPS = 32

    def test_a_direct_pass_rounds_only_if_allowed(self):
        errors = {}
        for precision in "ieee", "tf32":
            step = Step(replace(self.WIDE_INPUT, precision=precision), full(SIZE, self.STEPS))
            step.forward(training=False)
            errors[precision] = distance(step.results()["y"], step.expected()["y"])
        assert errors["ieee"] < TOLERANCES["float32"] < 1e-5 < errors["tf32"] < 2e-3

    def test_a_plan_rounds_only_if_allowed(self):
        outputs = []
        for precision in "ieee", "tf32":
            net = replace(self.WIDE_INPUT, precision=precision)
            problem = Problem(net, Batch.uniform(SIZE, self.STEPS), inference=True)
            rnn = implementation()
            plan = rnn.plan(problem)
            assert plan.engine.startswith("own kernels")
            tensors = {name: rnn.load(problem, name, random(0, *problem.shapes[name]) / 7) for name in ("x", "w")}
            tensors |= {name: DeviceArray(problem.shapes[name], net.dtype, rnn.device) for name in OUTPUTS}
            plan.run(Pass.FORWARD, Call(tensors, DeviceArray(plan.workspace_bytes, np.uint8, rnn.device)))
            outputs.append(tensors["y"].numpy())
        assert 1e-5 < distance(*outputs) < 2e-3

    @pytest.mark.parametrize("training", [False, True])
    @pytest.mark.parametrize("size", [16, 640])
    def test_our_kernels_keep_small_and_wide_batches(self, size, training):
        sweeps = [Sweep("lstm", "float32", 768, 1, backward, tf32=True) for backward in {False, training}]
        tilings = [choose(sweep, size, H100, EXCHANGES) for sweep in sweeps]
        assert break_even_steps(tilings, size, H100) < 10
