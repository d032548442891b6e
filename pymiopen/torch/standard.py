"""What is left to PyTorch's standard operators, since we have no kernel for it."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad

from pymiopen import backends
from pymiopen.backends.direct import Sequences
from pymiopen.support import forks
from pymiopen.torch.route import DTYPES, Route, Tensors, current_stream, on_device

_CUDNN_SWITCH = forks.RLock()
# The public `torch.compiler.is_exporting()` will not do: the compiler of PyTorch 2.11 takes it to be always true.
# Before PyTorch 2.7, only an export sets the second flag.
_EXPORT_FLAG = "_is_exporting_flag" if hasattr(torch.compiler, "_is_exporting_flag") else "_is_compiling_flag"


class Gap(NamedTuple):
    """Something that we have no kernel for."""

    reason: str
    error: type[Exception] = RuntimeError  # if a back end was asked for by name
    advice: str = ""  # it follows the warning


PROJECTIONS = Gap("pymiopen has no kernel for projections (proj_size)", ValueError)
TRANSFORMS = Gap("pymiopen has no kernel for torch.func transforms, batched gradients or forward-mode derivatives")
SECOND_DERIVATIVES = Gap("pymiopen has no kernel for second derivatives (create_graph=True)")
EXPORT = Gap("an export or a trace can hold only the standard operator")
SCRIPT = Gap("torch.jit.script replaces pymiopen's layer in the model")
GRAPH_CAPTURE = Gap(
    "pymiopen cannot run this layer in a CUDA graph",
    advice=(
        ". The warm-up calls did not go through torch.nn, so the capture fails if it has yet to set its libraries up. "
        "In that case call pymiopen.torch.revert on this layer before the warm-up"
    ),
)


def is_exporting() -> bool:
    """By torch.export, for ONNX, or by torch.jit.trace."""
    return bool(getattr(torch.compiler, _EXPORT_FLAG) or torch.jit.is_tracing())  # type: ignore[attr-defined, no-untyped-call]


def is_transforming() -> bool:
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0  # noqa: SLF001


def gap_in_forward(weight: Tensor) -> Gap | None:
    if not weight.is_cpu and not weight.is_cuda:
        return Gap(f"pymiopen has no kernel for {weight.device.type} tensors", ValueError)
    if weight.dtype not in DTYPES:
        return Gap(f"pymiopen has no kernel for {weight.dtype}", TypeError)
    return None


def gap_in_backward(output_gradients: Sequence[Tensor]) -> Gap | None:
    if torch.is_grad_enabled():
        return SECOND_DERIVATIVES
    if is_transforming() or not all(map(torch._C._has_storage, output_gradients)):  # noqa: SLF001
        return TRANSFORMS
    return None


def refuse_if_named(gap: Gap, backend: str) -> None:
    name = backends.requested_name(backend)
    if name != "auto":
        raise gap.error(f"{gap.reason}, and the {name} back end was asked for by name; 'auto' leaves it to torch.nn")


def give_way(gap: Gap, backend: str, told: set[str]) -> None:
    """Call this before torch.nn does the work. `told` has the reasons that this layer has warned of."""
    refuse_if_named(gap, backend)
    if gap.reason not in told:
        told.add(gap.reason)
        message = f"{gap.reason}, so torch.nn runs this layer, with PyTorch's own settings{gap.advice}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)


@contextmanager
def _without_cudnn(device: torch.device) -> Iterator[None]:
    """cuDNN has no second derivatives either. `cudnn.flags` would reset its other settings too."""
    if device.type != "cuda":
        yield
        return
    with _CUDNN_SWITCH:  # the switch is the whole process's, and autograd has a thread for each GPU
        was_enabled = torch.backends.cudnn.enabled
        torch._C._set_cudnn_enabled(False)  # noqa: SLF001
        try:
            yield
        finally:
            torch._C._set_cudnn_enabled(was_enabled)  # noqa: SLF001


def _dropped(route: Route, sequences: Sequences, y: Tensor, layer: int, seed: Tensor) -> Tensor:
    """With the mask that our forward pass used."""
    # A plan's seed is on the host, and a plan that is handed to cuDNN draws other masks.
    if route.direct is None or seed.device != route.device or not route.direct.can_run(sequences, True):
        raise RuntimeError(
            f"the {route.backend.name} back end cannot give torch.nn its dropout masks, so this layer has no second "
            "derivatives or batched gradients in training mode; use pymiopen.torch.revert(model)"
        )
    with on_device(route.device):
        mask = route.direct.dropout_mask(sequences, layer, seed.data_ptr(), current_stream(y))
    return y * torch.from_numpy(mask).to(y).reshape(y.shape) * route.network.dropout_scale


def _outputs(route: Route, sequences: Sequences, inputs: Sequence[Any], seed: Tensor | None) -> list[Tensor]:
    """y, h_n and an LSTM's c_n. The layers run one by one, so that our dropout can come between them."""
    net = route.network
    y, hx, cx, *parameters = inputs
    operator = getattr(torch, route.settings.mode.lower())
    zeros = y.new_zeros(net.num_layers * net.directions, sequences.size, net.hidden_size)
    states = [zeros if state is None else state for state in ((hx, cx) if net.mode == "lstm" else (hx,))]
    count = len(parameters) // net.num_layers
    options = {
        "num_layers": 1,
        "dropout": 0.0,
        "train": True,
        "has_biases": net.bias,
        "bidirectional": net.bidirectional,
    }
    finals = []
    for layer in range(net.num_layers):
        own_states = [state.chunk(net.num_layers)[layer] for state in states]
        given = own_states if net.mode == "lstm" else own_states[0]
        weights = parameters[layer * count : (layer + 1) * count]
        if sequences.batch_sizes is None:
            y, *final = operator(y, given, weights, batch_first=sequences.batch_first, **options)
        else:
            y, *final = operator(y, torch.from_numpy(sequences.batch_sizes), given, weights, **options)
        finals.append(final)
        if seed is not None and layer < net.num_layers - 1:
            y = _dropped(route, sequences, y, layer, seed)
    return [y, *(torch.cat(state) for state in zip(*finals, strict=True))]


def gradients(
    route: Route,
    sequences: Sequences,
    inputs: Sequence[Any],
    seed: Tensor | None,
    output_gradients: Sequence[Tensor | None],
    wanted: Sequence[bool],
) -> Tensors:
    """Like direct.backward, by running the forward pass again in operators that autograd can see into."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad(), torch.autocast(route.device.type, enabled=False):
        # A view for each place, or a tensor that is in two places would get its whole gradient twice.
        inputs = [None if tensor is None else tensor.view_as(tensor) for tensor in inputs]
        with _without_cudnn(route.device):
            outputs = _outputs(route, sequences, inputs, seed)
        used = [pair for pair in zip(outputs, output_gradients, strict=False) if pair[1] is not None]
        used_outputs, given = zip(*used, strict=True)
        leaves = [tensor for tensor, is_wanted in zip(inputs, wanted, strict=True) if is_wanted]
        found = torch.autograd.grad(used_outputs, leaves, given, create_graph=create_graph, allow_unused=True)
    remaining = iter(found)
    return [next(remaining) if is_wanted else None for is_wanted in wanted]
