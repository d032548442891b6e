"""Reading logs for `pymiopen replay`, and listing their commands."""

import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from pymiopen.console.exits import BAD_INPUT, FAILED, fail, tell, warn
from pymiopen.console.progress import ProgressLine
from pymiopen.driver.replaying.shards import take_shard
from pymiopen.logs.scan import Log, Note, read_logs
from pymiopen.ops import catalog
from pymiopen.results.log_errors import error_lines


def show_note(note: Note) -> None:
    if note.invalid:
        tell(f"invalid: {note}")
    else:
        warn(note)


def _fail_without_commands(log: Log, operations: str, left_out: Sequence[str]) -> NoReturn:
    for line in error_lines(log):
        tell(line)
    if not log.complete:
        fail("found no command in the part of the logs that --budget left time to read", BAD_INPUT)
    if log.invalid_lines:
        fail("found no valid command", FAILED)
    if left_out:
        fail(f"found no command for --ops {operations}", BAD_INPUT)
    if log.skipped:
        names = ", ".join(entry.name for entry in catalog.ENTRIES)
        fail(f"found no command of an operation that pymiopen runs: {names}", BAD_INPUT)
    fail("found no command; to log them, run: MIOPEN_ENABLE_LOGGING_CMD=1 your-program > train.log 2>&1", BAD_INPUT)


def read(files: Sequence[str], operations: str, must_stop: Callable[[int], bool] = lambda commands: False) -> Log:
    """It tells of what it leaves out, and ends the program if there is no command."""
    with ProgressLine() as progress:
        log = read_logs(files, show_note, operations=operations, on_progress=progress.on_progress, must_stop=must_stop)
    if log.skipped:
        kinds = ", ".join(f"{count} {kind}" for kind, count in log.skipped.most_common())
        tell(f"skipped commands of other operations: {kinds}")
    if left_out := [name for name in catalog.SUBCOMMANDS if name in log.skipped]:
        tell(f"--ops all also takes {', '.join(left_out)}")
    if not log.commands:
        _fail_without_commands(log, operations, left_out)
    return log


def list_commands(files: Sequence[str], operations: str, shard: tuple[int, int], for_driver: bool) -> int:
    """Returns the exit status."""
    log = read(files, operations)
    commands = take_shard(log.commands, *shard)
    if for_driver:
        caveats = []
        for entry in commands:
            caveats += catalog.operation_of(entry.problem).driver_caveats(entry.problem)
            if entry.settings:
                caveats.append("MIOpenDriver has no --set, so a command with settings is listed as a line for a shell")
        for caveat in dict.fromkeys(caveats):  # each once
            warn(caveat)
    sys.stdout.writelines(
        f"{entry.count}\t{entry.driver_command if for_driver else entry.command}\n" for entry in commands
    )
    sys.stdout.flush()
    for line in error_lines(log):
        tell(line)
    return FAILED if log.invalid_lines else 0
