"""Replaying direct passes as CUDA graphs, since a small pass takes longer to queue than to run.

A graph holds addresses and sizes, so it serves only a pass that repeats them all. A framework's caching allocator
brings the same addresses back in each turn of a loop. The graph reads the arrays anew, the parameters among them.
"""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cache

from pymiopen.backends.cuda.casts import Caster
from pymiopen.backends.cuda.tools import Tools
from pymiopen.backends.direct import Addresses, Cast, CastingRnn, DirectRnn, Sequences
from pymiopen.backends.graphs import capture
from pymiopen.errors import DeviceError
from pymiopen.support.resource import Resource
from pymiopen.support.types import Array

MOST_GRAPHS = 256  # on one device
PLAIN_PASSES = 3  # that a pass is queued launch by launch before it may be captured. They also load its kernels.
_MOST_COUNTED = 2048  # different passes of one network

# A capture takes as long as several plain passes, so a network pays for it with credit. It earns that by replays, and
# very slowly by plain passes, so that it tries again after a time in which its graphs were of no use.
CAPTURES_IN_ADVANCE = 64
_CAPTURE_PRICE = 512
_REPLAY_CREDIT = 64
_PLAIN_CREDIT = 1
_MOST_CREDIT = CAPTURES_IN_ADVANCE * _CAPTURE_PRICE


@cache
def _graphs_on(tools: Tools) -> OrderedDict[Hashable, Resource]:
    """A device's graphs, the most recently used last. They outlive their networks, so no finaliser destroys one."""
    return OrderedDict()


def _has_other_workers() -> bool:
    """While any stream is captured, CUDA fails every thread's wait for the whole device, so we must not capture then.

    Other daemon threads do not count. Most programs have some, for progress bars and for loading data.
    """
    this_thread = threading.get_ident()
    workers = [thread for thread in threading.enumerate() if not thread.daemon and thread.ident != this_thread]
    # A thread that Python did not start, such as autograd's, works for one worker, which waits for it.
    is_foreign = isinstance(threading.current_thread(), threading._DummyThread)  # noqa: SLF001
    return len(workers) > (1 if is_foreign else 0)


def _batch_key(sequences: Sequences) -> Hashable:
    if sequences.batch_sizes is None:
        return sequences.size, sequences.steps, sequences.batch_first
    return sequences.batch_sizes.tobytes()


class ReplayedRnn(CastingRnn):
    """The passes of `inner` and their casts. What `inner` queues must depend on nothing but the pass's arguments."""

    def __init__(self, tools: Tools, inner: DirectRnn) -> None:
        super().__init__(inner.network)
        self._tools = tools
        self._inner = inner
        self._uses_graphs = os.environ.get("PYMIOPEN_CUDA_GRAPHS") != "0"
        # The lock of `tools` guards the rest.
        with tools.lock:
            self._graphs = _graphs_on(tools)
        self._plain_counts: dict[int, int] = {}  # by the hash of a pass's key
        self._credit = _MOST_CREDIT
        self._caster: Caster | None = None

    def can_run(self, sequences: Sequences, training: bool) -> bool:
        return self._inner.can_run(sequences, training)

    def is_fastest(self, sequences: Sequences, training: bool) -> bool:
        return self._inner.is_fastest(sequences, training)

    def reserve_bytes(self, rows: int, size: int) -> int:
        return self._inner.reserve_bytes(rows, size)

    def workspace_bytes(self, sequences: Sequences, training: bool, backward: bool) -> int:
        return self._inner.workspace_bytes(sequences, training, backward)

    def dropout_mask(self, sequences: Sequences, layer: int, seed: int, stream: int) -> Array:
        return self._inner.dropout_mask(sequences, layer, seed, stream)

    def _loaded_caster(self) -> Caster:
        if self._caster is None:
            self._caster = Caster(self._tools, self.network.dtype)
        return self._caster

    def _new_graph(self, key: Hashable, work: Callable[[int], None]) -> Resource | None:
        """None unless the pass has come often enough, and a capture is both paid for and safe."""
        if self._credit < _CAPTURE_PRICE or self._plain_counts.get(hash(key), 0) < PLAIN_PASSES:
            return None
        del self._plain_counts[hash(key)]
        if _has_other_workers():
            return None
        self._credit -= _CAPTURE_PRICE
        device = self._tools.device
        graph = None
        with device.apart_from_captures():
            with suppress(DeviceError):  # such as too little memory for a graph. A plain pass needs none.
                graph = capture(device, work)
            if graph is not None:
                self._graphs[key] = graph
                if len(self._graphs) > MOST_GRAPHS:
                    _, oldest = self._graphs.popitem(last=False)
                    oldest.close()  # this does not wait: the driver frees a running graph when it has ended
        return graph

    def _count_plain(self, key: Hashable) -> None:
        counts = self._plain_counts
        if len(counts) >= _MOST_COUNTED:
            counts.clear()
        digest = hash(key)
        counts[digest] = counts.get(digest, 0) + 1
        self._credit = min(self._credit + _PLAIN_CREDIT, _MOST_CREDIT)

    def _queue(self, key: Hashable, work: Callable[[int], None], stream: int) -> None:
        """Do `work(stream)`, or replay it. `key` has the stream too, since the launches of one graph never overlap."""
        device = self._tools.device
        with self._tools.lock:
            if not self._uses_graphs or device.is_capturing(stream):
                work(stream)
                return
            graph = self._graphs.get(key)
            if graph is None:
                graph = self._new_graph(key, work)
            else:
                self._graphs.move_to_end(key)
                self._credit = min(self._credit + _REPLAY_CREDIT, _MOST_CREDIT)
            if graph is None:
                work(stream)
                self._count_plain(key)
            else:
                device.call("cuGraphLaunch", graph.pointer, stream)

    def forward(
        self,
        sequences: Sequences,
        arrays: Addresses,
        parameters: Addresses,
        workspace: int,
        reserve: int,
        seed: int,
        stream: int,
        casts: Sequence[Cast] = (),
    ) -> None:
        def work(stream: int) -> None:
            if casts:
                self._loaded_caster().narrow(stream, casts)
            self._inner.forward(sequences, arrays, parameters, workspace, reserve, seed, stream)

        addresses = *arrays, *parameters, workspace, reserve, seed, *casts
        self._queue((self, "forward", _batch_key(sequences), addresses, stream), work, stream)

    def backward(
        self,
        sequences: Sequences,
        arrays: Addresses,
        parameters: Addresses,
        gradients: Addresses,
        workspace: int,
        reserve: int,
        seed: int,
        stream: int,
        casts: Sequence[Cast] = (),
    ) -> None:
        def work(stream: int) -> None:
            self._inner.backward(sequences, arrays, parameters, gradients, workspace, reserve, seed, stream)
            if casts:
                self._loaded_caster().widen(stream, casts)

        addresses = *arrays, *parameters, *gradients, workspace, reserve, seed, *casts
        self._queue((self, "backward", _batch_key(sequences), addresses, stream), work, stream)
