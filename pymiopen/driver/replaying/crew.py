"""A replay's workers: one for each device and back end."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from pymiopen import backends
from pymiopen.driver.process import KILL_SECONDS
from pymiopen.driver.progress import Progress
from pymiopen.driver.worker import Worker
from pymiopen.errors import BackendUnavailableError
from pymiopen.ops import catalog
from pymiopen.support.checks import checked_int
from pymiopen.support.threads import usable_cores

Devices = int | Sequence[int] | str  # the only text is "all"


def _checked_devices(devices: Devices) -> list[int] | None:
    """None stands for all."""
    if isinstance(devices, str):
        if devices != "all":
            raise ValueError(f"device must be a number, a list of numbers or 'all', not {devices!r}")
        return None
    given = devices if isinstance(devices, Iterable) else [devices]
    indices = [checked_int("device", index, 0) for index in given]
    if not indices or len(set(indices)) < len(indices):
        raise ValueError(f"the devices must be one or more, each named once, not {indices}")
    return indices


@dataclass(eq=False)
class Place:
    """Where an operation's commands run. Operations share one, unless "auto" may mean different back ends for them."""

    backends: tuple[str, ...]  # those that it may be. Once a worker has started, the one that it is
    workers: dict[int, Worker]  # by device
    environment: dict[str, str] | None = None  # without any command's settings. None unless its workers have started
    error: BackendUnavailableError | None = None  # why they cannot start
    device_names: set[str] = field(default_factory=set)


class Crew:
    def __init__(self, backend: str | None, devices: Devices, seed: int, timeout: float, on_progress: Progress) -> None:
        indices = _checked_devices(devices)
        self.devices = indices or [0]  # for "all", `start` adds the others
        self._wants_all = indices is None
        self._backend = backends.requested_name(backend)
        self._new_worker = partial(Worker, seed=seed, timeout=timeout, on_progress=on_progress)
        self._new_worker(backend, self.devices[0])  # which checks the arguments, even if nothing runs
        self._places: dict[str, Place] = {}  # by operation

    def place_of(self, operation: str) -> Place:
        return self._places[operation]

    @property
    def places(self) -> list[Place]:
        return list(dict.fromkeys(self._places.values()))

    def launch(self, operations: Iterable[str]) -> None:
        """Set off the first device's workers, without waiting for them."""
        first = self.devices[0]
        shared: dict[tuple[str, ...], Place] = {}
        for operation in operations:
            candidates = backends.candidates(self._backend, operation)
            if candidates not in shared:
                worker = self._new_worker(self._backend, first, operation=operation)
                shared[candidates] = Place(candidates, {first: worker})
            self._places[operation] = shared[candidates]
        for place in self.places:
            place.workers[first].launch()

    def _start_first(self, place: Place, deadline: float) -> None:
        worker = place.workers[self.devices[0]]
        try:
            if worker.start(deadline=deadline):
                place.backends = (worker.backend,)
                place.environment = worker.environment
        except BackendUnavailableError as error:
            if self._backend == "auto" and place is self._places.get(catalog.PREFERRED):
                raise  # RNNs run anywhere, so the request itself must be wrong
            place.error = error

    def _start_others(self, place: Place, deadline: float) -> None:
        """They get the back end that the first one found, so that no other stands in for a missing GPU."""
        for device in self.devices[1:]:
            place.workers[device] = self._new_worker(place.backends[0], device)
            place.workers[device].launch()
        for worker in place.workers.values():
            if len(self.devices) > 1:
                worker.blas_threads = max(usable_cores() // len(self.devices), 1)
            if worker.start(deadline=deadline):
                place.device_names.add(worker.device_name)

    def start(self, deadline: float) -> None:
        """Learn each place's back end and environment, or its error. At the deadline, some may have neither."""
        for place in self.places:
            self._start_first(place, deadline)
        started = [place for place in self.places if place.environment is not None]
        if self._wants_all and started:
            self.devices = list(range(min(place.workers[0].device_count for place in started)))
        for place in started:
            self._start_others(place, deadline)

    def operations_without_backend(self) -> list[str]:
        """Those for which "auto" found none. It warns of them."""
        if self._backend != "auto":
            return []
        lacking = [operation for operation, place in self._places.items() if place.error]
        for place in self.places:
            if error := place.error:
                hint = f"; {error.hint}" if error.hint else ""
                message = f"skipping the {', '.join(lacking)} commands: {error}{hint}"
                warnings.warn(message, RuntimeWarning, stacklevel=3)
        return lacking

    def close(self, patience: float = KILL_SECONDS) -> None:
        for place in self.places:
            for worker in place.workers.values():
                worker.close(patience)
