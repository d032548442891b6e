"""Weights that PyTorch derives from other tensors: pruned, normalised or parametrized ones.

A state dict has only those other tensors. Their names are like weight_hh_l0_orig or
parametrizations.weight_hh_l0.original.
"""

import copy
from collections.abc import Iterable
from typing import Any

from pymiopen.support import forks


@forks.postponed()
def _torch() -> Any:
    import torch

    return torch


@forks.postponed()
def _weight_hooks(module: Any) -> dict[str, Any]:
    """PyTorch's own hooks that set an attribute before each call, by that attribute's name."""
    from torch.nn.utils.prune import BasePruningMethod
    from torch.nn.utils.spectral_norm import SpectralNorm
    from torch.nn.utils.weight_norm import WeightNorm

    hooks: dict[str, Any] = {}
    for hook in module._forward_pre_hooks.values():  # noqa: SLF001 (PyTorch has no public way to list them)
        if isinstance(hook, BasePruningMethod):
            hooks[hook._tensor_name] = hook  # noqa: SLF001
        elif isinstance(hook, SpectralNorm | WeightNorm):
            hooks[hook.name] = hook
    return hooks


def _is_eager_module(value: Any) -> bool:
    """Whether it is one of PyTorch's modules, and not a scripted one, which keeps its state outside Python."""
    return isinstance(getattr(value, "_modules", None), dict)


def _refreshed_copy(module: Any) -> Any:
    """A copy in evaluation mode, with no hooks, whose attributes are up to date. It shares only the parameters.

    `copy.copy` refuses a parametrized module, and `copy.deepcopy` a pruned one.
    """
    twin = object.__new__(type(module))
    state: dict[str, Any] = {
        name: copy.copy(value) if isinstance(value, list | dict) else value for name, value in vars(module).items()
    }
    vars(twin).update(state, training=False)
    state["_forward_pre_hooks"].clear()
    state["_forward_hooks"].clear()
    for name, buffer in state["_buffers"].items():
        state["_buffers"][name] = None if buffer is None else buffer.clone()
    for name, child in state["_modules"].items():
        state["_modules"][name] = _refreshed_copy(child) if _is_eager_module(child) else child
    hooks = _weight_hooks(module)
    # One hook may read what another sets, which then has the longer name: weight_hh_l0 needs weight_hh_l0_v.
    for name in sorted(hooks, key=len, reverse=True):
        hooks[name](twin, ())
    return twin


def effective_weights(module: Any, names: Iterable[str]) -> dict[str, Any]:
    """The tensors that the module's next call in evaluation mode would use. The module stays as it is.

    A name is left out if none of PyTorch's own tools makes that weight.
    """
    if not _is_eager_module(module):
        return {}
    torch = _torch()
    weights = {}
    with torch.no_grad():
        twin = _refreshed_copy(module)
        for name in names:
            if torch.nn.utils.parametrize.is_parametrized(twin, name):
                weights[name] = twin.parametrizations[name]()  # the attribute would go through PyTorch's cache
            elif name in _weight_hooks(module):
                weights[name] = getattr(twin, name)
    return {name: weight.detach().contiguous() for name, weight in weights.items()}


def how_derived(sources: Iterable[str]) -> str:
    """Words for a message, from the names of the tensors that a weight is made of."""
    sources = list(sources)
    if any(name.startswith("parametrizations.") for name in sources):
        return "parametrized"
    if any(name.endswith("_u") for name in sources):
        return "under a spectral norm"
    if any(name.endswith(("_g", "_v")) for name in sources):
        return "under a weight norm"
    return "derived from other tensors"
