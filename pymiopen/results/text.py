"""Results as text, for a terminal or a spreadsheet. `--help` imports this, so it must not import NumPy."""

import csv
import math
import re
import shlex
import warnings
from collections.abc import Iterable, Sequence
from typing import TextIO

from pymiopen.results.record import Record

# A list of numbers in a command: "4,3,3,1"
_LIST = re.compile(r"(?<= )\d+(?:,\d+)+")
_FORMULA_STARTS = ("=", "+", "-", "@")
_NUMBER = re.compile(r"0x[0-9a-fA-F]+|\d+(?:[.,x]\d+)*(?:e[-+]?\d+)?")  # an address, a size, a list or a fraction
_LEAST_DOUBTFUL_THRESHOLD = 3  # from here on, a bare number is more likely meant as a percentage


def number(value: float) -> str:
    """About four digits, never in exponent form."""
    if value < 1:
        return f"{value:.4f}"
    if value < 10:
        return f"{value:.3f}"
    if value < 100:
        return f"{value:.2f}"
    return f"{value:.1f}"


def counted(count: int, noun: str, plural: str = "") -> str:
    """Such as "1 command" or "2 commands"."""
    return f"1 {noun}" if count == 1 else f"{count} {plural or noun + 's'}"


def without_numbers(message: str) -> str:
    """What messages of one kind have in common."""
    return _NUMBER.sub("#", message)


def read_threshold(text: str) -> float:
    """The ratio that "1.1" or "10%" stands for. Raises ValueError if it is neither."""
    if text.endswith("%"):
        return 1 + float(text[:-1]) / 100
    ratio = float(text)
    if _LEAST_DOUBTFUL_THRESHOLD <= ratio < math.inf:
        message = f"--threshold {ratio:g} means {ratio:g} times as slow; for {ratio:g} percent, write {ratio:g}%"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return ratio


def bytes_text(nbytes: int) -> str:
    for unit, size in ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10):
        if nbytes >= size:
            return f"{nbytes / size:.1f} {unit}"
    return f"{nbytes} B"


def printable(text: str) -> str:
    """With control characters spelt out, so that text from a log or a library cannot drive the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shortened(command: str, most: int = 8) -> str:
    """A long list keeps only `most` items, its first ones and its last: "9,8,...,1"."""

    def shorten(numbers: re.Match[str]) -> str:
        items = numbers[0].split(",")
        if len(items) <= most + 1:  # dots in place of one item would save nothing
            return numbers[0]
        return ",".join([*items[: most - 1], "...", items[-1]])

    return _LIST.sub(shorten, command)


def table(rows: Sequence[Sequence[str]], align: str) -> list[str]:
    """Lines with columns as wide as their cells. `align` has a < (left) or a > (right) for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = [f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths, strict=True)]
        lines.append("  ".join(cells).rstrip())
    return lines


def _csv_cell(cell: object) -> object:
    """Text becomes one printable line, which a spreadsheet will not take for a formula."""
    if not isinstance(cell, str):
        return cell
    cell = printable(cell.replace("\n", " | "))
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) else cell


def write_csv(file: TextIO, rows: Iterable[Iterable[object]]) -> None:
    csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_csv_cell, row) for row in rows)


def reproducer(record: Record, device: int, iterations: int | None) -> str:
    """The command line that runs the record's command again. Options at their default are left out."""
    if record.device_index is not None:
        device = record.device_index
    options = {
        "-i": record.iterations or iterations,
        "--backend": record.backend,
        "--device": device,
        "--seed": record.seed,
    }
    given = [f"{flag} {value}" for flag, value in options.items() if value]
    command = shlex.join(record.command.split())  # a solver's name may have < and >
    return " ".join(["pymiopen", command, *given])


def failure_lines(record: Record, reproducer: str) -> list[str]:
    cause, *stderr = record.message.split("\n")
    lines = [f"{record.status}: {cause}"]
    lines += [f"  | {line}" for line in stderr]
    lines.append(f"  {reproducer}")
    return [printable(line) for line in lines]


def where_lines(record: Record) -> list[str]:
    backend = f"{record.backend} ({record.engine})" if record.engine else record.backend
    return [f"back end: {backend}", f"device:   {record.device}"]


def _timing_table(record: Record) -> list[str]:
    rows = [["pass", "device ms", "min ms", "wall ms", "first ms", "GFLOP/s", "calls"]]
    for name, timing in record.passes.items():
        figures = (timing.median_ms, timing.min_ms, timing.wall_ms, timing.first_ms, timing.gflops)
        rows.append([name, *map(number, figures), str(timing.calls)])
    return table(rows, "<>>>>>>")


def _error_table(record: Record) -> list[str]:
    rows = [["tensor", "error", "tolerance", ""]]
    for name, error in record.errors.items():
        mark = "FAILED" if name in record.wrong else ""
        rows.append([name, f"{error:.1e}", f"{record.tolerances[name]:.1e}", mark])
    return table(rows, "<>><")


def timing_text(record: Record) -> str:
    """What is known before verification, but for the canonical command, which is printed before the run starts."""
    lines = where_lines(record)
    if record.passes:
        lines += ["", *_timing_table(record)]
    if record.find_ms is not None:
        lines.append(f"Find took {number(record.find_ms)} ms before these calls")
    if record.workspace_bytes:
        lines.append(f"workspace: {bytes_text(record.workspace_bytes)}")
    return "\n".join(lines)


def verdict_text(record: Record) -> str:
    lines = ["", *_error_table(record)] if record.errors else []
    status = f"status: {record.status}"
    if record.message:
        status += f": {record.message}"
    return "\n".join([*lines, "", status])
