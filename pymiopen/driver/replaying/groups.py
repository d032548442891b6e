"""Sorting commands into groups whose times differ only by their sizes."""

import dataclasses
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from pymiopen.driver.replaying.jobs import Job
from pymiopen.ops.catalog import operation_of
from pymiopen.support.types import Array


@dataclass(eq=False)
class Group:
    """The commands of one family that make the same kind of call. The arrays have a row for each job."""

    family: str
    jobs: list[Job]  # least work first
    work: Array  # of one call
    counts: Array
    sizes: Array  # a column for each size that varies within a family, such as the batch and the steps

    @property
    def total_work(self) -> float:
        return float(self.work @ self.counts)


@cache
def _switches(problem_class: Any) -> list[str]:
    """Its fields that are on or off. They tell a family's calls apart, such as inference from training."""
    return [field.name for field in dataclasses.fields(problem_class) if field.type in (bool, "bool")]


def _group(family: str, members: list[tuple[Job, list[int]]]) -> Group:
    members.sort(key=lambda member: member[0].work)
    jobs = [job for job, _ in members]
    return Group(
        family,
        jobs,
        work=np.array([job.work for job in jobs], float),
        counts=np.array([job.entry.count for job in jobs], float),
        sizes=np.array([sizes for _, sizes in members], float),
    )


def grouped(jobs: Iterable[Job]) -> list[Group]:
    members: dict[tuple[Any, ...], list[tuple[Job, list[int]]]] = {}
    for job in jobs:
        problem = job.entry.problem
        problem_class: Any = type(problem)
        layer = job.layer = operation_of(problem).layer(job.command)
        key = (layer.family, problem.passes, *[getattr(problem, name) for name in _switches(problem_class)])
        members.setdefault(key, []).append((job, list(map(math.prod, layer.sizes.values()))))
    return [_group(key[0], its_members) for key, its_members in members.items()]
