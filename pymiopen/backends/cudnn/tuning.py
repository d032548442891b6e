"""Choosing cuDNN's algorithm, and whether graphs pay, by timing them. No rule wins on every shape."""

import dataclasses
import math
import time
from typing import NamedTuple

import numpy as np

from pymiopen.backends.base import Call
from pymiopen.backends.cudnn.handle import Handle
from pymiopen.backends.cudnn.plan import CudnnPlan
from pymiopen.backends.cudnn.weights import from_host
from pymiopen.devices.array import DeviceArray
from pymiopen.errors import DeviceError, UnsupportedError
from pymiopen.ops.base import Pass
from pymiopen.ops.rnn.data import generate_inputs
from pymiopen.ops.rnn.problem import Batch, Problem
from pymiopen.support.types import Array, Arrays

_CANDIDATES = ("standard", "static", "small", "dynamic")
# The dynamic algorithm takes seconds to build, and is far slower unless the recurrent weights fit in registers.
_DYNAMIC_FROM_MS = 20  # a pass
_DYNAMIC_UP_TO_BYTES = 16 << 20
_TRIAL_SECONDS = 0.02
_LEAST_ROUNDS = 3  # the first loads the kernels, or captures them
_SAMPLE_STEPS = 4
_MOST_DISAGREEMENT = 0.1  # far more than rounding causes in so few steps


class Choice(NamedTuple):
    algorithm: str
    graphed: Pass


class _Trial(NamedTuple):
    milliseconds: float
    choice: Choice


def _best_times(plan: CudnnPlan, call: Call, graphed: Pass) -> dict[Pass, float]:
    plan.graphed = graphed
    timer = call.workspace.device.create_timer()
    best = dict.fromkeys(plan.problem.needed_passes, math.inf)
    rounds = 0
    deadline = time.perf_counter() + _TRIAL_SECONDS
    while rounds < _LEAST_ROUNDS or time.perf_counter() < deadline:
        for step in best:
            timer.start(call.stream)
            plan.run(step, call)
            best[step] = min(best[step], timer.stop(call.stream))
        rounds += 1
    return best


def _call(handle: Handle, plan: CudnnPlan, tensors: dict[str, DeviceArray], stream: int) -> Call:
    workspace = DeviceArray(plan.workspace_bytes, np.uint8, handle.device)
    reserve = None if plan.problem.inference else DeviceArray(plan.reserve_bytes, np.uint8, handle.device)
    return Call(tensors, workspace, reserve, stream=stream)


def _try(handle: Handle, problem: Problem, algorithm: str, tensors: dict[str, DeviceArray], stream: int) -> _Trial:
    plan = CudnnPlan(handle, problem, algorithm)
    call = _call(handle, plan, tensors, stream)
    direct = _best_times(plan, call, Pass(0))
    replayed = _best_times(plan, call, Pass.ALL)
    faster_as_graphs = Pass(sum(step for step in direct if replayed[step] < direct[step]))
    milliseconds = sum(min(direct[step], replayed[step]) for step in direct)
    # `plan.graphed` has lost the passes that could not be captured.
    return _Trial(milliseconds, Choice(algorithm, faster_as_graphs & plan.graphed))


def _is_faulty(algorithm: str, problem: Problem) -> bool:
    """cuDNN 9.19's small algorithm gives wrong gradients for two-way fp16 ReLU and tanh networks with biases."""
    net = problem.network
    is_affected = net.gates == 1 and net.dtype == "float16" and net.bidirectional and net.bias
    return algorithm == "small" and is_affected and not problem.inference


def _dynamic_may_pay(problem: Problem, best_ms: float) -> bool:
    net = problem.network
    fits = net.gates * net.hidden_size**2 * net.numpy_dtype.itemsize <= _DYNAMIC_UP_TO_BYTES
    return fits and best_ms > _DYNAMIC_FROM_MS * len(problem.needed_passes)


def _zero_tensors(handle: Handle, problem: Problem) -> dict[str, DeviceArray]:
    net = problem.network
    names = ["x"] if problem.inference else ["x", "dy"]
    names += problem.needed_outputs
    tensors = {name: DeviceArray.zeros(problem.shapes[name], net.dtype, handle.device) for name in names}
    tensors["w"] = from_host(handle, net, np.zeros(net.weight_count, net.numpy_dtype))
    return tensors


def _outputs(handle: Handle, problem: Problem, algorithm: str, inputs: Arrays, stream: int) -> list[Array]:
    net = problem.network
    names = problem.needed_outputs
    tensors = {name: DeviceArray.zeros(problem.shapes[name], net.dtype, handle.device) for name in names}
    for name, array in inputs.items():
        tensors[name] = from_host(handle, net, array) if name == "w" else DeviceArray.from_numpy(array, handle.device)
    plan = CudnnPlan(handle, problem, algorithm)
    plan.graphed = Pass(0)
    call = _call(handle, plan, tensors, stream)
    for step in problem.needed_passes:
        plan.run(step, call)
    return [tensors[name].numpy(stream).astype(np.float32) for name in names]


def _agrees_with_standard(handle: Handle, problem: Problem, algorithm: str, stream: int) -> bool:
    """On some shapes, which follow no documented rule, a persistent algorithm runs and gives wrong results."""
    batch = problem.batch
    sample = dataclasses.replace(
        problem, batch=Batch.uniform(batch.size, min(batch.steps, _SAMPLE_STEPS), batch.layout)
    )
    inputs = generate_inputs(sample, 0, {})
    try:
        outputs = _outputs(handle, sample, algorithm, inputs, stream)
    except (UnsupportedError, DeviceError):
        return False
    pairs = zip(outputs, _outputs(handle, sample, "standard", inputs, stream), strict=True)
    return all(np.linalg.norm(got - right) <= _MOST_DISAGREEMENT * np.linalg.norm(right) for got, right in pairs)


def tune(handle: Handle, problem: Problem) -> Choice:
    tensors = _zero_tensors(handle, problem)
    stream = handle.device.create_stream()
    trials: list[_Trial] = []
    for algorithm in _CANDIDATES:
        if algorithm == "dynamic" and not _dynamic_may_pay(problem, min(trials).milliseconds):
            continue
        if _is_faulty(algorithm, problem):
            continue
        try:
            trials.append(_try(handle, problem, algorithm, tensors, stream.pointer))
        except (UnsupportedError, DeviceError):
            # The persistent algorithms refuse many shapes, some of them only when called.
            if algorithm == "standard":
                raise
    return next(
        choice
        for _, choice in sorted(trials)
        if choice.algorithm == "standard" or _agrees_with_standard(handle, problem, choice.algorithm, stream.pointer)
    )
