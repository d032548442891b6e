"""Replaying repeated calls as CUDA graphs."""

from collections import OrderedDict
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from pymiopen.backends.base import Call, Plan
from pymiopen.devices.cuda import CudaDevice
from pymiopen.ops.rnn.problem import Pass, Problem
from pymiopen.support.resource import Resource

_REMEMBERED_CALLS = 24
Pointers = tuple[int, ...]
_Launch = Callable[[Call, Pointers, int], None]  # queues a pass on a stream


def pointers_of(*arrays: Resource | None) -> Pointers:
    return tuple([0 if array is None else array.pointer for array in arrays])


class GraphedPlan(Plan):
    """`lock` guards the libraries that the passes call."""

    def __init__(self, problem: Problem, engine: str, device: CudaDevice, lock: AbstractContextManager[Any]) -> None:
        super().__init__(problem, engine)
        self._device, self._lock = device, lock
        self.graphed = Pass.ALL  # the passes that are worth capturing
        # For the addresses of each recent call: its graph, or None if it has been seen only once.
        self._graphs: OrderedDict[tuple[Pass, Pointers], Resource | None] = OrderedDict()

    def _run(self, step: Pass, launch: _Launch, call: Call, pointers: Pointers) -> None:
        """A graph holds addresses, so it is captured when a call comes with the same ones a second time."""
        key, graphs = (step, pointers), self._graphs
        graph = graphs.get(key)
        if graph is None and key in graphs and step in self.graphed:
            with self._lock:
                graph = self._device.capture(partial(launch, call, pointers))
            if graph is None:
                self.graphed &= ~step
            elif not self.engine.endswith("graphs"):
                self.engine += ", CUDA graphs"
        if graph is None:
            with self._lock:
                launch(call, pointers, call.stream)
        else:
            self._device.call("cuGraphLaunch", graph.pointer, call.stream)
        graphs[key] = graph
        graphs.move_to_end(key)
        if len(graphs) > _REMEMBERED_CALLS:
            graphs.popitem(last=False)
