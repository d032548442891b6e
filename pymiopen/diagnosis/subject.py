"""What a diagnosis looks into: a program's run, or logs, captures and earlier diagnoses."""

import dataclasses
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pymiopen.diagnosis.folder import Saved, fingerprint, read_saved
from pymiopen.diagnosis.privacy import Scrubber
from pymiopen.diagnosis.program import OUTPUT_NAME, ProgramRun, run_program
from pymiopen.driver.process import death_text
from pymiopen.driver.progress import Progress
from pymiopen.logs.evidence import LoggedError
from pymiopen.logs.scan import Log, Note, Source, read_logs
from pymiopen.results.captured import COMMANDS, Case, read_capture
from pymiopen.results.pairing import without_seed

_MOST_NAMED_LOGS = 3


@dataclass
class Subject:
    name: str
    log: Log
    program: ProgramRun | None = None
    program_end: str = ""
    last_command: str | None = None  # before that end
    library: str = ""  # the fingerprint of the path from which the program loaded MIOpen
    resumed: Path | None = None  # the folder of the earlier diagnosis that it comes from
    saved: Saved = field(default_factory=Saved)  # in that folder
    cases: list[tuple[Path, Case]] = field(default_factory=list)  # each with its folder
    capture_notes: list[str] = field(default_factory=list)


def _with_errors(log: Log, more: Sequence[LoggedError], scrub: Scrubber) -> Log:
    errors = [*log.errors, *more]
    scrub.learn(text for error in errors for text in (error.file, error.text))
    cleaned = [dataclasses.replace(error, file=scrub.file_name(error.file), text=scrub(error.text)) for error in errors]
    return dataclasses.replace(log, errors=tuple(cleaned))


def _program_name(arguments: Sequence[str], scrub: Scrubber) -> str:
    """Its arguments may hold secrets, so only a script's name is kept."""
    scripts = [word for word in arguments[1:] if word.endswith((".py", ".sh")) and os.path.isfile(word)]
    return " ".join(map(scrub.file_name, [arguments[0], *scripts[:1]]))


def from_program(
    arguments: Sequence[str], scrub: Scrubber, on_note: Callable[[Note], None], on_step: Callable[[str], None]
) -> Subject:
    run = run_program(arguments, on_note, on_step)
    listed = {without_seed(entry.command): entry.command for entry in run.log.commands} if run.exit_code else {}
    last = run.last_command and listed.get(without_seed(run.last_command))
    end = ""
    if run.was_interrupted:
        end = "the program was stopped with Ctrl-C"
    elif run.exit_code:
        end = death_text(run.exit_code).replace("process", "program")
    crash = [LoggedError(OUTPUT_NAME, run.lines, end, last)] if run.crashed else []
    library = fingerprint(run.library) if run.library else ""
    return Subject(_program_name(arguments, scrub), _with_errors(run.log, crash, scrub), run, end, last, library)


def from_logs(
    sources: Sequence[Source], scrub: Scrubber, on_note: Callable[[Note], None], on_progress: Progress, deadline: float
) -> Subject:
    names = [scrub.file_name(os.fspath(each)) if isinstance(each, str | os.PathLike) else "-" for each in sources]
    more = f" and {len(names) - _MOST_NAMED_LOGS} more" if len(names) > _MOST_NAMED_LOGS else ""
    subject = Subject(", ".join(names[:_MOST_NAMED_LOGS]) + more, Log())
    files: list[Source] = []
    earlier_errors: list[LoggedError] = []
    for source in sources:
        folder = Path(source) if isinstance(source, str | os.PathLike) and os.path.isdir(source) else None
        if folder and (saved := read_saved(folder)):
            earlier_errors += saved.errors
            if len(sources) == 1:
                subject = Subject(
                    saved.subject, Log(), None, saved.program_end, saved.last_command, saved.library, folder, saved
                )
            files.append(folder / COMMANDS)
        elif folder and (capture := read_capture(folder)):
            cases, notes = capture
            subject.cases += [(folder, case) for case in cases]
            subject.capture_notes += map(scrub, notes)
            files.append(folder / COMMANDS)
        else:
            files.append(source)
    log = read_logs(
        files,
        on_note,
        operations="all",
        on_progress=on_progress,
        must_stop=lambda commands: time.monotonic() > deadline,
    )
    subject.log = _with_errors(log, earlier_errors, scrub)
    return subject
