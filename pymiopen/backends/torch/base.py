"""What every operation on PyTorch shares. An operation is a `TorchPlan` with a `compute`, and a class that names it."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch

from pymiopen.backends.base import Call, Implementation, Plan
from pymiopen.backends.torch.device import TorchDevice
from pymiopen.backends.torch.failures import translated_errors
from pymiopen.backends.torch.settings import best_settings
from pymiopen.devices.array import DeviceArray
from pymiopen.errors import DeviceError
from pymiopen.ops.base import P, Pass

Tensors = dict[str, Any]  # by name: PyTorch's tensors, and anything else that one pass leaves for another


@dataclass
class _State:
    views: Tensors  # of the call's memory
    prepared: Tensors = field(default_factory=dict)
    results: dict[Pass, Tensors] = field(default_factory=dict)  # of each pass's latest run

    def merged(self) -> Tensors:
        tensors = self.views | self.prepared
        for results in self.results.values():
            tensors |= results
        return tensors


class TorchPlan(Plan[P]):
    """`prepare`, `compute` and `finish` run under `best_settings`, and PyTorch's errors in them become ours.

    Their `tensors` hold, with later entries hiding earlier ones of the same name:

    - views of the call's inputs and outputs, in their logical shape and with the strides of their stored layout;
    - what `prepare` returned;
    - what `compute` returned in the passes before.
    """

    def __init__(self, problem: P, device: TorchDevice, engine: str) -> None:
        super().__init__(problem, engine)
        self.device = device
        self._ready: Tensors | None = None  # the argument of `compute`, while inside `around`

    def prepare(self, tensors: Tensors) -> Tensors:
        """More tensors, made once for a call and not timed: inputs in another type, say, or with `requires_grad`."""
        return {}

    @abstractmethod
    def compute(self, step: Pass, tensors: Tensors) -> Tensors:
        """One pass, and all that is timed. Returns its outputs, and under other names what later passes need.

        An output with `starts_as` may instead be updated in place.
        """

    def finish(self, step: Pass, tensors: Tensors) -> Tensors:
        """Outputs that `compute` left in another form, in their logical shape. This is not timed."""
        return {}

    def tensors_of(self, call: Call) -> Tensors:
        """For `choices`: the tensors after the passes that have run."""
        state: _State = call.state
        return state.merged()

    def _view(self, name: str, value: object) -> object:
        if not isinstance(value, DeviceArray):
            return value  # `load` gave it a form of its own
        spec = self.problem.tensors[name]
        return self.device.tensor(value).as_strided(spec.shape, spec.strides)

    @contextmanager
    def around(self, step: Pass, call: Call) -> Iterator[None]:
        with translated_errors(), best_settings(self.device.place, self.problem.precision):
            if call.state is None:
                views = {name: self._view(name, value) for name, value in call.tensors.items()}
                call.state = _State(views, self.prepare(views))
            state: _State = call.state
            # Free the last round's results now, so that PyTorch's allocator has their memory ready.
            state.results = {earlier: results for earlier, results in state.results.items() if earlier < step}
            self._ready = state.merged()
            try:
                yield
            finally:
                self._ready = None

    def run(self, step: Pass, call: Call) -> None:
        if self._ready is None:
            with self.around(step, call):
                self.run(step, call)
        else:
            call.state.results[step] = self.compute(step, self._ready)

    def deliver(self, step: Pass, call: Call) -> None:
        state: _State = call.state
        with translated_errors(), best_settings(self.device.place, self.problem.precision), torch.no_grad():
            results = state.results[step] | self.finish(step, state.merged())
            for name in self.problem.outputs(step):
                if name not in results and self.problem.tensors[name].starts_as:
                    continue
                result, output = results[name], state.views[name]
                if result.shape != output.shape:  # `copy_` would broadcast
                    raise DeviceError(f"PyTorch's {name} has shape {tuple(result.shape)}, not {tuple(output.shape)}")
                output.copy_(result)


class TorchImplementation(Implementation[P]):
    device: TorchDevice

    def plan(self, problem: P) -> Plan[P]:
        self.device.release_unused_memory()
        with translated_errors():
            return self.build_plan(problem)

    @abstractmethod
    def build_plan(self, problem: P) -> TorchPlan[P]:
        """Raises UnsupportedError for what PyTorch cannot express."""
