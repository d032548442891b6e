"""Shapes that MIOpen is known or reported to get wrong, and the releases that do."""

from collections.abc import Mapping, Sequence

from pymiopen.ops.rnn.problem import Problem

_MOST_ROWS = 65_535
_OVERFLOW_FROM = 0.85 * 2**31  # the size is an estimate, and one report has the failure at 0.86 of the limit
_MULTI_STREAM_FROM_STEPS = 32
LOST_DROPOUT = (
    "MIOpen 3.3 and 3.4 leave dropout out of the forward pass of a one-way LSTM with 32 steps or more, which spoils "
    "the gradients, unless the algorithm is 1 or MIOPEN_RNNFWD_EXP is 0"
)


def may_lose_dropout(problem: Problem, forced: bool | None = None) -> bool:
    """Whether dropout meets MIOpen's multi-stream path, which has none. `forced` overrides its length rule."""
    net = problem.network
    if not problem.drops or net.mode != "lstm" or net.bidirectional or net.skip_input or problem.algorithm:
        return False
    return max(problem.batch.runs)[0] >= _MULTI_STREAM_FROM_STEPS if forced is None else forced


def loses_dropout(problem: Problem, release: Sequence[int], variables: Mapping[str, str]) -> bool:
    setting = variables.get("MIOPEN_RNNFWD_EXP")
    forced = None if setting is None else setting.lower() not in ("0", "no", "off", "false", "disable", "disabled")
    return (3, 3) <= tuple(release) < (3, 5) and may_lose_dropout(problem, forced)


def known_faults(problem: Problem, environment: Mapping[str, str]) -> list[str]:
    """Warnings for a problem, given the environment of the back end that will run it."""
    if "miopen" not in environment:
        return []
    release, net, faults = tuple(map(int, environment["miopen"].split("."))), problem.network, []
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
