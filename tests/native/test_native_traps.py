"""MIOpen's traps, listed in docs/miopen.md.

Each test checks what the wrappers owe their user. Under `if has_traps` it also goes round them, to show that the trap
is real on the release where it was seen.
"""

import ctypes

import numpy as np
import pytest

import pymiopen
from helpers import assert_close, cli, distance, random
from oracle import oracle
from pymiopen import (
    DeviceArray,
    DropoutDescriptor,
    Layout,
    RNNDescriptor,
    SeqTensorDescriptor,
    SequencePasses,
    StepPasses,
    TensorDescriptor,
    _capi,
)

pytestmark = pytest.mark.miopen


@pytest.fixture
def library():
    return pymiopen.load_library()


@pytest.fixture
def has_traps(library):
    return library.version == (3, 4, 0)


class Case:
    """Passes, with an array for each name. Outputs start as stale data."""

    def __init__(self, handle, mode, lengths=None, sizes=(4,) * 5, layers=1, **settings):
        self.rnn = RNNDescriptor(mode, 6, 8, layers, **settings)
        if lengths is None:
            self.passes = StepPasses(handle, self.rnn, [TensorDescriptor((size, 6)) for size in sizes])
        else:
            self.passes = SequencePasses(handle, self.rnn, SeqTensorDescriptor(lengths, 6, Layout.PADDED, 5))
        self.host = {n: random(i, *shape) / 3 for i, (n, shape) in enumerate(self.passes.problem.shapes.items())}
        self.arrays = {name: DeviceArray.from_numpy(value, handle.device) for name, value in self.host.items()}
        self.arrays["reserve"] = self.passes.new_reserve()

    def call(self, function, names, **more):
        getattr(self.passes, function)(**{name: self.arrays[name] for name in names.split()}, **more)

    def call_unguarded(self, function, names):
        """The library's own call, without the wrapper's checks and repairs. "-" is a null pointer."""
        *arrays, reserve = (0 if name == "-" else self.arrays[name].pointer for name in names.split())
        calls, workspace = self.passes._calls, self.passes._workspace  # noqa: SLF001 (no public way skips the repairs)
        training = [bool(reserve)] if function == "forward" else []
        getattr(calls, f"_bind_{function}")(*training, *arrays, workspace, reserve)()

    def __getitem__(self, name):
        return (
            self.arrays[name].numpy().reshape((5, 4, -1) if name in ("x", "y", "dx", "dy") else self.arrays[name].shape)
        )


def test_set_does_not_transpose(handle, library, has_traps):
    case, matrix = Case(handle, "gru"), random(9, 8, 6)
    rnn, w, value = case.rnn, case.arrays["w"], DeviceArray.from_numpy(matrix, handle.device)
    rnn.set_layer_param(handle, w, 0, 1, value)
    np.testing.assert_array_equal(rnn.get_layer_param(handle, w, 0, 1).numpy(), matrix)
    with pytest.raises(ValueError, match=r"shape \(8, 6\)"):
        rnn.set_layer_param(handle, w, 0, 1, value.view((6, 8)))
    if has_traps:
        x_desc, w_desc, desc = TensorDescriptor((1, 6)), rnn.params_descriptor(handle), TensorDescriptor((8, 6))
        library.miopenSetRNNLayerParam(
            handle.pointer, rnn.pointer, 0, x_desc.pointer, w_desc.pointer, w.pointer, 1, desc.pointer, value.pointer
        )
        np.testing.assert_array_equal(rnn.get_layer_param(handle, w, 0, 1).numpy().ravel(), matrix.T.ravel())


@pytest.mark.parametrize("mode", ["tanh", "lstm", "gru"])
def test_no_hx_means_zeros(handle, has_traps, mode):
    case = Case(handle, mode)
    expected = oracle(case.rnn.network, case["w"], case["x"], case["dy"])[0][0]
    for names in "x w y", "x w y reserve":
        case.call("forward", names)
        assert_close(case["y"], expected)
    if has_traps:
        case.call_unguarded("forward", "x w y - - - - -")
        assert distance(case["y"], expected) > 0.01


def test_backward_passes_refuse_to_run_on_used_up_memory(handle, has_traps):
    case, data, weights = Case(handle, "gru"), "y dy w dx reserve hx", "x y dw reserve hx"
    with pytest.raises(ValueError, match="needs a training forward"):
        case.call("backward_data", data)
    case.call("forward", "x w y hx reserve")
    with pytest.raises(ValueError, match="must directly follow"):
        case.call("backward_weights", weights)
    case.call("backward_data", data)
    case.call("backward_weights", weights)
    gradients = oracle(case.rnn.network, case["w"], case["x"], case["dy"], case["hx"])[1]
    assert_close([case["dx"], case["dw"]], [gradients[0], gradients[3]])  # dw is overwritten, not added to
    with pytest.raises(ValueError, match="must directly follow"):
        case.call("backward_weights", weights)
    with pytest.raises(ValueError, match="needs a training forward"):
        case.call("backward_data", data)
    if has_traps:
        case.call_unguarded("backward_weights", "x y dw hx reserve")
        case.call_unguarded("backward_data", "y dy w dx hx - - - - - reserve")
        assert min(distance(case["dx"], gradients[0]), distance(case["dw"], gradients[3])) > 0.01


@pytest.mark.parametrize("lengths", [None, [3, 5, 1, 3]])
def test_backward_passes_need_the_arrays_of_the_forward_pass(handle, lengths):
    case = Case(handle, "lstm", lengths)
    case.call("forward", "x w y hx cx reserve")
    for function, names, shared in [
        ("backward_data", "y dy w dx reserve hx cx", "y w hx cx"),
        ("backward_weights", "x y dw reserve hx", "x y hx"),
    ]:
        copies = {name: DeviceArray.from_numpy(case.arrays[name].numpy(), handle.device) for name in shared.split()}
        for name in copies:
            others = " ".join(other for other in names.split() if other != name)
            with pytest.raises(ValueError, match=f"{name} differs from"):
                case.call(function, others, **{name: case.arrays[f"d{name}"]})
            if name in ("hx", "cx"):
                with pytest.raises(ValueError, match=f"{name} is missing"):
                    case.call(function, others)
        # A refusal uses nothing up, and copies serve as well as the arrays themselves.
        case.call(function, " ".join(name for name in names.split() if name not in copies), **copies)
    arrays = [case[name] for name in ("w", "x", "dy", "hx", "cx")]
    gradients = oracle(case.rnn.network, *arrays, lengths=lengths)[1]
    assert_close([case["dx"], case["dw"]], [gradients[0], gradients[3]])


def test_backward_passes_take_only_zeros_for_a_state_that_the_forward_pass_lacked(handle):
    case = Case(handle, "lstm")
    zeros = DeviceArray.zeros(case["hx"].shape, "float32", handle.device)
    case.call("forward", "x w y reserve", cx=zeros)
    with pytest.raises(ValueError, match="hx must be None or zeros"):
        case.call("backward_data", "y dy w dx reserve hx")
    case.call("backward_data", "y dy w dx reserve", hx=zeros)
    with pytest.raises(ValueError, match="hx must be None or zeros"):
        case.call("backward_weights", "x y dw reserve hx")
    case.call("backward_weights", "x y dw reserve")
    assert_close(case["dw"], oracle(case.rnn.network, case["w"], case["x"], case["dy"])[1][3])


def test_a_state_that_was_closed_after_the_forward_pass_is_still_needed(handle):
    case = Case(handle, "gru")
    with DeviceArray.from_numpy(case["hx"], handle.device) as hx:
        case.call("forward", "x w y reserve", hx=hx)
    with pytest.raises(ValueError, match="hx is missing"):
        case.call("backward_data", "y dy w dx reserve")
    case.call("backward_data", "y dy w dx reserve hx")


def test_another_pass_between_the_backward_passes_is_noticed(handle):
    case = Case(handle, "lstm")
    case.call("forward", "x w y reserve")
    case.call("backward_data", "y dy w dx reserve")
    case.call("forward", "x w y")
    with pytest.raises(ValueError, match="must directly follow"):
        case.call("backward_weights", "x y dw reserve")


@pytest.mark.parametrize(("layer", "index"), [(9, 99), (1, 0), (0, 6), (-1, 0), (0, -1)])
def test_layers_and_ids_are_range_checked(handle, layer, index):
    case = Case(handle, "gru")
    rnn, w = case.rnn, case.arrays["w"]
    for kind in "param", "bias":
        for function, arguments in {
            f"layer_{kind}_offset": (layer, index),
            f"layer_{kind}_size": (handle, layer, index),
            f"get_layer_{kind}": (handle, w, layer, index),
            f"set_layer_{kind}": (handle, w, layer, index, w),
        }.items():
            with pytest.raises(IndexError, match="out of range"):
                getattr(rnn, function)(*arguments)


def test_weights_that_do_not_exist_are_refused(handle, library, has_traps):
    rnn = RNNDescriptor("gru", 8, 8, bias=False, skip_input=True)
    for call in (lambda: rnn.layer_bias_offset(0, 0)), (lambda: rnn.layer_bias_size(handle, 0, 0)):
        with pytest.raises(ValueError, match="no biases"):
            call()
    with pytest.raises(ValueError, match="no input matrices"):
        rnn.layer_param_offset(0, 2)
    if has_traps:
        desc = TensorDescriptor((1, 8))
        assert library.size("miopenGetRNNLayerBiasSize", handle.pointer, rnn.pointer, 0, 0) == 32
        assert (
            library.size("miopenGetRNNLayerParamOffset", rnn.pointer, 9, desc.pointer, 99, desc.pointer)
            > rnn.network.weight_count
        )


@pytest.mark.parametrize(("hidden", "layers", "name"), [(0, 1, "hidden_size"), (8, 0, "num_layers")])
def test_empty_networks_are_refused(hidden, layers, name):
    with pytest.raises(ValueError, match=f"{name} must be at least 1"):
        RNNDescriptor("lstm", 6, hidden, layers)


def test_sequence_inference_gets_the_training_reserve(handle, library, has_traps):
    case = Case(handle, "gru", [3, 5, 1, 3])
    case.call("forward", "x w y")
    assert_close(case["y"], oracle(case.rnn.network, case["w"], case["x"], case["dy"], lengths=[3, 5, 1, 3])[0][0])
    if has_traps:
        x_desc = SeqTensorDescriptor([3, 5, 1, 3], 6, Layout.PADDED)
        arguments = handle.pointer, case.rnn.pointer, x_desc.pointer, _capi.miopenRNNInference, ctypes.c_size_t()
        assert library.size("miopenGetRNNTempSpaceSizes", *arguments) == 0 < case.passes.reserve_size


@pytest.mark.parametrize("batch", [{"lengths": [5, 3, 3, 1]}, {"sizes": (4, 3, 3, 1, 1), "padded": True}])
def test_padding_is_zero(handle, batch):
    case, padding = Case(handle, "lstm", **batch), np.arange(5)[:, None] >= [5, 3, 3, 1]
    case.call("forward", "x w y reserve")
    case.call("backward_data", "y dy w dx reserve")
    for name in "y", "dx":
        np.testing.assert_array_equal(~case[name].any(axis=2), padding)


def test_only_the_padded_layouts_take_unsorted_lengths():
    assert SeqTensorDescriptor([1, 3], 6, Layout.PADDED).shape == (3, 2, 6)
    with pytest.raises(ValueError, match="never rise"):
        SeqTensorDescriptor([1, 3], 6, Layout.PACKED)


def test_an_empty_sequence_passes_its_state_through(handle, has_traps):
    case = Case(handle, "lstm", [3, 0, 5, 0], layers=2, bidirectional=True)
    case.call("forward", "x w y hx cx hy cy reserve")
    case.call("backward_data", "y dy w dx reserve hx cx dhy dcy dhx dcx")
    for source, target in ("hx", "hy"), ("cx", "cy"), ("dhy", "dhx"), ("dcy", "dcx"):
        np.testing.assert_array_equal(case[target][:, 1::2], case[source][:, 1::2])
    if has_traps:
        case.call_unguarded("forward", "x w y hx cx hy cy reserve")
        assert not case["hy"][:, 1::2].any()


@pytest.mark.parametrize("lengths", [None, [3, 5, 0, 3]])
def test_each_training_call_has_a_new_dropout_mask(handle, has_traps, lengths):
    dropout = DropoutDescriptor(handle, 0.3, seed=7)
    case, masks = Case(handle, "lstm", lengths, layers=2, dropout=dropout), []
    for seed in None, None, 7:
        case.call("forward", "x w y hx cx reserve", seed=seed)
        masks.append((dropout.seed, case.passes.dropout_masks(case.arrays["reserve"]).tolist()))
    assert [seed for seed, _ in masks] == [7, 8, 7]
    assert masks[0] == masks[2]
    assert masks[0][1] != masks[1][1]
    if has_traps:
        case.call_unguarded("forward", "x w y hx cx - - reserve")
        assert case.passes.dropout_masks(case.arrays["reserve"]).tolist() == masks[0][1]


@pytest.mark.filterwarnings("ignore:.*race between two streams")
def test_a_long_one_way_lstm_does_not_lose_its_dropout(handle, library):
    rnn, x = pymiopen.RNN("lstm", 6, 8, 3, dropout=0.3, backend="miopen"), random(0, 33, 4, 6)
    (y, _, _), tape = rnn.forward_training(x)
    assert distance(y, rnn(x)[0]) > 0.01
    assert tape.backward(y)[0].all()
    assert pymiopen.run(f"{rnn.command(x)} -i 1", "miopen").record.status == "ok"
    has_fault = (3, 2) <= library.version < (3, 5, 1)
    assert (" -a 1" in rnn.command(x)) == has_fault
    if has_fault:
        case = Case(handle, "lstm", sizes=(4,) * 33, layers=3, dropout=DropoutDescriptor(handle, 0.3))
        with pytest.raises(pymiopen.UnsupportedError, match="algorithm is 1"):
            case.call("forward", "x w y reserve")
        with pytest.warns(RuntimeWarning, match="leave dropout out"):
            assert pymiopen.run(f"{rnn.command(x)} -a 0 -i 1", "miopen").record.status == "mismatch"


def test_a_call_that_asks_for_the_racing_streams_runs_as_given_with_a_warning(handle, library):
    if library.version >= (3, 6, 3):
        pytest.skip("this release has no such race")
    case = Case(handle, "lstm", sizes=(4,) * 33, layers=3)
    for names in "x w y", "x w y reserve":
        with pytest.warns(RuntimeWarning, match="race between two streams"):
            case.call("forward", names)
    with pytest.warns(RuntimeWarning, match="race between two streams"):
        result = pymiopen.run("rnn -m lstm -n 4 -k 33 -W 6 -H 8 -l 3 -b 1 -c 1 -i 1", "miopen")
    assert "algorithm 0" in result.record.engine


def test_the_librarys_own_dropout_descriptor_is_only_borrowed(handle):
    case = Case(handle, "gru")
    assert [case.rnn.settings_v2()["dropout"] for _ in range(3)] == [None] * 3
    case.call("forward", "x w y reserve")  # reads that descriptor
    assert np.isfinite(case["y"]).all()


@pytest.mark.parametrize(("flags", "sets_up"), [("-l 2", True), ("-l 1", False), ("-l 2 -c 1", False)])
def test_dropout_states_are_computed_only_when_a_mask_is_drawn(flags, sets_up):
    command = f"rnn -m lstm -n 4 -k 5 -W 6 -H 8 -U 1 -P 0.3 -i 2 --backend miopen {flags}"
    done = cli(command, env={"MIOPEN_ENABLE_LOGGING": "1"})
    assert (done.returncode, done.stderr.count("miopenSetDropoutDescriptor(")) == (0, int(sets_up))


def test_the_rounded_dynamic_algorithm(has_traps):
    def run(flags):
        return pymiopen.run(f"rnn -a 2 -n 4 -k 5 -W 6 -H 8 -b 1 -i 1 {flags}", "miopen").record

    assert run("-m lstm").status == "ok"
    for flags in ["-m gru", *["-m lstm -r 1", "-m lstm -l 2 -U 1 -P 0.3"] * has_traps]:
        record = run(flags)
        assert (record.status, "(-a 2)" in record.message) == ("unsupported", True)


def test_bf16_runs_or_is_named_as_lacking(has_traps):
    done = cli("rnnbfp16 -i 1 --backend miopen")
    assert (done.returncode == 3 and "lacks bf16" in done.stderr) or (done.returncode == 0 and not has_traps)
