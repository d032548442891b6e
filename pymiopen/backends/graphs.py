"""Replaying repeated calls as CUDA graphs, which the `cuda` and `cudnn` back ends both do."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from pymiopen.backends.base import Call
from pymiopen.backends.rnn import RnnPlan
from pymiopen.devices.cuda import CudaDevice
from pymiopen.errors import DeviceError
from pymiopen.libraries.cuda_driver import driver
from pymiopen.ops.base import Pass
from pymiopen.ops.rnn.problem import Problem
from pymiopen.support.resource import Resource

_REMEMBERED_CALLS = 24
Addresses = Sequence[int]  # from `Call.addresses`
_Launch = Callable[[Addresses, int], None]  # queues a pass on a stream


def _reads_host_memory(device: CudaDevice, graph: Any) -> bool:
    """A captured copy from the host keeps only an address, whose contents are gone by the replay."""
    cuda = driver()
    _, _, count = cuda.cuGraphGetNodes(graph)
    nodes = cuda.cuGraphGetNodes(graph, count)[1] if count else ()
    for node in nodes:
        if device.call("cuGraphNodeGetType", node) == cuda.CUgraphNodeType.CU_GRAPH_NODE_TYPE_MEMCPY:
            copy = device.call("cuGraphMemcpyNodeGetParams", node)
            attribute = cuda.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE
            status, kind = cuda.cuPointerGetAttribute(attribute, copy.srcDevice)
            if status or kind != cuda.CUmemorytype.CU_MEMORYTYPE_DEVICE:
                return True
    return False


def capture(device: CudaDevice, work: Callable[[int], None]) -> Resource | None:
    """A CUDA graph of what `work(stream)` queues, or None if that cannot be replayed."""
    cuda = driver()
    with device.create_stream(int(cuda.CUstream_flags.CU_STREAM_NON_BLOCKING)) as stream:
        device.call("cuStreamBeginCapture", stream.pointer, cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
        replayable = True
        try:
            work(stream.pointer)
        except DeviceError:
            replayable = False
        finally:
            status, graph = cuda.cuStreamEndCapture(stream.pointer)
    if status:
        return None
    try:
        if not replayable or _reads_host_memory(device, graph):
            return None
        pointer = int(device.call("cuGraphInstantiate", graph, 0))
        return Resource(pointer, partial(device.release, "cuGraphExecDestroy"))
    finally:
        device.call("cuGraphDestroy", graph)


class GraphedPlan(RnnPlan):
    """`lock` guards the libraries that the passes call."""

    def __init__(self, problem: Problem, engine: str, device: CudaDevice, lock: AbstractContextManager[Any]) -> None:
        super().__init__(problem, engine)
        self.graphed = Pass.ALL  # the passes that are worth capturing
        self._device = device
        self._lock = lock
        self._has_captured = False
        # For the addresses of each recent call: its graph, or None if it has been seen only once.
        self._graphs: OrderedDict[tuple[int, ...], Resource | None] = OrderedDict()

    @property
    def engine(self) -> str:
        return f"{self._engine}, CUDA graphs" if self._has_captured else self._engine

    def _queue(self, step: Pass, launch: _Launch, call: Call, names: tuple[str, ...]) -> None:
        """Run `launch` on those tensors. A graph holds addresses, so it is captured once the same ones come again."""
        addresses = call.addresses(names)
        key = (step, *addresses)
        graphs = self._graphs
        graph = graphs.get(key)
        if graph is None and key in graphs and step in self.graphed:
            with self._lock:
                graph = capture(self._device, partial(launch, addresses))
            if graph is None:
                self.graphed &= ~step
            else:
                self._has_captured = True
        if graph is None:
            with self._lock:
                launch(addresses, call.stream)
        else:
            self._device.call("cuGraphLaunch", graph.pointer, call.stream)
        graphs[key] = graph
        graphs.move_to_end(key)
        if len(graphs) > _REMEMBERED_CALLS:
            graphs.popitem(last=False)
