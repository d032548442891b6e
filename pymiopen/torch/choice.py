"""Who runs a layer's call: one of our back ends, directly or through a plan, or else torch.nn."""

import weakref
from typing import Any

import torch
from torch import Tensor, nn

from pymiopen import backends
from pymiopen.backends.direct import Sequences
from pymiopen.torch import eager, standard
from pymiopen.torch.route import Route, Settings, resolved_precision, torch_allows_tf32

_MOST_ROUTES = 4  # of one layer on one device. A dropout schedule makes a new one for each rate.


class _Memory:
    """What a layer remembers from call to call."""

    def __init__(self) -> None:
        self.routes: dict[torch.device, dict[object, Route]] = {}
        self.told: set[str] = set()  # for `standard.give_way`

    def route(self, settings: Settings, device: torch.device, dtype: torch.dtype) -> Route:
        routes = self.routes.setdefault(device, {})
        route = routes.get((settings, dtype))
        if route is None:
            if len(routes) >= _MOST_ROUTES:
                routes.clear()
            route = routes[settings, dtype] = Route(settings, device, dtype)
        return route


# Outside the modules, so that those can be pickled and copied.
_MEMORIES: weakref.WeakKeyDictionary[nn.Module, _Memory] = weakref.WeakKeyDictionary()


def _memory_of(layer: nn.Module) -> _Memory:
    return _MEMORIES.get(layer) or _MEMORIES.setdefault(layer, _Memory())


def share_memory(layer: nn.Module, replica: nn.Module) -> None:
    _MEMORIES[replica] = _memory_of(layer)


def _give_way_in_graph(reason: str, error: type[Exception], backend: str) -> None:
    """It warns once for each graph. The compiler can pass it only plain values, so it cannot have the layer."""
    standard.give_way(standard.Gap(reason, error), backend, set())


def give_way(layer: Any, gap: standard.Gap) -> None:
    if torch.compiler.is_dynamo_compiling():
        _give_way_in_graph(gap.reason, gap.error, layer.backend)
    else:
        standard.give_way(gap, layer.backend, _memory_of(layer).told)


def refuse_export_if_named(backend: str) -> None:
    standard.refuse_if_named(standard.EXPORT, backend)


# What torch.compiler.assume_constant_result does, without importing the compiler: call these while tracing.
for _function in _give_way_in_graph, refuse_export_if_named:
    _function._dynamo_marked_constant = True  # type: ignore[union-attr]  # noqa: SLF001


def settings_of(layer: nn.RNNBase, backend: str, precision: str) -> Settings:
    return Settings(
        layer.mode,
        layer.input_size,
        layer.hidden_size,
        layer.num_layers,
        bool(layer.bias),
        bool(layer.bidirectional),
        float(layer.dropout) if layer.training and layer.num_layers > 1 else 0.0,
        backend,
        precision,
    )


def _suits_torch_nn(layer: Any, route: Route, sequences: Sequences, training: bool) -> bool:
    """Whether torch.nn should run a call on a GPU in place of our plan for cuDNN."""
    if route.direct is None or route.settings.backend != "auto" or not torch.backends.cudnn.enabled:
        return False
    if layer.precision == "pytorch":
        return True  # it calls cuDNN with the settings that were asked for
    if route.direct.can_run(sequences, training):
        return False
    # Only torch.nn could run this layer in a CUDA graph, and only if it has set cuDNN up in the calls before.
    if route.dtype is torch.float32:
        return layer.precision == "tf32" or not torch_allows_tf32()
    return route.dtype is torch.float16  # many releases of PyTorch give cuDNN fp16 under bf16 autocast


def job_for(layer: Any, x: Tensor, dtype: torch.dtype, sequences: Sequences, needs_gradients: bool) -> eager.Job | None:
    """None if torch.nn is to run the call. `dtype` is the type that the call computes in."""
    settings = settings_of(layer, backends.requested_name(layer.backend), resolved_precision(layer.precision, x))
    memory = _memory_of(layer)
    route = memory.route(settings, x.device, dtype)

    training = needs_gradients or bool(settings.dropout)  # only a training pass applies dropout
    is_direct = route.direct is not None and route.direct.is_fastest(sequences, training)
    if not is_direct and x.is_cuda:
        if _suits_torch_nn(layer, route, sequences, training):
            return None
        if torch.cuda.is_current_stream_capturing():  # a plan allocates memory of its own, and waits
            is_direct = route.direct is not None and route.direct.can_run(sequences, training)
            if not is_direct:
                give_way(layer, standard.GRAPH_CAPTURE)
                return None
    return eager.Job(route, sequences, training, is_direct, memory.told)
