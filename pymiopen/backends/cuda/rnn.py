"""Whether an RNN runs on our own kernels, and with which tilings, or is handed to cuDNN."""

import os
from contextlib import suppress

from pymiopen.backends.base import Plan
from pymiopen.backends.cuda.choice import choose
from pymiopen.backends.cuda.cost import cudnn_is_faster
from pymiopen.backends.cuda.handover import HandedPlan
from pymiopen.backends.cuda.plan import CudaPlan
from pymiopen.backends.cuda.tiling import EXCHANGES, Sweep, Tiling
from pymiopen.backends.cuda.tools import Tools
from pymiopen.backends.cuda.weights import HostWeights, WeightLoader
from pymiopen.backends.rnn import DeviceLoader, RnnImplementation
from pymiopen.devices.pool import Allocator
from pymiopen.errors import BackendUnavailableError, UnsupportedError
from pymiopen.ops.rnn.problem import Network, Problem
from pymiopen.support.checks import INT_MAX
from pymiopen.support.types import Array


class _NoTilingError(Exception):
    """Our kernels cannot run the problem. The message says why."""


def _forced_exchange() -> str | None:
    forced = os.environ.get("PYMIOPEN_CUDA_EXCHANGE")
    if forced and forced not in EXCHANGES:
        raise ValueError(f"PYMIOPEN_CUDA_EXCHANGE must be one of {', '.join(EXCHANGES)}, not {forced!r}")
    return forced or None


class CudaRnn(RnnImplementation):
    def __init__(self, tools: Tools) -> None:
        super().__init__(tools.device)
        self._tools = tools

    def load_weights(self, network: Network, flat: Array) -> HostWeights:
        return HostWeights(self._tools, network, flat)

    def device_loader(self, network: Network, stream: int, allocator: Allocator) -> DeviceLoader:
        return WeightLoader(self._tools, network, stream, allocator).load

    def _tiling(self, problem: Problem, backward: bool, forced: str | None) -> Tiling:
        sweep = Sweep.of(problem.network, backward)
        with self._tools.lock:
            tiling = choose(sweep, problem.batch.size, self._tools.kernels.chip, (forced,) if forced else EXCHANGES)
        if tiling is None:
            raise _NoTilingError(
                "no tiling suits this shape and chip" if forced else "the weights do not fit on the chip"
            )
        return tiling

    def _tilings(self, problem: Problem, forced: str | None) -> list[Tiling]:
        """The forward pass's, and in training the backward pass's."""
        if self._tools.why_no_kernels:
            raise _NoTilingError(self._tools.why_no_kernels)
        if problem.batch.rows > INT_MAX:
            raise _NoTilingError(f"the kernels take at most {INT_MAX:,} rows")
        tilings = [self._tiling(problem, backward=False, forced=forced)]
        if not problem.inference:
            tilings.append(self._tiling(problem, backward=True, forced=forced))
        return tilings

    def _prefers_cudnn(self, problem: Problem, tilings: list[Tiling]) -> bool:
        batch, kernels = problem.batch, self._tools.kernels
        if cudnn_is_faster(tilings, batch.size, kernels.chip):
            return True
        # Compile now even if cuDNN takes this call, so that a longer sequence will not stall.
        with self._tools.lock:
            kernels.load_for(tilings)
        # The time of a short training call is mostly spent on the host, where we do less than cuDNN.
        return problem.inference and cudnn_is_faster(tilings, batch.size, kernels.chip, batch.steps)

    def _handed(self, problem: Problem, reason: str) -> HandedPlan:
        try:
            return HandedPlan(self._tools.cudnn().build_plan(problem), reason)
        except BackendUnavailableError as error:
            advice = f"; {error.hint}" if error.hint else ""
            raise UnsupportedError(f"{reason}, and {error}{advice}") from None

    def build_plan(self, problem: Problem) -> Plan[Problem]:
        forced = _forced_exchange()
        try:
            tilings = self._tilings(problem, forced)
        except _NoTilingError as reason:
            if forced:
                raise UnsupportedError(f"with PYMIOPEN_CUDA_EXCHANGE={forced}, {reason}") from None
            return self._handed(problem, str(reason))
        if not forced and self._prefers_cudnn(problem, tilings):
            # Without cuDNN our own kernels run. That only costs speed, and `engine` says which ran.
            with suppress(UnsupportedError):
                return self._handed(problem, "cuDNN is faster for this shape")
        with self._tools.lock:
            return CudaPlan(self._tools, problem, tilings)
