"""cuDNN 9 on NVIDIA GPUs, through ctypes."""

import dataclasses
import os

from pymiopen.backends.base import Backend, Plan
from pymiopen.backends.cudnn.descriptors import ALGORITHMS
from pymiopen.backends.cudnn.plan import CudnnPlan
from pymiopen.backends.cudnn.trimmed import TrimmedPlan, trimmed
from pymiopen.backends.cudnn.tuning import Choice, tune
from pymiopen.backends.cudnn.weights import Weights, from_device, from_host
from pymiopen.devices.array import Array, DeviceArray
from pymiopen.libraries.cudnn import Handle
from pymiopen.ops.rnn.problem import Network, Pass, Problem


class CudnnBackend(Backend):
    name = "cudnn"

    def __init__(self, device: int = 0) -> None:
        self._handle = Handle(device)
        self.device = self._handle.device
        self._choices: dict[tuple[object, ...], Choice] = {}

    def environment(self) -> dict[str, str]:
        cudnn = self._handle.cudnn
        return {"cudnn": cudnn.version, "cudnn_library": cudnn.path} | self._handle.device.environment()

    def load_weights(self, network: Network, flat: Array) -> Weights:
        with self._handle.lock:
            return from_host(self._handle, network, flat)

    def load_device_weights(self, network: Network, flat: DeviceArray, stream: int) -> Weights:
        with self._handle.lock:
            return from_device(self._handle, network, flat, stream)

    def _choose(self, problem: Problem) -> Choice:
        if forced := os.environ.get("PYMIOPEN_CUDNN_ALGORITHM"):
            if forced not in ALGORITHMS:
                raise ValueError(f"PYMIOPEN_CUDNN_ALGORITHM must be one of {', '.join(ALGORITHMS)}, not {forced!r}")
            return Choice(forced, Pass.ALL)
        batch = problem.batch
        if not batch.is_full:  # the others refuse unequal lengths
            return Choice("standard", Pass.ALL)
        # Similar lengths share a choice, so that a stream of varying batches is not tuned call by call.
        key = (
            dataclasses.replace(problem.network, dropout=float(problem.drops)),
            problem.inference,
            problem.needed_passes,
            batch.size,
            batch.layout,
            batch.steps.bit_length(),
        )
        if key not in self._choices:
            self._choices[key] = tune(self._handle, problem)
        return self._choices[key]

    def build_plan(self, problem: Problem) -> Plan:
        inner = trimmed(problem)
        with self._handle.lock:
            choice = self._choose(inner)
            plan = CudnnPlan(self._handle, inner, choice.algorithm)
        plan.graphed = choice.graphed
        return plan if inner == problem else TrimmedPlan(problem, plan, self.device)
