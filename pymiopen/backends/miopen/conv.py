"""Convolutions on MIOpen."""

import dataclasses
import time
import warnings
from collections.abc import Sequence

from pymiopen.backends.base import Call, Implementation, Plan, Solver
from pymiopen.backends.miopen.handle import SharedHandle
from pymiopen.native import conv_find, conv_solvers
from pymiopen.native.conv_bias import Bias
from pymiopen.native.conv_pass import ConvPass, HeldHandle, Solution
from pymiopen.native.conv_switches import setting_without
from pymiopen.ops.base import PASS_NAMES, Pass
from pymiopen.ops.conv.problem import FIRST_SOLUTION, ConvProblem

# What each pass has in the places of x, w and y.
_ARRAYS = {
    Pass.FORWARD: ("x", "w", "y"),
    Pass.BACKWARD_DATA: ("dx", "w", "dy"),
    Pass.BACKWARD_WEIGHTS: ("x", "dw", "dy"),
}
_LARGER_TO_WARN_AGAIN = 10  # times the flops. A log may have thousands of commands that get the naive solver


class _MIOpenPlan(Plan[ConvProblem]):
    """The constructor uses the native handle, so it is called through `SharedHandle.run`."""

    def __init__(self, problem: ConvProblem, handle: SharedHandle) -> None:
        super().__init__(problem, "")
        self._handle = handle
        self._held = HeldHandle(handle.native)
        self._bias = None
        if problem.bias and problem.passes is not Pass.BACKWARD_DATA:
            self._bias = Bias(problem.shapes["y"], problem.dtype, problem.channels_last)
            if Pass.BACKWARD_WEIGHTS in problem.passes:
                self._bias.check_gradient()
        self._passes = {step: ConvPass(self._held, problem, step) for step in problem.needed_passes}
        self._solutions = {step: self._choose(conv) for step, conv in self._passes.items()}
        self._runners = {
            step: self._passes[step].runner(solution, found=problem.solver is None)
            for step, solution in self._solutions.items()
        }
        self.workspace_bytes = max(solution.workspace_size for solution in self._solutions.values())
        self.solver_workspace_bytes = self.workspace_bytes

    def _choose(self, conv: ConvPass) -> Solution:
        if self.problem.solver is not None:
            return conv_solvers.named(conv, self.problem.solver)
        started = time.perf_counter()
        best, *_ = conv_find.find(conv, self.problem.tune)
        self.find_ms = (self.find_ms or 0) + (time.perf_counter() - started) * 1e3
        return best

    @property
    def engine(self) -> str:
        names = {solution.name for solution in self._solutions.values()}
        if len(names) == 1:
            return names.pop()
        return ", ".join(f"{PASS_NAMES[step]}: {solution.name}" for step, solution in self._solutions.items())

    def naive_passes(self) -> list[Pass]:
        """Those for which MIOpen itself chose its naive solver."""
        if self.problem.solver not in (None, FIRST_SOLUTION):
            return []
        return [step for step, solution in self._solutions.items() if solution.is_naive]

    def _queue(self, step: Pass, call: Call) -> None:
        x, w, y, b, db, workspace, _ = call.addresses((*_ARRAYS[step], "b", "db"))
        self._runners[step](x, w, y, workspace)
        if self._bias and step is Pass.FORWARD:
            self._bias.add(self._held, b, y)
        if self._bias and step is Pass.BACKWARD_WEIGHTS:
            self._bias.gradient(self._held, y, db)

    def run(self, step: Pass, call: Call) -> None:
        self._handle.run(call.stream, self._queue, step, call)


def _naive_caveat(steps: Sequence[Pass]) -> str:
    names = ", ".join(PASS_NAMES[step] for step in steps)
    return (
        f"MIOpen chose its naive solver for {names}, which is slow on a GPU; --solvers shows whether others apply "
        "(this is said again only of a much larger command: each record's engine names its solver)"
    )


class MIOpenConv(Implementation[ConvProblem]):
    def __init__(self, handle: SharedHandle) -> None:
        super().__init__(handle.native.device)
        self._handle = handle
        self._held = HeldHandle(handle.native)
        self._flops_to_warn_of_naive = 0
        self._has_warned_of_databases = False

    def plan(self, problem: ConvProblem) -> Plan[ConvProblem]:
        return self._handle.run(self._handle.own_stream.pointer, self._plan, problem)

    def _plan(self, problem: ConvProblem) -> _MIOpenPlan:
        plan = _MIOpenPlan(problem, self._handle)
        uses_untuned_find = problem.solver is None and not problem.tune
        if uses_untuned_find and not self._has_warned_of_databases and (caveat := conv_find.database_caveat()):
            self._has_warned_of_databases = True
            plan.caveat = caveat
        elif (steps := plan.naive_passes()) and problem.flops_of(steps[0]) >= self._flops_to_warn_of_naive:
            self._flops_to_warn_of_naive = _LARGER_TO_WARN_AGAIN * problem.flops_of(steps[0])
            plan.caveat = _naive_caveat(steps)
        return plan

    def left_to_library(self, problem: ConvProblem, step: Pass) -> ConvProblem:
        """The bias is left out, since no solver has a part in it."""
        solver = FIRST_SOLUTION if problem.solver == FIRST_SOLUTION else None
        return dataclasses.replace(problem, passes=step, solver=solver, bias=False)

    def solvers(self, problem: ConvProblem, step: Pass) -> list[Solver[ConvProblem]]:
        if not problem.tune and (caveat := conv_find.database_caveat()):
            warnings.warn(caveat, RuntimeWarning, stacklevel=1)
        with self._handle.lock:
            solutions = conv_solvers.applicable(ConvPass(self._held, problem, step))
        solvers = []
        for solution in solutions:
            solver = solution.id if solution.name.isdecimal() else solution.name
            forced = dataclasses.replace(problem, passes=step, solver=solver, bias=False, tune=False)
            solvers.append(Solver(solution.name, solution.id, solution.is_naive, solution.workspace_size, forced))
        return solvers

    def setting_without(self, solver: Solver[ConvProblem]) -> str | None:
        with self._handle.lock:
            conv = ConvPass(self._held, solver.problem, solver.problem.passes)
            return setting_without(conv, conv.solution(solver.id))
