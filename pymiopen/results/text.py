"""Results as text, for a terminal or a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import TextIO

from pymiopen.results.record import Record


def number(value: float) -> str:
    """About four digits, never in exponent form."""
    return f"{value:.{4 if value < 1 else 3 if value < 10 else 2 if value < 100 else 1}f}"


def printable(text: str) -> str:
    """With control characters spelt out, so that text from a log or a library cannot drive the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shortened(command: str, most: int = 8) -> str:
    """With the middle of a long list left out."""
    return re.sub(rf"(?<= )((?:\d+,){{{most - 1}}})(?:\d+,){{2,}}", r"\1...,", command)


def table(rows: Sequence[Sequence[str]], align: str) -> list[str]:
    """Columns as wide as their cells. `align` has a < or > for each."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(f"{c:{a}{w}}" for c, a, w in zip(row, align, widths, strict=True)).rstrip() for row in rows]


def _as_text(cell: object) -> object:
    """A spreadsheet would take these first characters for a formula."""
    if not isinstance(cell, str):
        return cell
    cell = printable(cell.replace("\n", " | "))
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def write_csv(file: TextIO, rows: Iterable[Iterable[object]]) -> None:
    csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_as_text, row) for row in rows)


def reproducer(record: Record, device: int, iterations: int | None) -> str:
    options = {"-i": iterations, "--backend": record.backend, "--device": device, "--seed": record.seed}
    return " ".join(["pymiopen", record.command, *(f"{flag} {value}" for flag, value in options.items() if value)])


def failure_lines(record: Record, reproducer: str) -> list[str]:
    cause, *stderr = record.message.split("\n")
    lines = [f"{record.status}: {cause}", *(f"  | {line}" for line in stderr), f"  {reproducer}"]
    return list(map(printable, lines))


def where_lines(record: Record) -> list[str]:
    return [f"back end: {record.backend}{f' ({record.engine})' if record.engine else ''}", f"device:   {record.device}"]


def result_text(record: Record) -> str:
    """Everything but the canonical command, which is printed before the run starts."""
    lines = where_lines(record)
    if record.passes:
        rows = [("pass", "device ms", "min ms", "wall ms", "first ms", "GFLOP/s", "calls")]
        for name, t in record.passes.items():
            times = number(t.median_ms), number(t.min_ms), number(t.wall_ms), number(t.first_ms)
            rows.append((name, *times, number(t.gflops), str(t.calls)))
        lines += ["", *table(rows, "<>>>>>>")]
    if record.errors:
        checks = [("tensor", "error", "tolerance", "")]
        for name, error in record.errors.items():
            mark = "FAILED" if name in record.wrong else ""
            checks.append((name, f"{error:.1e}", f"{record.tolerances[name]:.1e}", mark))
        lines += ["", *table(checks, "<>><")]
    return "\n".join([*lines, "", f"status: {record.status}{f': {record.message}' if record.message else ''}"])
