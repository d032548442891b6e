"""Watching a model's modules while it runs."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from pymiopen.ops.base import Pass
from pymiopen.results.captured import CaptureWriter
from pymiopen.support.checks import checked_int
from pymiopen.support.types import FilePath
from pymiopen.torch.capturing import images, recurrent
from pymiopen.torch.capturing.calls import Call, Described, NoCommandError, Parameter, Tensors
from pymiopen.torch.capturing.gradients import Gradients
from pymiopen.torch.capturing.keeper import Keeper
from pymiopen.torch.layer import Layer

_Describer = Callable[[Any, list[Any], Any, Parameter], Described]
_DESCRIBERS: dict[tuple[type[nn.Module], ...], _Describer] = {
    (nn.LSTM, nn.GRU, nn.RNN): recurrent.recurrence,
    images.CONVOLUTIONS: images.convolution,
    images.BATCH_NORMS: images.batch_norm,
    images.POOLS: images.pooling,
}
_KEYWORDS = ("input", "hx")
_RUNNING = ("running_mean", "running_var")


class _Hook:
    """A copy or a pickle of the model gets one that does nothing."""

    def __init__(self, function: Callable[..., None] | None = None) -> None:
        self._function = function and torch.compiler.disable(function)  # type: ignore[no-untyped-call]

    def __call__(self, *arguments: Any) -> None:
        if self._function and not torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            self._function(*arguments)

    def __reduce__(self) -> tuple[type["_Hook"], tuple[()]]:
        return _Hook, ()


def _version(tensor: Tensor) -> int:
    """It rises with each change in place."""
    return tensor._version  # noqa: SLF001


class _Watcher:
    """The hooks of one module. They never raise, since the model must run as it would without them."""

    def __init__(self, name: str, module: nn.Module, describe: _Describer, keeper: Keeper) -> None:
        self._name = name
        self._title = name or type(module).__name__.lower()
        self._describe = describe
        self._keeper = keeper
        self._used: Tensors = {}  # values that the module's attributes no longer give after its call

    def attach(self, module: nn.Module, stack: ExitStack) -> None:
        if isinstance(module, images.BATCH_NORMS):
            stack.enter_context(module.register_forward_pre_hook(_Hook(self._keep_statistics)))
        if parametrize.is_parametrized(module):
            # Asking for such a weight computes it again, and a spectral norm would then change its state.
            for name, maker in module.get_submodule("parametrizations").named_children():
                stack.enter_context(maker.register_forward_hook(_Hook(partial(self._keep_weight, name))))
        stack.enter_context(module.register_forward_hook(_Hook(self._after_forward), prepend=True, with_kwargs=True))

    def _keep_statistics(self, module: Any, _: object) -> None:
        if module.training and module.running_mean is not None and self._keeper.watches(self._name):
            self._used |= {name: getattr(module, name).clone() for name in _RUNNING}

    def _keep_weight(self, name: str, _module: object, _arguments: object, weight: Tensor) -> None:
        self._used[name] = weight

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with torch.no_grad():
                yield
        except NoCommandError as reason:
            self._keeper.note(f"{self._title} is left out, since {reason}")
        except (OSError, ValueError, TypeError, RuntimeError, MemoryError) as error:
            self._keeper.note(f"a call of {self._title} is left out: {error}")

    def _after_forward(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any) -> None:
        used, self._used = self._used, {}
        arguments = [*args, *(kwargs[name] for name in _KEYWORDS if name in kwargs)]
        with self._guarded():
            if isinstance(arguments[0], Tensor) and not arguments[0].numel():  # no library is called
                return
            call, inputs, outputs = self._describe(
                module, arguments, output, lambda name: used[name] if name in used else getattr(module, name)
            )
            self._keeper.count(call.logged(Pass.FORWARD))
            # Reading a value would end the capture of a CUDA graph.
            can_read = not (inputs["x"].is_cuda and torch.cuda.is_current_stream_capturing())
            is_watched = can_read and self._keeper.watches(self._name)
            if is_watched:
                self._keeper.consider(self._name, self._title, call, Pass.FORWARD, inputs, outputs)
            if outputs["y"].grad_fn is not None:
                kept = {name: tensor.detach() for name, tensor in inputs.items()} if is_watched else {}
                # A change in place can lead one output's gradient past our hook, and it would pass for zeros.
                several = [tensor.detach() for tensor in outputs.values()] if is_watched and "hy" in outputs else []
                versions = [(tensor, _version(tensor)) for tensor in (*kept.values(), *several)]
                Gradients(inputs, outputs, partial(self._after_backward, call, kept, versions))

    def _after_backward(
        self, call: Call, inputs: Tensors, versions: list[tuple[Tensor, int]], incoming: Tensors, outgoing: Tensors
    ) -> None:
        passes = call.backward_passes(outgoing)
        if not passes or not self._keeper.is_open:
            return
        with self._guarded():
            self._keeper.count(call.logged(passes))
            if not inputs or not self._keeper.watches(self._name):
                return
            if any(_version(tensor) != version for tensor, version in versions):
                self._keeper.note(f"{self._title}'s backward pass is not watched, since a tensor was changed in place")
                return
            self._keeper.consider(self._name, self._title, call, passes, inputs | incoming, outgoing)


def _computes_as_its_base(module: nn.Module, kinds: tuple[type[nn.Module], ...]) -> bool:
    for name in "forward", "_conv_forward":
        usual = [getattr(base, name) for base in (*kinds, Layer) if hasattr(base, name)]
        if hasattr(module, name) and getattr(getattr(module, name), "__func__", None) not in usual:
            return False
    return True


def _supported(model: nn.Module) -> Iterator[tuple[str, nn.Module, _Describer | None]]:
    """The describer is None for a subclass that computes something of its own."""
    for name, module in model.named_modules():
        if isinstance(module, nn.SyncBatchNorm):
            yield name, module, None
        for kinds, describe in _DESCRIBERS.items():
            if isinstance(module, kinds):
                yield name, module, describe if _computes_as_its_base(module, kinds) else None


@contextmanager
def capture(
    model: nn.Module, folder: FilePath, *, modules: Iterable[str] = (), faults: int = 1, max_bytes: int = 2**30
) -> Iterator[None]:
    """Watch the model's RNN, convolution, batch norm and pooling modules. `pymiopen diagnose` takes the folder.

    It writes commands.txt, with the commands that PyTorch on ROCm would log. It saves the first `faults` calls that
    turn finite inputs into NaN or infinity, and the first forward and backward call of each of `modules`. Those are
    names from `model.named_modules()`, so "" is the model itself. A call becomes NAME.npz, and its command NAME.txt.
    The files take at most `max_bytes`.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    wanted = [modules] if isinstance(modules, str) else list(modules)
    found = list(_supported(model))
    names = [name for name, _, describe in found if describe]
    for name in wanted:
        if name not in names:
            raise ValueError(f"capture can watch no module named {name!r}; it can watch {', '.join(map(repr, names))}")
    faults = checked_int("faults", faults, 0)
    keeper = Keeper(CaptureWriter(folder, checked_int("max_bytes", max_bytes, 1, 2**63)), wanted, faults)
    if own := [name or type(module).__name__ for name, module, describe in found if describe is None]:
        keeper.note(f"these modules are left out, since they have a forward method of their own: {', '.join(own)}")
    if not found:
        keeper.note("the model has no RNN, convolution, batch norm or pooling module")
    try:
        with ExitStack() as stack:
            for name, module, describe in found:
                if describe:
                    _Watcher(name, module, describe, keeper).attach(module, stack)
            yield
    finally:
        keeper.is_open = False
        try:
            keeper.write_commands()
        except OSError as error:  # it must not hide what the model raised
            keeper.note(f"the last commands are not written: {error}")
