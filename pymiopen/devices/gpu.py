"""What AMD's and NVIDIA's GPUs share. Their runtimes have the same calls under different names."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from pymiopen.devices.base import Device, Stream, Timer
from pymiopen.errors import OutOfMemoryError
from pymiopen.support import forks
from pymiopen.support.resource import Resource

NOT_READY = 600  # an event's status before it has happened, in both runtimes
_EVENT_WITHOUT_TIMING = 2


class Functions(NamedTuple):
    """The names of the runtime's functions that take the same arguments in HIP and CUDA."""

    allocate: str
    free: str
    fill: str
    create_stream: str
    destroy_stream: str
    synchronize_stream: str
    wait_for_event: str
    create_event: str
    destroy_event: str
    record_event: str
    synchronize_event: str
    elapsed_time: str


class Gpu(Device):
    """A device whose calls return before their work is done."""

    functions: ClassVar[Functions]

    def __init__(self) -> None:
        self._kept: list[tuple[Resource, object]] = []  # (an event, what must live until it has happened)
        self._keeping = forks.Lock()

    def _mark_opened(self) -> None:
        """From now on, a forked child gets an error from every device of this kind."""
        forks.refuse_in_child(type(self), "__init__", "activate", "call", "_has_happened")

    @abstractmethod
    def activate(self) -> None:
        """Make this the calling thread's device."""

    @abstractmethod
    def call(self, function: str, *arguments: object) -> Any:
        """Call a runtime function on this device, check its status, and return its first result if it has one."""

    @abstractmethod
    def _releaser(self, function: str) -> Callable[[int], object]:
        """How a finaliser calls that function. It must not change the thread's current device."""

    @abstractmethod
    def _has_happened(self, event: Resource) -> bool: ...

    def allocate(self, nbytes: int) -> Resource:
        try:
            # One byte at least: the libraries take a null pointer to mean "absent".
            pointer = int(self.call(self.functions.allocate, max(nbytes, 1)))
        except (OutOfMemoryError, OverflowError):
            raise OutOfMemoryError(f"out of memory: cannot allocate {nbytes:,} bytes on {self.name}") from None
        return Resource(pointer, self._releaser(self.functions.free))

    def fill(self, target: int, byte: int, nbytes: int, stream: int = 0) -> None:
        self.call(self.functions.fill, target, byte, nbytes, stream)

    def create_stream(self, flags: int = 0) -> Stream:
        pointer = int(self.call(self.functions.create_stream, flags))
        return Stream(pointer, self._releaser(self.functions.destroy_stream))

    def _create_event(self, flags: int = 0) -> Resource:
        pointer = int(self.call(self.functions.create_event, flags))
        return Resource(pointer, self._releaser(self.functions.destroy_event))

    def create_timer(self) -> Timer:
        return _EventTimer(self, self._create_event(), self._create_event())

    def record_event(self, stream: int) -> Resource:
        """An event after the work queued so far."""
        event = self._create_event(_EVENT_WITHOUT_TIMING)
        self.call(self.functions.record_event, event.pointer, stream)
        return event

    def order(self, later: int, earlier: int) -> None:
        if later != earlier:
            event = self.record_event(earlier)
            self.call(self.functions.wait_for_event, later, event.pointer, 0)

    def _drop_finished(self) -> None:
        with self._keeping:
            # `before` outlives the lock, because dropping another library's array can run any code.
            before = self._kept
            self._kept = [(event, objects) for event, objects in before if not self._has_happened(event)]

    def keep(self, objects: object, stream: int) -> None:
        self._drop_finished()
        event = self.record_event(stream)
        with self._keeping:
            self._kept.append((event, objects))

    def synchronize(self, stream: int = 0) -> None:
        self.call(self.functions.synchronize_stream, stream)
        if self._kept:
            self._drop_finished()


class _EventTimer(Timer):
    def __init__(self, device: Gpu, start: Resource, stop: Resource) -> None:
        self._device = device
        self._functions = device.functions
        self._start = start
        self._stop = stop

    def start(self, stream: int) -> None:
        self._device.call(self._functions.record_event, self._start.pointer, stream)

    def stop(self, stream: int) -> float:
        self._device.call(self._functions.record_event, self._stop.pointer, stream)
        self._device.call(self._functions.synchronize_event, self._stop.pointer)
        return float(self._device.call(self._functions.elapsed_time, self._start.pointer, self._stop.pointer))
