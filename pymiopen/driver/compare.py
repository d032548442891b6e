"""Pickles of format version 1 look these classes up here."""

from pymiopen.results.compare import Comparison
from pymiopen.results.pairing import Pair

__all__ = ["Comparison", "Pair"]
