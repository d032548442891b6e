"""Shapes that MIOpen is known or reported to get wrong, the releases that do, and the ways round."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from pymiopen.ops.base import Pass
from pymiopen.ops.rnn.problem import Batch, Problem
from pymiopen.ops.ways_round import HALF_BATCH, IN_FP32, WayRound, with_switch

Release = tuple[int, ...]  # major, minor and patch
Variables = Mapping[str, str]  # of the environment

ROUNDED_DYNAMIC_FROM = (3, 4)  # the first release with algorithm 2
_MOST_ROWS = 65_535
_OVERFLOW_FROM = 0.85 * 2**31  # the size is an estimate, and one report has the failure at 0.86 of the limit
_MULTI_STREAM_FROM_STEPS = 32
_MOST_SCRATCH_FOR_SPEED = 2**27  # elements; above that, inference saves memory rather than launches
_OFF = ("0", "no", "off", "false", "disable", "disabled")


def is_on(setting: str | None) -> bool:
    """Whether one of MIOpen's switches is set to on."""
    return setting is not None and setting.lower() not in _OFF


def _multi_stream_switch(release: Release) -> str:
    return "MIOPEN_RNNFWD_exp" if release < (3, 3) else "MIOPEN_RNNFWD_EXP"


def _runs_on_several_streams(problem: Problem, release: Release, variables: Variables) -> bool:
    """Whether MIOpen takes its multi-stream forward pass."""
    net = problem.network
    is_plain_lstm = net.mode == "lstm" and not net.bidirectional and not net.skip_input
    if release < (2, 20) or not is_plain_lstm or net.num_layers == 1 or problem.algorithm != 0:
        return False
    setting = variables.get(_multi_stream_switch(release))
    if setting is not None and not is_on(setting):
        return False
    is_long = problem.batch.longest >= _MULTI_STREAM_FROM_STEPS
    if release < (3, 2):
        return is_long and net.dtype == "float32" and not problem.inference and not problem.drops
    if problem.drops and release >= (3, 5, 1):
        return False
    return is_long or is_on(setting)


def _way_round(release: Release) -> str:
    return f"unless the algorithm is 1 or {_multi_stream_switch(release)} is 0"


def lost_dropout(problem: Problem, release: Release, variables: Variables) -> str | None:
    """The warning, if the problem has this fault. The multi-stream pass has no dropout."""
    if not (problem.drops and _runs_on_several_streams(problem, release, variables)):
        return None
    return (
        "MIOpen 3.2 to 3.4, and perhaps 3.5.0, leave dropout out of the forward pass of a one-way LSTM with 32 steps "
        f"or more, which spoils the gradients, {_way_round(release)}"
    )


def bias_race(problem: Problem, release: Release, variables: Variables) -> str | None:
    """The warning, if the problem has this fault. Two streams add to the first layer's gates at the same time."""
    if not (release < (3, 6, 3) and problem.network.bias and _runs_on_several_streams(problem, release, variables)):
        return None
    return (
        "MIOpen before 3.6.3 has a race between two streams that can now and then spoil the output of a one-way LSTM "
        f"with bias, 2 layers or more and 32 steps or more, {_way_round(release)}"
    )


def _rounded_steps(steps: int, release: Release) -> int:
    """Algorithm 2 rounds up to a power of two, and from 3.5 on to a sixteenth of one."""
    power = 1 << (steps - 1).bit_length()
    unit = power if release < (3, 5) else max(power // 16, 1)
    return steps + -steps % unit


def _is_rounded(problem: Problem) -> bool:
    return problem.algorithm == 2 and not problem.inference


def _scratch_size(problem: Problem, release: Release) -> int:
    """About the number of elements in the workspace."""
    net, batch = problem.network, problem.batch
    steps = _rounded_steps(batch.steps, release) if _is_rounded(problem) else batch.steps
    return 6 * net.num_layers * net.output_size * batch.size * steps


def _tall_launch(problem: Problem, release: Release) -> str | None:
    """One kernel, which adds the bias among other things, takes a work-group along y for each row."""
    net, batch = problem.network, problem.batch
    sums_gates_into_dx = net.mode == "lstm" and net.skip_input and problem.passes is not Pass.FORWARD
    if release >= (3, 6) or not (net.bias or net.mode == "gru" or sums_gates_into_dx):
        return None
    rows = batch.size * _rounded_steps(batch.longest, release) if _is_rounded(problem) else batch.rows
    if rows <= _MOST_ROWS:
        return None
    return (
        f"one of MIOpen's kernels gets {rows:,} rows (batch x steps); above 65,535, MIOpen before 3.6 is reported to "
        "give wrong results on RDNA4 GPUs (pytorch#177834)"
    )


def _overflow(problem: Problem, release: Release) -> str | None:
    size = _scratch_size(problem, release)
    if release >= (3, 5, 2) or size < _OVERFLOW_FROM:
        return None
    return (
        f"6 x layers x steps x H x directions x batch is {size:,}; near 2^31, MIOpen before 3.5.2 overflows and fails "
        'with "Lengths must be > 0" (pytorch#191924)'
    )


def known_faults(problem: Problem, environment: Mapping[str, str]) -> list[str]:
    """Warnings for a problem, given the environment of the back end that will run it."""
    if "miopen" not in environment:
        return []
    release = tuple(map(int, environment["miopen"].split(".")))
    faults = (
        _tall_launch(problem, release),
        _overflow(problem, release),
        lost_dropout(problem, release, environment),
        bias_race(problem, release, environment),
    )
    return [f"{fault}; this is {environment['miopen']}" for fault in faults if fault]


def ways_round(problem: Problem, environment: Mapping[str, str]) -> Iterator[WayRound]:
    net, batch = problem.network, problem.batch
    if "miopen" in environment:
        release = tuple(map(int, environment["miopen"].split(".")))
        if _runs_on_several_streams(problem, release, environment):
            yield with_switch(problem, _multi_stream_switch(release), "0")
        if problem.algorithm != 1:
            yield WayRound(
                "ask for algorithm 1 (miopenRNNfundamental), which PyTorch's own layers cannot",
                replace(problem, algorithm=1),
            )
    if net.dtype != "float32":
        yield WayRound(IN_FP32, replace(problem, network=replace(net, dtype="float32")))
    if net.precision == "tf32":
        yield WayRound("turn TF32 off for this layer", problem.with_precision("ieee"))
    if batch.size > 1:
        half = Batch.from_lengths(batch.lengths[: (batch.size + 1) // 2].tolist(), batch.steps, batch.layout)
        yield WayRound(HALF_BATCH, replace(problem, batch=half))


def _with_algorithm_2(problem: Problem, release: Release) -> Problem | None:
    """None where it cannot run the problem, or where its larger arrays would do harm."""
    if release < ROUNDED_DYNAMIC_FROM or problem.drops:
        return None
    # It is quick only in training, so inference runs as a training forward pass without dropout.
    rounded = replace(problem, network=replace(problem.network, dropout=0.0), inference=False, algorithm=2)
    if problem.inference and _scratch_size(rounded, release) > _MOST_SCRATCH_FOR_SPEED:
        return None
    for size_fault in _tall_launch, _overflow:
        if size_fault(rounded, release) and not size_fault(problem, release):
            return None
    return rounded


def sound_problem(problem: Problem, release: Release, variables: Variables) -> Problem:
    """The problem itself, unless it would take a faulty path: then the cheapest one that has the same results.

    The multi-stream switch would be cheaper still, but MIOpen reads it once, for all its users in the process.
    Algorithm 1 takes about three times the launches of the default one, and algorithm 2 at most half of that.
    """
    if not (lost_dropout(problem, release, variables) or bias_race(problem, release, variables)):
        return problem
    return _with_algorithm_2(problem, release) or replace(problem, algorithm=1)
