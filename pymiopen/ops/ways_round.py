"""Changes that may avoid a fault in a problem. `diagnose` tries them, and reports those that do."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

from pymiopen.ops.settings import Settings

IN_FP32 = "run this layer in float32"
HALF_BATCH = "split the batch in two"


class WayRound(NamedTuple):
    advice: str  # what the user would do, in Markdown
    problem: Any
    settings: Settings = ()


def with_switch(problem: Any, name: str, value: str) -> WayRound:
    return WayRound(f"set `{name}={value}`", problem, ((name, value),))


def common_ways(problem: Any) -> Iterator[WayRound]:
    """Another layout, type or batch size, for a problem that has such fields."""
    fields = {field.name for field in dataclasses.fields(problem)}
    changes: dict[str, dict[str, object]] = {}
    if "channels_last" in fields:
        advice = "use the channels-first layout" if problem.channels_last else "use the channels-last layout"
        changes[advice] = {"channels_last": not problem.channels_last}
    if "dtype" in fields:
        changes[IN_FP32] = {"dtype": "float32"}
    if "batch" in fields:
        changes[HALF_BATCH] = {"batch": (problem.batch + 1) // 2}
    for advice, change in changes.items():
        try:
            changed = dataclasses.replace(problem, **change)
        except ValueError:
            continue
        if changed != problem:
            yield WayRound(advice, changed)
