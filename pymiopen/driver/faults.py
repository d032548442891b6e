"""Shapes that users have reported MIOpen to get wrong, and the releases that do."""

from collections.abc import Mapping

from pymiopen.problem import Problem

_MOST_ROWS = 65_535
_OVERFLOW_FROM = 0.85 * 2**31  # the size is an estimate, and one report has the failure at 0.86 of the limit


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
    return [f"{fault}, and this is {environment['miopen']}" for fault in faults]
