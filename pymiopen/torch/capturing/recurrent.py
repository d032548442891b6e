"""The calls of RNN modules. PyTorch gives MIOpen packed rows, step after step, whatever its own input's layout."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from pymiopen.ops.base import PASS_NAMES, BaseProblem, Pass
from pymiopen.ops.rnn.problem import Batch, Network, Problem
from pymiopen.ops.rnn.weights import blocks, from_state_dict
from pymiopen.support.types import Array
from pymiopen.torch.capturing.calls import (
    Call,
    Described,
    NoCommandError,
    Parameter,
    Tensors,
    as_array,
    dtype_name,
    given,
)
from pymiopen.torch.route import MODES, torch_allows_tf32

_SEQUENCES = ("x", "y", "dx", "dy")
_STATES = ("hx", "cx", "hy", "cy", "dhx", "dcx", "dhy", "dcy")


def _dtype_of_products(y: Tensor) -> str:
    """Under autocast on the CPU, a GRU multiplies in 16 bits and still gives float32."""
    if y.dtype is torch.float32 and torch.is_autocast_enabled(y.device.type):
        return dtype_name(y.new_empty(0, dtype=torch.get_autocast_dtype(y.device.type)))
    return dtype_name(y)


class _Recurrence(Call):
    def __init__(self, module: Any, x: Tensor | PackedSequence, y: Tensor) -> None:
        if module.proj_size:
            raise NoCommandError("MIOpen has no projections")
        self.network = Network(
            MODES[module.mode],
            module.input_size,
            module.hidden_size,
            module.num_layers,
            bool(module.bias),
            bool(module.bidirectional),
            dropout=module.dropout if module.training and module.num_layers > 1 else 0.0,
            dtype=_dtype_of_products(y),
        )
        self._order = None  # of a packed batch's sequences, which its states do not follow
        self._is_batch_first = False
        if isinstance(x, PackedSequence):
            batch = Batch.from_batch_sizes(x.batch_sizes.tolist(), len(x.batch_sizes))
            self._order = x.sorted_indices
        elif x.dim() == 2:
            batch = Batch.uniform(1, len(x))
        else:
            self._is_batch_first = module.batch_first
            steps, size = (x.shape[1], x.shape[0]) if module.batch_first else x.shape[:2]
            batch = Batch.uniform(size, steps)
        self._forward = Problem(self.network, batch, inference=not module.training, passes=Pass.FORWARD)
        precision = getattr(module, "precision", "pytorch")  # only our own layers have one
        self._follows_settings = y.is_cuda and precision != "ieee"
        self._began_in_tf32 = precision == "tf32" or (self._follows_settings and torch_allows_tf32())

    def _ieee_problem(self, passes: Pass) -> Problem:
        return (
            self._forward
            if passes is Pass.FORWARD
            else dataclasses.replace(self._forward, inference=False, passes=passes)
        )

    def problem(self, passes: Pass) -> Problem:
        # PyTorch reads its settings again for the backward pass.
        may_round = self._began_in_tf32 or (self._follows_settings and torch_allows_tf32())
        return self._ieee_problem(passes).with_precision("tf32" if may_round else "ieee")

    def logged(self, passes: Pass) -> list[BaseProblem]:
        """MIOpen's log has no precision."""
        return [self._ieee_problem(step) for step in PASS_NAMES if step in passes]

    def backward_passes(self, gradients: Mapping[str, Tensor]) -> Pass:
        has_weights = any(f"d{block.name}" in gradients for block in blocks(self.network))
        return Pass.BACKWARD_DATA | Pass.BACKWARD_WEIGHTS if has_weights else Pass.BACKWARD_DATA

    def _flat(self, tensors: Tensors, prefix: str) -> Array | None:
        names = [block.name for block in blocks(self.network)]
        if not all(prefix + name in tensors for name in names):
            return None
        return from_state_dict(
            self.network, {name: as_array(tensors[prefix + name], self.network.dtype) for name in names}
        )

    def arrays(self, problem: BaseProblem, tensors: Tensors) -> dict[str, Array]:
        arranged = dict(tensors)
        for name, tensor in tensors.items():
            if name in _SEQUENCES and self._is_batch_first:
                arranged[name] = tensor.transpose(0, 1)
            elif name in _STATES and self._order is not None:
                arranged[name] = tensor.index_select(1, self._order)
        arrays = super().arrays(problem, arranged)
        for name, prefix in ("w", ""), ("dw", "d"):
            if (flat := self._flat(tensors, prefix)) is not None:
                arrays[name] = flat
        # An absent state is zeros, and so is the gradient of an output that nothing used.
        for name in problem.needed_inputs:
            arrays.setdefault(name, np.zeros(problem.tensors[name].shape, problem.tensors[name].dtype))
        return arrays


def _pair(states: Any) -> tuple[Tensor | None, Tensor | None]:
    return (states, None) if states is None or isinstance(states, Tensor) else (states[0], states[1])


def _data(sequences: Tensor | PackedSequence) -> Tensor:
    return sequences.data if isinstance(sequences, PackedSequence) else sequences


def recurrence(module: Any, arguments: list[Any], output: Any, parameter: Parameter) -> Described:
    x, states, *_ = *arguments, None
    y = _data(output[0])
    call = _Recurrence(module, x, y)
    hx, cx = _pair(states)
    hy, cy = _pair(output[1])
    weights = {block.name: parameter(block.name) for block in blocks(call.network)}
    return call, given(x=_data(x), hx=hx, cx=cx, **weights), given(y=y, hy=hy, cy=cy)
