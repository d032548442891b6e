"""RNNs through PyTorch's modules and autograd.

Autograd can leave the weights' gradient out, but not the data's. So `backward_weights` is a whole backward pass.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import PackedSequence

from pymiopen.backends import cudnn_reserve
from pymiopen.backends.base import Call
from pymiopen.backends.torch.base import Tensors, TorchImplementation, TorchPlan
from pymiopen.backends.torch.device import TorchDevice, to_numpy
from pymiopen.backends.torch.failures import translated_errors
from pymiopen.backends.torch.rnn_batch import FullBatch, RaggedBatch
from pymiopen.backends.torch.rnn_module import empty_module, flat_gradient, load_weights, single_layers
from pymiopen.backends.torch.settings import best_settings
from pymiopen.devices.array import DeviceArray
from pymiopen.devices.host import host_device
from pymiopen.ops.base import Pass
from pymiopen.ops.rnn.problem import Layout, Network, Problem
from pymiopen.support.types import Array

# For each state that a pass returns, the input that an empty sequence passes through to it.
_PASSED_THROUGH = {"hy": "hx", "cy": "cx", "dhx": "dhy", "dcx": "dcy"}
# How the names of autograd's nodes begin, and the library behind each.
_LIBRARIES = {"CudnnRnn": "cuDNN", "MiopenRnn": "MIOpen", "MkldnnRnn": "oneDNN", "LstmMps": "MPS"}


def _rows(output: torch.Tensor | PackedSequence) -> torch.Tensor:
    return output.data if isinstance(output, PackedSequence) else output


def _library_node(output: torch.Tensor) -> tuple[str, Any]:
    """The library that computed an output, and autograd's node for its call."""
    node = output.grad_fn
    while node is not None:
        for prefix, library in _LIBRARIES.items():
            if node.name().startswith(prefix):
                return library, node
        node = node.next_functions[0][0] if node.next_functions else None
    return "its own kernels", None


class _RnnPlan(TorchPlan[Problem]):
    """PyTorch takes and gives a sequence's rows and then its states. Those lists go by names of their own."""

    def __init__(self, problem: Problem, device: TorchDevice) -> None:
        super().__init__(problem, device, "PyTorch")
        batch = problem.batch
        self._batch = FullBatch(batch) if batch.is_full else RaggedBatch(batch, device.place)
        self._wants_weights = Pass.BACKWARD_WEIGHTS in problem.passes
        self._library = ""  # autograd shows it, after a training forward pass
        self._lacks_gates = False

    @property
    def engine(self) -> str:
        problem = self.problem
        remarks = [f"PyTorch, {self._library}" if self._library else "PyTorch"]
        if not problem.batch.is_full and problem.batch.layout is not Layout.PACKED:
            remarks.append("packed beforehand")
        if problem.network.skip_input:
            remarks.append("skip input by identity matrices")
        if self._wants_weights:
            remarks.append("backward_weights repeats backward_data")
        if self._lacks_gates:
            remarks.append("ReLU gates unknown")
        return "; ".join(remarks)

    def _in_torch_form(self, tensors: Tensors, rows: str, *states: str) -> list[torch.Tensor]:
        given_states = [self._batch.states(tensors[name]) for name in states if name in tensors]
        return [self._batch.rows(tensors[rows]), *given_states]

    def prepare(self, tensors: Tensors) -> Tensors:
        problem = self.problem
        network = problem.network if problem.drops else replace(problem.network, dropout=0.0)
        module = empty_module(network, self.device.place, self._batch.batch_first).train(not problem.inference)
        weights = load_weights(module, network, tensors["w"])
        for weight in weights:
            weight.requires_grad_(self._wants_weights)
        inputs = self._in_torch_form(tensors, "x", "hx", "cx")
        inputs = [tensor.detach().requires_grad_(not problem.inference) for tensor in inputs]
        x, *states = inputs
        arguments = self._batch.module_input(x), tuple(states) if network.mode == "lstm" else states[0]
        prepared = {"module": module, "arguments": arguments, "inputs": inputs, "weights": weights}
        if "dy" in tensors:
            prepared["output_gradients"] = self._in_torch_form(tensors, "dy", "dhy", "dcy")
        return prepared

    @contextmanager
    def around(self, step: Pass, call: Call) -> Iterator[None]:
        with super().around(step, call):
            if step is Pass.FORWARD and self.problem.drops:
                with self.device.seeded(call.seed):
                    self._start_dropout()
                    yield
            else:
                yield

    def _start_dropout(self) -> None:
        """After a new seed, cuDNN's next RNN takes milliseconds to set up its generators. Let that be a tiny one."""
        place = self.device.place
        if place.type == "cuda":
            tiny = Network("tanh", 1, 1, num_layers=2, dropout=self.problem.network.dropout)
            empty_module(tiny, place)(torch.zeros((1, 1, 1), dtype=torch.float32, device=place))
            self.device.synchronize()

    def _forward(self, tensors: Tensors) -> list[torch.Tensor]:
        with torch.set_grad_enabled(not self.problem.inference):
            y, states = tensors["module"](*tensors["arguments"])
        return [_rows(y), *states] if isinstance(states, tuple) else [_rows(y), states]

    def compute(self, step: Pass, tensors: Tensors) -> Tensors:
        if step is Pass.FORWARD:
            return {"outputs": self._forward(tensors)}
        outputs, gradients = tensors["outputs"], tensors["output_gradients"]
        if step is Pass.BACKWARD_DATA:
            found = torch.autograd.grad(outputs, tensors["inputs"], gradients, retain_graph=self._wants_weights)
            return {"input_gradients": found}
        return {"weight_gradients": torch.autograd.grad(outputs, tensors["weights"], gradients)}

    def finish(self, step: Pass, tensors: Tensors) -> Tensors:
        if step is Pass.BACKWARD_WEIGHTS:
            return {"dw": flat_gradient(self.problem.network, tensors["weight_gradients"])}
        rows, *states = tensors["outputs" if step is Pass.FORWARD else "input_gradients"]
        if step is Pass.FORWARD and not self.problem.inference:
            self._library, _ = _library_node(rows)
        rows_name, *state_names = self.problem.outputs(step)
        results = {rows_name: self._batch.restored_rows(rows)}
        for name, state in zip(state_names, states, strict=True):
            results[name] = self._batch.restored_states(state, tensors[_PASSED_THROUGH[name]])
        return results

    def choices(self, call: Call) -> dict[str, Array]:
        problem = self.problem
        if problem.network.mode != "relu" or problem.passes is Pass.FORWARD or problem.drops:
            return {}
        tensors = self.tensors_of(call)
        with translated_errors(), best_settings(self.device.place, self.problem.precision):
            gates = self._cudnn_gates(tensors["outputs"][0]) if self._library == "cuDNN" else self._relu_gates(tensors)
        self._lacks_gates = gates is None
        return {} if gates is None else {"gates": gates}

    def _cudnn_gates(self, rows: torch.Tensor) -> Array | None:
        _, node = _library_node(rows)
        reserve = to_numpy(node._saved_result3)  # noqa: SLF001 (autograd's documented name for a saved tensor)
        y = self.problem.batch.pack(to_numpy(self._batch.restored_rows(rows.detach())))
        return cudnn_reserve.relu_gates(self.problem, DeviceArray.from_numpy(reserve, host_device()), y)

    def _relu_gates(self, tensors: Tensors) -> Array | None:
        """PyTorch hides the lower layers' outputs, so this runs the layers again, one at a time.

        None if that ends in another `y`: it has then rounded differently, and may have broken a tie the other way.
        """
        network = self.problem.network
        rows, hx = tensors["inputs"]
        gates = []
        for layer, state in zip(single_layers(tensors["module"], network), hx.split(network.directions), strict=True):
            y, _ = layer(self._batch.module_input(rows), state)
            rows = _rows(y).detach()
            gates.append(self.problem.batch.pack(to_numpy(self._batch.restored_rows(rows) > 0)))
        return np.stack(gates) if torch.equal(rows, tensors["outputs"][0]) else None


class _EmptyPlan(TorchPlan[Problem]):
    """PyTorch refuses a batch in which no sequence has a step."""

    def compute(self, step: Pass, tensors: Tensors) -> Tensors:
        results = {}
        for name in self.problem.outputs(step):
            if name in _PASSED_THROUGH:
                results[name] = tensors[_PASSED_THROUGH[name]].clone()
            else:
                results[name] = torch.zeros_like(tensors[name])
        return results

    def choices(self, call: Call) -> dict[str, Array]:
        """Nothing was dropped, so the masks are known."""
        network = self.problem.network
        return {"masks": np.empty((network.num_layers - 1, 0, network.output_size), bool)} if self.problem.drops else {}


class TorchRnn(TorchImplementation[Problem]):
    def build_plan(self, problem: Problem) -> TorchPlan[Problem]:
        if not problem.batch.rows:
            return _EmptyPlan(problem, self.device, "copies only: every sequence is empty")
        return _RnnPlan(problem, self.device)
