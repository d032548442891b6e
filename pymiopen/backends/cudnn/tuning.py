"""Choosing cuDNN's algorithm, and whether graphs pay, by timing them. No rule wins on every shape."""

import time
from typing import NamedTuple

import numpy as np

from pymiopen.backends.base import Call
from pymiopen.backends.cudnn.plan import CudnnPlan
from pymiopen.backends.cudnn.weights import from_host
from pymiopen.devices.array import DeviceArray
from pymiopen.errors import DeviceError, UnsupportedError
from pymiopen.libraries.cudnn import Handle
from pymiopen.ops.rnn.problem import PASS_NAMES, Pass, Problem

_CANDIDATES = ("standard", "static", "small", "dynamic")
# The dynamic algorithm takes seconds to build, and is far slower unless the recurrent weights fit in registers.
_DYNAMIC_FROM_MS, _DYNAMIC_UP_TO_BYTES = 20, 16 << 20
_TRIAL_SECONDS = 0.02


class Choice(NamedTuple):
    algorithm: str
    graphed: Pass


def _best_times(plan: CudnnPlan, call: Call, graphed: Pass) -> dict[Pass, float]:
    device, plan.graphed = call.x.device, graphed
    timer, best = device.create_timer(), dict.fromkeys(plan.problem.needed_passes, float("inf"))
    rounds, deadline = 0, time.perf_counter() + _TRIAL_SECONDS
    while rounds < 3 or time.perf_counter() < deadline:  # the first round loads the kernels, or captures them
        for step in best:
            timer.start(call.stream)
            getattr(plan, PASS_NAMES[step])(call)
            best[step] = min(best[step], timer.stop(call.stream))
        rounds += 1
    return best


def _is_faulty(algorithm: str, problem: Problem) -> bool:
    """cuDNN 9.19's small algorithm gives wrong gradients for two-way fp16 ReLU and tanh networks with biases."""
    net = problem.network
    struck = net.gates == 1 and net.dtype == "float16" and net.bidirectional and net.bias
    return algorithm == "small" and struck and not problem.inference


def tune(handle: Handle, problem: Problem) -> Choice:
    net, device = problem.network, handle.device
    names = [
        "x",
        *(["dy"] * (not problem.inference)),
        *(n for step in problem.needed_passes for n in problem.outputs(step)),
    ]
    arrays = {name: DeviceArray.zeros(problem.shapes[name], net.dtype, device) for name in names}
    weights, stream = from_host(handle, net, np.zeros(net.weight_count, net.numpy_dtype)), device.create_stream()
    results: list[tuple[float, Choice]] = []
    fits = net.gates * net.hidden_size**2 * net.numpy_dtype.itemsize <= _DYNAMIC_UP_TO_BYTES
    for algorithm in _CANDIDATES:
        if algorithm == "dynamic" and not (fits and min(results)[0] > _DYNAMIC_FROM_MS * len(problem.needed_passes)):
            continue
        if _is_faulty(algorithm, problem):
            continue
        try:
            plan = CudnnPlan(handle, problem, algorithm)
            reserve = None if problem.inference else plan.new_reserve()
            call = Call(weights, reserve=reserve, seed=0, stream=stream.pointer, **arrays)
            direct, replayed = _best_times(plan, call, Pass(0)), _best_times(plan, call, Pass.ALL)
        except (UnsupportedError, DeviceError):
            if algorithm == "standard":
                raise
            continue  # the persistent algorithms refuse many shapes, some of them only when called
        graphed = Pass(sum(step for step in direct if replayed[step] < direct[step])) & plan.graphed
        results.append((sum(min(direct[step], replayed[step]) for step in direct), Choice(algorithm, graphed)))
    return min(results)[1]
