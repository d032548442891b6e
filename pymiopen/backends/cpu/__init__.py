"""The embedded CPU engine: the C kernels in `kernels/`, through ctypes."""

import ctypes
import math
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pymiopen.backends.base import Backend, Call, Plan
from pymiopen.backends.cpu.library import CArguments, CPlan, instruction_set, kernels, l2_bytes, thread_count
from pymiopen.backends.cpu.weights import PackedWeights, whole_strips
from pymiopen.devices.array import Array, DeviceArray, Recycler
from pymiopen.devices.base import host_device
from pymiopen.errors import BackendUnavailableError, DeviceError
from pymiopen.ops.rnn.problem import DTYPES, GATES, Batch, Network, Problem

_FLOPS_PER_THREAD = 1_000_000  # with less to do, a thread costs more to wake than it saves
_CHUNK_ROWS = 256  # enough rows for a product to hide the reading of its weights
_SMALL_OUTPUT = 30_000  # elements; malloc serves that much from pages that it has touched already


def _index_tables(batch: Batch) -> dict[str, Array]:
    """The tables of the C plan, for both directions."""
    sizes, order = batch.batch_sizes, batch.order
    start = np.concatenate([[0], np.cumsum(sizes)])
    step = np.repeat(np.arange(batch.steps), sizes)
    rank = np.arange(batch.rows) - start[step]
    lengths, ranks, row_index = batch.lengths[order], np.arange(batch.size), batch.row_index
    is_padding = np.ones(batch.shape(1), bool).ravel()
    is_padding[row_index] = False
    before = np.where(step > 0, start[step - 1], -batch.size)
    after = np.where(step + 1 < lengths[rank], start[step + 1], -batch.size)
    tables = {
        "step_start": start,
        "order": order,
        "row_index": row_index,
        "padding": np.flatnonzero(is_padding),
        "previous": np.stack([before, after]) + rank,
        "last": np.where(lengths > 0, np.stack([start[lengths - 1], np.zeros_like(ranks)]), -batch.size) + ranks,
    }
    return {name: np.ascontiguousarray(table, np.int64) for name, table in tables.items()}


def _pointer(array: DeviceArray | None) -> int:
    return 0 if array is None else array.pointer


def _address(array: Array) -> int:
    """In a third of the time of the general way, where the array allows it."""
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    except (TypeError, ValueError):  # read-only, or bfloat16
        return int(array.ctypes.data)


def _thread_error(error: int) -> DeviceError:
    return DeviceError(f"cannot start the CPU threads: {os.strerror(error)}; set PYMIOPEN_THREADS lower")


def _host_inference(problem: Problem, engine: int, plan: CPlan, reserve: DeviceArray) -> Callable[..., tuple[Any, ...]]:
    arguments, function = CArguments(plan=ctypes.addressof(plan), reserve=reserve.pointer), kernels().rnn_forward
    dtype, width, state = problem.network.numpy_dtype, (problem.network.output_size,), problem.shapes["hy"]
    has_cell, empty = problem.network.mode == "lstm", np.empty

    def infer(weights: PackedWeights, x: Array, hx: Array | None, cx: Array | None) -> tuple[Any, ...]:
        y, hy, cy = empty(x.shape[:-1] + width, dtype), empty(state, dtype), None
        arguments.weights, arguments.source = weights.pointer, _address(x)
        arguments.target, arguments.h_out = _address(y), _address(hy)
        arguments.h_in = None if hx is None else _address(hx)
        if has_cell:
            arguments.c_in, arguments.c_out = None if cx is None else _address(cx), _address(cy := empty(state, dtype))
        if error := function(engine, arguments):
            raise _thread_error(error)
        return y, hy, cy

    return infer


class _CpuPlan(Plan):
    def __init__(self, problem: Problem) -> None:
        net, batch = problem.network, problem.batch
        name, self._engine = instruction_set()
        threads = max(1, min(thread_count(), problem.flops // _FLOPS_PER_THREAD))
        super().__init__(problem, f"{name}, {threads} thread{'s' * (threads > 1)}")
        self._kernels, self._tables = kernels(), _index_tables(batch)
        chunks = max(1, min(batch.rows // _CHUNK_ROWS, batch.steps)) if problem.inference else 1
        chunk_steps = -(-batch.steps // chunks)
        self._plan = CPlan(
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
            padding_rows=len(self._tables["padding"]),
            chunk_steps=chunk_steps,
            chunk_rows=min(batch.rows, chunk_steps * batch.size),
            threads=threads,
            cache_bytes=l2_bytes(),
            dropout=net.dropout if problem.drops else 0,
            **{name: table.ctypes.data for name, table in self._tables.items()},
        )
        self.workspace_bytes = 4 * self._kernels.rnn_scratch_floats(self._plan)
        self._scratch = host_device().allocate(self.workspace_bytes)
        self._plan.scratch = self._scratch.pointer
        floats = self._kernels.rnn_reserve_floats(self._plan)
        self._reserves = Recycler(partial(DeviceArray, floats, np.float32, host_device()))
        self._inference_reserve = self.new_reserve() if problem.inference else None
        self.workspace_bytes += 4 * floats * problem.inference
        self.reserve_bytes = 4 * floats * (not problem.inference)

        if self._inference_reserve and max(math.prod(problem.shapes[name]) for name in ("y", "hy")) <= _SMALL_OUTPUT:
            self.infer_on_host = _host_inference(problem, self._engine, self._plan, self._inference_reserve)

    def new_reserve(self) -> DeviceArray:
        return self._reserves.take()

    def _arguments(self, call: Call, *arrays: DeviceArray | None) -> CArguments:
        reserve = self._inference_reserve or call.reserve
        head = ctypes.addressof(self._plan), call.weights.pointer, reserve.pointer, call.seed
        return CArguments(*head, *map(_pointer, arrays))

    def _run(self, function: Callable[..., int], call: Call, *arrays: DeviceArray | None) -> None:
        if error := function(self._engine, self._arguments(call, *arrays)):
            raise _thread_error(error)

    def forward(self, call: Call) -> None:
        self._run(self._kernels.rnn_forward, call, call.x, call.hx, call.cx, call.y, call.hy, call.cy)

    def backward_data(self, call: Call) -> None:
        call.weights.pack_backward()
        self._run(self._kernels.rnn_backward_data, call, call.dy, call.dhy, call.dcy, call.dx, call.dhx, call.dcx)

    def backward_weights(self, call: Call) -> None:
        self._run(self._kernels.rnn_backward_weights, call, None, None, None, call.dw)

    def _read_layers(self, function: Any, call: Call, layers: int) -> Array:
        net, rows = self.problem.network, self.problem.batch.rows
        padded = np.empty((layers, rows, net.directions, whole_strips(net.hidden_size)), np.float32)
        for index, layer in enumerate(padded):
            function(self._arguments(call), index, layer.ctypes.data)
        return padded[..., : net.hidden_size].reshape(layers, rows, net.output_size)

    def dropout_masks(self, call: Call) -> Array:
        return self._read_layers(self._kernels.rnn_dropout_factors, call, self.problem.network.num_layers - 1) > 0

    def relu_gates(self, call: Call) -> Array:
        return self._read_layers(self._kernels.rnn_layer_output, call, self.problem.network.num_layers) > 0


class CpuBackend(Backend):
    name = "cpu"

    def __init__(self, device: int = 0) -> None:
        if device:
            raise BackendUnavailableError(f"the cpu back end has only device 0, not {device}")
        instruction_set()
        self.device = host_device()

    def environment(self) -> dict[str, str]:
        return {"kernels": str(kernels()._name), "instructions": instruction_set()[0], "threads": str(thread_count())}

    def load_weights(self, network: Network, flat: Array) -> PackedWeights:
        return PackedWeights(network, flat)

    def build_plan(self, problem: Problem) -> Plan:
        return _CpuPlan(problem)
