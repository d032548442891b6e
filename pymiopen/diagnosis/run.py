"""`diagnose` itself."""

import contextlib
import importlib.util
import os
import shutil
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from pymiopen import backends
from pymiopen.diagnosis import gaps, overview
from pymiopen.diagnosis.cases import judge_case
from pymiopen.diagnosis.findings import Diagnosis
from pymiopen.diagnosis.folder import PLOT, Folder
from pymiopen.diagnosis.investigation import Investigation, Listener
from pymiopen.diagnosis.lab import Lab, machine, open_lab, plain_switches, where_text
from pymiopen.diagnosis.markdown import code
from pymiopen.diagnosis.privacy import Scrubber
from pymiopen.diagnosis.report import report_text
from pymiopen.diagnosis.subject import Subject, from_logs, from_program
from pymiopen.diagnosis.verdict import verdict_lines
from pymiopen.driver.progress import Forecast, Progress, no_progress
from pymiopen.driver.replaying.budget import checked_budget
from pymiopen.driver.worker import Worker
from pymiopen.errors import BackendUnavailableError
from pymiopen.logs.scan import Note, Source
from pymiopen.results.plot import check_can_plot
from pymiopen.support.types import FilePath

_READING_SHARE = 0.3  # of the budget, at most
_JUDGING_SHARE = 0.4  # of what is left of it, for the captured calls
_TIMEOUT_SHARE = 1 / 8
_LEAST_TIMEOUT = 5  # seconds
_LONGEST_TIMEOUT = 600
# What the budget keeps back for the report.
_PLOT_SECONDS = 2
_SECONDS_A_COMMAND = 2e-4


def _sources(logs: Source | Iterable[Source] | None, program: Sequence[str] | None) -> list[Source]:
    if isinstance(program, str):
        raise TypeError("program must be a list of words, such as ['python', 'train.py']")
    is_one = isinstance(logs, str | os.PathLike) or hasattr(logs, "read")
    given: Any = [logs] if is_one else logs or []
    sources = list(given)
    if bool(sources) == bool(program):
        raise ValueError("give either logs, or a program to run: pymiopen diagnose -- python train.py")
    return sources


def _check_has_content(subject: Subject, folder: Folder) -> None:
    if subject.log.commands or subject.log.errors or subject.cases or subject.saved.cases:
        return
    folder.take_back()
    if subject.log.invalid_lines or subject.log.skipped:
        raise ValueError("found no valid command of an operation that pymiopen runs")
    if subject.program:
        end = subject.program_end or "the program ended"
        raise ValueError(f"{end}, and had logged no call of MIOpen; if it redirects its output, diagnose that file")
    raise ValueError("found no command; to log them, run: pymiopen diagnose -- your-program")


def _keep_subject(subject: Subject, folder: Folder) -> None:
    """A later diagnosis can go on from these files, without running the program again."""
    is_resumed = subject.resumed is not None and subject.resumed.samefile(folder.path)
    folder.write_commands(subject.log, is_resumed)
    saved = folder.saved
    saved.subject, saved.program_end, saved.last_command = subject.name, subject.program_end, subject.last_command
    saved.library, saved.errors = subject.library, list(subject.log.errors)
    saved.switches = plain_switches(subject.program.environment) if subject.program else subject.saved.switches
    # A capture's data is not in the folder, so what was found in it is carried over as it stands.
    saved.cases = list(subject.saved.cases)
    captured = [fault for fault in subject.saved.faults if fault.is_captured]
    saved.faults = captured + [fault for fault in saved.faults if not fault.is_captured]
    if subject.resumed and not is_resumed:
        for name in filter(None, (Path(fault.case_file).name for fault in captured)):
            shutil.copy(subject.resumed / name, folder.path)
    folder.write_saved()


def _draw(diagnosis: Diagnosis) -> None:
    if diagnosis.replay is None or not diagnosis.replay.total_ms:
        return
    if importlib.util.find_spec("matplotlib") is None:
        diagnosis.unchecked.append("There is no plot, since matplotlib is not installed.")
        return
    (diagnosis.folder / PLOT).unlink(missing_ok=True)
    diagnosis.replay.plot(diagnosis.folder / PLOT)
    diagnosis.plot = PLOT


def _write_report(diagnosis: Diagnosis, subject: Subject, lab: Lab | None, folder: Folder, scrub: Scrubber) -> None:
    replay = diagnosis.replay
    diagnosis.machine = machine(lab, scrub)
    diagnosis.risks = overview.risks(subject.log, lab.environment if lab and lab.backend == "miopen" else None)
    diagnosis.shares = overview.shares_of_time(replay) if replay else overview.shares_of_work(subject.log)
    diagnosis.unchecked[:0] = gaps.unchecked(subject, replay, scrub)
    if lab is None:
        folder.use_setup("")
    diagnosis.earlier_report = folder.earlier_fault
    _draw(diagnosis)
    diagnosis.verdict = verdict_lines(diagnosis)
    diagnosis.text = report_text(diagnosis)
    folder.write(diagnosis.path.name, diagnosis.text)
    saved = folder.saved
    saved.found_fault, saved.cases = diagnosis.found_fault, diagnosis.cases
    saved.faults = [fault for fault in diagnosis.faults if fault.is_captured or (fault.tries and not fault.unfinished)]
    folder.write_saved()
    if replay and not replay.not_run:
        folder.replace_records(replay.records)  # without those that were run again, or are no longer in the log
    folder.remove_files_but([diagnosis.plot, *(fault.case_file for fault in diagnosis.faults)])


def diagnose(
    logs: Source | Iterable[Source] | None = None,
    *,
    program: Sequence[str] | None = None,
    report: FilePath = "pymiopen-report",
    budget: float = 300,
    backend: str | None = None,
    device: int = 0,
    seed: int = 0,
    timeout: float | None = None,
    on_step: Callable[[str], None] = lambda step: None,
    on_note: Callable[[Note], None] = lambda note: None,
    on_progress: Progress = no_progress,
    on_forecast: Callable[[Forecast], None] = lambda forecast: None,
) -> Diagnosis:
    """Replay the calls of a program or of logs, look into what fails or is slow, and write a report into a folder.

    Give `logs`, which may be folders from `pymiopen.torch.capture` or from an earlier diagnosis, or a `program` with
    its arguments. `budget` is in seconds, and starts when the program ends. Without MIOpen and a GPU nothing is run,
    unless `backend` names another. Ctrl-C stops the program; at any later time, the report is written as far as it goes
    before KeyboardInterrupt is raised.

    During the replay, `os.environ` has the variables of the program. `on_step` hears of each step in a few words, and
    the other functions are as for `read_logs` and `replay`.
    """
    began = time.monotonic()
    sources = _sources(logs, program)
    budget = checked_budget(budget)
    timeout = min(max(_TIMEOUT_SHARE * budget, _LEAST_TIMEOUT), _LONGEST_TIMEOUT) if timeout is None else timeout
    Worker(backend, device, seed, timeout)  # which checks the arguments before the program takes its time
    requested = backends.requested_name(backend)
    scrub = Scrubber()
    with ExitStack() as stack:
        folder = stack.enter_context(closing(Folder(Path(report), scrub)))
        try:
            if program:
                subject = from_program(list(map(os.fspath, program)), scrub, on_note, on_step)
                began = time.monotonic()
            else:
                subject = from_logs(sources, scrub, on_note, on_progress, began + _READING_SHARE * budget)
        except BaseException:
            folder.take_back()
            raise
        _check_has_content(subject, folder)
        _keep_subject(subject, folder)
        with contextlib.suppress(ValueError):  # it loads matplotlib, whose time the budget must see
            check_can_plot(folder.scratch / PLOT)
        deadline = began + budget - _PLOT_SECONDS - _SECONDS_A_COMMAND * len(subject.log.commands)
        diagnosis = Diagnosis(folder.path, subject.name, subject.log, subject.program_end, subject.last_command)
        diagnosis.where = "**Your GPU was not tested**: the diagnosis was stopped before the replay."
        diagnosis.cases = list(folder.saved.cases)
        diagnosis.faults = [fault for fault in folder.saved.faults if fault.is_captured]
        lab = None
        try:
            judging_ends = time.monotonic() + _JUDGING_SHARE * (deadline - time.monotonic())
            for case_folder, case in subject.cases:
                on_step(f"judging the captured call {case.name}")
                finding = judge_case(case_folder, case, judging_ends, on_progress)
                finding.detail = scrub(finding.detail)
                diagnosis.cases.append(finding)
            name = "miopen" if requested == "auto" else requested
            lab, doubt = open_lab(stack, subject, name, device, seed, timeout, began + budget)
            diagnosis.where = f"{where_text(lab)} {doubt}"
            folder.use_setup(lab.setup)
            listener = Listener(on_step, on_progress, on_forecast)
            Investigation(diagnosis, subject, lab, folder, scrub, listener).run(deadline)
        except BackendUnavailableError as error:
            reason = code(scrub(str(error).partition("\n")[0]))
            if diagnosis.replay is None:
                diagnosis.where = f"**Your GPU was not tested**, since this machine cannot replay on it: {reason}."
            else:
                diagnosis.unchecked.append(f"The rest of the diagnosis, since the device stopped working: {reason}.")
            if requested != "auto" and lab is None:
                raise
        except KeyboardInterrupt:
            diagnosis.unchecked.append(
                "The rest of the diagnosis, which was stopped with Ctrl-C. Run it again to go on."
            )
            raise
        finally:
            _write_report(diagnosis, subject, lab, folder, scrub)
    return diagnosis
