"""Finding, for each record of one run, the record of the same command in another."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pymiopen.ops import catalog
from pymiopen.results.record import Record


@dataclass(frozen=True)
class Pair:
    """One command's records on the two sides."""

    a: Record
    b: Record

    @property
    def ratio(self) -> float | None:
        """B's time over A's, so above 1 B is slower. None if either failed: a wrong result's speed is worth nothing."""
        if self.a.failed or self.b.failed:
            return None
        a_ms, b_ms = self.a.call_ms, self.b.call_ms
        return b_ms / a_ms if a_ms > 0 and b_ms > 0 else None

    @property
    def status(self) -> str:
        if self.a.status == self.b.status:
            return str(self.a.status)
        return f"{self.a.status} -> {self.b.status}"


def without_seed(command: str) -> str:
    command, mark, settings = command.partition(" --set ")
    operation = catalog.operation_of_text(command)
    return (operation.without_seed(command) if operation else command) + mark + settings


def _match(
    a: Sequence[Record], b: Sequence[Record], key: Callable[[Record], object]
) -> tuple[list[Pair], list[Record], list[Record]]:
    """Pairs of records with equal keys, and the records of each side that are left over."""
    waiting = defaultdict(list)
    for record in b:
        waiting[key(record)].append(record)
    pairs = []
    left_in_a = []
    for record in a:
        if partners := waiting[key(record)]:
            pairs.append(Pair(record, partners.pop()))
        else:
            left_in_a.append(record)
    left_in_b = [record for records in waiting.values() for record in records]
    return pairs, left_in_a, left_in_b


def paired(a: Sequence[Record], b: Sequence[Record], same_backend: bool) -> list[Pair]:
    """Two runs of one program log different seeds. So a command with no exact partner takes one with any seed."""

    def backend(record: Record) -> str | None:
        return record.backend if same_backend else None

    exact, left_in_a, left_in_b = _match(a, b, lambda record: (record.command, backend(record)))
    with_any_seed, _, _ = _match(left_in_a, left_in_b, lambda record: (without_seed(record.command), backend(record)))
    return exact + with_any_seed
