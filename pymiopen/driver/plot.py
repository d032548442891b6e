"""The picture of a replay's ranking."""

import importlib.util
import re
from collections.abc import Sequence
from pathlib import Path

from pymiopen.casefile import FilePath
from pymiopen.driver.record import Record
from pymiopen.driver.text import number, printable, shortened

PLOT_MARK = "pymiopen replay"  # in the metadata, which tells our pictures from other files
_METADATA_KEYS = {".png": "Software", ".svg": "Creator", ".pdf": "Creator"}
_COLOURS = {"forward": "#0072B2", "backward_data": "#E69F00", "backward_weights": "#009E73"}
_MOST_BARS = 20
_DEFAULTS = re.compile(r" -(?:t 1|w 1|l 1|[bprac] 0|[LM] \d+)(?= |$)")


def check_can_plot(path: FilePath) -> None:
    if Path(path).suffix.lower() not in _METADATA_KEYS:
        raise ValueError(f"a plot's name must end in {', '.join(_METADATA_KEYS)}, unlike {path}")
    if importlib.util.find_spec("matplotlib") is None:
        raise ValueError("plotting needs matplotlib: install it, or pymiopen's `plot` extra")


def plot_ranking(ranked: Sequence[Record], where: str, path: FilePath) -> None:
    """A bar for each of the first commands, split by pass, and one for all the rest."""
    check_can_plot(path)
    from matplotlib.figure import Figure

    shown = len(ranked) if len(ranked) <= _MOST_BARS else _MOST_BARS - 1
    groups = [(shortened(_DEFAULTS.sub("", record.command), 3), [record]) for record in ranked[:shown]]
    groups += [(f"{len(ranked) - shown} other commands", list(ranked[shown:]))] if ranked[shown:] else []
    total, ends = sum(record.total_ms for record in ranked), [0.0] * len(groups)
    figure = Figure(figsize=(12, 1.8 + 0.32 * len(groups)), layout="constrained")
    axes, rows = figure.add_subplot(), range(len(groups))
    for name, colour in _COLOURS.items():
        widths = [sum(r.count * r.passes[name].median_ms for r in records if name in r.passes) for _, records in groups]
        axes.barh(rows, widths, left=ends, color=colour, label=name.replace("_", " "))
        ends = [end + width for end, width in zip(ends, widths, strict=True)]
    for row, (end, (_, records)) in enumerate(zip(ends, groups, strict=True)):
        failed = [record.status for record in records if record.failed]
        words = [f"{end / total:.1%}"] if end else []
        words += failed if len(records) == 1 else [f"{len(failed)} failed"] * bool(failed)
        axes.text(end, row, " " + ", ".join(words), va="center", fontsize=9, color="#B00020" if failed else "black")
    axes.set_yticks(rows, [printable(label) for label, _ in groups], fontsize=8, family="monospace", parse_math=False)
    axes.set(
        xlabel="calls \N{MULTIPLICATION SIGN} time (ms)",
        xlim=(0, 1.25 * max(ends, default=0) or 1),
        ylim=(len(groups) - 0.4, -0.6),
    )
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(printable(f"{number(total)} ms in RNN calls: {where}"), parse_math=False)
    if groups:
        figure.legend(loc="outside lower right", ncols=3, frameon=False)
    figure.savefig(path, dpi=130, metadata={_METADATA_KEYS[Path(path).suffix.lower()]: PLOT_MARK})
