"""Which solvers apply to a convolution.

MIOpen has no call that says so, and it runs a solver that does not apply without a word. But immediate mode lists those
of a find database's solvers that apply. So a child process gives it a scratch database that names them all. It has to
be another process, because MIOpen reads the database's path, its log level and its switches only once.
"""

import dataclasses
import json
import os
import pickle
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from pymiopen.errors import UnsupportedError
from pymiopen.libraries.miopen import load_library
from pymiopen.libraries.miopen_internals import solver_names
from pymiopen.native.conv_find import no_solver, usual_solvers
from pymiopen.native.conv_pass import ALGORITHMS, ConvPass, HeldHandle, Solution, algorithm_code
from pymiopen.native.handle import Handle
from pymiopen.ops.base import PASS_NAMES, Pass
from pymiopen.ops.conv.problem import FIRST_SOLUTION, ConvProblem

_TIMEOUT_SECONDS = 120
_BOOTSTRAP = "import sys; sys.path[:] = sys.argv[1:]; from pymiopen.native.conv_solvers import answer; answer()"
_DETAILED_LOG = "6"
# In that log: Looking for key 3-8-8-3x3-4-6-6-2-0x0-1x1-1x1-0-NCHW-FP32-F in cache for file "/x/gfx90a_4.HIP.ufdb.txt"
_LOOKUP = re.compile(r"Looking for key (\S+) in .*/([^/\s]+\.ufdb\.txt)")
_DATABASE_WORDS = {Pass.FORWARD: "Fwd", Pass.BACKWARD_DATA: "BwdData", Pass.BACKWARD_WEIGHTS: "BwdWeights"}
_MARKED_TIME = 12345  # tells our entries from MIOpen's own guesses
_FAR_FUTURE = 2**62  # as the time of a database's last change, it makes MIOpen read the file again
_LOG, _ANSWER = "log", "answer.json"  # in the scratch folder


class _NoListError(Exception):
    """The solvers cannot be listed. The message says why."""


def _record_of_all_solvers(step: Pass) -> str:
    entries = []
    for solver_id, name in solver_names().items():
        algorithm = ALGORITHMS.get(algorithm_code(solver_id))
        if algorithm and (algorithm, step) != ("FFT", Pass.BACKWARD_WEIGHTS):  # MIOpen has no word for that pair
            entries.append(f"{name}:{_MARKED_TIME},0,miopenConvolution{_DATABASE_WORDS[step]}Algo{algorithm}")
    return ";".join(entries)


def _ids_in_child(conv: ConvPass, folder: Path) -> list[int]:
    conv.offers(1)  # so that MIOpen logs this pass's key, and the database's name
    lookups = _LOOKUP.findall((folder / _LOG).read_text(errors="replace"))
    if not lookups:
        raise _NoListError("MIOpen's log does not name its find database")
    key, file_name = lookups[-1]
    (folder / file_name).write_text(f"{key}={_record_of_all_solvers(conv.library_step)}\n")
    (folder / f"{file_name}.time").write_text(str(_FAR_FUTURE))
    offers = conv.offers()
    if any(offer.time != _MARKED_TIME for offer in offers):
        raise _NoListError("MIOpen did not read the scratch database")
    return sorted(offer.solution_id for offer in offers)


def answer() -> None:
    """The child's work. Its stderr is the log file."""
    problem, device, folder = pickle.load(sys.stdin.buffer)
    result: list[int] | str
    try:
        result = _ids_in_child(ConvPass(HeldHandle(Handle(device)), problem, problem.passes), folder)
    except Exception as error:
        result = str(error)
    (folder / _ANSWER).write_text(json.dumps(result))


@lru_cache(maxsize=256)
def _applicable_ids(problem: ConvProblem, device: int, settings: frozenset[tuple[str, str]]) -> list[int]:
    if not solver_names():
        raise _NoListError("this MIOpen does not tell their names")
    with tempfile.TemporaryDirectory(prefix="pymiopen-") as name, Path(name, _LOG).open("wb") as log:
        environment = os.environ | dict(settings)
        environment.pop("MIOPEN_DEBUG_DISABLE_FIND_DB", None)
        environment |= {
            "PYMIOPEN_LIBRARY": load_library().path,
            "MIOPEN_LOG_LEVEL": _DETAILED_LOG,
            "MIOPEN_USER_DB_PATH": name,
            "TMPDIR": name,  # for MIOpen's lock files
        }
        try:
            done = subprocess.run(
                [sys.executable, "-c", _BOOTSTRAP, *sys.path],
                input=pickle.dumps((problem, device, Path(name))),
                stdout=subprocess.DEVNULL,
                stderr=log,
                env=environment,
                timeout=_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise _NoListError(f"MIOpen did not answer within {_TIMEOUT_SECONDS} s") from None
        if not Path(name, _ANSWER).exists():
            raise _NoListError(f"the process that asked ended with status {done.returncode}")
        result: list[int] | str = json.loads(Path(name, _ANSWER).read_text())
    if isinstance(result, str):
        raise _NoListError(result)
    return result


def _ask(conv: ConvPass, settings: Mapping[str, str]) -> list[int]:
    problem = dataclasses.replace(conv.problem, passes=conv.step, solver=None, tune=False, bias=False)
    return _applicable_ids(problem, conv.device.index, frozenset(settings.items()))


def applicable(conv: ConvPass) -> list[Solution]:
    """Every solver that applies, by id. Where MIOpen cannot be asked, it warns and gives those known to apply."""
    try:
        return [conv.solution(solver_id) for solver_id in _ask(conv, {})]
    except _NoListError as reason:
        message = f"only the solvers that immediate mode offers are known to apply: {reason}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        return sorted(usual_solvers(conv))


def turns_off(conv: ConvPass, solution: Solution, switch: str) -> bool:
    """Whether setting that variable to 0 is seen to take the solver off the list."""
    try:
        return solution.id not in _ask(conv, {switch: "0"})
    except _NoListError:
        return False


def named(conv: ConvPass, solver: int | str) -> Solution:
    """The solver with that id or name, or for 0 immediate mode's first. UnsupportedError if it does not apply."""
    if solver == FIRST_SOLUTION:
        if offered := conv.offered(1):
            return offered[0]
        raise no_solver(conv)
    for solutions_of in usual_solvers, applicable:  # the first is much quicker
        solutions = solutions_of(conv)
        for solution in solutions:
            if solver in (solution.id, solution.name):
                return solution
    names = solver_names()
    if not names:
        fault = f"this MIOpen takes solvers only by id, and {solver} is not known to apply"
    elif solver in names or solver in names.values():
        fault = f"the solver {solver} does not apply, or is turned off"
    else:
        fault = f"MIOpen has no convolution solver {solver}"
    listed = ", ".join(f"{solution.name} ({solution.id})" for solution in solutions) or "none"
    raise UnsupportedError(f"{fault}; the {PASS_NAMES[conv.step]} pass of this convolution has: {listed}")
