"""A replay's ranking by family, for when its commands are many or a budget left some out."""

from collections import defaultdict
from collections.abc import Sequence

from pymiopen.ops import catalog
from pymiopen.ops.base import PASS_NAMES
from pymiopen.results.families import Family, leading, status_counts
from pymiopen.results.first_calls import first_ms
from pymiopen.results.record import Record, Status
from pymiopen.results.text import number, shortened, table

_MOST_ROWS = 36
_MOST_HEAVY_COMMANDS = 3
_HEAVY_SHARE = 0.02
_ABSENT = "-"


def _status(family: Family) -> str:
    if not family.records:
        return "not run"
    if family.not_run:
        return status_counts(family.records)  # with a count, so that "ok" does not seem to cover those not run
    if len({record.status for record in family.records}) == 1:
        return str(family.records[0].status)
    return status_counts(record for record in family.records if record.status is not Status.OK)


def _figure(value: float) -> str:
    return number(value) if value else _ABSENT


def _first_calls(family: Family) -> str:
    return _figure(sum(map(first_ms, family.records)))


def _measured_row(family: Family, total_ms: float) -> list[str]:
    family_ms = family.total_ms
    if family_ms:
        shares = [family.pass_ms(name) / family_ms for name in PASS_NAMES.values()]
        passes = [f"{share:.0%}" if share else _ABSENT for share in shares]
        gflops = sum(record.gflops * record.total_ms for record in family.records) / family_ms
        times = [family.share_text(total_ms), number(family_ms), *passes, number(gflops)]
    else:
        times = [_ABSENT] * 6
    return [*times, _first_calls(family), str(family.calls), str(family.commands), _status(family), family.title]


def _budgeted_row(family: Family, total_ms: float) -> list[str]:
    family_ms = family.total_ms
    mark = ""
    if family.without_estimate:
        mark = ">"
    elif family.not_run:
        mark = "~"
    times = [family.share_text(total_ms), f"{mark}{number(family_ms)}"] if family_ms else [_ABSENT] * 2
    times += [_figure(family.measured_ms), _figure(family.estimated_ms), _first_calls(family)]
    run = f"{len(family.records)} of {family.commands}"
    return [*times, str(family.calls), run, _status(family), family.title]


def family_table(families: Sequence[Family]) -> list[str]:
    total_ms = sum(family.total_ms for family in families)
    shown = leading(families, _MOST_ROWS)
    if any(family.not_run for family in families):
        header = ["share", "total ms", "measured ms", "estimated ms", "first ms", "calls", "commands run"]
        rows = [_budgeted_row(family, total_ms) for family in shown]
    else:
        header = ["share", "total ms", "fwd", "data", "weights", "GFLOP/s", "first ms", "calls", "commands"]
        rows = [_measured_row(family, total_ms) for family in shown]
    return table([[*header, "status", "family"], *rows], ">" * len(header) + "<<")


def operation_lines(families: Sequence[Family]) -> list[str]:
    """Each operation's share of the time. No lines if there is only one."""
    operation_of = {name: entry.name for entry in catalog.ENTRIES for name in entry.subcommands}
    times: defaultdict[str, float] = defaultdict(float)
    for family in families:
        if family_ms := family.total_ms:
            subcommand = family.name.partition(" ")[0]
            times[operation_of.get(subcommand, subcommand)] += family_ms
    if len(times) < 2:
        return []
    total_ms = sum(times.values())
    ranked = sorted(times, key=lambda name: -times[name])
    return ["by operation: " + ", ".join(f"{name} {times[name] / total_ms:.1%}" for name in ranked)]


def heavy_command_lines(ranked: Sequence[Record], total_ms: float) -> list[str]:
    """The few single commands that are worth a look. With variable lengths there are usually none."""
    heavy = [record for record in ranked[:_MOST_HEAVY_COMMANDS] if record.total_ms > _HEAVY_SHARE * total_ms]
    if not heavy:
        return []
    rows = [["", f"{record.total_ms / total_ms:.1%}", shortened(record.command)] for record in heavy]
    return ["the commands with the most time:", *table(rows, "<><")]
