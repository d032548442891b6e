"""`LSTM`, `GRU` and `RNN` in place of `torch.nn`'s, and `capture`, which records the calls of any model.

The layers are subclasses of PyTorch's, and only `forward` differs.
"""

from torch import nn

from pymiopen.torch.capturing.hooks import capture
from pymiopen.torch.layer import Layer as _Layer

__all__ = ["GRU", "LSTM", "RNN", "capture"]


# They are defined here because pickles name a class by its module.
class LSTM(_Layer, nn.LSTM):
    """`torch.nn.LSTM`'s arguments but `proj_size`, and `backend`. "auto" follows the tensors' device."""


class GRU(_Layer, nn.GRU):
    """`torch.nn.GRU`'s arguments, and `backend`. "auto" follows the tensors' device."""


class RNN(_Layer, nn.RNN):
    """`torch.nn.RNN`'s arguments, and `backend`. "auto" follows the tensors' device."""
