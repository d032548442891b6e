"""Splitting a log's commands among machines that do not talk to each other."""

from collections.abc import Sequence

from pymiopen.logs.scan import LoggedCommand
from pymiopen.support.checks import checked_int


def _work(entry: LoggedCommand) -> int:
    return sum(entry.problem.flops_of(step) for step in entry.problem.needed_passes)


def take_shard(commands: Sequence[LoggedCommand], index: int, count: int) -> list[LoggedCommand]:
    """One of `count` shares, alike in number and in work, whatever order the commands came in.

    `index` runs from 1 to `count`, or from 0 to `count - 1`: 0 is another name for the last share.
    """
    checked_int("the number of shards", count)
    checked_int("the shard's number", index, 0, count)
    if count == 1:
        return list(commands)
    wanted_shard = (index - 1) % count
    work = [_work(entry) for entry in commands]
    heaviest_first = sorted(range(len(commands)), key=lambda position: (-work[position], commands[position].command))
    loads = [0] * min(count, len(commands))
    positions = []
    # Deal them out like cards. In each round the shard with the least work so far gets the heaviest command.
    for start in range(0, len(commands), count):
        lightest_first = sorted(range(len(loads)), key=lambda shard: loads[shard])
        for shard, position in zip(lightest_first, heaviest_first[start : start + count], strict=False):
            loads[shard] += work[position]
            if shard == wanted_shard:
                positions.append(position)
    return [commands[position] for position in sorted(positions)]
