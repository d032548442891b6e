"""The order of a replay with a budget. Wherever it ends, the commands that ran should tell most about the rest."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from pymiopen.driver.replaying.groups import Group
from pymiopen.driver.replaying.jobs import Job
from pymiopen.support.types import Array

_FIRST_BESIDE_ERRORS = 10  # a log may have an error after each command, and the families need their turn too
_MOST_FREQUENT = 3  # shapes of each group
_FIRST_WITH_FAULTS = 3  # commands of each group
_ROUND = 32  # commands of the spread. A longer round restarts children less often, but spreads settings less evenly
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def _spread(group: Group) -> Array:
    """The jobs' positions, in an order whose every beginning is spread evenly over the group's calls times work.

    Multiples of the golden ratio fall evenly between 0 and 1, however many are taken. The first job is the median.
    """
    size = len(group.jobs)
    cumulative = np.cumsum(group.work * group.counts)
    shares = (0.5 + _GOLDEN_RATIO * np.arange(2 * size)) % 1
    hit = np.minimum(np.searchsorted(cumulative, shares * cumulative[-1]), size - 1)
    with_the_rest = np.concatenate([hit, np.arange(size)[::-1]])
    _, first_places = np.unique(with_the_rest, return_index=True)
    order: Array = with_the_rest[np.sort(first_places)]
    return order


def _most_frequent(group: Group, spread: Array) -> list[int]:
    """Where several are equally frequent, the earlier in the spread comes first."""
    by_count = spread[np.argsort(-group.counts[spread], kind="stable")]
    first, *others = by_count[:_MOST_FREQUENT].tolist()
    return [first, *(position for position in others if group.counts[position] > group.counts.min())]


def _extremes(group: Group) -> list[int]:
    """The most and the least work, and then the ends of each size that those two do not reach."""
    positions = [len(group.jobs) - 1, 0]
    for sizes in group.sizes.T:
        for end in sizes.max(), sizes.min():
            if end not in sizes[positions]:
                positions.append(int(np.argmax(sizes == end)))
    return positions


def _in_turns(lists: Iterable[Sequence[Job]]) -> Iterator[list[Job]]:
    """The first job of each list, then the second of each, and so on."""
    for turn in itertools.zip_longest(*lists):
        yield [job for job in turn if job is not None]


def _one_for_each_family(groups: Sequence[Group], typical: dict[Group, Job]) -> list[Job]:
    """From its group with the most work. Cheap ones come first, so that a short budget reaches many families."""
    families: defaultdict[str, list[Group]] = defaultdict(list)
    for group in groups:
        families[group.family].append(group)
    jobs = []
    for its_groups in families.values():
        if not any(job.record for group in its_groups for job in group.jobs):
            jobs.append(typical[max(its_groups, key=lambda group: group.total_work)])
    return sorted(jobs, key=lambda job: job.work)


def _by_share_of_work(spreads: dict[Group, list[Job]]) -> list[Job]:
    """All the jobs, so that each group's share of any beginning is its share of the work."""
    jobs = [job for spread in spreads.values() for job in spread]
    turns = [np.arange(1, len(spread) + 1) / group.total_work for group, spread in spreads.items()]
    return [jobs[position] for position in np.argsort(np.concatenate(turns), kind="stable").tolist()]


def _all_rounds(
    groups: Sequence[Group], beside_errors: Sequence[Job], has_known_fault: Callable[[Job], bool]
) -> Iterator[list[Job]]:
    """A job may come several times."""
    typical = {}
    spreads = {}
    chosen = []
    faulty = []
    for group in sorted(groups, key=lambda group: -group.total_work):
        spread = _spread(group)
        first, *frequent = _most_frequent(group, spread)
        typical[group] = group.jobs[first]
        spreads[group] = [group.jobs[position] for position in spread.tolist()]
        chosen.append([group.jobs[position] for position in _extremes(group) + frequent])
        faulty.append([job for job in spreads[group] if has_known_fault(job)])

    yield list(beside_errors[:_FIRST_BESIDE_ERRORS])
    yield _one_for_each_family(groups, typical)
    yield list(typical.values())
    yield from _in_turns(jobs[:1] for jobs in faulty)
    yield from _in_turns(chosen)
    yield from _in_turns(jobs[:_FIRST_WITH_FAULTS] for jobs in faulty)
    # The other suspects may be most of the log. They get every other turn, so that the estimates get their share.
    suspects = [*beside_errors, *itertools.chain.from_iterable(_in_turns(faulty))]
    rest = [job for turn in _in_turns([suspects, _by_share_of_work(spreads)]) for job in turn]
    for start in range(0, len(rest), _ROUND):
        yield rest[start : start + _ROUND]


def rounds(
    groups: Sequence[Group], beside_errors: Sequence[Job], has_known_fault: Callable[[Job], bool]
) -> Iterator[list[Job]]:
    """Each job that is not done, once. `beside_errors` are those that the log shows an error after."""
    if not groups:
        return
    seen: set[Job] = set()
    for jobs in _all_rounds(groups, beside_errors, has_known_fault):
        new = [job for job in dict.fromkeys(jobs) if not job.is_done and job not in seen]
        seen.update(new)
        yield new
