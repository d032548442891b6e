"""What the three layers share: their options, and how they meet PyTorch's tracers and other tools."""

import warnings
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn.utils.rnn import PackedSequence

from pymiopen import backends
from pymiopen.torch import calls, choice, eager, standard

PRECISIONS = ("ieee", "tf32", "pytorch")


def check_options(backend: str, precision: str, proj_size: int) -> None:
    backends.requested_name(backend)  # raises for an unknown name
    if precision not in PRECISIONS:
        raise ValueError(f"precision must be one of {', '.join(PRECISIONS)}, not {precision!r}")
    if proj_size:
        standard.refuse_if_named(standard.PROJECTIONS, backend)


def standard_class(ours: type) -> type | None:
    """The class that `revert` gives a layer of this class. None for any other subclass of ours."""
    bases = ours.__bases__
    if bases[0] is Layer:
        return bases[1]
    return vars(ours).get("_class_before_convert")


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
        original = standard_class(type(self))
        if original is None:
            raise RuntimeError(
                f"torch.jit.script cannot compile {type(self).__name__}, which is a subclass of pymiopen's layer"
            )
        choice.give_way(self, standard.SCRIPT)
        twin: nn.Module = object.__new__(original)
        vars(twin).update(vars(self))
        return twin

    def _replicate_for_data_parallel(self) -> Any:
        """DataParallel makes new replicas for each call, and they must not each make new plans."""
        replica = super()._replicate_for_data_parallel()  # type: ignore[no-untyped-call]
        choice.share_memory(self, replica)
        return replica

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> Any:
        outputs = None
        if isinstance(input, fx.Proxy):
            # torch.fx keeps torch.nn's layers whole, but it knows them by their package. It cannot keep the root whole,
            # nor a subclass whose own `forward` it has already entered: those fail as they do in torch.nn.
            tracer: Any = input.tracer
            if self is not tracer.root and type(self).forward is Layer.forward:
                return tracer.create_proxy("call_module", tracer.path_of_module(self), (input, hx), {})
        elif standard.is_exporting():
            choice.refuse_export_if_named(self.backend)
        elif self.proj_size:
            choice.give_way(self, standard.PROJECTIONS)
        elif standard.is_transforming():
            choice.give_way(self, standard.TRANSFORMS)
        elif isinstance(input, PackedSequence):  # its batch sizes are data, which torch.compile cannot trace
            outputs = eager.uncompiled(calls.on_packed)(self, input, hx)
        elif torch.compiler.is_dynamo_compiling():
            outputs = calls.on_tensor(self, input, hx)
        else:  # torch.compile may have refused the module, and it would still try the functions that this calls
            outputs = eager.uncompiled(calls.on_tensor)(self, input, hx)

        if outputs is None:
            return super().forward(input, hx)
        y, h, c = outputs
        return (y, (h, c)) if self.mode == "LSTM" else (y, h)
