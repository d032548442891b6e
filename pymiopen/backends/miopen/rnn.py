"""RNNs on MIOpen. A problem runs as given, even on a path with a known fault: a command has to show that fault."""

import os

import numpy as np

from pymiopen.backends.base import Call, aligned
from pymiopen.backends.miopen.handle import SharedHandle
from pymiopen.backends.rnn import DeviceLoader, RnnImplementation, RnnPlan
from pymiopen.devices.array import DeviceArray
from pymiopen.devices.pool import Allocator
from pymiopen.libraries.miopen import load_library
from pymiopen.native.activation_keys import key_collision
from pymiopen.native.dropout import DropoutDescriptor
from pymiopen.native.handle import Handle
from pymiopen.native.rnn_calls import BACKWARD_DATA, BACKWARD_WEIGHTS, FORWARD, RnnCalls, SequenceCalls, StepCalls
from pymiopen.native.rnn_descriptor import RNNDescriptor
from pymiopen.native.tensors import SeqTensorDescriptor, TensorDescriptor
from pymiopen.ops.rnn import faults
from pymiopen.ops.rnn.problem import Layout, Network, Problem
from pymiopen.support.types import Array


def _prepare(handle: Handle, problem: Problem) -> RnnCalls:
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
        return SequenceCalls(handle, rnn, x_desc)
    sizes = batch.batch_sizes.tolist()
    descs = {size: TensorDescriptor((size, net.input_size), net.dtype) for size in set(sizes)}
    return StepCalls(handle, rnn, [descs[size] for size in sizes])


class _MIOpenPlan(RnnPlan):
    def __init__(self, problem: Problem, handle: SharedHandle) -> None:
        kind = "sequence-tensor" if problem.sequence_api else "per-step"
        super().__init__(problem, f"MIOpen's {kind} calls, algorithm {problem.algorithm}")
        self._handle = handle
        with handle.lock:
            if collision := key_collision(handle.native, problem):
                self.caveat = f"{collision}; this runs on another handle, but a program with just one would go wrong"
                self._handle = handle.first_that(lambda native: not key_collision(native, problem))
            self._calls = calls = _prepare(self._handle.native, problem)
        self._training = not problem.inference
        self._reserve_offset: int | None = None  # in the workspace, where inference needs a reserve
        self.workspace_bytes = calls.workspace_size
        if self._training:
            self.reserve_bytes = calls.reserve_size
        elif calls.inference_needs_reserve:
            self._reserve_offset = aligned(calls.workspace_size)
            self.workspace_bytes = self._reserve_offset + calls.reserve_size

    def forward(self, call: Call) -> None:
        addresses = call.addresses(FORWARD)
        if self._reserve_offset is not None:
            addresses[-1] = call.workspace.pointer + self._reserve_offset
        self._handle.run(call.stream, self._calls.forward, addresses, self._training, call.seed)

    def backward_data(self, call: Call) -> None:
        self._handle.run(call.stream, self._calls.backward_data, call.addresses(BACKWARD_DATA))

    def backward_weights(self, call: Call) -> None:
        self._handle.run(call.stream, self._calls.backward_weights, call.addresses(BACKWARD_WEIGHTS))

    def dropout_masks(self, call: Call) -> Array | None:
        masks = self._handle.run(call.stream, self._calls.dropout_masks, call.reserve)
        # Anything but zeros and ones means that this release keeps the mask elsewhere.
        return masks.astype(bool) if np.all(masks <= 1) else None

    def relu_gates(self, call: Call) -> Array:
        return self._handle.run(call.stream, self._calls.layer_outputs, call.reserve) > 0


class MIOpenRnn(RnnImplementation):
    def __init__(self, handle: SharedHandle) -> None:
        super().__init__(handle.native.device)
        self._handle = handle
        self._release = load_library().version
        self._first_variables = dict(os.environ)

    def sound_problem(self, problem: Problem) -> Problem:
        # MIOpen keeps the value that it first read. If a variable has changed since the start, that may be either one.
        for variables in self._first_variables, os.environ:
            problem = faults.sound_problem(problem, self._release, variables)
        return problem

    def load_weights(self, network: Network, flat: Array) -> DeviceArray:
        return DeviceArray.from_numpy(flat, self.device)

    def device_loader(self, network: Network, stream: int, allocator: Allocator) -> DeviceLoader:
        return lambda flat: flat

    def build_plan(self, problem: Problem) -> RnnPlan:
        return _MIOpenPlan(problem, self._handle)
