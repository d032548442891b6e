"""What a command's first call costs: the library's search for a solver, and compiling or loading its kernels."""

from collections.abc import Sequence

from pymiopen.results.families import by_family
from pymiopen.results.pairing import Pair
from pymiopen.results.record import Record
from pymiopen.results.text import counted, number, shortened

# A first call is timed only once, so page faults or a busy host can add tens of milliseconds to it, or double it.
NOISE_MS = 50.0
NOISE_FACTOR = 3.0
_NOISE_SHARE_OF_FAMILY = 0.1
_MOST_LISTED = 3


def first_ms(record: Record) -> float:
    """The first call of each timed pass, and Find before it."""
    return sum(timing.first_ms for timing in record.passes.values()) + (record.find_ms or 0.0)


def startup_ms(record: Record) -> float:
    """How much longer the first call took than a later one."""
    return max(first_ms(record) - record.call_ms, 0.0)


def _stands_out(extra_ms: float, record: Record) -> bool:
    return extra_ms > NOISE_MS and extra_ms > record.call_ms


def first_call_text(record: Record) -> str:
    find = f" (Find {number(record.find_ms)} ms)" if record.find_ms else ""
    return f"{number(first_ms(record))} ms{find}"


def first_call_lines(records: Sequence[Record]) -> list[str]:
    """The total and the slowest first calls. No lines if none of them stands out from noise."""
    slow = [record for record in records if _stands_out(startup_ms(record), record)]
    if not slow:
        return []
    slow.sort(key=startup_ms, reverse=True)
    total = f"{number(sum(map(first_ms, records)))} ms"
    if find_ms := sum(record.find_ms or 0.0 for record in records):
        total += f", {number(find_ms)} ms of it in Find"
    lines = [f"first calls, which may compile kernels and are not in the total: {total}"]
    for record in slow[:_MOST_LISTED]:
        lines.append(f"  {first_call_text(record)}, then {number(record.call_ms)} ms: {shortened(record.command)}")
    if rest := slow[_MOST_LISTED:]:
        lines.append(f"  and {counted(len(rest), 'other command')} with a slow first call")
    return lines


def _growth_ms(pair: Pair) -> float:
    return startup_ms(pair.b) - startup_ms(pair.a)


def _grew(pair: Pair) -> bool:
    return _stands_out(_growth_ms(pair), pair.b) and startup_ms(pair.b) > NOISE_FACTOR * startup_ms(pair.a)


def slower_first_calls(pairs: Sequence[Pair]) -> list[Pair]:
    """The pairs whose first call is slower in B beyond noise, the largest loss first. All pairs must have a ratio.

    Commands of one family share kernels, and whichever runs first compiles them. So a command counts only if its family
    as a whole lost time too.
    """
    # A record without first calls' times was not made by a replay, and says nothing about them.
    timed = [pair for pair in pairs if first_ms(pair.a)]
    if not any(map(_grew, timed)):
        return []
    slower = []
    for family in by_family(timed, lambda pair: pair.a.command).values():
        grown = [pair for pair in family if _grew(pair)]
        family_growth_ms = sum(map(_growth_ms, family))
        family_noise_ms = _NOISE_SHARE_OF_FAMILY * sum(startup_ms(pair.a) for pair in family)
        if family_growth_ms > max(NOISE_MS, family_noise_ms):
            slower += grown
    return sorted(slower, key=_growth_ms, reverse=True)


def first_call_ratio(pair: Pair) -> float | None:
    """B's first call over A's. None where the pair has no ratio."""
    a_ms = first_ms(pair.a)
    return first_ms(pair.b) / a_ms if a_ms and pair.ratio else None
