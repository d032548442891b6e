"""The real MIOpen, through the wrappers in `pymiopen.native`."""

import importlib.metadata
import threading
from typing import Any

import numpy as np

from pymiopen.backends.base import Backend, Call, Plan
from pymiopen.devices.array import Array, DeviceArray, Recycler
from pymiopen.devices.hip import runtime
from pymiopen.libraries.miopen import load_library
from pymiopen.native.dropout import DropoutDescriptor
from pymiopen.native.handle import Handle
from pymiopen.native.passes import Reserve, SequencePasses, StepPasses
from pymiopen.native.rnn_descriptor import RNNDescriptor
from pymiopen.native.tensors import SeqTensorDescriptor, TensorDescriptor
from pymiopen.ops.rnn.problem import Layout, Network, Problem


def _prepare(handle: Handle, problem: Problem) -> StepPasses | SequencePasses:
    net, batch = problem.network, problem.batch
    rnn = RNNDescriptor(
        net.mode,
        net.input_size,
        net.hidden_size,
        net.num_layers,
        bias=net.bias,
        bidirectional=net.bidirectional,
        skip_input=net.skip_input,
        dropout=DropoutDescriptor(handle, net.dropout, problem.dropout_seed) if net.dropout else None,
        dtype=net.dtype,
        algorithm=problem.algorithm,
        padded=not problem.sequence_api and batch.layout is Layout.PADDED,
    )
    if problem.sequence_api:
        x_desc = SeqTensorDescriptor(batch.lengths.tolist(), net.input_size, batch.layout, batch.steps, net.dtype)
        return SequencePasses(handle, rnn, x_desc)
    sizes = batch.batch_sizes.tolist()
    descs = {size: TensorDescriptor((size, net.input_size), net.dtype) for size in set(sizes)}
    return StepPasses(handle, rnn, [descs[size] for size in sizes])


class _MIOpenPlan(Plan):
    def __init__(self, problem: Problem, handle: Handle, lock: threading.Lock) -> None:
        calls = "sequence-tensor" if problem.sequence_api else "per-step"
        super().__init__(problem, f"MIOpen's {calls} calls, algorithm {problem.algorithm}")
        self._handle, self._lock = handle, lock
        with lock:
            self._passes: Any = _prepare(handle, problem)  # Any: a Call's arrays are optional until their pass
        self._passes._refuses_training = False  # a command has to show what the library does to the logged call
        spare = self._passes.reserve_size * (problem.inference and problem.sequence_api)
        self.workspace_bytes = self._passes.workspace_size + spare
        self.reserve_bytes = self._passes.reserve_size * (not problem.inference)
        self._reserves: Recycler[Reserve] = Recycler(self._passes.new_reserve)

    def new_reserve(self) -> Reserve:
        return self._reserves.take()

    def _on(self, stream: int) -> Any:
        if stream != self._handle._stream:
            self._handle.stream = stream
        return self._passes

    def forward(self, call: Call) -> None:
        with self._lock:
            self._on(call.stream).forward(
                call.x, call.weights, call.y, call.hx, call.cx, call.hy, call.cy, call.reserve, call.seed
            )

    def backward_data(self, call: Call) -> None:
        with self._lock:
            self._on(call.stream).backward_data(
                call.y, call.dy, call.weights, call.dx, call.reserve,
                call.hx, call.cx, call.dhy, call.dcy, call.dhx, call.dcx,
            )  # fmt: skip

    def backward_weights(self, call: Call) -> None:
        with self._lock:
            self._on(call.stream).backward_weights(call.x, call.y, call.dw, call.reserve, call.hx)

    def dropout_masks(self, call: Call) -> Array | None:
        with self._lock:
            masks: Array = self._on(call.stream).dropout_masks(call.reserve)
        # Anything but zeros and ones means that this release keeps the mask elsewhere.
        return masks.astype(bool) if np.all(masks <= 1) else None

    def relu_gates(self, call: Call) -> Array | None:
        with self._lock:
            outputs: Array = self._on(call.stream).layer_outputs(call.reserve)
        return outputs > 0


class MIOpenBackend(Backend):
    name = "miopen"
    logs_commands = True

    def __init__(self, device: int = 0) -> None:
        # One handle serves all plans, because it holds the compiled kernels.
        self._handle, self._lock = Handle(device), threading.Lock()
        self.device = self._handle.device

    def environment(self) -> dict[str, str]:
        library, hip = load_library(), runtime()
        return {
            "miopen": ".".join(map(str, library.version)),
            "miopen_library": library.path,
            "miopen_found_by": library.found_by,
            "hip": f"{hip.version // 10_000_000}.{hip.version // 100_000 % 100}.{hip.version % 100_000}",
            "hip_library": hip.path,
            "hip-python": importlib.metadata.version("hip-python"),
        }

    def load_weights(self, network: Network, flat: Array) -> DeviceArray:
        return DeviceArray.from_numpy(flat, self.device)

    def load_device_weights(self, network: Network, flat: DeviceArray, stream: int) -> DeviceArray:
        return flat

    def build_plan(self, problem: Problem) -> Plan:
        return _MIOpenPlan(problem, self._handle, self._lock)
