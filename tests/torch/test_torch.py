"""pymiopen.torch against torch.nn in float64."""

import copy
import gc
import io
import pickle
import weakref

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence
from torch.utils.checkpoint import checkpoint

import pymiopen
import pymiopen.torch
from helpers import MODES, NVIDIA, ON_NVIDIA, assert_close, distance, logged_lines, python, torch_module
from pymiopen.ops.catalog import parse
from pymiopen.support.system import usable_cpus


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def device_for(backend):
    return "cuda" if backend in NVIDIA and torch.cuda.is_available() else "cpu"


def pair(backend, mode, *sizes, **options):
    theirs = torch_module(mode, *sizes, **options)
    ours = torch_module(mode, *sizes, **options, family=pymiopen.torch, backend=backend, device=device_for(backend))
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs.double()


def as_numpy(tensors):
    return [tensor.detach().cpu().double().numpy() for tensor in tensors]


def results(module, x, states=(), lengths=None):
    """Every output, with and without autograd, and every gradient."""
    x, *states = leaves = [tensor.to(module.weight_hh_l0).requires_grad_() for tensor in (x.clone(), *states.clone())]

    def outputs():
        ordered = lengths is not None and lengths == sorted(lengths, reverse=True)
        given = x if lengths is None else pack_padded_sequence(x, lengths, module.batch_first, enforce_sorted=ordered)
        y, state = module(given, (tuple(states) if module.mode == "LSTM" else states[0]) if states else None)
        assert isinstance(y, PackedSequence) == (lengths is not None)
        y = y if lengths is None else torch.nn.utils.rnn.pad_packed_sequence(y)[0]
        return [y, *state] if module.mode == "LSTM" else [y, state]

    with torch.no_grad():
        plain = outputs()
    tracked = outputs()
    loss = sum((tensor * torch.arange(tensor.numel()).sin().view(tensor.shape).to(tensor)).sum() for tensor in tracked)
    return as_numpy([*plain, *tracked, *torch.autograd.grad(loss, [*leaves, *module.parameters()])])


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data(), mode=st.sampled_from(MODES), form=st.sampled_from(["batch", "unbatched", "packed"]))
def test_outputs_and_gradients_are_torchs(backend, monkeypatch, data, mode, form):
    # Tuning goes by the clock, and cuDNN's other algorithms have a tanh too rough for gradients of a few values.
    monkeypatch.setenv("PYMIOPEN_CUDNN_ALGORITHM", "standard")

    def size(most, on_miopen):  # the rig compiles kernels for each new shape
        return on_miopen if backend == "miopen" else data.draw(st.integers(1, most))

    torch.manual_seed(data.draw(st.integers(0, 99)))
    width, hidden, layers, steps, batch = size(20, 6), size(35, 8), size(3, 2), size(7, 5), size(6, 4)
    options = {name: data.draw(st.booleans()) for name in ("bias", "batch_first", "bidirectional")}
    ours, theirs = (
        module.train(data.draw(st.booleans())) for module in pair(backend, mode, width, hidden, layers, **options)
    )
    x, count = torch.randn(width, batch, steps).permute(2, 1, 0), data.draw(st.booleans()) * (1 + (mode == "lstm"))
    states = torch.randn(count, layers * (1 + options["bidirectional"]), batch, hidden)
    lengths = (
        data.draw(st.permutations([max(steps - 2 * (i // 2), 1) for i in range(batch)])) if form == "packed" else None
    )
    if form == "unbatched":
        x, states = x[:, 0], states[:, :, 0]
    elif options["batch_first"]:
        x = x.transpose(0, 1)
    assert_close(results(ours, x, states, lengths), results(theirs, x, states, lengths), 1e-4)


@pytest.mark.miopen
@pytest.mark.rig
@pytest.mark.filterwarnings("error:MIOpen")
def test_a_long_lstm_stays_off_the_streams_that_race(monkeypatch):
    (ours, theirs), x = pair("miopen", "lstm", 6, 8, 3), torch.randn(33, 4, 6)
    if pymiopen.load_library().version < (3, 6, 3):
        # The strict rig then spoils whatever MIOpen spreads over several streams.
        monkeypatch.setenv("HOST_ROCM_IGNORE", "hipStreamWaitEvent")
    assert_close(results(ours, x, x[:0]), results(theirs, x, x[:0]), 1e-4)


def test_optimiser_steps_and_changes_through_data(backend):
    models, x = pair(backend, "lstm", 6, 8, 2), torch.randn(5, 4, 6)
    for model in models:
        optimiser = torch.optim.SGD(model.parameters(), 0.3, momentum=0.9)
        for step in range(6):
            optimiser.zero_grad()
            model(x.to(model.bias_hh_l0))[0].square().mean().backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 0.05)
            optimiser.step()
            model(x.to(model.bias_hh_l0))
            model.bias_ih_l1.data += step / 10
    assert_close(*(as_numpy(model.parameters()) for model in models))


def test_dropout_follows_the_mode_and_torchs_seed(backend):
    (ours, theirs), x = pair(backend, "gru", 6, 8, 2, dropout=0.5), torch.randn(5, 4, 6, device=device_for(backend))

    def output(seed):
        torch.manual_seed(seed)
        return as_numpy([ours(x)[0], ours(x)[0]])

    first, second = output(1)
    with torch.no_grad():
        assert_close(output(1), [first, second], 0)
    assert min(distance(first, second), distance(first, output(2)[0])) > 0.01
    assert_close(results(ours.eval(), x, x[:0]), results(theirs.eval(), x, x[:0]))


def test_a_retained_graph_and_checkpointing_repeat_the_mask(backend):
    ours, x = pair(backend, "gru", 6, 8, 2, dropout=0.5)[0], torch.randn(5, 4, 6, device=device_for(backend))
    gradients = []
    for run in ours, lambda x: checkpoint(ours, x, use_reentrant=False):
        torch.manual_seed(1)
        loss = run(x)[0].relu_().sum()
        gradients += [as_numpy(torch.autograd.grad(loss, list(ours.parameters()), retain_graph=True)) for _ in range(2)]
    for other in gradients[1:]:
        assert_close(other, gradients[0])


def test_a_kept_loss_does_not_keep_the_tape():
    def tapes():
        gc.collect()
        return sum(type(thing) is pymiopen.Tape for thing in gc.get_objects())

    before, loss = tapes(), pymiopen.torch.GRU(6, 8, backend="reference")(torch.randn(5, 4, 6))[0].sum()
    assert tapes() == before + 1
    loss.backward()
    assert tapes() == before


def test_the_reserve_is_a_saved_tensor_that_hooks_may_move():
    (ours, theirs), x = pair("cpu", "lstm", 6, 8, 2), torch.randn(5, 4, 6)
    reserves = []

    def misaligned(tensor):
        moved = torch.cat([tensor.flatten()[:1], tensor.flatten()])[1:].view(tensor.shape).detach()
        if tensor.dtype is torch.uint8:
            reserves.append(weakref.ref(moved))
        return moved

    with torch.autograd.graph.saved_tensors_hooks(misaligned, lambda tensor: tensor):
        y = ours(x)[0]
    assert reserves[0]() is not None
    y.sum().backward()
    assert reserves[0]() is None
    theirs(x.double())[0].sum().backward()
    assert_close(*(as_numpy(p.grad for p in model.parameters()) for model in (ours, theirs)))


@pytest.mark.parametrize("backend", ["cpu", "reference", *ON_NVIDIA])
def test_each_gradient_alone_is_the_same_as_with_all(backend):
    ours = pair(backend, "gru", 6, 19, 3, bidirectional=True)[0]
    x, hx = (torch.randn(shape, device=device_for(backend), requires_grad=True) for shape in [(5, 4, 6), (6, 4, 19)])
    leaves = [x, hx, *ours.parameters()]
    expected = torch.autograd.grad(ours(x, hx)[0].square().sum(), leaves)
    for wanted, gradient in zip(leaves, expected, strict=True):
        for leaf in leaves:
            leaf.requires_grad_(leaf is wanted)
        assert_close(as_numpy(torch.autograd.grad(ours(x, hx)[0].square().sum(), wanted)), as_numpy([gradient]), 1e-6)


def test_calls_are_logged_as_the_passes_that_ran(monkeypatch, capfd):
    monkeypatch.setenv("MIOPEN_ENABLE_LOGGING_CMD", "1")
    ours, x = pymiopen.torch.GRU(6, 8, batch_first=True), torch.randn(4, 5, 6)
    ours(pack_padded_sequence(x, [5, 2, 2, 1], batch_first=True))[1].sum().backward()
    ours.requires_grad_(False)(x.requires_grad_())[1].sum().backward()
    ours(x[0].detach())
    lines = [line.partition("MIOpenDriver ")[2] for line in logged_lines(capfd.readouterr().err)]
    problems = [parse(line).problem for line in lines]
    assert [(p.batch.lengths.tolist(), p.passes, p.inference) for p in problems] == [
        *(([5, 2, 2, 1], step, False) for step in (1, 2, 4)),
        *(([5, 5, 5, 5], step, False) for step in (1, 2)),
        ([5], 1, True),
    ]


def test_the_cpu_kernels_use_pytorchs_threads_and_survive_a_fork():
    done = python(
        "import os, torch, pymiopen.torch\n"
        "def threads(): return len(os.listdir('/proc/self/task'))\n"
        "torch.set_num_threads(2); torch.ones(10**6).sin()\n"
        "layer, x = pymiopen.torch.LSTM(128, 128).requires_grad_(False), torch.randn(9, 8, 128)\n"
        "before = threads(); y = layer(x)[0].numpy(); print(threads() - before, flush=True)\n"
        "if os.fork() == 0: print((layer(x)[0].numpy() == y).all(), threads(), flush=True); os._exit(0)\n"
        "os.wait()",
        env={"PYMIOPEN_THREADS": "2"},
        timeout=120,
    )
    assert done.stdout == f"0\nTrue {min(2, len(usable_cpus()))}\n", done.stderr


def test_a_forked_child_may_make_the_first_call():
    done = python(
        "import os, signal, torch, pymiopen.torch\n"
        "torch.set_num_threads(2); torch.ones(10**6).sin()\n"
        "layer, x = pymiopen.torch.LSTM(128, 128).requires_grad_(False), torch.randn(9, 8, 128)\n"
        "if os.fork() == 0: signal.alarm(60); print(layer(x)[0].shape[0], flush=True); os._exit(0)\n"
        "os.wait()",
        env={"PYMIOPEN_THREADS": "2"},
    )
    assert done.stdout == "9\n", done.stderr


def test_a_minus_sign_that_is_only_noted_on_a_view_counts():
    ours, theirs = pair("cpu", "gru", 1, 1, 1)
    value = torch.tensor([[0.5 + 2j]]).conj().imag
    assert value.is_neg()
    for layer, x in (ours, value), (theirs, value.double()):
        layer(x, x)[0].backward(x)
    assert_close(*(as_numpy(p.grad for p in layer.parameters()) for layer in (ours, theirs)))


@pytest.mark.parametrize("dtype", [torch.int64, torch.float64])
def test_autocast_takes_no_type_that_it_does_not_cast(dtype):
    with torch.autocast("cpu"), pytest.raises((RuntimeError, ValueError), match=str(dtype)):
        pymiopen.torch.GRU(6, 8)(torch.ones(5, 4, 6, dtype=dtype))


@pytest.mark.filterwarnings("error:pymiopen cannot run this layer in a CUDA graph")
@pytest.mark.parametrize(("backend", "hidden"), [("auto", 8), ("cuda", 8), ("auto", 2048)])
@pytest.mark.cudnn
def test_a_training_step_in_a_cuda_graph(backend, hidden, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)  # in case torch.nn runs the large layer
    theirs = torch.nn.LSTM(6, hidden, 2, dropout=1e-9).double()
    ours = pymiopen.torch.convert(copy.deepcopy(theirs).float().cuda(), backend, "ieee")
    x = torch.zeros(5, 4, 6, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        ours(x)[0].sum().backward()
    torch.cuda.synchronize()
    ours.zero_grad()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        ours(x)[0].sum().backward()
    for _ in range(2):
        x.normal_()
        for model in ours, theirs:
            model.weight_hh_l1.data *= 1.5
        graph.replay()
        expected = torch.autograd.grad(theirs(x.cpu().double())[0].sum(), list(theirs.parameters()))
        assert_close(as_numpy(p.grad for p in ours.parameters()), as_numpy(expected))


@pytest.mark.cudnn
@pytest.mark.filterwarnings("error:pymiopen cannot run this layer in a CUDA graph")
def test_a_layer_that_does_not_fit_is_captured_as_it_was_warmed_up_or_says_why_not(monkeypatch):
    monkeypatch.setenv("PYMIOPEN_CUDA_EXCHANGE", "block")  # so that it fits on no chip
    ours, x = pymiopen.torch.LSTM(6, 520, device="cuda").requires_grad_(False), torch.randn(5, 4, 6, device="cuda")
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        expected = ours(x)[0]
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            y = ours(x)[0]
    graph.replay()
    assert_close(as_numpy([y]), as_numpy([expected]))
    with (
        torch.backends.cudnn.flags(enabled=True, allow_tf32=True),
        pytest.warns(RuntimeWarning, match="warm-up calls did not go through torch.nn"),
        torch.cuda.graph(torch.cuda.CUDAGraph()),
    ):
        ours(x)


@pytest.mark.parametrize("backend", ["cpu", *ON_NVIDIA])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 5e-3), (torch.bfloat16, 4e-2)])
def test_half_precision_and_autocast(backend, dtype, tolerance):
    (ours, theirs), x = pair(backend, "lstm", 6, 8, 2), torch.randn(5, 4, 6, device=device_for(backend))
    expected = results(theirs, x, x[:0])
    with torch.autocast(x.device.type, dtype):
        assert ours(x)[0].dtype == dtype
        assert_close(results(ours, x, x[:0]), expected, tolerance)
    assert_close(results(ours.to(dtype), x, x[:0]), expected, tolerance)


@pytest.mark.parametrize("backend", ON_NVIDIA)
def test_on_a_busy_side_stream(backend):
    (ours, theirs), x = pair(backend, "lstm", 6, 8, 2), torch.randn(5, 4, 6, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        for step in range(6):
            torch.cuda._sleep(1_000_000_000)
            for model in ours, theirs:
                model.zero_grad()
                model.bias_ih_l0.data += 0.1
            ours(x * step)[0].sum().backward()
            assert step < 3 or not stream.query()  # nothing waited for the device
            theirs(x.cpu().double() * step)[0].sum().backward()
            assert_close(*(as_numpy(p.grad for p in model.parameters()) for model in (ours, theirs)))


def test_a_loss_on_the_final_state_alone(backend):
    models, x = pair(backend, "lstm", 6, 8, 2), torch.randn(5, 4, 6)
    for model in models:
        model(x.to(model.weight_hh_l0))[1][1].sum().backward()
    assert_close(*(as_numpy(p.grad for p in model.parameters()) for model in models))


def test_checkpoints_copies_and_initial_weights_are_torchs():
    ours = pymiopen.torch.RNN(6, 8, 2, "relu", False, True)
    torch.manual_seed(0)
    theirs, x, file = torch.nn.RNN(6, 8, 2, "relu", False, True), torch.randn(4, 5, 6), io.BytesIO()
    assert (repr(ours), isinstance(ours, torch.nn.RNN)) == (repr(theirs), True)
    expected = as_numpy(theirs(x))
    assert_close(as_numpy(ours(x)), expected)
    torch.save(ours.state_dict(), file)
    theirs.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    for twin in theirs, copy.deepcopy(ours), pickle.loads(pickle.dumps(ours)):
        assert_close(as_numpy(twin(x)), expected)


def test_frozen_and_parametrised_weights_and_an_empty_batch():
    models, x = pair("cpu", "lstm", 6, 8), torch.randn(5, 4, 6)
    for model in models:
        torch.nn.utils.parametrizations.weight_norm(model, "weight_hh_l0").bias_ih_l0.requires_grad_(False)
        model(x.to(model.bias_ih_l0))[1][0].sum().backward()
    assert_close(*(as_numpy(p.grad for p in model.parameters() if p.requires_grad) for model in models))
    y, (hy, _) = models[0](x[:, :0])
    assert (y.shape, hy.shape) == ((5, 0, 8), (1, 0, 8))
    assert not torch.autograd.grad(y.sum(), models[0].weight_ih_l0)[0].any()


X, LSTM = torch.ones(5, 4, 6), pymiopen.torch.LSTM


def with_another_matrix():
    model = LSTM(6, 8)
    model.weight_ih_l0 = torch.nn.Parameter(torch.ones(32, 10))
    model(X)


def with_another_type_before_backward():
    model = LSTM(6, 8)
    y = model(X)[0]
    model.bias_hh_l0.data = model.bias_hh_l0.data.half()
    y.sum().backward()


def changed_before_backward():
    x = X.clone()
    y = LSTM(6, 8)(x)[0]
    x += 1
    y.sum().backward()


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: LSTM(6, 8, backend="tpu"), ValueError, "tpu"),
        (lambda: LSTM(6, 8, precision="high"), ValueError, "ieee, tf32, pytorch"),
        (lambda: LSTM(6, 8)(X.double()), ValueError, "float64.* does not match"),
        (lambda: LSTM(6, 8)(X, (X[:1, :, :1].expand(1, 4, 8).half(),) * 2), RuntimeError, "h_0 must be torch.float32"),
        (lambda: LSTM(6, 8)(X[:0]), RuntimeError, "sequence length"),
        (lambda: LSTM(6, 8)(PackedSequence(X[0], torch.tensor([3, 2]))), RuntimeError, "add up to 5"),
        (lambda: LSTM(6, 8)(PackedSequence(X[0], torch.tensor([1, 3]))), RuntimeError, "never rise"),
        (lambda: LSTM(5, 8)(X), RuntimeError, "input_size"),
        (lambda: LSTM(6, 8)(X[0, 0]), ValueError, "dimensions"),
        (lambda: LSTM(6, 8)(X, torch.ones(1, 4, 8)), RuntimeError, "pair"),
        (
            lambda: LSTM(6, 8)(X, (torch.ones(1, 4, 8), torch.ones(4, 8))),
            RuntimeError,
            r"c_0 must have shape \(1, 4, 8",
        ),
        (with_another_matrix, RuntimeError, "weight_ih_l0 must have shape"),
        (with_another_type_before_backward, RuntimeError, "bias_hh_l0 must be torch.float32"),
        (changed_before_backward, RuntimeError, "inplace"),
    ],
)
def test_mistakes_are_named(call, kind, words):
    with pytest.raises(kind, match=words):
        call()
