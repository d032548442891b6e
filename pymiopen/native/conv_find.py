"""Find, with the user's databases read but not written."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

from pymiopen import _capi
from pymiopen.errors import UnsupportedError
from pymiopen.libraries.miopen import load_library
from pymiopen.libraries.miopen_internals import FIND_DB_ENABLED, FIND_ENFORCE_DISABLED, flag_set, has_flag
from pymiopen.native.conv_pass import ConvPass, Solution
from pymiopen.ops.base import PASS_NAMES
from pymiopen.support import forks

# The modes that tune by themselves, and what each is without that.
_WITHOUT_TUNING = {
    _capi.miopenConvolutionFindModeTrustVerify: _capi.miopenConvolutionFindModeDynamicHybrid,
    _capi.miopenConvolutionFindModeTrustVerifyFull: _capi.miopenConvolutionFindModeHybrid,
}
_flags_lock = forks.RLock()  # the flags are global


def no_solver(conv: ConvPass) -> UnsupportedError:
    return UnsupportedError(f"MIOpen has no solver for the {PASS_NAMES[conv.step]} pass of this convolution")


@contextmanager
def _untuned_mode(conv: ConvPass) -> Iterator[int]:
    """The descriptor's find mode, which for a while is one that does not tune."""
    library, mode = load_library(), ctypes.c_int()
    library.miopenGetConvolutionFindMode(conv.descriptor.pointer, mode)
    untuned = _WITHOUT_TUNING.get(mode.value, mode.value)
    library.miopenSetConvolutionFindMode(conv.descriptor.pointer, untuned)
    try:
        yield untuned
    finally:
        library.miopenSetConvolutionFindMode(conv.descriptor.pointer, mode.value)


def _database_answers(conv: ConvPass) -> bool:
    """Whether a find database has a solver that Find would take, with no search."""
    offers = conv.offers(1)
    with flag_set(FIND_DB_ENABLED, False):
        guesses = conv.offers(1)
    if not offers or [(offer.solution_id, offer.time) for offer in guesses] == [
        (offers[0].solution_id, offers[0].time)
    ]:
        return False
    return bool(offers[0].workspace_size <= conv.find_workspace_size())  # or Find passes over it


def _find_without_writing(conv: ConvPass) -> list[Solution]:
    """Find either takes the database's answer and writes nothing, or searches and writes what it found.

    A search makes no use of the find database, so turning that off for a search changes no choice.
    """
    with flag_set(FIND_ENFORCE_DISABLED, True), _untuned_mode(conv) as mode:
        if mode != _capi.miopenConvolutionFindModeNormal and _database_answers(conv):
            return conv.find(tune=False)
        with flag_set(FIND_DB_ENABLED, False):
            return conv.find(tune=False)


def _can_keep_databases() -> bool:
    try:
        load_library().miopenGetConvolutionFindMode  # noqa: B018 (it raises on a release that lacks it)
    except UnsupportedError:
        return False
    return has_flag(FIND_DB_ENABLED) and has_flag(FIND_ENFORCE_DISABLED)


def database_caveat() -> str:
    """A warning for whoever calls `find` without `tune` or `save`; empty if there is nothing to say."""
    if not _can_keep_databases():
        return (
            "this MIOpen cannot be kept from adding to your find database; "
            "to spare it, set MIOPEN_USER_DB_PATH to a copy of ~/.config/miopen"
        )
    if os.environ.get("MIOPEN_FIND_ENFORCE", "").upper() not in ("", "1", "NONE"):
        return "MIOPEN_FIND_ENFORCE would change your databases, so it counts only with tuning (-s 1, or tune=True)"
    return ""


def find(conv: ConvPass, tune: bool = False, save: bool = False) -> list[Solution]:
    """The best solver of each algorithm, fastest first. Only `tune` and `save` let MIOpen write to its databases."""
    with _flags_lock:
        may_write = tune or save or not _can_keep_databases()
        found = conv.find(tune) if may_write else _find_without_writing(conv)
    if not found:
        raise no_solver(conv)
    return found


def usual_solvers(conv: ConvPass) -> list[Solution]:
    """Solvers that are quickly known to apply: what immediate mode offers, with the find database and without."""
    with _flags_lock:
        solutions = conv.offered()
        if has_flag(FIND_DB_ENABLED):
            with flag_set(FIND_DB_ENABLED, False):
                solutions += conv.offered()
    return list(dict.fromkeys(solutions))
