"""RNNs on the CPU kernels."""

import ctypes
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pymiopen.backends.base import Call
from pymiopen.backends.cpu.direct import CpuDirectRnn
from pymiopen.backends.cpu.library import (
    CArguments,
    CPlan,
    instruction_set,
    kernels,
    read_layer,
    thread_count,
    thread_error,
)
from pymiopen.backends.cpu.sizes import network_plan, reserve_bytes, scratch_bytes, useful_threads, with_batch
from pymiopen.backends.cpu.weights import PackedWeights, parameter_offsets
from pymiopen.backends.direct import DirectRnn, HostThreads
from pymiopen.backends.rnn import HostInference, RnnImplementation, RnnPlan
from pymiopen.devices.array import DeviceArray
from pymiopen.ops.rnn.problem import Network, Problem
from pymiopen.support.types import Array

_SMALL_OUTPUT = 30_000  # elements; malloc serves that much from pages that it has touched already
# The tensors in each pass's `Arguments`: the weights, three inputs and three outputs.
_FORWARD = ("w", "x", "hx", "cx", "y", "hy", "cy")
_BACKWARD_DATA = ("w", "dy", "dhy", "dcy", "dx", "dhx", "dcx")


def _address(array: Array) -> int:
    """The same as `array.ctypes.data`, in a third of the time where the array allows it."""
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    except (TypeError, ValueError):  # read-only, or bfloat16
        return int(array.ctypes.data)


class _CpuPlan(RnnPlan):
    def __init__(self, problem: Problem) -> None:
        net, batch = problem.network, problem.batch
        instructions, self._build = instruction_set()
        threads = useful_threads(problem.flops, thread_count())
        noun = "thread" if threads == 1 else "threads"
        super().__init__(problem, f"{instructions}, {threads} {noun}")
        self._kernels = kernels()
        self._plan = with_batch(
            network_plan(net), batch.size, batch.steps, batch.rows, batch.layout, not problem.inference, threads
        )
        self._tables = self._fill_tables()  # kept, since the C plan points into them
        self._gradient_offsets = parameter_offsets(net)
        self._scratch_bytes = scratch_bytes(self._plan, backward=not problem.inference)
        if problem.inference:
            # The kernels need a reserve then too. It follows the scratch memory in the workspace.
            self.workspace_bytes = self._scratch_bytes + reserve_bytes(self._plan)
        else:
            self.workspace_bytes = self._scratch_bytes
            self.reserve_bytes = reserve_bytes(self._plan)

    def _fill_tables(self) -> Array:
        batch = self.problem.batch
        sizes, order = batch.batch_sizes.astype(np.int64), batch.order.astype(np.int64)
        tables = np.empty(self._kernels.rnn_table_entries(self._plan), np.int64)
        self._kernels.rnn_fill_tables(self._plan, sizes.ctypes.data, order.ctypes.data, tables.ctypes.data)
        return tables

    def _arguments(self, call: Call, names: tuple[str, ...]) -> CArguments:
        weights, *arrays, workspace, reserve = call.addresses(names)
        reserve = reserve or workspace + self._scratch_bytes
        return CArguments(ctypes.addressof(self._plan), weights, workspace, reserve, call.seed, *arrays)

    def _run(self, function: Callable[..., int], arguments: CArguments) -> None:
        if code := function(self._build, arguments):
            raise thread_error(code)

    def forward(self, call: Call) -> None:
        self._run(self._kernels.rnn_forward, self._arguments(call, _FORWARD))

    def backward_data(self, call: Call) -> None:
        call.tensors["w"].pack_backward()
        self._run(self._kernels.rnn_backward_data, self._arguments(call, _BACKWARD_DATA))

    def backward_weights(self, call: Call) -> None:
        gradients = self._gradient_offsets + call.tensors["dw"].pointer
        arguments = self._arguments(call, ("w",))
        arguments.gradients = _address(gradients)
        self._run(self._kernels.rnn_backward_weights, arguments)

    def _read_layers(self, function: Any, call: Call, layers: int) -> Array:
        arguments = self._arguments(call, ("w",))
        return np.stack([read_layer(function, arguments, self._plan, layer) for layer in range(layers)])

    def dropout_masks(self, call: Call) -> Array:
        return self._read_layers(self._kernels.rnn_dropout_factors, call, self.problem.network.num_layers - 1) > 0

    def relu_gates(self, call: Call) -> Array:
        return self._read_layers(self._kernels.rnn_layer_output, call, self.problem.network.num_layers) > 0

    def host_inference(self, workspace: Callable[[], DeviceArray]) -> HostInference | None:
        shapes = self.problem.shapes
        if not self.problem.inference or max(math.prod(shapes["y"]), math.prod(shapes["hy"])) > _SMALL_OUTPUT:
            return None
        return _HostInference(self.problem, self._build, self._plan, workspace(), self._scratch_bytes).run


class _HostInference:
    """It fills one `Arguments` again for each call, and writes straight to new NumPy arrays."""

    def __init__(self, problem: Problem, build: int, plan: CPlan, workspace: DeviceArray, reserve_at: int) -> None:
        self._workspace = workspace
        self._arguments = CArguments(
            plan=ctypes.addressof(plan), scratch=workspace.pointer, reserve=workspace.pointer + reserve_at
        )
        self._forward = kernels().rnn_forward
        self._build = build
        self._dtype = problem.network.numpy_dtype
        self._y_width = (problem.network.output_size,)
        self._state_shape = problem.shapes["hy"]
        self._has_cell = problem.network.mode == "lstm"

    def run(self, weights: PackedWeights, x: Array, hx: Array | None, cx: Array | None) -> tuple[Any, ...]:
        arguments = self._arguments
        y = np.empty(x.shape[:-1] + self._y_width, self._dtype)
        hy = np.empty(self._state_shape, self._dtype)
        cy = None
        arguments.packed = weights.pointer
        arguments.source = _address(x)
        arguments.target = _address(y)
        arguments.h_in = None if hx is None else _address(hx)
        arguments.h_out = _address(hy)
        if self._has_cell:
            cy = np.empty(self._state_shape, self._dtype)
            arguments.c_in = None if cx is None else _address(cx)
            arguments.c_out = _address(cy)
        if code := self._forward(self._build, arguments):
            raise thread_error(code)
        return y, hy, cy


class CpuRnn(RnnImplementation):
    def load_weights(self, network: Network, flat: Array) -> PackedWeights:
        return PackedWeights(network, flat)

    def build_plan(self, problem: Problem) -> RnnPlan:
        return _CpuPlan(problem)

    def direct(self, network: Network, threads: HostThreads) -> DirectRnn:
        return CpuDirectRnn(network, threads)
