"""What the commands show without any run: the known faults that they meet, and each family's share."""

from collections import Counter, defaultdict

from pymiopen.diagnosis.findings import Risk, Share
from pymiopen.driver.known_faults import known_faults
from pymiopen.driver.replaying.jobs import Job
from pymiopen.logs.scan import Log
from pymiopen.results.families import Sizes, layer_of, leading, status_counts, titled
from pymiopen.results.report import Report
from pymiopen.results.text import counted, without_numbers

_MOST_FAMILIES = 12
_TESTED_RELEASES = ("3.4.0", "3.5.1")  # stand for a release that is not known


def risks(log: Log, environment: dict[str, str] | None) -> list[Risk]:
    """Without an environment, those of any release. Each text says which releases have it."""
    environments = [environment] if environment else [{"miopen": release} for release in _TESTED_RELEASES]
    examples: dict[str, tuple[str, str]] = {}
    commands = Counter[str]()
    for entry in log.commands:
        texts = [text for each in environments for text in known_faults(entry.problem, entry.settings, each)]
        if environment is None:
            texts = [text.rpartition("; this is ")[0] or text for text in texts]
        for kind, text in {without_numbers(text): text for text in texts}.items():
            commands[kind] += 1
            if kind not in examples:
                examples[kind] = text, entry.command
    return [Risk(text, commands[kind], example) for kind, (text, example) in examples.items()]


def shares_of_time(report: Report) -> list[Share]:
    whole_ms = report.total_ms + report.estimated_ms
    shares = []
    for family in leading(report.families, _MOST_FAMILIES):
        notes = [status_counts(family.records)] if family.records else []
        if family.not_run:
            notes.append(f"{len(family.not_run)} not run")
        share = family.share_text(whole_ms) if family.total_ms else "-"
        shares.append(Share(family.title, share, family.calls, ", ".join(notes)))
    return shares


def shares_of_work(log: Log) -> list[Share]:
    """Counted in floating-point operations."""
    work, calls = Counter[str](), Counter[str]()
    sizes: defaultdict[str, Sizes] = defaultdict(Sizes)
    for job in map(Job.of, log.commands):
        layer = layer_of(job.command)
        work[layer.family] += job.work * job.entry.count
        calls[layer.family] += job.entry.count
        sizes[layer.family].add(layer)
    ranked = [name for name, _ in work.most_common()]
    rows = [(titled(name, sizes[name]), [name]) for name in ranked[:_MOST_FAMILIES]]
    if rest := ranked[_MOST_FAMILIES:]:
        rows.append((counted(len(rest), "other family", "other families"), rest))
    shares = []
    for title, names in rows:
        flops = sum(work[name] for name in names)
        shares.append(
            Share(title, f"{flops / work.total():.1%}", sum(calls[name] for name in names), f"{flops / 1e9:,.3g}")
        )
    return shares
