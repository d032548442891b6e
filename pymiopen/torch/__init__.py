"""`LSTM`, `GRU` and `RNN` in place of `torch.nn`'s, `convert` to put them into a model, and `capture`, which records
the calls of any model.

The layers are subclasses of PyTorch's, and only `forward` differs.
"""

from typing import TypeVar

from torch import nn

from pymiopen.torch import conversion as _conversion
from pymiopen.torch.capturing.hooks import capture
from pymiopen.torch.layer import Layer as _Layer

__all__ = ["GRU", "LSTM", "RNN", "capture", "convert", "revert"]

_Model = TypeVar("_Model", bound=nn.Module)


# They are defined here because pickles name a class by its module.
class LSTM(_Layer, nn.LSTM):
    """`torch.nn.LSTM`'s arguments, `backend` and `precision`, which are as for `convert` but default to true fp32."""


class GRU(_Layer, nn.GRU):
    """`torch.nn.GRU`'s arguments, `backend` and `precision`, which are as for `convert` but default to true fp32."""


class RNN(_Layer, nn.RNN):
    """`torch.nn.RNN`'s arguments, `backend` and `precision`, which are as for `convert` but default to true fp32."""


_TWINS: _conversion.Twins = {nn.LSTM: LSTM, nn.GRU: GRU, nn.RNN: RNN}


def convert(model: _Model, backend: str = "auto", precision: str = "pytorch") -> _Model:
    """Make the model's LSTM, GRU and RNN layers ours, in place, and return it. The model may be a bare layer.

    Parameters, hooks, parametrizations and optimisers stay as they are. A subclass with its own `forward` is left
    alone, with a warning, and a layer that is ours already keeps its options.

    The back end "auto" follows the tensors' device. `precision` is "ieee" for true fp32, "tf32" to allow TF32 products
    on a GPU, or "pytorch" to follow PyTorch's setting for cuDNN's RNNs.
    """
    _conversion.convert_layers(model, _TWINS, backend, precision)
    return model


def revert(model: _Model) -> _Model:
    """Make the model's layers `torch.nn`'s again, in place, and return it."""
    _conversion.revert_layers(model)
    return model
