"""The suite that every back end passes. Shapes are few and small, because the host rig compiles kernels for each."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import pymiopen
from helpers import LOGGING, MODES, assert_close, cli, distance, logged_lines, random
from oracle import oracle
from pymiopen import RNN, DeviceArray

STEPS, BATCH, WIDTH, HIDDEN = 5, 4, 6, 8
TOLERANCE = {"float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}
every_mode = pytest.mark.parametrize("mode", MODES)


def network(mode, backend, layers=2, **options):
    return RNN(mode, HIDDEN if options.get("skip_input") else WIDTH, HIDDEN, layers, backend=backend, **options)


def data(rnn, steps=STEPS, seed=0):
    net = rnn.network
    state = (net.num_layers * net.directions, BATCH, HIDDEN)
    shapes = {"x": (steps, BATCH, net.input_size), "dy": (steps, BATCH, net.output_size), "hx": state, "dhy": state}
    shapes |= {"cx": state, "dcy": state} if net.mode == "lstm" else {}
    return {name: random([seed, i], *shape, dtype=net.numpy_dtype) for i, (name, shape) in enumerate(shapes.items())}


def check(rnn, a, lengths=None, layout="padded"):
    """Inference and all three training passes against autograd."""
    outputs, gradients = oracle(rnn.network, rnn.weights, **a, lengths=lengths)
    used = np.arange(len(a["x"]))[:, None] < np.array(lengths or [len(a["x"])] * BATCH)
    arrange = {"padded": lambda t: t, "batch_first": lambda t: t.swapaxes(0, 1), "packed": lambda t: t[used]}[layout]
    x, dy = (arrange(np.where(used[..., None], a[name], np.nan).astype(a[name].dtype)) for name in ("x", "dy"))
    outputs, gradients = (arrange(outputs[0]), *outputs[1:]), (arrange(gradients[0]), *gradients[1:])
    arguments, tolerance = (x, a.get("hx"), a.get("cx"), lengths, layout == "batch_first"), TOLERANCE[rnn.network.dtype]
    assert_close(rnn(*arguments), outputs, tolerance)
    got, tape = rnn.forward_training(*arguments)
    got_gradients = tape.backward(dy, a.get("dhy"), a.get("dcy"))
    assert_close(got, outputs, tolerance)
    assert_close(got_gradients, gradients, tolerance)
    assert got[0].dtype == got_gradients[3].dtype == rnn.network.numpy_dtype
    assert not got[0][~arrange(used)].any()
    assert not got_gradients[0][~arrange(used)].any()


@every_mode
@pytest.mark.parametrize(("bidirectional", "bias", "skip_input"), list(itertools.product([False, True], repeat=3)))
@pytest.mark.parametrize(("layers", "lengths"), [(1, None), (2, [5, 3, 3, 1])], ids=["full", "ragged"])
def test_every_network(backend, mode, bidirectional, bias, skip_input, layers, lengths):
    rnn = network(mode, backend, layers, bidirectional=bidirectional, bias=bias, skip_input=skip_input)
    check(rnn, data(rnn), lengths, "packed" if lengths else "padded")


@every_mode
@pytest.mark.parametrize(
    ("layout", "lengths"),
    [
        ("padded", [3, 5, 1, 3]),
        ("padded", [0, 3, 0, 2]),
        ("padded", [5, 5, 5, 5]),
        ("batch_first", [3, 5, 0, 3]),
        ("batch_first", None),
        ("packed", [5, 3, 0, 0]),
        ("padded", [0, 0, 0, 0]),
    ],
)
def test_layouts_and_empty_sequences(backend, mode, layout, lengths):
    rnn = network(mode, backend, bidirectional=True)
    check(rnn, data(rnn), lengths, layout)


def test_packed_lengths_must_not_rise(backend):
    with pytest.raises(ValueError, match="never rise"):
        network("gru", backend)(random(0, 9, WIDTH), lengths=[1, 5, 3])


@every_mode
@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize("absent", ["hx cx dhy dcy", "hx dcy", "cx dhy"])
def test_an_absent_state_is_zeros(backend, mode, bidirectional, absent):
    rnn = network(mode, backend, bidirectional=bidirectional)
    check(rnn, {name: array for name, array in data(rnn).items() if name not in absent.split()}, [3, 5, 0, 3])


@every_mode
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_narrow_types(backend, mode, dtype):
    rnn = network(mode, backend, bidirectional=True, dtype=dtype)
    operation = {"float16": "rnnfp16", "bfloat16": "rnnbfp16"}[dtype]
    record = pymiopen.run(f"{operation} -m {mode} -n 4,3,3,1 -k 5 -W 6 -H 8 -l 2 -r 1 -b 1 -i 2", backend).record
    if record.status == "unsupported" and dtype == "bfloat16" and backend == "miopen":
        assert "lacks bf16" in record.message
        return
    assert record.status == "ok", record.message
    if mode != "relu":  # autograd cannot follow the way that rounding broke each tie, as the driver does
        check(rnn, data(rnn), [3, 5, 1, 3])


def test_long_deep_lstm(backend):
    """From 32 steps on, MIOpen runs a one-way LSTM of several layers on several streams."""
    rnn = network("lstm", backend, 3)
    check(rnn, data(rnn, steps=33))
    check(rnn, data(rnn, steps=33), [33, 32, 20, 1], "packed")


@pytest.mark.parametrize("mode", ["relu", "lstm", "gru"])
@pytest.mark.parametrize(
    "command",
    [
        "rnn -n 4,3,3,1 -q 1",
        "rnn -n 4 -c 1 -U 1 -P 0.5",
        "rnn -n 4 -a 1 -F 2",
        "rnn_seq -n 4 -K 3,5,0,3 -I 2 -F 4",
        "rnn_seq -n 4 -K 3,2 -I 1",
    ],
)
def test_driver_commands_verify(backend, mode, command):
    record = pymiopen.run(f"{command} -m {mode} -k 5 -W 6 -H 8 -l 2 -r 1 -b 1 -i 3", backend).record
    assert record.status == "ok", record.message


@every_mode
def test_backward_can_be_repeated_and_tapes_interleave(backend, mode):
    rnn = network(mode, backend)
    first, second = data(rnn), data(rnn, seed=1)
    expected = [oracle(rnn.network, rnn.weights, a["x"], a["dy"])[1] for a in (first, second)]
    tapes = [rnn.forward_training(a["x"])[1] for a in (first, second)]
    rnn.weights = rnn.weights * 2  # a tape keeps the weights that it used
    for steps in range(1, 11):  # and outlives the cached plans
        rnn(first["x"], lengths=[min(steps, 5), steps // 3, 1, 1])
    first["x"][...] = 0
    for _ in range(3):
        for tape, a, gradients in zip(tapes, (first, second), expected, strict=True):
            assert_close(tape.backward(a["dy"]), gradients)


def test_repeated_calls_follow_new_data_and_weights(backend):
    rnn, results = network("lstm", backend), []
    for seed in range(5):
        rnn.weights = random(seed // 3, *rnn.weights.shape) / 3
        a = data(rnn, seed=seed)
        check(rnn, a)
        results.append((rnn(a["x"]), oracle(rnn.network, rnn.weights, a["x"], a["dy"])[0]))
    for got, expected in results:  # later calls left earlier results alone
        assert_close(got, expected)


@every_mode
@pytest.mark.parametrize("batch", ["rnn -n 4,3,3,1", "rnnfp16 -n 4", "rnn_seq -n 4 -K 3,5,0,3 -I 3"])
def test_dropout_is_verified_with_the_back_ends_mask(backend, mode, batch):
    command = f"{batch} -m {mode} -k 5 -W 6 -H 8 -l 3 -r 1 -b 1 -U 1 -P 0.3 -L 7 -i 2"
    record = pymiopen.run(command, backend).record
    assert (record.status, bool(record.errors)) == ("ok", True)


def test_dropout_draws_a_new_mask_for_each_call_and_repeats_with_the_seed(backend):
    one, other = (network("lstm", backend, dropout=0.5, seed=3) for _ in range(2))
    x = data(one)["x"]
    outputs = [one.forward_training(x)[0][0] for _ in range(4)]
    assert all(distance(a, b) > 0.01 for a, b in itertools.combinations(outputs, 2))
    assert_close([other.forward_training(x)[0][0] for _ in range(4)], outputs)
    assert_close(one(x), network("lstm", backend, seed=3)(x))


@pytest.mark.parametrize("rate", [0.25, 1.0])
def test_dropout_has_its_rate_and_scale_in_all_passes(backend, rate):
    """Two ReLU layers that only copy their input show the mask in y, on any back end."""
    rnn = RNN("relu", HIDDEN, HIDDEN, 2, dropout=rate, backend=backend)
    state = {name: np.eye(HIDDEN) if "weight_ih" in name else 0 * w for name, w in rnn.state_dict().items()}
    rnn.load_state_dict(state | {"bias_ih_l1": np.full(HIDDEN, -0.5)})  # at exactly 0, libraries differ on the slope
    x, dy = 1 + abs(random(0, 33, BATCH, HIDDEN)), random(1, 33, BATCH, HIDDEN)
    (y, _, _), tape = rnn.forward_training(x)
    rnn.forward_training(x)  # a later mask must not reach the first tape
    factors = (y > 0) / (1 - rate or 1)
    assert abs(np.mean(y == 0) - rate) < 0.05
    outputs, gradients = oracle(rnn.network, rnn.weights, x, dy, factors=factors[None])
    assert_close(y, outputs[0])
    for _ in range(2):
        assert_close(tape.backward(dy), gradients)


def test_device_arrays_stay_on_the_device_and_stream(backend):
    rnn = network("gru", backend)
    a = data(rnn)
    outputs, gradients = oracle(rnn.network, rnn.weights, a["x"], a["dy"], a["hx"])
    with rnn.device.create_stream() as stream:
        for _ in range(3):
            x, hx, dy = (DeviceArray.from_numpy(a[name], rnn.device) for name in ("x", "hx", "dy"))
            got, tape = rnn.forward_training(x, hx, stream=stream)
            x.close()
            got += tape.backward(dy)
            assert_close([array and array.numpy(stream) for array in got], outputs + gradients)


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    mode=st.sampled_from(MODES),
    options=st.fixed_dictionaries(dict.fromkeys(["bias", "bidirectional", "skip_input"], st.booleans())),
    lengths=st.permutations([3, 5, 0, 3]),
    seed=st.integers(0, 2**32),
)
def test_back_ends_agree(backend, mode, options, lengths, seed):
    results = []
    for name in backend, "reference" if backend == "cpu" else "cpu":
        a = data(rnn := network(mode, name, seed=seed, **options), seed=seed)
        outputs, tape = rnn.forward_training(a["x"], a["hx"], a.get("cx"), lengths)
        results.append(outputs + tape.backward(a["dy"], a["dhy"], a.get("dcy")))
    assert_close(*results)


def test_a_tape_outlives_its_stream(backend):
    rnn = network("gru", backend)
    a = data(rnn)
    with rnn.device.create_stream() as stream:
        tape = rnn.forward_training(a["x"], stream=stream)[1]
    assert_close(tape.backward(a["dy"]), oracle(rnn.network, rnn.weights, a["x"], a["dy"])[1])


def test_threads_share_a_network(backend):
    rnn = network("lstm", backend)
    inputs = [data(rnn, seed=seed) for seed in range(6)] * 3
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda a: rnn.forward_training(a["x"])[1].backward(a["dy"]), inputs))
    for index, a in enumerate(inputs[:6]):
        expected = oracle(rnn.network, rnn.weights, a["x"], a["dy"])[1]
        for got in results[index::6]:
            assert_close(got, expected)


@pytest.mark.parametrize("mode", ["tanh", "lstm", "gru"])
def test_a_nan_stays_in_its_sequence(backend, mode):
    rnn = network(mode, backend)
    x = data(rnn)["x"]
    x[2, 1, 0] = np.nan
    spoilt = np.zeros((STEPS, BATCH), bool)
    spoilt[2:, 1] = True
    np.testing.assert_array_equal(np.isnan(rnn(x)[0]).any(axis=2), spoilt)


def test_each_pass_is_logged_once_and_only_to_stderr(backend):
    done = cli(f"rnn -n 4,3,3,1 -k 5 -W 6 -H 8 -m gru -b 1 -i 2 --json --backend {backend}", env=LOGGING)
    line = "rnn -n 4,3,3,1,1 -W 6 -H 8 -l 1 -b 1 -m gru -p 0 -r 0 -q 0 -k 5 {} -t 1 -w 1"
    commands = [logged.partition("MIOpenDriver ")[2] for logged in logged_lines(done.stderr)]
    assert commands == [line.format(flags) for flags in ("-c 0 -F 1", "-F 2", "-F 4")] * 3
    assert done.stderr.count("-t 1 -w 1") == 9
    assert pymiopen.Record.from_json(done.stdout).status == "ok"
