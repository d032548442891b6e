"""Adds an operation to the catalog, reads a log from standard input, and prints what it found as JSON.

The log reader builds its patterns when it is imported, so this needs a process of its own.
"""

import json
from dataclasses import dataclass
from unittest import mock

from pymiopen.ops import catalog
from pymiopen.ops.base import Command
from pymiopen.ops.syntax import Flag, LogDialect, Subcommand

FLAGS = (
    Flag("x", ("width",), "1", ""),
    Flag("y", ("height",), "1", ""),
    Flag("m", ("mode",), "blur", ""),
    Flag("t", ("time",), "1", ""),
)


@dataclass(frozen=True)
class BlurProblem:
    operation = "blur"
    text: str


class BlurOperation:
    def from_flags(self, name, values):
        return Command(BlurProblem(f"{name} -x {values['x']} -y {values['y']} -m {values['m']} -t 1"))

    def canonical(self, problem):
        return problem.text

    def random_seed(self, problem):
        return 0


class BlurDialect(LogDialect):
    """Unlike an RNN, it has no seed, two different last letters, and a value that is also its name."""

    stem = "blur"
    tag = "LogCmdGaussianBlurring"
    first_flags = ("-x", "-y")
    ending = " -t 1"
    logged_letters = "xymt"
    longest_letters = ("xymt",)
    without_start = r"[-\w ]* -m (?:blur|sharpen) -t 1"
    word_values = ("blur", "sharpen")


def main():
    subcommands = {name: Subcommand(name, "", FLAGS, ()) for name in ("blur", "blurint8")}
    entry = catalog.Entry("blur", "blur", subcommands, BlurDialect(), "__main__:BlurOperation", "", "")
    catalog.ENTRIES += (entry,)
    catalog.SUBCOMMANDS.update(subcommands)
    with mock.patch.dict("pymiopen.ops.catalog._ENTRY_OF_SUBCOMMAND", dict.fromkeys(subcommands, entry)):
        from pymiopen import read_logs

        log = read_logs("-")
        commands = [[logged.count, logged.command] for logged in log.commands]
    print(json.dumps({"commands": commands, "skipped": log.skipped, "invalid": [note.line for note in log.notes]}))


if __name__ == "__main__":
    main()
