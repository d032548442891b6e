"""Ownership, settings and argument checks of the wrappers, on the real library."""

import copy
import ctypes
import gc
import re

import numpy as np
import pytest

import pymiopen
from helpers import MODES, live_blocks, python, random
from pymiopen import (
    ClosedError,
    DeviceArray,
    DropoutDescriptor,
    Handle,
    Layout,
    RNNDescriptor,
    SeqTensorDescriptor,
    SequencePasses,
    StepPasses,
    TensorDescriptor,
    _capi,
)

pytestmark = pytest.mark.miopen

# How to make each kind, and one use of it.
KINDS = {
    "Handle": (lambda h: Handle(), lambda o, h: o.stream),
    "TensorDescriptor": (lambda h: TensorDescriptor((2, 3)), lambda o, h: o.shape),
    "SeqTensorDescriptor": (lambda h: SeqTensorDescriptor([2, 1], 3), lambda o, h: o.shape),
    "DropoutDescriptor": (lambda h: DropoutDescriptor(h, 0.5), lambda o, h: o.rate),
    "RNNDescriptor": (lambda h: RNNDescriptor("gru", 2, 3), lambda o, h: o.params_size(h)),
    "DeviceArray": (lambda h: DeviceArray(3, "float32", h.device), lambda o, h: o.numpy()),
    "StepPasses": (
        lambda h: StepPasses(h, RNNDescriptor("gru", 2, 3), [TensorDescriptor((1, 2))]),
        lambda o, h: o.new_reserve(),
    ),
}


def arrays_for(passes, device):
    return {
        name: DeviceArray.from_numpy(random(seed, *shape) / 3, device)
        for seed, (name, shape) in enumerate(passes.problem.shapes.items())
    }


def train(passes, a):
    reserve = passes.new_reserve()
    passes.forward(a["x"], a["w"], a["y"], reserve=reserve)
    passes.backward_data(a["y"], a["dy"], a["w"], a["dx"], reserve)
    passes.backward_weights(a["x"], a["y"], a["dw"], reserve)
    return a["dw"].numpy()


@pytest.mark.parametrize("kind", KINDS)
def test_with_close_and_use_after_close(handle, kind):
    make, use = KINDS[kind]
    with make(handle) as thing:
        use(thing, handle)
        with pytest.raises(TypeError, match="cannot be copied"):
            copy.copy(thing)
    assert thing.closed
    thing.close()
    with pytest.raises(ClosedError, match=f"this {kind} is closed"):
        use(thing, handle)


def test_each_descriptor_is_destroyed_once_and_after_what_borrows_it():
    """MIOpen's own call log shows the order."""
    done = python(
        "import gc, sys, pymiopen as p\n"
        "handle = p.Handle(); dropout = p.DropoutDescriptor(handle, 0.5)\n"
        "rnn = p.RNNDescriptor('gru', 2, 3, 2, dropout=dropout)\n"
        "try: p.RNNDescriptor('gru', 2, 3, dtype='bfloat16').close()\n"
        "except p.UnsupportedError: pass\n"
        "handle.close(); dropout.close(); dropout.close()\n"
        "print('miopenDestroyNothingYet(', file=sys.stderr, flush=True)\n"
        "rnn.cycle = rnn; del rnn; gc.collect()",
        env={"MIOPEN_ENABLE_LOGGING": "1"},
    )
    destroyed = re.findall(r"miopenDestroy(RNN|Dropout|NothingYet)\w*\(", done.stderr)
    assert destroyed == ["RNN", "NothingYet", "RNN", "Dropout"]


def test_open_objects_at_exit_are_left_to_the_system():
    done = python("import pymiopen as p; h = p.Handle(); d = p.DropoutDescriptor(h, 0.5); d.cycle = d")
    assert (done.returncode, done.stderr) == (0, "")


def test_children_outlive_closed_parents(handle):
    def build():
        with (
            handle.device.create_stream() as stream,
            Handle(stream=stream) as own,
            DropoutDescriptor(own, 0.3) as dropout,
        ):
            rnn, x_desc = RNNDescriptor("lstm", 6, 8, 2, dropout=dropout), TensorDescriptor((4, 6))
            with rnn, x_desc:
                return StepPasses(own, rnn, [x_desc] * 5)

    one, other = build(), build()
    gc.collect()
    np.testing.assert_array_equal(
        train(one, arrays_for(one, handle.device)), train(other, arrays_for(one, handle.device))
    )


@pytest.mark.rig
def test_device_memory_is_freed_by_close_and_by_collection(handle):
    before = live_blocks()
    array = DeviceArray.from_numpy(np.arange(6.0), handle.device)
    view = array.view((2,), byte_offset=16)
    array.close()
    assert (live_blocks(), view.numpy().tolist()) == (before + 1, [2, 3])
    view.close()
    with SequencePasses(handle, RNNDescriptor("gru", 6, 8), SeqTensorDescriptor([5] * 4, 6)) as passes:
        a = arrays_for(passes, handle.device)
        passes.forward(a["x"], a["w"], a["y"])
    del a
    assert live_blocks() == before
    rnn = pymiopen.RNN("lstm", 6, 8, 2, dropout=0.5, backend="miopen")
    counts = []
    for _ in range(4):
        rnn.forward_training(random(0, 5, 4, 6))[1].backward(random(1, 5, 4, 8))
        counts.append(live_blocks())
    assert counts[1:] == counts[:-1]
    del rnn
    assert live_blocks() == before


def test_too_much_memory_is_a_memory_error(handle):
    for size in 2**45, 2**70:
        with pytest.raises(MemoryError, match="cannot allocate"):
            DeviceArray(size, "uint8", handle.device)


def test_tensor_descriptors_report_what_was_set():
    packed, strided = TensorDescriptor((2, 3, 4), np.float16), TensorDescriptor((2, 3), strides=(5, 1))
    assert (packed.shape, packed.strides, packed.dtype, packed.nbytes) == ((2, 3, 4), (12, 4, 1), np.float16, 48)
    assert (strided.strides, strided.nbytes) == ((5, 1), 32)
    sequences = SeqTensorDescriptor([2, 0, 3], 7, Layout.BATCH_FIRST, steps=5, dtype="float16")
    assert (sequences.batch.lengths.tolist(), sequences.shape, sequences.dtype) == ([2, 0, 3], (3, 5, 7), np.float16)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("switch", ["bias", "bidirectional", "skip_input", "algorithm"])
def test_the_four_descriptor_calls_agree_on_each_setting(handle, mode, switch):
    """Their argument orders all differ, so each setting is turned on alone."""
    settings = {"bias": False, "bidirectional": False, "skip_input": False, "algorithm": 0, switch: 1}
    expected = {"mode": mode, "hidden_size": 7, "num_layers": 5, **settings}
    for dropout, dtype in (None, "float32"), (DropoutDescriptor(handle, 0.25, 2**63 + 5), "float16"):
        rnn = RNNDescriptor(mode, 7, 7, 5, dropout=dropout, dtype=dtype, padded=dropout is None, **settings)
        assert rnn.settings() == expected
        assert rnn.settings_v2() == expected | {"dtype": dtype, "dropout": dropout}
        assert rnn.padded == (dropout is None)
    assert (dropout.rate, dropout.seed) == (0.25, 2**63 + 5)


@pytest.mark.parametrize(
    ("make", "kind", "words"),
    [
        (lambda h: TensorDescriptor((2, 0)), ValueError, "at least 1"),
        (lambda h: TensorDescriptor((2**31,)), ValueError, "2147483647"),
        (lambda h: TensorDescriptor(()), ValueError, "one dimension"),
        (lambda h: TensorDescriptor((2, 2), strides=(1,)), ValueError, "strides"),
        (lambda h: TensorDescriptor((2,), "complex64"), TypeError, "complex64"),
        (lambda h: SeqTensorDescriptor([3, 2], 4, steps=2), ValueError, "length"),
        (lambda h: SeqTensorDescriptor([], 4), ValueError, "batch size"),
        (lambda h: DropoutDescriptor(h, 1.5), ValueError, "dropout"),
        (lambda h: DropoutDescriptor(None, 0.5), TypeError, "Handle"),
        (lambda h: RNNDescriptor("gru", 2, 3, dropout=0.5), TypeError, "DropoutDescriptor"),
        (lambda h: RNNDescriptor("gru", 2.5, 3), TypeError, "input_size"),
        (lambda h: Handle(stream="default"), TypeError, "stream"),
        (lambda h: StepPasses(h, RNNDescriptor("gru", 2, 3), []), ValueError, "0 steps"),
        (lambda h: StepPasses(h, RNNDescriptor("gru", 2, 3), [TensorDescriptor((1, 5))]), ValueError, "5 wide"),
        (lambda h: StepPasses(h, RNNDescriptor("gru", 2, 3), [TensorDescriptor((1, 2), "float16")]), TypeError, "16"),
        (
            lambda h: StepPasses(h, RNNDescriptor("gru", 2, 3), [TensorDescriptor((n, 2)) for n in (1, 3)]),
            ValueError,
            "rise",
        ),
        (lambda h: SequencePasses(h, RNNDescriptor("gru", 2, 3), TensorDescriptor((1, 2))), TypeError, "SeqTensor"),
    ],
)
def test_bad_arguments_never_reach_the_library(handle, capfd, make, kind, words):
    with pytest.raises(kind, match=words):
        make(handle)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", ["x", "w", "y", "hx", "cx", "hy", "cy"])
def test_each_array_is_checked_before_its_pointer_is_used(handle, name):
    passes = StepPasses(handle, RNNDescriptor("lstm", 6, 8), [TensorDescriptor((4, 6))] * 5)
    a = {key: array for key, array in arrays_for(passes, handle.device).items() if key[0] != "d"}
    closed, host = a[name].view(a[name].shape), pymiopen.RNN("gru", 1, 1, backend="cpu").device
    closed.close()
    passes.forward(**a)  # what is remembered from a good call must not let a bad one through
    for wrong, kind, words in [
        (DeviceArray(a[name].size - 1, "float32", handle.device), ValueError, f"{name} must have"),
        (DeviceArray(a[name].shape, "float16", handle.device), TypeError, f"{name} must be float32"),
        (DeviceArray(a[name].shape, "float32", host), ValueError, f"{name} is on"),
        (a[name].numpy(), TypeError, f"{name} must be a DeviceArray"),
        (closed, ClosedError, "closed"),
    ]:
        with pytest.raises(kind, match=words):
            passes.forward(**a | {name: wrong})
    with pytest.raises(ValueError, match="new_reserve"):
        passes.forward(**a, reserve=KINDS["StepPasses"][0](handle).new_reserve())


def test_dropout_on_its_own(handle):
    desc, values = TensorDescriptor((20, 16)), random(0, 20, 16)
    x, y, dx = (DeviceArray.from_numpy(values, handle.device) for _ in range(3))
    dropout = DropoutDescriptor(handle, 0.25)
    mask = dropout.forward(desc, x, y)
    dropout.backward(desc, x, dx, mask)
    kept = mask.numpy().reshape(20, 16)
    assert 0.65 < kept.mean() < 0.85
    np.testing.assert_allclose([y.numpy(), dx.numpy()], [values * kept / 0.75] * 2, rtol=1e-6)


def test_the_wrappers_reach_every_rnn_function(monkeypatch):
    library = pymiopen.load_library()
    pattern = "RNN|Dropout|SeqTensor|Profiling|KernelTime|Stream"
    names = {n for n, value in vars(_capi).items() if isinstance(value, _capi.Function) and re.search(pattern, n)}
    for name in names:
        vars(library).pop(name, None)  # unbind it, to see it bound again

    class Spy(ctypes.CDLL):
        def __getitem__(self, name):
            names.discard(name)
            return super().__getitem__(name)

    monkeypatch.setattr(library, "_dll", Spy(library.path))
    assert len(names) > 40
    handle = Handle()
    handle.stream = stream = handle.device.create_stream()
    assert handle.stream == stream.pointer
    handle.enable_profiling()
    rnn = RNNDescriptor("lstm", 6, 8, 2, dropout=DropoutDescriptor(handle, 0.3))
    for passes in (
        StepPasses(handle, rnn, [TensorDescriptor((4, 6))] * 5),
        SequencePasses(handle, rnn, SeqTensorDescriptor([5] * 4, 6)),
    ):
        a = arrays_for(passes, handle.device)
        passes.forward(a["x"], a["w"], a["y"])
        assert handle.kernel_time > 0
        assert np.isfinite(train(passes, a)).all()
    rnn.set_layer_param(handle, a["w"], 0, 1, rnn.get_layer_param(handle, a["w"], 0, 0))
    rnn.set_layer_bias(handle, a["w"], 0, 1, rnn.get_layer_bias(handle, a["w"], 0, 0))
    assert (rnn.layer_param_size(handle, 0, 0), rnn.layer_bias_size(handle, 0, 0)) == (8 * 6 * 4, 8 * 4)
    assert rnn.settings().items() < rnn.settings_v2().items()
    assert RNNDescriptor("gru", 2, 3, padded=True).padded
    test_dropout_on_its_own(handle)
    assert names == set()
