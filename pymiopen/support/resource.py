"""Ownership of native objects: one base class for `with`, `close()`, finalisers and parents."""

import os
import warnings
import weakref
from collections.abc import Callable, Iterable
from typing import TypeVar

from pymiopen.errors import ClosedError
from pymiopen.support import forks

_R = TypeVar("_R", bound="Resource")


class Claim:
    """Holding one keeps a native object alive. The object is released when its last claim goes."""

    __slots__ = ("__weakref__", "kept")

    def __init__(self, kept: object) -> None:
        self.kept = kept


def _release(release: Callable[[int], object], pointer: int, kept: object, process: int) -> None:
    # `kept` is unused, but as an argument it keeps the parents alive until this object has been released.
    if process != os.getpid():
        return  # this is a forked child, where the parent's GPU runtime may hang
    try:
        release(pointer)
    except Exception as error:
        warnings.warn(f"could not release a native object: {error}", RuntimeWarning, stacklevel=1)


class Resource:
    """A native pointer and its lifetime.

    `release(pointer)` runs once, after this object and everything built on it are closed or collected.
    Without `release` the pointer is borrowed. `parents` and `owner` stay alive as long as the pointer does.
    """

    _claim: Claim | None = None

    def __init__(
        self,
        pointer: int,
        release: Callable[[int], object] | None = None,
        parents: Iterable["Resource"] = (),
        owner: object = None,
    ) -> None:
        kept = (owner, [parent.claim() for parent in parents])
        self.pointer = pointer
        self._claim = Claim(kept)
        if release is not None:
            # At interpreter exit the runtime may be gone already, so the OS cleans up.
            weakref.finalize(self._claim, _release, release, pointer, kept, os.getpid()).atexit = False

    def claim(self) -> Claim:
        """Something to hold that keeps the native object alive, even after `close()`."""
        if self._claim is None:
            raise self._closed_error()
        return self._claim

    def _closed_error(self) -> ClosedError:
        return ClosedError(f"this {type(self).__name__} is closed")

    @forks.cached_property
    def pointer(self) -> int:
        """The native address, for calls that the wrappers do not make."""
        # Each call reads many addresses, so an open object has a plain attribute of this name, which hides this code.
        raise self._closed_error()

    @property
    def closed(self) -> bool:
        return self._claim is None

    def close(self) -> None:
        """Give the native object up. Closing twice is harmless, and objects built on this one stay usable."""
        self._claim = None
        self.__dict__.pop("pointer", None)

    def __enter__(self: _R) -> _R:
        self.claim()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __reduce__(self) -> str:
        raise TypeError(f"a {type(self).__name__} owns native memory and cannot be copied or pickled")
