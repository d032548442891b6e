"""PyTorch's float64 autograd, as the independent answer. It shares no code with pymiopen, not even the layout."""

import numpy as np
import torch

# For each of PyTorch's gates, its place among MIOpen's: i f g o from i f o g, and r z n from z r n.
_GATE_PLACES = {"relu": [0], "tanh": [0], "lstm": [0, 1, 3, 2], "gru": [1, 0, 2]}


def layer_weights(net, flat):
    """For each layer, the parameters of a one-layer torch module, as differentiable slices of the flat weights."""
    places, hidden, used = _GATE_PLACES[net.mode], net.hidden_size, 0
    layers, suffixes = [{} for _ in range(net.num_layers)], ["", "_reverse"][: 1 + net.bidirectional]
    for group in ["weight", "bias"][: 1 + net.bias]:
        for index, layer in enumerate(layers):
            for side, columns in ("ih", hidden * len(suffixes) if index else net.input_size), ("hh", hidden):
                for suffix in suffixes:
                    name = f"{group}_{side}_l0{suffix}"
                    if net.skip_input and index == 0 and name.startswith("weight_ih"):
                        layer[name] = torch.eye(hidden, dtype=torch.float64).repeat(len(places), 1)
                        continue
                    shape = (len(places) * hidden, columns) if group == "weight" else (len(places) * hidden,)
                    size = int(np.prod(shape))
                    layer[name] = flat[used : used + size].reshape(len(places), -1)[places].reshape(shape)
                    used += size
    assert used == len(flat)
    return layers


def _run_layer(net, weights, x, h, c):
    """One sequence, `[steps, width]`."""
    if not len(x):
        return x.new_zeros(0, h.numel()), h, c
    kind = {"lstm": torch.nn.LSTM, "gru": torch.nn.GRU}.get(net.mode, torch.nn.RNN)
    options = {"nonlinearity": net.mode} if kind is torch.nn.RNN else {}
    module = kind(x.shape[1], net.hidden_size, bias=net.bias, bidirectional=net.bidirectional, **options).double()
    y, state = torch.func.functional_call(module, weights, (x, (h, c) if net.mode == "lstm" else h))
    return (y, *state) if net.mode == "lstm" else (y, state, c)


def oracle(net, w, x, dy, hx=None, cx=None, dhy=None, dcy=None, lengths=None, factors=None):
    """`(y, hy, cy), (dx, dhx, dcx, dw)` for `[steps, batch, width]` data. `factors` multiply each inner output."""
    (steps, batch, _), directions = x.shape, 1 + net.bidirectional
    zeros = np.zeros((net.num_layers * directions, batch, net.hidden_size))
    w, x, dy, hx, cx, dhy, dcy = (
        torch.tensor((zeros if array is None else array).astype(np.float64), requires_grad=True)
        for array in (w, x, dy, hx, cx, dhy, dcy)
    )
    y, hy, cy = dy * 0, hx * 0, cx * 0  # in the graph, even if no sequence has a step
    for sequence, length in enumerate([steps] * batch if lengths is None else lengths):
        rows = x[:length, sequence]
        for index, weights in enumerate(layer_weights(net, w)):
            if index and factors is not None:
                rows = rows * torch.tensor(factors[index - 1, :length, sequence])
            at = slice(index * directions, (index + 1) * directions), sequence
            rows, hy[at], cy[at] = _run_layer(net, weights, rows, hx[at], cx[at])
        y[:length, sequence] = rows
    gradients = torch.autograd.grad([y, hy, cy], [x, hx, cx, w], [dy, dhy, dcy], materialize_grads=True)
    results = [tensor.detach().numpy() for tensor in (y, hy, cy, *gradients)]
    if net.mode != "lstm":
        results[2] = results[5] = None
    return tuple(results[:3]), tuple(results[3:])
