"""The pictures of a replay's ranking and of a comparison."""

import importlib.util
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pymiopen.ops import catalog
from pymiopen.results.file import check_replaceable
from pymiopen.results.record import Record
from pymiopen.results.text import number, printable, shortened
from pymiopen.support.types import FilePath

_MARK = "pymiopen plot"  # in the metadata, which tells our pictures from other files
_METADATA_KEYS = {".png": "Software", ".svg": "Creator", ".pdf": "Creator"}
_MOST_BARS = 20
_MOST_LIST_ITEMS = 3  # in a bar's label

_PASS_COLOURS = {"forward": "#0072B2", "backward_data": "#E69F00", "backward_weights": "#009E73"}
_FASTER_COLOUR = "#0072B2"
_SLOWER_COLOUR = "#D55E00"
_FAILURE_COLOUR = "#B00020"

# In inches.
_WIDTH = 12
_FRAME_HEIGHT = 1.55  # the axis, its label and the legend
_TITLE_LINE_HEIGHT = 0.25
_ROW_HEIGHT = 0.32

_ROOM_FOR_TEXT = 1.25  # the axis is this many times as long as the longest bar
_SMALLEST_RATIO_RANGE = 1.2  # the ratio axis reaches at least this far, so that noise looks small
_TICKS_EACH_SIDE = 3
_TICK_FACTORS = (1.1, 1.25, 1.5, 2, 4)  # between neighbouring ticks. After these come the powers of ten


class RatioBar(NamedTuple):
    command: str
    ratio: float | None
    status: str  # shown if there is no ratio


def check_can_plot(path: FilePath) -> None:
    if Path(path).suffix.lower() not in _METADATA_KEYS:
        raise ValueError(f"a plot's name must end in {', '.join(_METADATA_KEYS)}, unlike {path}")
    if importlib.util.find_spec("matplotlib") is None:
        raise ValueError("plotting needs matplotlib: install it, or pymiopen's `plot` extra")
    check_replaceable(path, _MARK.encode(), "plot")


def _label(command: str) -> str:
    if operation := catalog.operation_of_text(command):
        command = operation.label(command)
    return shortened(command, _MOST_LIST_ITEMS)


def _axes(labels: Sequence[str], title_lines: Sequence[str]) -> Any:
    """Empty axes with a row for each label, the first at the top."""
    from matplotlib.figure import Figure

    height = _FRAME_HEIGHT + _TITLE_LINE_HEIGHT * len(title_lines) + _ROW_HEIGHT * len(labels)
    figure = Figure(figsize=(_WIDTH, height), layout="constrained")
    figure.suptitle("\n".join(map(printable, title_lines)), parse_math=False)
    axes = figure.add_subplot()
    axes.set_yticks(range(len(labels)), list(map(printable, labels)), fontsize=8, family="monospace", parse_math=False)
    axes.set_ylim(bottom=len(labels) - 0.4, top=-0.6)  # 0.6 rows beyond the middle of the last and the first row
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _save(axes: Any, path: FilePath) -> None:
    legend_entries, _ = axes.get_legend_handles_labels()
    if legend_entries:
        axes.figure.legend(loc="outside lower right", ncols=3, frameon=False)
    metadata_key = _METADATA_KEYS[Path(path).suffix.lower()]
    axes.figure.savefig(path, dpi=130, metadata={metadata_key: _MARK})


def _pass_ms(records: Sequence[Record], name: str) -> float:
    return sum(record.count * record.passes[name].median_ms for record in records if name in record.passes)


def _annotate_ranking_bar(axes: Any, row: int, records: Sequence[Record], bar_ms: float, total_ms: float) -> None:
    """Write the bar's share of the time, and its failures, at its end."""
    words = [f"{bar_ms / total_ms:.1%}"] if bar_ms else []
    failed = [record for record in records if record.failed]
    if failed:
        words.append(failed[0].status if len(records) == 1 else f"{len(failed)} failed")
    colour = _FAILURE_COLOUR if failed else "black"
    axes.text(bar_ms, row, " " + ", ".join(words), va="center", fontsize=9, color=colour)


def plot_ranking(ranked: Sequence[Record], where: str, path: FilePath) -> None:
    """A bar for each of the first commands, split by pass, and one for all the rest."""
    check_can_plot(path)
    shown = len(ranked) if len(ranked) <= _MOST_BARS else _MOST_BARS - 1
    labels = [_label(record.command) for record in ranked[:shown]]
    bars: list[Sequence[Record]] = [[record] for record in ranked[:shown]]
    if rest := ranked[shown:]:
        labels.append(f"{len(rest)} other commands")
        bars.append(rest)
    total_ms = sum(record.total_ms for record in ranked)
    axes = _axes(labels, [f"{number(total_ms)} ms in all calls: {where}"])

    ends = [0.0] * len(bars)
    if bars:
        for name, colour in _PASS_COLOURS.items():
            widths = [_pass_ms(records, name) for records in bars]
            axes.barh(range(len(bars)), widths, left=ends, color=colour, label=name.replace("_", " "))
            ends = [end + width for end, width in zip(ends, widths, strict=True)]
    for row, records in enumerate(bars):
        _annotate_ranking_bar(axes, row, records, ends[row], total_ms)
    axis_end = _ROOM_FOR_TEXT * max(ends, default=0) or 1
    axes.set(xlabel="calls \N{MULTIPLICATION SIGN} time (ms)", xlim=(0, axis_end))
    _save(axes, path)


def _draw_ratio_bar(axes: Any, row: int, bar: RatioBar) -> None:
    end = bar.ratio or 1
    axes.barh(row, end - 1, left=1, color=_SLOWER_COLOUR if end > 1 else _FASTER_COLOUR)
    if bar.ratio:
        alignment = "right" if bar.ratio < 1 else "left"
        axes.text(end, row, f" {bar.ratio:.2f} ", va="center", ha=alignment, fontsize=9, color="black")
    else:
        axes.text(end, row, f" {bar.status}", va="center", ha="left", fontsize=9, color=_FAILURE_COLOUR)


def _tick_factor(reach: float) -> float:
    """The smallest round factor between ticks with which the last tick is at `reach` or beyond."""
    for factor in _TICK_FACTORS:
        if factor**_TICKS_EACH_SIDE >= reach:
            return factor
    power_of_ten: float = 10 ** math.ceil(math.log10(reach) / _TICKS_EACH_SIDE)
    return power_of_ten


def _set_ratio_axis(axes: Any, reach: float) -> None:
    """A log scale that holds the ratios from 1 / reach to reach."""
    factor = _tick_factor(reach)
    ticks = [factor**power for power in range(-_TICKS_EACH_SIDE, _TICKS_EACH_SIDE + 1)]
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
    axes.minorticks_off()
    axes.set_xlabel("B's time / A's time: B is faster on the left, slower on the right")
    axes.set_xlim(reach**-_ROOM_FOR_TEXT, reach**_ROOM_FOR_TEXT)


def plot_ratios(
    bars: Sequence[RatioBar], mean: float | None, threshold: float | None, sides: Sequence[str], path: FilePath
) -> None:
    """Bars that start from 1 on a log scale. If there are many, only the first and last ones are drawn."""
    check_can_plot(path)
    if len(bars) > _MOST_BARS + 1:
        half = _MOST_BARS // 2
        gap = RatioBar(f"{len(bars) - 2 * half} commands in between", None, "")
        bars = [*bars[:half], gap, *bars[-half:]]
    axes = _axes([_label(bar.command) for bar in bars], sides)
    for row, bar in enumerate(bars):
        _draw_ratio_bar(axes, row, bar)
    axes.axvline(1, color="black", linewidth=0.8)
    if mean:
        axes.axvline(mean, color="grey", linestyle="--", label=f"geometric mean {mean:.2f}", zorder=0)
    if threshold:
        axes.axvline(threshold, color="grey", linestyle=":", label=f"threshold {threshold:.2f}", zorder=0)
    factors = [max(bar.ratio, 1 / bar.ratio) for bar in bars if bar.ratio]
    _set_ratio_axis(axes, reach=max(_SMALLEST_RATIO_RANGE, threshold or 1, *factors))
    _save(axes, path)
