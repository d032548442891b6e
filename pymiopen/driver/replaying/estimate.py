"""Estimating the times of a group's other commands from those that were timed."""

import itertools
from collections.abc import Iterable

import numpy as np

from pymiopen.driver.replaying.groups import Group
from pymiopen.results.record import NotRun
from pymiopen.support.types import Array

_TIMINGS_A_TERM = 2  # with fewer, a fit follows the noise


def _fitted(terms: Array, timed: Array, times: Array) -> Array:
    """For every row of `terms`, the sum of its columns, with weights that best give the times and are not negative.

    There are at most four columns, so it tries each subset of them. Errors count relative to each time.
    """
    relative = terms[timed] / times[:, None]
    least_error = np.inf
    best: Array = terms[:, 0]
    for size in range(1, terms.shape[1] + 1):
        for columns in itertools.combinations(range(terms.shape[1]), size):
            weights, *_ = np.linalg.lstsq(relative[:, columns], np.ones(len(times)), rcond=None)
            error = float(np.linalg.norm(relative[:, columns] @ weights - 1))
            if (weights > 0).all() and error < least_error:
                least_error = error
                best = terms[:, columns] @ weights
    return best


def estimated_times(work: Array, sizes: Array, timed: Array, times: Array) -> Array:
    """A time for each command. `work` never falls, and those at the positions `timed` took `times`.

    A call's time is taken to be a part for its work, a fixed part, and a part for each size: a GPU may take as long for
    a step of one sequence as of many. What that misses at a timed command is carried over to those of similar work.
    """
    columns = [work]
    if work[timed[-1]] > work[timed[0]]:
        columns.append(np.ones_like(work))
    if len(timed) >= _TIMINGS_A_TERM * (2 + sizes.shape[1]):
        columns += list(sizes.T)
    model = _fitted(np.stack([column / column.max() for column in columns], axis=1), timed, times)

    places, place_of_timing = np.unique(np.log(work[timed]), return_inverse=True)
    corrections = np.bincount(place_of_timing, times) / np.bincount(place_of_timing, model[timed])
    estimates: Array = model * np.interp(np.log(work), places, corrections)
    return estimates


def _times_of(group: Group) -> list[float] | list[None]:
    known = {position: job.record.call_ms for position, job in enumerate(group.jobs) if job.record}
    known = {position: call_ms for position, call_ms in known.items() if call_ms > 0}
    if not known:
        return [None] * len(group.jobs)
    timed, times = np.array(list(known)), np.array(list(known.values()))
    estimates: list[float] = estimated_times(group.work, group.sizes, timed, times).tolist()
    return estimates


def not_run(groups: Iterable[Group]) -> list[NotRun]:
    """One for each job that has no record."""
    missing = []
    for group in groups:
        if all(job.record for job in group.jobs):
            continue
        for job, call_ms in zip(group.jobs, _times_of(group), strict=True):
            if job.record is None:
                sizes = job.layer.sizes if job.layer else None
                missing.append(NotRun(job.command, job.entry.count, group.family, call_ms, job.stopped_after, sizes))
    return missing
