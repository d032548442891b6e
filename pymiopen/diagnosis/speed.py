"""Looking for a faster solver that is right, for the families with the most time."""

import dataclasses

from pymiopen.diagnosis.findings import Speedup
from pymiopen.diagnosis.inquiry import has_solvers
from pymiopen.diagnosis.lab import Lab, quiet
from pymiopen.driver.solvers import compare_solvers
from pymiopen.errors import UnsupportedError
from pymiopen.ops import catalog
from pymiopen.results.families import Family
from pymiopen.results.record import Status
from pymiopen.results.report import Report

_MOST_FAMILIES = 3
_LEAST_SHARE = 0.05
_FULL_FIND = ("MIOPEN_FIND_MODE", "NORMAL")


def slow_families(report: Report) -> list[tuple[Family, float]]:
    """Those that have solvers to choose from, each with its share of the time."""
    whole_ms = report.total_ms + report.estimated_ms
    found = []
    for family in report.families:
        if family.measured_ms and family.total_ms >= _LEAST_SHARE * whole_ms and has_solvers(family.records[0].command):
            found.append((family, family.total_ms / whole_ms))
    return found[:_MOST_FAMILIES]


def look_for_speedup(family: Family, share: float, lab: Lab, deadline: float) -> Speedup | None:
    """In the slowest pass of the command with the most time. Raises TimeoutError at the deadline."""
    record = max(family.records, key=lambda record: record.total_ms)
    command = catalog.parse(record.command)
    try:
        with quiet():
            report = compare_solvers(command, lab.backend, lab.device, lab.seed, timeout=lab.timeout, deadline=deadline)
    except UnsupportedError:
        return None
    step = max(report.passes, key=lambda step: step.choice.call_ms)
    chosen, best = step.chosen, step.much_faster
    if chosen is None or not chosen.record.passes:
        return None
    found = Speedup(family.title, share, step.choice.command, chosen.name, chosen.record.call_ms, chosen.is_naive)
    if best is None:
        return found
    found = found._replace(faster=best.name, faster_ms=best.record.call_ms, command=best.record.command)
    left_to_library = catalog.parse(step.choice.command)
    switches = tuple(sorted(dict([*command.settings, _FULL_FIND]).items()))
    try:
        with_find = lab.run(dataclasses.replace(left_to_library, settings=switches), deadline)
    except TimeoutError:
        return found
    helps = with_find.status is Status.OK and with_find.engine == best.name
    return found._replace(advice="set `{}={}`".format(*_FULL_FIND)) if helps else found
