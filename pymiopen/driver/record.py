"""Pickles of format version 1 look these classes up here."""

from pymiopen.results.record import Record, Timing

__all__ = ["Record", "Timing"]
