"""RNNs on this back end. A plan runs on our own kernels, or is handed to cuDNN."""

import math
from contextlib import suppress

from pymiopen.backends.base import Plan
from pymiopen.backends.cuda.direct import CudaDirect
from pymiopen.backends.cuda.handover import HandedPlan
from pymiopen.backends.cuda.plan import CudaPlan
from pymiopen.backends.cuda.replay import ReplayedRnn
from pymiopen.backends.cuda.selection import MOST_ROWS, NoTilingError, Selection
from pymiopen.backends.cuda.tools import Tools
from pymiopen.backends.cuda.weights import HostWeights, WeightLoader
from pymiopen.backends.direct import DirectRnn, HostThreads
from pymiopen.backends.rnn import DeviceLoader, RnnImplementation
from pymiopen.devices.pool import Allocator
from pymiopen.errors import BackendUnavailableError, UnsupportedError
from pymiopen.ops.rnn.problem import Network, Problem
from pymiopen.support.types import Array


class CudaRnn(RnnImplementation):
    def __init__(self, tools: Tools) -> None:
        super().__init__(tools.device)
        self._tools = tools

    def load_weights(self, network: Network, flat: Array) -> HostWeights:
        return HostWeights(self._tools, network, flat)

    def device_loader(self, network: Network, stream: int, allocator: Allocator) -> DeviceLoader:
        return WeightLoader(self._tools, network, stream, allocator).load

    def direct(self, network: Network, threads: HostThreads) -> DirectRnn:
        return ReplayedRnn(self._tools, CudaDirect(self._tools, network))

    def _handed(self, problem: Problem, reason: str) -> HandedPlan:
        try:
            return HandedPlan(self._tools.cudnn().build_plan(problem), reason)
        except BackendUnavailableError as error:
            advice = f"; {error.hint}" if error.hint else ""
            raise UnsupportedError(f"{reason}, and {error}{advice}") from None

    def build_plan(self, problem: Problem) -> Plan[Problem]:
        selection = Selection(self._tools, problem.network)
        batch = problem.batch
        training = not problem.inference
        try:
            if batch.rows > MOST_ROWS:
                raise NoTilingError(f"the kernels take at most {MOST_ROWS:,} rows")
            tilings = selection.tilings(batch.size, training, batch.steps)
        except NoTilingError as reason:
            if selection.forced:
                raise UnsupportedError(f"with PYMIOPEN_CUDA_EXCHANGE={selection.forced}, {reason}") from None
            return self._handed(problem, str(reason))
        fewest_steps = selection.fewest_steps(tilings, batch.size, training)
        if batch.steps < fewest_steps:
            if fewest_steps < math.inf:
                # Compile now even though cuDNN takes this call, so that a longer sequence will not stall.
                selection.load_kernels(batch.size, training, torch_order=False)
            # Without cuDNN our own kernels run. That only costs speed, and `engine` says which ran.
            with suppress(UnsupportedError):
                return self._handed(problem, "cuDNN is faster for this shape")
        selection.load_kernels(batch.size, training, torch_order=False)
        with self._tools.lock:
            return CudaPlan(self._tools, problem, tilings)
