"""Pickles of format version 1 look these classes up here."""

from pymiopen.results.report import Report

__all__ = ["Report"]
