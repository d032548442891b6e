"""The states of sequences that have no steps. They should pass through, but libraries zero them or skip them."""

from pymiopen.devices.base import Device
from pymiopen.ops.rnn.problem import Problem


class EmptySequences:
    def __init__(self, problem: Problem, device: Device) -> None:
        self._device = device
        self._spans: list[tuple[int, int]] = []  # (offset, size) in bytes, within a state array
        layers, size, hidden = problem.shapes["hx"]
        row_bytes = hidden * problem.network.numpy_dtype.itemsize
        first = 0
        for length, count in problem.batch.runs:
            if length == 0:
                self._spans += [((layer * size + first) * row_bytes, count * row_bytes) for layer in range(layers)]
            first += count
        self.exist = bool(self._spans)

    def pass_through(self, source: int, target: int, stream: int) -> None:
        """Queue copies of their states between two addresses. A null source means zeros, and a null target nothing."""
        if not target:
            return
        for offset, size in self._spans:
            if source:
                self._device.copy(target + offset, source + offset, size, stream)
            else:
                self._device.fill(target + offset, 0, size, stream)
