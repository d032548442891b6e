"""RNNs on cuDNN: the choice of algorithm, and the plan for it."""

import dataclasses
import os

from pymiopen.backends.base import Plan
from pymiopen.backends.cudnn import weights
from pymiopen.backends.cudnn.descriptors import ALGORITHMS
from pymiopen.backends.cudnn.handle import Handle
from pymiopen.backends.cudnn.plan import CudnnPlan
from pymiopen.backends.cudnn.trimmed import TrimmedPlan, trimmed
from pymiopen.backends.cudnn.tuning import Choice, tune
from pymiopen.backends.rnn import DeviceLoader, RnnImplementation
from pymiopen.devices.pool import Allocator
from pymiopen.ops.base import Pass
from pymiopen.ops.rnn.problem import Network, Problem
from pymiopen.support.types import Array


class CudnnRnn(RnnImplementation):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle.device)
        self._handle = handle
        self._choices: dict[tuple[object, ...], Choice] = {}

    def load_weights(self, network: Network, flat: Array) -> weights.Weights:
        with self._handle.lock:
            return weights.from_host(self._handle, network, flat)

    def device_loader(self, network: Network, stream: int, allocator: Allocator) -> DeviceLoader:
        with self._handle.lock:
            return weights.device_loader(self._handle, network, stream, allocator)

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

    def build_plan(self, problem: Problem) -> Plan[Problem]:
        inner = trimmed(problem)
        with self._handle.lock:
            choice = self._choose(inner)
            plan = CudnnPlan(self._handle, inner, choice.algorithm)
        plan.graphed = choice.graphed
        return plan if inner == problem else TrimmedPlan(problem, plan, self.device)
