"""A network as one of PyTorch's modules, and the way between its parameters and MIOpen's flat weights."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from pymiopen.backends.torch.device import torch_dtype
from pymiopen.ops.rnn.problem import Network
from pymiopen.ops.rnn.weights import TORCH_GATES, Block, blocks


def _flatten_bfloat16(module: nn.RNNBase) -> None:
    """PyTorch sends bf16 to cuDNN, but does not flatten it. It would copy the weights in each call, and warn."""
    flattened_types = torch.backends.cudnn.CUDNN_TENSOR_DTYPES
    if torch.bfloat16 in flattened_types:
        return
    flattened_types.add(torch.bfloat16)
    try:
        with suppress(RuntimeError):  # this cuDNN or GPU has no bf16 RNN, so PyTorch's own kernels will run
            module.flatten_parameters()
    finally:
        flattened_types.remove(torch.bfloat16)


def empty_module(network: Network, place: torch.device, batch_first: bool = False) -> nn.RNNBase:
    """Its parameters are uninitialised, and already lie as the GPU's library wants them."""
    options: dict[str, Any] = {
        "num_layers": network.num_layers,
        "bias": network.bias,
        "batch_first": batch_first,
        "dropout": network.dropout,
        "bidirectional": network.bidirectional,
        "dtype": torch_dtype(network.dtype),
        "device": "meta",  # so that it draws nothing from the user's random numbers
    }
    kind: type[nn.RNNBase] = {"lstm": nn.LSTM, "gru": nn.GRU}.get(network.mode, nn.RNN)
    if kind is nn.RNN:
        options["nonlinearity"] = network.mode
    module = kind(input_size=network.input_size, hidden_size=network.hidden_size, **options).to_empty(device=place)
    if network.dtype == "bfloat16":
        _flatten_bfloat16(module)
    return module


def _with_gates_swapped(network: Network, values: torch.Tensor) -> torch.Tensor:
    """From MIOpen's order to PyTorch's, or back. The result is flat."""
    gates = values.reshape(network.gates, -1)
    return torch.cat([gates[gate] for gate in TORCH_GATES[network.mode]])


def _part(flat: torch.Tensor, block: Block) -> torch.Tensor:
    return flat[block.offset : block.offset + math.prod(block.shape)]


def load_weights(module: nn.RNNBase, network: Network, flat: torch.Tensor) -> list[torch.Tensor]:
    """Returns the parameters that `flat` holds, in its order. None of the module's wants a gradient afterwards."""
    module.requires_grad_(False)
    parameters: list[torch.Tensor] = []
    for block in blocks(network):
        parameter = module.get_parameter(block.name)
        parameter.copy_(_with_gates_swapped(network, _part(flat, block)).view(block.shape))
        parameters.append(parameter)
    if network.skip_input:  # PyTorch has no such mode, but identity matrices pass the input to each gate unchanged
        identity = torch.eye(network.hidden_size, dtype=flat.dtype, device=flat.device)
        for name, parameter in module.named_parameters():
            if name.startswith("weight_ih_l0"):
                parameter.copy_(identity.repeat(network.gates, 1))
    return parameters


def flat_gradient(network: Network, gradients: Sequence[torch.Tensor]) -> torch.Tensor:
    """`dw`, from the gradients of the parameters that `load_weights` returned."""
    return torch.cat([_with_gates_swapped(network, gradient) for gradient in gradients])


def single_layers(module: nn.RNNBase, network: Network) -> Iterator[nn.RNNBase]:
    """A copy of each layer as a module of its own, from the lowest up."""
    for layer in range(network.num_layers):
        input_size = network.output_size if layer else network.input_size
        alone = replace(network, input_size=input_size, num_layers=1, skip_input=False, dropout=0.0)
        copy = empty_module(alone, module.get_parameter("weight_hh_l0").device, module.batch_first)
        for name, parameter in copy.named_parameters():
            parameter.detach().copy_(module.get_parameter(name.replace("_l0", f"_l{layer}")).detach())
        yield copy
