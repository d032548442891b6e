"""What the three layers share: choosing who runs a call, and giving its results torch.nn's form."""

import warnings
import weakref
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn.utils.rnn import PackedSequence

from pymiopen import backends
from pymiopen.backends.direct import Sequences
from pymiopen.torch import arguments, eager, operators, standard
from pymiopen.torch.route import MODES as MODES
from pymiopen.torch.route import Route, Settings, resolved_precision

PRECISIONS = ("ieee", "tf32", "pytorch")
_MOST_ROUTES = 4  # of one layer. A dropout schedule makes a new one for each rate.
_PLAIN_TYPES = (Tensor, nn.Parameter)


class _Memory:
    """What a layer remembers from call to call."""

    def __init__(self) -> None:
        self.routes: dict[object, Route] = {}
        self.told: set[str] = set()  # for `standard.give_way`


# Outside the modules, so that those can be pickled and copied.
_MEMORIES: weakref.WeakKeyDictionary[nn.Module, _Memory] = weakref.WeakKeyDictionary()


def _memory_of(layer: nn.Module) -> _Memory:
    return _MEMORIES.get(layer) or _MEMORIES.setdefault(layer, _Memory())


def _give_way(layer: "Layer", reason: str, error: type[Exception]) -> None:
    standard.give_way(standard.Gap(reason, error), layer.backend, _memory_of(layer).told)


def _refuse_export_if_named(backend: str) -> None:
    standard.refuse_if_named(standard.EXPORT, backend)


# What torch.compiler.assume_constant_result does, without importing the compiler: call these while tracing.
for _function in _give_way, _refuse_export_if_named:
    _function._dynamo_marked_constant = True  # type: ignore[union-attr]  # noqa: SLF001


def check_options(backend: str, precision: str, proj_size: int) -> None:
    backends.requested_name(backend)  # raises for an unknown name
    if precision not in PRECISIONS:
        raise ValueError(f"precision must be one of {', '.join(PRECISIONS)}, not {precision!r}")
    if proj_size:
        standard.refuse_if_named(standard.PROJECTIONS, backend)


def _operators_are_watched() -> bool:
    """By the compiler, or by a dispatch mode such as that of fake tensors."""
    return torch.compiler.is_compiling() or torch._C._len_torch_dispatch_stack() > 0  # noqa: SLF001


def _reordered(states: list[Any], order: Tensor | None) -> list[Any]:
    if order is None:
        return states
    return [None if state is None else state.index_select(1, order) for state in states]


class Layer(nn.RNNBase):
    precision = "ieee"  # a pickle may lack it

    def __init__(self, *args: Any, backend: str = "auto", precision: str = "ieee", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        check_options(backend, precision, self.proj_size)
        self.backend = backend
        self.precision = precision

    def __setattr__(self, name: str, value: Any) -> None:
        # PyTorch's quantization tools set this on every module, and then pick the layers by their exact class.
        if name == "qconfig":
            warnings.warn(
                f"quantization skips pymiopen's {type(self).__name__}; call pymiopen.torch.revert(model) first",
                RuntimeWarning,
                stacklevel=2,
            )
        super().__setattr__(name, value)

    def __prepare_scriptable__(self) -> nn.Module:
        """torch.jit.script puts what this returns into the model, in this layer's place."""
        standard.give_way(standard.SCRIPT, self.backend, _memory_of(self).told)
        twin: nn.Module = object.__new__(next(base for base in (nn.LSTM, nn.GRU, nn.RNN) if isinstance(self, base)))
        vars(twin).update(vars(self))
        return twin

    def _settings(self, backend: str, precision: str) -> Settings:
        return Settings(
            self.mode,
            self.input_size,
            self.hidden_size,
            self.num_layers,
            bool(self.bias),
            bool(self.bidirectional),
            float(self.dropout) if self.training and self.num_layers > 1 else 0.0,
            backend,
            precision,
        )

    def _job(self, x: Tensor, sequences: Sequences, needs_gradients: bool) -> eager.Job | None:
        """None if torch.nn is to run the call."""
        settings = self._settings(backends.requested_name(self.backend), resolved_precision(self.precision, x))
        memory = _memory_of(self)
        key = settings, x.device, x.dtype
        route = memory.routes.get(key)
        if route is None:
            if len(memory.routes) >= _MOST_ROUTES:
                memory.routes.clear()
            route = memory.routes[key] = Route(*key)

        training = needs_gradients or bool(settings.dropout)  # only a training pass applies dropout
        is_direct = route.direct is not None and route.direct.is_fastest(sequences, training)
        if not is_direct and x.is_cuda:
            if route.direct and settings.backend == "auto" and self.precision == "pytorch":
                return None  # cuDNN is faster, and torch.nn calls it with the settings that were asked for
            if torch.cuda.is_current_stream_capturing():  # a plan allocates memory of its own, and waits
                is_direct = route.direct is not None and route.direct.can_run(sequences, training)
                if not is_direct:
                    _give_way(self, *standard.GRAPH_CAPTURE)
                    return None
        return eager.Job(route, sequences, training, is_direct, memory.told)

    def _run(self, x: Tensor, states: list[Any], sequences: Sequences, batch_sizes: Tensor | None) -> Any:
        """y, h_n and c_n, or None if torch.nn is to run the call."""
        if x.shape[-1] != self.input_size:
            raise RuntimeError(
                f"input.size(-1) must be equal to input_size. Expected {self.input_size}, got {x.shape[-1]}"
            )
        own = self._parameters  # `getattr` finds these too, but only after a slow, failed search
        parameters: list[Any] = [own[name] if name in own else getattr(self, name) for name in self._flat_weights_names]
        if gap := standard.gap_in_forward(parameters[0]):
            _give_way(self, *gap)
            return None
        cast_dtype = arguments.autocast_dtype(x)
        arguments.check_like_weight(self, x, states, parameters[0], is_cast=cast_dtype is not None)
        if sequences.size == 0:
            return None  # there is nothing to compute

        inputs = [x, *states, *parameters]
        are_plain = True
        needs_gradients = False
        for index, tensor in enumerate(inputs):
            if tensor is not None:
                tensor = inputs[index] = (tensor if cast_dtype is None else tensor.to(cast_dtype)).contiguous()
                are_plain = are_plain and type(tensor) in _PLAIN_TYPES
                needs_gradients = needs_gradients or tensor.requires_grad
        needs_gradients = needs_gradients and torch.is_grad_enabled()

        if not are_plain or _operators_are_watched():
            settings = self._settings(self.backend, self.precision)
            training = needs_gradients or bool(settings.dropout)
            return operators.run(settings, inputs, batch_sizes, sequences.size, sequences.batch_first, training)
        job = self._job(inputs[0], sequences, needs_gradients)
        return None if job is None else eager.run(job, inputs)

    def _forward_packed(self, packed: PackedSequence, hx: Any) -> Any:
        sequences = arguments.packed_sequences(packed.data, packed.batch_sizes)
        states = arguments.initial_states(self, hx, sequences.size, unbatched=False)
        outputs = self._run(packed.data, _reordered(states, packed.sorted_indices), sequences, packed.batch_sizes)
        if outputs is None:
            return None
        y, h, c = outputs
        final_states = [h, c if self.mode == "LSTM" else None]
        return packed._replace(data=y), *_reordered(final_states, packed.unsorted_indices)

    def _forward_tensor(self, x: Tensor, hx: Any) -> Any:
        if x.dim() not in (2, 3):
            raise ValueError(f"input must have 2 or 3 dimensions, not {x.dim()}")
        batch_axis = 0 if self.batch_first else 1
        unbatched = x.dim() == 2
        if unbatched:
            x = x.unsqueeze(batch_axis)
        sequences = arguments.tensor_sequences(self, x)
        outputs = self._run(x, arguments.initial_states(self, hx, sequences.size, unbatched), sequences, None)
        if outputs is None or not unbatched:
            return outputs
        y, h, c = outputs
        return y.squeeze(batch_axis), h.squeeze(1), c.squeeze(1) if self.mode == "LSTM" else None

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> Any:
        outputs = None
        if isinstance(input, fx.Proxy):  # torch.fx keeps torch.nn's layers whole, but it knows them by their package
            tracer: Any = input.tracer
            return tracer.create_proxy("call_module", tracer.path_of_module(self), (input, hx), {})
        if standard.is_exporting():
            _refuse_export_if_named(self.backend)
        elif self.proj_size:
            _give_way(self, *standard.PROJECTIONS)
        elif standard.is_transforming():
            _give_way(self, *standard.TRANSFORMS)
        elif isinstance(input, PackedSequence):  # its batch sizes are data, which torch.compile cannot trace
            outputs = eager.uncompiled(Layer._forward_packed)(self, input, hx)
        elif torch.compiler.is_dynamo_compiling():
            outputs = self._forward_tensor(input, hx)
        else:  # torch.compile may have refused the module, and it would still try the functions that this calls
            outputs = eager.uncompiled(Layer._forward_tensor)(self, input, hx)

        if outputs is None:
            return super().forward(input, hx)
        y, h, c = outputs
        return (y, (h, c)) if self.mode == "LSTM" else (y, h)
