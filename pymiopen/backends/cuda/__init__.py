"""Our own kernels on NVIDIA GPUs. They keep a layer's recurrent weights on the chip for the whole sequence."""

import os
from contextlib import suppress

from pymiopen.backends.base import Backend, Plan
from pymiopen.backends.cuda import compiler
from pymiopen.backends.cuda.choice import choose
from pymiopen.backends.cuda.cost import cudnn_is_faster
from pymiopen.backends.cuda.handover import HandedPlan
from pymiopen.backends.cuda.plan import CudaPlan
from pymiopen.backends.cuda.tiling import EXCHANGES, Sweep, Tiling
from pymiopen.backends.cuda.tools import Tools
from pymiopen.backends.cuda.weights import DeviceWeights, HostWeights
from pymiopen.devices.array import Array, DeviceArray
from pymiopen.errors import BackendUnavailableError, UnsupportedError
from pymiopen.ops.rnn.problem import INT_MAX, Network, Problem

_OLDEST_ARCHITECTURE = 80


class CudaBackend(Backend):
    name = "cuda"

    def __init__(self, device: int = 0) -> None:
        self._tools = Tools(device)
        self.device, architecture, self._unfit = self._tools.device, self._tools.kernels.architecture, ""
        if architecture < _OLDEST_ARCHITECTURE or not compiler.knows(architecture):
            self._unfit = f"the kernels cannot be built for sm_{architecture}"
            try:
                self._tools.cudnn()
            except BackendUnavailableError as error:
                raise BackendUnavailableError(f"{self._unfit}, and {error}", hint=error.hint, broken=True) from None

    def environment(self) -> dict[str, str]:
        tools = self._tools
        return {"nvrtc": tools.nvrtc_version, "cublas": tools.blas.version} | tools.device.environment()

    def load_weights(self, network: Network, flat: Array) -> HostWeights:
        return HostWeights(self._tools, network, flat)

    def load_device_weights(self, network: Network, flat: DeviceArray, stream: int) -> DeviceWeights:
        return DeviceWeights(self._tools, network, flat, stream)

    def _tilings(self, problem: Problem, exchanges: tuple[str, ...]) -> list[Tiling] | str:
        """The forward pass's, and in training the backward pass's; or why there are none."""
        if self._unfit:
            return self._unfit
        if problem.batch.rows > INT_MAX:
            return f"the kernels take at most {INT_MAX:,} rows"
        sweeps = [Sweep.of(problem.network, backward) for backward in (False, True)[: 2 - problem.inference]]
        tilings = [
            t for sweep in sweeps if (t := choose(sweep, problem.batch.size, self._tools.kernels.chip, exchanges))
        ]
        if len(tilings) == len(sweeps):
            return tilings
        return "the weights do not fit on the chip" if exchanges == EXCHANGES else "no tiling suits this shape and chip"

    def _prefers_cudnn(self, problem: Problem, tilings: list[Tiling]) -> bool:
        batch, kernels = problem.batch, self._tools.kernels
        if cudnn_is_faster(tilings, batch.size, kernels.chip):
            return True
        with self._tools.lock:
            kernels.load_for(tilings)  # whoever runs this length, so that no other length has to compile
        # A short training call is bound by the host, where ours is the lighter.
        return problem.inference and cudnn_is_faster(tilings, batch.size, kernels.chip, batch.steps)

    def _handed(self, problem: Problem, reason: str) -> Plan:
        try:
            return HandedPlan(self._tools.cudnn().build_plan(problem), reason)
        except BackendUnavailableError as error:
            raise UnsupportedError(f"{reason}, and {error}") from None

    def build_plan(self, problem: Problem) -> Plan:
        forced, tools = os.environ.get("PYMIOPEN_CUDA_EXCHANGE"), self._tools
        if forced and forced not in EXCHANGES:
            raise ValueError(f"PYMIOPEN_CUDA_EXCHANGE must be one of {', '.join(EXCHANGES)}, not {forced!r}")
        with tools.lock:
            tilings = self._tilings(problem, (forced,) if forced else EXCHANGES)
        if isinstance(tilings, str):
            if forced:
                raise UnsupportedError(f"with PYMIOPEN_CUDA_EXCHANGE={forced}, {tilings}")
            return self._handed(problem, tilings)
        if not forced and self._prefers_cudnn(problem, tilings):
            with suppress(UnsupportedError):  # only speed is at stake, and the engine says what runs
                return self._handed(problem, "cuDNN is faster for this shape")
        with tools.lock:
            return CudaPlan(tools, problem, tilings)
