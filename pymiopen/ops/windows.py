"""Which inputs of a sliding window, as in convolution and pooling, meet which outputs."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from pymiopen.ops.images import Box


class Window(NamedTuple):
    """Along one axis, tap t of output o reads input `o * stride - padding + t * dilation`."""

    inputs: int
    outputs: int
    taps: int
    padding: int
    stride: int
    dilation: int

    def _offset(self, tap: int) -> int:
        return tap * self.dilation - self.padding

    def _outputs_reading(self, inputs: slice, first_tap: int, last_tap: int, within: slice) -> slice:
        """Those outputs `within` a range of which one of these taps may read one of these inputs."""
        start = max(-((self._offset(last_tap) - inputs.start) // self.stride), within.start)  # rounded up
        stop = min((inputs.stop - 1 - self._offset(first_tap)) // self.stride + 1, within.stop)
        return slice(start, max(start, stop))

    def outputs_of(self, inputs: slice) -> slice:
        return self._outputs_reading(inputs, 0, self.taps - 1, slice(0, self.outputs))

    def inputs_of(self, outputs: slice) -> slice:
        start = max(outputs.start * self.stride + self._offset(0), 0)
        stop = min((outputs.stop - 1) * self.stride + self._offset(self.taps - 1) + 1, self.inputs)
        return slice(start, max(start, stop))

    def pairs(self, inputs: slice, outputs: slice) -> Iterator[tuple[int, slice, slice]]:
        """For each tap that joins the two ranges: it, its inputs and its outputs, counted from each range's start."""
        for tap in range(self.taps):
            reading = self._outputs_reading(inputs, tap, tap, outputs)
            if count := reading.stop - reading.start:
                first_input = reading.start * self.stride + self._offset(tap) - inputs.start
                first_output = reading.start - outputs.start
                read = slice(first_input, first_input + (count - 1) * self.stride + 1, self.stride)
                yield tap, read, slice(first_output, first_output + count)


class Geometry(NamedTuple):
    """The same for all spatial axes."""

    windows: tuple[Window, ...]

    def outputs_of(self, inputs: Box) -> Box:
        return tuple(window.outputs_of(part) for window, part in zip(self.windows, inputs, strict=True))

    def inputs_of(self, outputs: Box) -> Box:
        return tuple(window.inputs_of(part) for window, part in zip(self.windows, outputs, strict=True))

    def pairs(self, inputs: Box, outputs: Box) -> Iterator[tuple[tuple[int, ...], Box, Box]]:
        along_axes = [window.pairs(*parts) for window, *parts in zip(self.windows, inputs, outputs, strict=True)]
        for combination in itertools.product(*along_axes):
            tap, read, written = zip(*combination, strict=True)
            yield tap, read, written
