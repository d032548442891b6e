"""Which shapes and releases have MIOpen's known faults, and the ways round them."""

import gc
import re

import pytest

from helpers import execute, miopen_driver_path, rig
from pymiopen import (
    DeviceArray,
    DropoutDescriptor,
    Handle,
    RNNDescriptor,
    StepPasses,
    TensorDescriptor,
    UnsupportedError,
    load_library,
    run,
)
from pymiopen.native import rnn_descriptor
from pymiopen.ops.catalog import parse
from pymiopen.ops.rnn import command, faults


def problem_of(flags):
    return parse(f"rnn {flags}").problem


def warnings_of(flags, release, variables=None):
    return " ".join(faults.known_faults(problem_of(flags), {"miopen": release} | (variables or {})))


@pytest.mark.parametrize(
    ("flags", "release", "reports"),
    [
        ("-m lstm -b 1 -n 256 -k 256", "3.5.9", ["177834"]),
        ("-m lstm -b 1 -n 256 -k 256", "3.6.0", []),
        ("-m lstm -b 1 -n 255 -k 257", "3.4.0", []),
        ("-m lstm -b 0 -n 256 -k 256", "3.4.0", []),
        *((f"-m {mode} -b 1 -n 256 -k 256", "3.4.0", ["177834"]) for mode in ("gru", "tanh", "relu")),
        ("-m lstm -b 1 -n 256 -k 129 -a 2", "3.4.0", ["177834"]),  # rounded to 256 steps
        ("-m lstm -b 1 -n 256 -k 129 -a 2", "3.5.1", []),
        ("-m lstm -n 64 -k 800 -H 1000 -l 3 -r 1", "3.5.1", ["191924"]),  # 0.858 of 2^31
        ("-m lstm -n 64 -k 800 -H 1000 -l 3 -r 1", "3.5.2", []),
        ("-m lstm -n 64 -k 800 -H 1000 -l 3", "3.5.1", []),
    ],
)
def test_reported_faults_are_tied_to_their_shapes_and_releases(flags, release, reports):
    assert re.findall(r"#(\d+)", warnings_of(flags, release)) == reports


def test_other_back_ends_have_none_of_the_faults():
    assert faults.known_faults(problem_of("-m lstm -b 1 -l 2 -n 9000 -k 9000"), {}) == []


@pytest.mark.parametrize(
    ("flags", "release", "variables", "warned"),
    [
        ("", "3.4.0", {}, True),
        ("-k 31", "3.4.0", {}, False),
        ("-k 31", "3.4.0", {"MIOPEN_RNNFWD_EXP": "1"}, True),
        ("", "3.4.0", {"MIOPEN_RNNFWD_EXP": "0"}, False),
        *((flags, "3.4.0", {}, False) for flags in ("-a 1", "-r 1", "-p 1", "-c 1", "-l 1", "-m gru")),
        ("", "3.1.0", {}, False),
        ("", "3.2.0", {}, True),
        ("", "3.2.0", {"MIOPEN_RNNFWD_EXP": "0"}, True),
        ("", "3.2.0", {"MIOPEN_RNNFWD_exp": "0"}, False),
        ("", "3.5.1", {}, False),
    ],
)
def test_the_lost_dropout_is_warned_of_where_it_strikes(flags, release, variables, warned):
    text = warnings_of(f"-m lstm -l 2 -k 32 -U 1 -P 0.1 {flags}", release, variables)
    assert ("leave dropout out" in text, bool(text)) == (warned, warned)


@pytest.mark.parametrize(
    ("flags", "release", "variables", "warned"),
    [
        *(("", release, {}, True) for release in ("2.20.0", "3.4.0", "3.6.2")),
        *(("", release, {}, False) for release in ("2.19.0", "3.6.3")),
        *((flags, "3.4.0", {}, False) for flags in ("-b 0", "-k 31", "-a 1", "-a 2", "-r 1", "-p 1", "-l 1", "-m gru")),
        ("", "3.5.1", {"MIOPEN_RNNFWD_EXP": "0"}, False),
        ("-c 1", "3.1.0", {}, False),
        ("-c 1", "3.2.0", {}, True),
        ("-U 1 -P 0.1", "3.5.1", {}, False),
        ("-U 1 -P 0.1 -c 1", "3.5.1", {}, True),
    ],
)
def test_the_race_is_warned_of_where_it_strikes(flags, release, variables, warned):
    assert ("race" in warnings_of(f"-m lstm -b 1 -l 2 -k 32 {flags}", release, variables)) == warned


@pytest.mark.parametrize(
    ("flags", "release", "algorithm", "inference"),
    [
        ("", (3, 3, 0), 1, False),  # it has no algorithm 2
        ("", (3, 4, 0), 2, False),
        ("", (3, 6, 3), 0, False),
        ("-b 0", (3, 4, 0), 0, False),
        ("-U 1 -P 0.1", (3, 4, 0), 1, False),
        ("-U 1 -P 0.1", (3, 5, 1), 0, False),
        ("-U 1 -P 0.1 -c 1", (3, 5, 1), 2, False),
        ("-c 1 -n 64 -k 512 -H 1024", (3, 5, 1), 1, True),  # a reserve would be too large
        ("-n 256 -k 129", (3, 4, 0), 1, False),  # rounding would pass 65,535 rows
    ],
)
def test_the_way_round_is_the_cheapest_without_a_fault(flags, release, algorithm, inference):
    asked = problem_of(f"-m lstm -b 1 -l 2 -k 32 {flags}")
    sound = faults.sound_problem(asked, release, {})
    assert (sound.algorithm, sound.inference, sound.drops) == (algorithm, inference, asked.drops)
    assert faults.known_faults(sound, {"miopen": ".".join(map(str, release))}) == []


def test_algorithm_2_is_refused_where_the_library_would_run_another():
    rnn_descriptor.check_algorithm(2, "lstm", (3, 4, 0))
    with pytest.raises(UnsupportedError, match=r"\(3.2.0\) lacks the rounded dynamic algorithm"):
        rnn_descriptor.check_algorithm(2, "lstm", (3, 2, 0))


@pytest.mark.parametrize(
    ("release", "algorithm", "words"),
    [((3, 5, 1), 1, "lacks bf16"), ((3, 6, 3), 1, "only with the default algorithm"), ((3, 6, 3), 0, "its own words")],
)
def test_a_refusal_of_bf16_is_explained_by_release(release, algorithm, words):
    network = parse("rnnbfp16 -m lstm").problem.network
    assert words in str(rnn_descriptor.explained(ValueError("its own words"), network, algorithm, release))


@pytest.mark.miopen
@pytest.mark.rig
@pytest.mark.filterwarnings("ignore:MIOpen")
@pytest.mark.parametrize("flags", ["", "-c 1", "-k 31", "-l 1", "-a 1", "-a 2", "-U 1 -P 0.3 -c 1", "-U 1 -P 0.3"])
def test_the_race_is_warned_of_when_the_library_opens_more_streams(flags):
    problem = problem_of(f"-m lstm -b 1 -n 4 -W 6 -H 8 -l 3 -k 33 {flags}")
    net, handle, release = problem.network, Handle(), load_library().version
    dropout = DropoutDescriptor(handle, net.dropout) if net.dropout else None
    rnn = RNNDescriptor("lstm", 6, 8, net.num_layers, dropout=dropout, algorithm=problem.algorithm)
    passes = StepPasses(handle, rnn, [TensorDescriptor((4, 6))] * problem.batch.steps)
    x, w, y = (DeviceArray.zeros(problem.shapes[name], "float32", handle.device) for name in "xwy")
    reserve = None if problem.inference else passes.new_reserve()
    if faults.lost_dropout(problem, release, {}):
        with pytest.raises(UnsupportedError, match="leave dropout out"):
            passes.forward(x, w, y, reserve=reserve)
        return
    gc.collect()  # so that no older handle goes meanwhile
    before = rig().host_rocm_live_blas_handles()  # each of the library's streams has one
    passes.forward(x, w, y, reserve=reserve)
    has_more_streams = rig().host_rocm_live_blas_handles() > before
    assert bool(faults.bias_race(problem, release, {})) == (has_more_streams and release < (3, 6, 3))


@pytest.mark.rig
@pytest.mark.filterwarnings("ignore:one of MIOpen's kernels")
@pytest.mark.parametrize("flags", ["-m lstm -b 1", "-m lstm", "-m gru", "-m tanh -b 1", "-m tanh"])
def test_the_row_limit_is_warned_of_when_a_launch_passes_it(flags):
    flags += " -n 32768 -k 2 -W 1 -H 1 -c 1"
    rig().host_rocm_tallest_grid()
    assert run(f"rnn {flags} -i 1 -V 0", "miopen").record.passes
    assert (rig().host_rocm_tallest_grid() > 65_535) == ("177834" in warnings_of(flags, "3.4.0"))


@pytest.mark.miopen
def test_the_warning_about_miopendriver_quotes_the_release_that_it_names():
    problem = problem_of("-m gru -n 4,3,1 -k 3 -W 6 -H 8 -b 1")
    done = execute(miopen_driver_path(), *command.for_driver(problem).split())
    (caveat,) = command.driver_caveats(problem)
    release = load_library().version
    if release == (3, 5, 1):
        assert (done.returncode, caveat.split('"')[1] in done.stdout) == (0, True)
    elif release < (3, 5):
        assert "Verifies" in done.stdout
    assert "3.5.1" in caveat
