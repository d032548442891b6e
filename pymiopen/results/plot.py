"""The pictures of a replay's ranking and of a comparison."""

import importlib.util
import io
import math
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pymiopen.ops import catalog
from pymiopen.results.families import Family, leading
from pymiopen.results.family_pairs import FamilyPairs, both_ends
from pymiopen.results.file import check_replaceable
from pymiopen.results.pairing import Pair
from pymiopen.results.record import Record
from pymiopen.results.text import printable, shortened
from pymiopen.support.files import replacing
from pymiopen.support.types import FilePath

_MARK = "pymiopen plot"  # in the metadata, which tells our pictures from other files
_METADATA_KEYS = {".png": "Software", ".svg": "Creator", ".pdf": "Creator"}
_MOST_BARS = 20
_MOST_LIST_ITEMS = 3  # in a bar's label
_LABEL_WIDTH = 90  # characters. A longer label would leave no room for the bars
_MOST_LABEL_LINES = 2

_PASS_COLOURS = {"forward": "#0072B2", "backward_data": "#E69F00", "backward_weights": "#009E73"}
_ESTIMATE_STYLE = {"color": "#DDDDDD", "edgecolor": "#777777", "hatch": "///", "linewidth": 0}
_FASTER_COLOUR = "#0072B2"
_SLOWER_COLOUR = "#D55E00"
_FAILURE_COLOUR = "#B00020"

# In inches.
_WIDTH = 12
_FRAME_HEIGHT = 1.55  # the axis, its label and the legend
_TITLE_LINE_HEIGHT = 0.25
_ROW_HEIGHT = 0.32

_ROOM_FOR_TEXT = 1.25  # the axis is this many times as long as the longest bar
_ROOM_FOR_NOTES = 1.8  # the same, where a bar also says what failed or was not run
_SMALLEST_RATIO_RANGE = 1.2  # the ratio axis reaches at least this far, so that noise looks small
_TICKS_EACH_SIDE = 3
_TICK_FACTORS = (1.1, 1.25, 1.5, 2, 4)  # between neighbouring ticks. After these come the powers of ten


class RatioBar(NamedTuple):
    label: str
    ratio: float | None
    failures: str = ""  # written after the ratio


def check_can_plot(path: FilePath) -> None:
    if Path(path).suffix.lower() not in _METADATA_KEYS:
        raise ValueError(f"a plot's name must end in {', '.join(_METADATA_KEYS)}, unlike {path}")
    if importlib.util.find_spec("matplotlib") is None:
        raise ValueError("plotting needs matplotlib: install it, or pymiopen's `plot` extra")
    check_replaceable(path, _MARK.encode(), "plot")
    importlib.import_module("matplotlib.figure")  # now, so that a budget sees the second or two that it takes


def _label(command: str) -> str:
    if operation := catalog.operation_of_text(command):
        command = operation.label(command)
    return shortened(command, _MOST_LIST_ITEMS)


def _wrapped(label: str) -> str:
    return textwrap.fill(printable(label), _LABEL_WIDTH, max_lines=_MOST_LABEL_LINES, break_on_hyphens=False)


def _axes(labels: Sequence[str], title_lines: Sequence[str]) -> Any:
    """Empty axes with a row for each label, the first at the top."""
    from matplotlib.figure import Figure

    height = _FRAME_HEIGHT + _TITLE_LINE_HEIGHT * len(title_lines) + _ROW_HEIGHT * len(labels)
    figure = Figure(figsize=(_WIDTH, height), layout="constrained")
    figure.suptitle("\n".join(map(printable, title_lines)), parse_math=False)
    axes = figure.add_subplot()
    axes.set_yticks(range(len(labels)), list(map(_wrapped, labels)), fontsize=8, family="monospace", parse_math=False)
    axes.set_ylim(bottom=len(labels) - 0.4, top=-0.6)  # 0.6 rows beyond the middle of the last and the first row
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _save(axes: Any, path: FilePath) -> None:
    legend_entries, _ = axes.get_legend_handles_labels()
    if legend_entries:
        axes.figure.legend(loc="outside lower right", ncols=4, frameon=False)
    suffix = Path(path).suffix.lower()
    # Drawn in memory, since matplotlib's writers can hide a failed write behind another exception.
    picture = io.BytesIO()
    axes.figure.savefig(picture, format=suffix.removeprefix("."), dpi=130, metadata={_METADATA_KEYS[suffix]: _MARK})
    with replacing(path) as file:
        file.write(picture.getvalue())


def command_bars(ranked: Sequence[Record]) -> list[Family]:
    """A bar for each of the first commands, and one for all the rest."""
    shown = len(ranked) if len(ranked) <= _MOST_BARS else _MOST_BARS - 1
    bars = [Family(_label(record.command), [record]) for record in ranked[:shown]]
    if rest := ranked[shown:]:
        bars.append(Family(f"{len(rest)} other commands", list(rest)))
    return bars


def family_bars(families: Sequence[Family]) -> list[Family]:
    return leading(families, _MOST_BARS)


def _annotate_ranking_bar(axes: Any, row: int, bar: Family, total_ms: float) -> None:
    """Write the bar's share of the time, what was not run, and its failures, at its end."""
    bar_ms = bar.total_ms
    words = [bar.share_text(total_ms)] if bar_ms else []
    if bar.not_run:
        words.append(f"{len(bar.records)} of {bar.commands} run" if bar.records else "not run")
    failed = bar.failures
    if failed:
        words.append(failed[0].status if bar.commands == 1 else f"{len(failed)} failed")
    colour = _FAILURE_COLOUR if failed else "black"
    axes.text(bar_ms, row, " " + ", ".join(words), va="center", fontsize=9, color=colour)


def plot_ranking(bars: Sequence[Family], title_lines: Sequence[str], path: FilePath) -> None:
    """Each bar's measured time is split by pass, and its estimated time is hatched."""
    check_can_plot(path)
    axes = _axes([bar.title for bar in bars], title_lines)
    rows = range(len(bars))
    ends = [0.0] * len(bars)
    if bars:
        for name, colour in _PASS_COLOURS.items():
            widths = [bar.pass_ms(name) for bar in bars]
            axes.barh(rows, widths, left=ends, color=colour, label=name.replace("_", " "))
            ends = [end + width for end, width in zip(ends, widths, strict=True)]
    estimates = [bar.estimated_ms for bar in bars]
    if any(estimates):
        axes.barh(rows, estimates, left=ends, label="estimated, not run", **_ESTIMATE_STYLE)
    totals = [bar.total_ms for bar in bars]
    for row, bar in enumerate(bars):
        _annotate_ranking_bar(axes, row, bar, sum(totals))
    room = _ROOM_FOR_NOTES if any(bar.not_run or bar.failures for bar in bars) else _ROOM_FOR_TEXT
    axis_end = room * max(totals, default=0) or 1
    axes.set(xlabel="calls \N{MULTIPLICATION SIGN} time (ms)", xlim=(0, axis_end))
    _save(axes, path)


def command_ratio_bars(pairs: Sequence[Pair]) -> list[RatioBar]:
    """If there are many pairs, only the first and last ones get a bar."""

    def bar(pair: Pair) -> RatioBar:
        return RatioBar(_label(pair.a.command), pair.ratio, "" if pair.ratio else pair.status)

    if len(pairs) <= _MOST_BARS + 1:
        return [bar(pair) for pair in pairs]
    half = _MOST_BARS // 2
    between = pairs[half:-half]
    failed = sum(pair.a.failed or pair.b.failed for pair in between)
    gap = RatioBar(f"{len(between)} commands in between", None, f"{failed} failed" if failed else "")
    return [*map(bar, pairs[:half]), gap, *map(bar, pairs[-half:])]


def family_ratio_bars(families: Sequence[FamilyPairs]) -> list[RatioBar]:
    half = _MOST_BARS // 2
    shown = families if len(families) <= _MOST_BARS + 1 else both_ends(families, half, half)
    return [RatioBar(each.title, each.ratio, f"{each.failed} failed" if each.failed else "") for each in shown]


def _draw_ratio_bar(axes: Any, row: int, bar: RatioBar) -> None:
    end = bar.ratio or 1
    axes.barh(row, end - 1, left=1, color=_SLOWER_COLOUR if end > 1 else _FASTER_COLOUR)
    words = [f"{bar.ratio:.2f}"] if bar.ratio else []
    if bar.failures:
        words.append(bar.failures)
    alignment = "right" if end < 1 else "left"
    colour = _FAILURE_COLOUR if bar.failures else "black"
    axes.text(end, row, f" {', '.join(words)} ", va="center", ha=alignment, fontsize=9, color=colour)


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
    bars: Sequence[RatioBar], mean: float | None, threshold: float | None, title_lines: Sequence[str], path: FilePath
) -> None:
    """Bars that start from 1 on a log scale."""
    check_can_plot(path)
    axes = _axes([bar.label for bar in bars], title_lines)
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
