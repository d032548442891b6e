#!/usr/bin/env python3
"""Time whole processes that do little but start: the help text, the import, and the README's first command.

Each runs once untimed, which fills the page cache and writes Python's bytecode. Then they run in alternation, and the
median wall time counts.
"""

import sys
from functools import partial
from pathlib import Path

import click

from timing import median_seconds, print_table, run_process

THIS_CHECKOUT = Path(__file__).resolve().parent.parent
FIRST_COMMAND = "rnn -n 4 -W 8 -H 16 -m lstm"
# Python's arguments. With -m and -c it looks in the current folder first, and that is how a checkout is chosen.
COMMANDS = {
    "pymiopen --help": ["-m", "pymiopen", "--help"],
    "import pymiopen": ["-c", "import pymiopen"],
    f"pymiopen {FIRST_COMMAND}": ["-m", "pymiopen", *FIRST_COMMAND.split()],
}


@click.command(help=__doc__)
@click.option(
    "--against",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Another checkout, with its CPU kernels built, to time with the same Python.",
)
@click.option("--runs", default=7, type=click.IntRange(1), show_default=True, help="Timed runs of each command.")
def main(against: Path | None, runs: int) -> None:
    checkouts = {"this": THIS_CHECKOUT}
    titles = ["command", "seconds"]
    if against:
        if not (against / "pymiopen/__init__.py").is_file():
            raise click.BadParameter(f"{against} is not a checkout of pymiopen", param_hint="--against")
        checkouts["other"] = against
        titles += [f"in {against}", "this over that"]

    calls = {}
    for title, arguments in COMMANDS.items():
        for name, folder in checkouts.items():
            calls[title, name] = partial(run_process, [sys.executable, *arguments], folder)
    for call in calls.values():
        call()
    seconds = median_seconds(calls, runs)

    rows = [titles]
    for title in COMMANDS:
        this = seconds[title, "this"]
        row = [title, f"{this:.3f}"]
        if against:
            other = seconds[title, "other"]
            row += [f"{other:.3f}", f"{this / other:.2f}"]
        rows.append(row)
    print_table(rows)


if __name__ == "__main__":
    main()
