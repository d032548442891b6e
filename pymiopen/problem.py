"""Pickles of format version 1 look these classes up here."""

from pymiopen.ops.base import Pass
from pymiopen.ops.rnn.problem import Batch, Layout, Network, Problem

__all__ = ["Batch", "Layout", "Network", "Pass", "Problem"]
