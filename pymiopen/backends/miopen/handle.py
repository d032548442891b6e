"""The MIOpen handle of a device. Plans share it, because it holds the compiled kernels."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from pymiopen.devices.base import Stream
from pymiopen.native.handle import Handle
from pymiopen.support import forks

_T = TypeVar("_T")
_NON_BLOCKING = 1  # a stream that does not wait for the default one


class SharedHandle:
    """The native handle only ever has the default stream or `own_stream`, whatever stream a call is for.

    MIOpen keeps up to six rocBLAS handles, each with its workspace, for every stream that it has ever had.
    Also, rocBLAS touches the old stream on a switch, and a caller may have destroyed it by then.
    """

    def __init__(self, device: int, first: "SharedHandle | None" = None) -> None:
        """A further handle of the device takes turns with the `first`, on the same stream."""
        self.native = Handle(device)
        self._device = self.native.device
        self.lock: AbstractContextManager[bool] = first.lock if first else forks.Lock()
        self.own_stream: Stream = first.own_stream if first else self._device.create_stream(_NON_BLOCKING)
        self._next: SharedHandle | None = None
        self._own = self.own_stream.pointer
        self._current = 0
        self._event = self._device.record_event(self._own)

    def first_that(self, suits: Callable[[Handle], bool]) -> "SharedHandle":
        """This handle, or else a further one, which is made if need be. The caller holds the lock."""
        if suits(self.native):
            return self
        if self._next is None:
            self._next = SharedHandle(self._device.index, self)
        return self._next.first_that(suits)

    def _switch(self, stream: int) -> None:
        if stream != self._current:
            self.native.stream = stream
            self._current = stream

    def _order(self, later: int, earlier: int) -> None:
        """Like `Device.order`, which takes several times as long because it makes a new event."""
        self._device.call("hipEventRecord", self._event.pointer, earlier)
        self._device.call("hipStreamWaitEvent", later, self._event.pointer, 0)

    def run(self, stream: int, queue_work: Callable[..., _T], *arguments: Any) -> _T:
        """Call a function that uses the native handle. Its work takes its turn in `stream`; the host does not wait."""
        with self.lock:
            if stream in (0, self._own):
                self._switch(stream)
                return queue_work(*arguments)
            self._switch(self._own)
            self._order(self._own, stream)
            try:
                result = queue_work(*arguments)
                self._order(stream, self._own)
            except BaseException:
                self._device.drain()  # the caller's stream does not wait for what was queued, so the host must
                raise
            return result
