"""Our own kernels on NVIDIA GPUs. They keep a layer's recurrent weights on the chip for the whole sequence."""

import os

from pymiopen.arrays import Array, DeviceArray
from pymiopen.backends.base import Backend, Plan
from pymiopen.backends.cuda import compiler
from pymiopen.backends.cuda.choice import choose
from pymiopen.backends.cuda.cost import cudnn_is_faster
from pymiopen.backends.cuda.handover import HandedPlan
from pymiopen.backends.cuda.plan import CudaPlan
from pymiopen.backends.cuda.tiling import EXCHANGES, Sweep
from pymiopen.backends.cuda.tools import Tools
from pymiopen.backends.cuda.weights import DeviceWeights, HostWeights
from pymiopen.errors import BackendUnavailableError, UnsupportedError
from pymiopen.problem import INT_MAX, Network, Problem

_OLDEST_ARCHITECTURE = 80


class CudaBackend(Backend):
    name = "cuda"

    def __init__(self, device: int = 0) -> None:
        self._tools = Tools(device)
        self.device = self._tools.device

    def environment(self) -> dict[str, str]:
        tools = self._tools
        return {"nvrtc": tools.nvrtc_version, "cublas": tools.blas.version} | tools.device.environment()

    def load_weights(self, network: Network, flat: Array) -> HostWeights:
        return HostWeights(self._tools, network, flat)

    def load_device_weights(self, network: Network, flat: DeviceArray, stream: int) -> DeviceWeights:
        return DeviceWeights(self._tools, network, flat, stream)

    def _own_plan(self, problem: Problem, forced: str | None) -> Plan | str:
        """A plan on our kernels, or the reason against one."""
        net, kernels = problem.network, self._tools.kernels
        if kernels.architecture < _OLDEST_ARCHITECTURE or not compiler.knows(kernels.architecture):
            return f"the kernels cannot be built for sm_{kernels.architecture}"
        if problem.batch.rows > INT_MAX:
            return f"the kernels take at most {INT_MAX:,} rows"
        tilings, exchanges = [], (forced,) if forced else EXCHANGES
        for backward in (False, True)[: 2 - problem.inference]:
            sweep = Sweep.of(net, backward)
            if not (tiling := choose(sweep, problem.batch.size, kernels.chip, exchanges)):
                return "the weights do not fit on the chip"
            tilings.append(tiling)
        if not forced and cudnn_is_faster(tilings, problem.batch.size, kernels.chip):
            return "cuDNN is faster for this shape"
        return CudaPlan(self._tools, problem, tilings)

    def build_plan(self, problem: Problem) -> Plan:
        forced = os.environ.get("PYMIOPEN_CUDA_EXCHANGE")
        if forced and forced not in EXCHANGES:
            raise ValueError(f"PYMIOPEN_CUDA_EXCHANGE must be one of {', '.join(EXCHANGES)}, not {forced!r}")
        with self._tools.lock:
            plan = self._own_plan(problem, forced)
        if isinstance(plan, Plan):
            return plan
        if forced:
            raise UnsupportedError(f"with PYMIOPEN_CUDA_EXCHANGE={forced}, {plan}")
        try:
            return HandedPlan(self._tools.cudnn.build_plan(problem), plan)
        except BackendUnavailableError as error:
            raise UnsupportedError(f"{plan}, and {error}") from None
