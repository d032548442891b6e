"""Pickles of format version 1 look these classes up here."""

from pymiopen.logs.scan import Log, LoggedCommand, Note

__all__ = ["Log", "LoggedCommand", "Note"]
