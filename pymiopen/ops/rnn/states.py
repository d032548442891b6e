"""The states of sequences that have no steps, which libraries zero or leave unwritten."""

from pymiopen.devices.array import DeviceArray
from pymiopen.ops.rnn.problem import Problem


def empty_state_spans(problem: Problem) -> list[tuple[int, int]]:
    """The (offset, size) in bytes of each part of a state array that belongs to sequences of length 0."""
    layers, size, hidden = problem.shapes["hx"]
    row = hidden * problem.network.numpy_dtype.itemsize
    spans, first = [], 0
    for length, count in problem.batch.runs:
        if length == 0:
            spans += [((layer * size + first) * row, count * row) for layer in range(layers)]
        first += count
    return spans


def pass_through(
    spans: list[tuple[int, int]], source: DeviceArray | None, target: DeviceArray | None, stream: int
) -> None:
    """Queue copies of those spans from `source` to `target`. No source means zeros."""
    if target is None:
        return
    for offset, size in spans:
        if source is None:
            target.device.fill(target.pointer + offset, 0, size, stream)
        else:
            target.device.copy(target.pointer + offset, source.pointer + offset, size, stream)
