"""RNNs on the CPU kernels."""

import ctypes
import math
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from pymiopen.backends.base import Call, aligned
from pymiopen.backends.cpu.library import CArguments, CPlan, instruction_set, kernels, l2_bytes, thread_count
from pymiopen.backends.cpu.tables import index_tables
from pymiopen.backends.cpu.weights import PackedWeights, whole_strips
from pymiopen.backends.rnn import HostInference, RnnImplementation, RnnPlan
from pymiopen.devices.array import DeviceArray
from pymiopen.errors import DeviceError
from pymiopen.ops.rnn.problem import GATES, Network, Problem
from pymiopen.support.types import DTYPES, Array

_FLOPS_PER_THREAD = 1_000_000  # with less to do, a thread costs more to wake than it saves
_CHUNK_ROWS = 256  # enough rows for a product to hide the reading of its weights
_SMALL_OUTPUT = 30_000  # elements; malloc serves that much from pages that it has touched already
_FLOAT_BYTES = 4
# The tensors in each pass's `Arguments`: the weights, three inputs and three outputs. "" leaves a place null.
_FORWARD = ("w", "x", "hx", "cx", "y", "hy", "cy")
_BACKWARD_DATA = ("w", "dy", "dhy", "dcy", "dx", "dhx", "dcx")
_BACKWARD_WEIGHTS = ("w", "", "", "", "dw")


def _address(array: Array) -> int:
    """The same as `array.ctypes.data`, in a third of the time where the array allows it."""
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    except (TypeError, ValueError):  # read-only, or bfloat16
        return int(array.ctypes.data)


def _thread_error(code: int) -> DeviceError:
    return DeviceError(f"cannot start the CPU threads: {os.strerror(code)}; set PYMIOPEN_THREADS lower")


def _c_plan(problem: Problem, threads: int, tables: dict[str, Array]) -> CPlan:
    net, batch = problem.network, problem.batch
    chunks = max(1, min(batch.rows // _CHUNK_ROWS, batch.steps)) if problem.inference else 1
    chunk_steps = math.ceil(batch.steps / chunks)
    return CPlan(
        cell=list(GATES).index(net.mode),
        gates=net.gates,
        directions=net.directions,
        layers=net.num_layers,
        input=net.input_size,
        hidden=net.hidden_size,
        bias=net.bias,
        skip=net.skip_input,
        dtype=DTYPES.index(net.dtype),
        training=not problem.inference,
        batch=batch.size,
        steps=batch.steps,
        rows=batch.rows,
        padding_rows=len(tables["padding"]),
        chunk_steps=chunk_steps,
        chunk_rows=min(batch.rows, chunk_steps * batch.size),
        threads=threads,
        cache_bytes=l2_bytes(),
        dropout=net.dropout if problem.drops else 0,
        **{name: table.ctypes.data for name, table in tables.items()},
    )


class _CpuPlan(RnnPlan):
    def __init__(self, problem: Problem) -> None:
        instructions, self._build = instruction_set()
        threads = max(1, min(thread_count(), problem.flops // _FLOPS_PER_THREAD))
        noun = "thread" if threads == 1 else "threads"
        super().__init__(problem, f"{instructions}, {threads} {noun}")
        self._kernels = kernels()
        self._tables = index_tables(problem.batch)  # kept, since the C plan points into them
        self._plan = _c_plan(problem, threads, self._tables)
        self._scratch_bytes = aligned(_FLOAT_BYTES * self._kernels.rnn_scratch_floats(self._plan))
        reserve_bytes = _FLOAT_BYTES * self._kernels.rnn_reserve_floats(self._plan)
        if problem.inference:
            # The kernels need a reserve then too. It follows the scratch memory in the workspace.
            self.workspace_bytes = self._scratch_bytes + reserve_bytes
        else:
            self.workspace_bytes = self._scratch_bytes
            self.reserve_bytes = reserve_bytes

    def _arguments(self, call: Call, names: tuple[str, ...]) -> CArguments:
        weights, *arrays, workspace, reserve = call.addresses(names)
        reserve = reserve or workspace + self._scratch_bytes
        return CArguments(ctypes.addressof(self._plan), weights, workspace, reserve, call.seed, *arrays)

    def _run(self, function: Callable[..., int], call: Call, names: tuple[str, ...]) -> None:
        if code := function(self._build, self._arguments(call, names)):
            raise _thread_error(code)

    def forward(self, call: Call) -> None:
        self._run(self._kernels.rnn_forward, call, _FORWARD)

    def backward_data(self, call: Call) -> None:
        call.tensors["w"].pack_backward()
        self._run(self._kernels.rnn_backward_data, call, _BACKWARD_DATA)

    def backward_weights(self, call: Call) -> None:
        self._run(self._kernels.rnn_backward_weights, call, _BACKWARD_WEIGHTS)

    def _read_layers(self, function: Any, call: Call, layers: int) -> Array:
        net, rows = self.problem.network, self.problem.batch.rows
        padded = np.empty((layers, rows, net.directions, whole_strips(net.hidden_size)), np.float32)
        for index, layer in enumerate(padded):
            function(self._arguments(call, ("w",)), index, layer.ctypes.data)
        return padded[..., : net.hidden_size].reshape(layers, rows, net.output_size)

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

    def __init__(self, problem: Problem, build: int, plan: CPlan, workspace: DeviceArray, scratch_bytes: int) -> None:
        self._workspace = workspace
        self._arguments = CArguments(
            plan=ctypes.addressof(plan), scratch=workspace.pointer, reserve=workspace.pointer + scratch_bytes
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
        arguments.weights = weights.pointer
        arguments.source = _address(x)
        arguments.target = _address(y)
        arguments.h_in = None if hx is None else _address(hx)
        arguments.h_out = _address(hy)
        if self._has_cell:
            cy = np.empty(self._state_shape, self._dtype)
            arguments.c_in = None if cx is None else _address(cx)
            arguments.c_out = _address(cy)
        if code := self._forward(self._build, arguments):
            raise _thread_error(code)
        return y, hy, cy


class CpuRnn(RnnImplementation):
    def load_weights(self, network: Network, flat: Array) -> PackedWeights:
        return PackedWeights(network, flat)

    def build_plan(self, problem: Problem) -> RnnPlan:
        return _CpuPlan(problem)
