"""Turning a model's layers into ours and back. Only a module's class changes, so all else that it has stays."""

import warnings
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from torch import nn
from torch.nn.utils import parametrize

from pymiopen.torch.layer import Layer, check_options, standard_class

_OPTIONS = ("backend", "precision")
Twins = Mapping[type[nn.RNNBase], type]  # ours for each of torch.nn's classes


def _empty_module(original: type, ours: type) -> Any:
    return object.__new__(_joined(original, ours))


@cache
def _joined(original: type, ours: type) -> type:
    """For a user's subclass of a layer: a class that has its methods, and our `forward`."""

    def reduce(module: Any, protocol: int) -> tuple[Any, ...]:
        """Pickle cannot find this class by its name."""
        return _empty_module, (original, ours), module.__getstate__()

    members = {"__module__": original.__module__, "__reduce_ex__": reduce, "_class_before_convert": original}
    return type(original.__name__, (original, ours), members)


def _change_class(module: nn.Module, new: type) -> None:
    if parametrize.is_parametrized(module):
        # PyTorch has put it in a subclass of its own, with a property for each parametrized tensor.
        new = type(type(module).__name__, (new,), dict(vars(type(module))))
    module.__class__ = new


def _warn(action: str, name: str, module: nn.Module, reason: str) -> None:
    where = f"{name} ({type(module).__name__})" if name else type(module).__name__
    warnings.warn(f"{action} leaves {where} alone: {reason}", RuntimeWarning, stacklevel=4)


def _named_modules(model: nn.Module) -> Iterator[tuple[str, Any]]:
    if not isinstance(model, nn.Module):
        raise TypeError(f"the model must be a torch.nn.Module, not {type(model).__name__}")
    yield from model.named_modules()


def convert_layers(model: nn.Module, twins: Twins, backend: str, precision: str) -> None:
    check_options(backend, precision, 0)
    changes = []
    for name, module in _named_modules(model):
        base = next((base for base in twins if isinstance(module, base)), None)
        if base is None or isinstance(module, Layer):
            continue
        if type(module).forward is not base.forward or "forward" in vars(module):
            _warn("convert", name, module, "it has a forward of its own")
        elif taken := [option for option in _OPTIONS if hasattr(module, option)]:
            _warn("convert", name, module, f"it has an attribute {taken[0]} of its own")
        else:
            check_options(backend, precision, module.proj_size)
            original = parametrize.type_before_parametrizations(module)
            changes.append((module, twins[base] if original is base else _joined(original, twins[base])))
    # Only now, so that an error leaves the model as it was.
    for module, new in changes:
        _change_class(module, new)
        module.backend = backend
        module.precision = precision


def revert_layers(model: nn.Module) -> None:
    for name, module in _named_modules(model):
        if not isinstance(module, Layer):
            continue
        original = standard_class(parametrize.type_before_parametrizations(module))
        if original is None:
            _warn("revert", name, module, "its class is written as a subclass of pymiopen's")
            continue
        _change_class(module, original)
        for option in _OPTIONS:
            vars(module).pop(option, None)
