"""The pictures of a replay's ranking and of a comparison."""

import importlib.util
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pymiopen.ops.casefile import FilePath
from pymiopen.results.file import check_replaceable
from pymiopen.results.record import Record
from pymiopen.results.text import number, printable, shortened

_MARK = "pymiopen plot"  # in the metadata, which tells our pictures from other files
_METADATA_KEYS = {".png": "Software", ".svg": "Creator", ".pdf": "Creator"}
_COLOURS = {"forward": "#0072B2", "backward_data": "#E69F00", "backward_weights": "#009E73"}
_BAD = "#B00020"
_MOST_BARS = 20
_DEFAULTS = re.compile(r" -(?:t 1|w 1|l 1|[bprac] 0|[LM] \d+)(?= |$)")


def check_can_plot(path: FilePath) -> None:
    if Path(path).suffix.lower() not in _METADATA_KEYS:
        raise ValueError(f"a plot's name must end in {', '.join(_METADATA_KEYS)}, unlike {path}")
    if importlib.util.find_spec("matplotlib") is None:
        raise ValueError("plotting needs matplotlib: install it, or pymiopen's `plot` extra")
    check_replaceable(path, _MARK.encode(), "plot")


def _label(command: str) -> str:
    return shortened(_DEFAULTS.sub("", command), 3)


def _axes(labels: Sequence[str], title: Sequence[str]) -> Any:
    """Empty axes with a row for each label."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 1.55 + 0.25 * len(title) + 0.32 * len(labels)), layout="constrained")
    figure.suptitle("\n".join(map(printable, title)), parse_math=False)
    axes = figure.add_subplot()
    axes.set_yticks(range(len(labels)), list(map(printable, labels)), fontsize=8, family="monospace", parse_math=False)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _save(axes: Any, path: FilePath) -> None:
    if axes.get_legend_handles_labels()[0]:
        axes.figure.legend(loc="outside lower right", ncols=3, frameon=False)
    axes.figure.savefig(path, dpi=130, metadata={_METADATA_KEYS[Path(path).suffix.lower()]: _MARK})


def plot_ranking(ranked: Sequence[Record], where: str, path: FilePath) -> None:
    """A bar for each of the first commands, split by pass, and one for all the rest."""
    check_can_plot(path)
    shown = len(ranked) if len(ranked) <= _MOST_BARS else _MOST_BARS - 1
    groups = [(_label(record.command), [record]) for record in ranked[:shown]]
    groups += [(f"{len(ranked) - shown} other commands", list(ranked[shown:]))] if ranked[shown:] else []
    total, ends = sum(record.total_ms for record in ranked), [0.0] * len(groups)
    axes = _axes([label for label, _ in groups], [f"{number(total)} ms in RNN calls: {where}"])
    for name, colour in _COLOURS.items() if groups else ():
        widths = [sum(r.count * r.passes[name].median_ms for r in records if name in r.passes) for _, records in groups]
        axes.barh(range(len(groups)), widths, left=ends, color=colour, label=name.replace("_", " "))
        ends = [end + width for end, width in zip(ends, widths, strict=True)]
    for row, (end, (_, records)) in enumerate(zip(ends, groups, strict=True)):
        failed = [record.status for record in records if record.failed]
        words = [f"{end / total:.1%}"] if end else []
        words += failed if len(records) == 1 else [f"{len(failed)} failed"] * bool(failed)
        axes.text(end, row, " " + ", ".join(words), va="center", fontsize=9, color=_BAD if failed else "black")
    axes.set(xlabel="calls \N{MULTIPLICATION SIGN} time (ms)", xlim=(0, 1.25 * max(ends, default=0) or 1))
    _save(axes, path)


def plot_ratios(
    bars: Sequence[tuple[str, float | None, str]],
    mean: float | None,
    threshold: float | None,
    sides: Sequence[str],
    path: FilePath,
) -> None:
    """A bar for each (command, ratio, status), from 1 on a log scale. Of many, those at the two ends."""
    check_can_plot(path)
    if len(bars) > _MOST_BARS + 1:
        half = _MOST_BARS // 2
        bars = [*bars[:half], (f"{len(bars) - 2 * half} commands in between", None, ""), *bars[-half:]]
    axes = _axes([_label(command) for command, _, _ in bars], sides)
    for row, (_, ratio, status) in enumerate(bars):
        end, side = ratio or 1, "right" if (ratio or 1) < 1 else "left"
        axes.barh(row, end - 1, left=1, color="#D55E00" if end > 1 else "#0072B2")
        words, colour = (f" {ratio:.2f} ", "black") if ratio else (f" {status}", _BAD)
        axes.text(end, row, words, va="center", ha=side, fontsize=9, color=colour)
    axes.axvline(1, color="black", linewidth=0.8)
    for name, value, style in ("geometric mean", mean, "--"), ("threshold", threshold, ":"):
        if value:
            axes.axvline(value, color="grey", linestyle=style, label=f"{name} {value:.2f}", zorder=0)
    reach = max(1.2, threshold or 1, *(max(ratio, 1 / ratio) for _, ratio, _ in bars if ratio))
    step = next((s for s in (1.1, 1.25, 1.5, 2, 4) if s**3 >= reach), 10 ** math.ceil(math.log10(reach) / 3))
    ticks = [step**power for power in range(-3, 4)]
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
    axes.minorticks_off()
    axes.set(
        xlabel="B's time / A's time: B is faster on the left, slower on the right", xlim=(reach**-1.25, reach**1.25)
    )
    _save(axes, path)
