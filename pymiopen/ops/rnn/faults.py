"""Shapes that MIOpen is known or reported to get wrong, and the releases that do."""

from collections.abc import Mapping, Sequence

from pymiopen.ops.rnn.problem import Problem

_MOST_ROWS = 65_535
_OVERFLOW_FROM = 0.85 * 2**31  # the size is an estimate, and one report has the failure at 0.86 of the limit
_MULTI_STREAM_FROM_STEPS = 32
_OFF = ("0", "no", "off", "false", "disable", "disabled")
LOST_DROPOUT = (
    "MIOpen 3.3 and 3.4 leave dropout out of the forward pass of a one-way LSTM with 32 steps or more, which spoils "
    "the gradients, unless the algorithm is 1 or MIOPEN_RNNFWD_EXP is 0"
)


def _can_run_on_several_streams(problem: Problem) -> bool:
    net = problem.network
    return net.mode == "lstm" and not net.bidirectional and not net.skip_input and problem.algorithm == 0


def may_lose_dropout(problem: Problem) -> bool:
    """Whether the problem has dropout and by default takes MIOpen's multi-stream path, which has none."""
    return problem.drops and _can_run_on_several_streams(problem) and problem.batch.longest >= _MULTI_STREAM_FROM_STEPS


def loses_dropout(problem: Problem, release: Sequence[int], variables: Mapping[str, str]) -> bool:
    if not (3, 3) <= tuple(release) < (3, 5):
        return False
    setting = variables.get("MIOPEN_RNNFWD_EXP")  # turns the path on or off, whatever the length
    if setting is None:
        return may_lose_dropout(problem)
    return problem.drops and _can_run_on_several_streams(problem) and setting.lower() not in _OFF


def known_faults(problem: Problem, environment: Mapping[str, str]) -> list[str]:
    """Warnings for a problem, given the environment of the back end that will run it."""
    if "miopen" not in environment:
        return []
    release = tuple(map(int, environment["miopen"].split(".")))
    net = problem.network
    faults = []
    rows = problem.batch.size * problem.batch.steps
    if release < (3, 6) and net.mode == "lstm" and net.bias and rows > _MOST_ROWS:
        faults.append(
            f"batch x steps is {rows:,}; above 65,535, MIOpen before 3.6 is reported to give wrong LSTM output "
            "with bias on RDNA4 GPUs (pytorch#177834)"
        )
    if release < (3, 5, 2) and (size := 6 * net.num_layers * net.output_size * rows) >= _OVERFLOW_FROM:
        faults.append(
            f"6 x layers x steps x H x directions x batch is {size:,}; near 2^31, MIOpen before 3.5.2 is reported "
            'to overflow and fail with "Lengths must be > 0" (pytorch#191924)'
        )
    if loses_dropout(problem, release, environment):
        faults.append(LOST_DROPOUT)
    return [f"{fault}; this is {environment['miopen']}" for fault in faults]
