"""An RNN in float32 whose matrix products read their factors as TF32. It shares no arithmetic with pymiopen."""

import numpy as np
import torch

from oracle import layer_weights

_DROPPED_BITS = 13


def truncated(values):
    return (values.contiguous().view(torch.int32) >> _DROPPED_BITS << _DROPPED_BITS).view(torch.float32)


def rounded(values):
    """Ties go away from zero, as in a GPU's conversion."""
    return truncated((values.contiguous().view(torch.int32) + (1 << _DROPPED_BITS - 1)).view(torch.float32))


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w, shorten):
        ctx.x, ctx.w, ctx.shorten = shorten(x), shorten(w), shorten
        return ctx.x @ ctx.w.T

    @staticmethod
    def backward(ctx, dz):
        dz = ctx.shorten(dz)
        return dz @ ctx.w, dz.T @ ctx.x, None


def _cell(mode, a, b, h, c):
    """`a` and `b` are the input's and the state's side of the gates."""
    if mode == "lstm":
        i, f, g, o = (a + b).chunk(4, 1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), c
    if mode == "gru":
        (ar, az, an), (br, bz, bn) = a.chunk(3, 1), b.chunk(3, 1)
        z = (az + bz).sigmoid()
        return (1 - z) * (an + (ar + br).sigmoid() * bn).tanh() + z * h, c
    return getattr(torch, mode)(a + b), c


def _sweep(mode, weights, suffix, x, h, c, is_live, shorten):
    def side(name, values):
        product = _Linear.apply(values, weights[f"weight_{name}_l0{suffix}"].float(), shorten)
        return product + weights.get(f"bias_{name}_l0{suffix}", 0)

    inputs = side("ih", x.flatten(0, 1)).unflatten(0, x.shape[:2]).unbind()
    y = [None] * len(x)
    for step in reversed(range(len(x))) if suffix else range(len(x)):
        new_h, new_c = _cell(mode, inputs[step], side("hh", h), h, c)
        h, c = new_h.where(is_live[step], h), new_c.where(is_live[step], c)
        y[step] = new_h * is_live[step]
    return torch.stack(y), h, c


def outputs_in_tf32(problem, inputs, shorten):
    """The outputs and ReLU gates of a training command whose `x` is padded, `[steps, batch, width]`."""
    net, batch = problem.network, problem.batch
    given = {"cx": inputs["hx"], "dcy": np.zeros_like(inputs["hx"])} | inputs
    x, w, hx, cx = (torch.tensor(given[name], requires_grad=True) for name in ("x", "w", "hx", "cx"))
    is_live = torch.from_numpy(np.arange(batch.steps)[:, None] < batch.lengths)[..., None]
    y, states, gates = x, [], []
    for weights in layer_weights(net, w):
        sides = []
        for suffix in ["", "_reverse"][: net.directions]:
            side, h, c = _sweep(net.mode, weights, suffix, y, hx[len(states)], cx[len(states)], is_live, shorten)
            sides.append(side)
            states.append((h, c))
        y = torch.cat(sides, 2)
        gates.append(batch.pack(y.detach().numpy() > 0))
    results = [y, *map(torch.stack, zip(*states, strict=True))]
    results += torch.autograd.grad(
        results, [x, hx, cx, w], [torch.tensor(given[name]) for name in ("dy", "dhy", "dcy")]
    )
    named = dict(zip(("y", "hy", "cy", "dx", "dhx", "dcx", "dw"), results, strict=True))
    outputs = {name: named[name].detach().numpy() for name in problem.needed_outputs}
    return outputs | {"gates": np.stack(gates)} if net.mode == "relu" else outputs
