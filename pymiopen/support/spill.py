"""Arrays kept for later: in memory up to a limit, and beyond it in a temporary file."""

import tempfile
import weakref
from collections import defaultdict
from collections.abc import Hashable
from typing import IO, Any, NamedTuple

import numpy as np

from pymiopen.support import forks
from pymiopen.support.types import Array, Shape


class _Slot(NamedTuple):
    offset: int
    nbytes: int
    shape: Shape
    dtype: np.dtype[Any]


class ArrayStore:
    """An array must not change after it is stored. The file has no name, so not even a crash leaves it behind."""

    def __init__(self, memory: int) -> None:
        self._room = memory
        self._entries: dict[Hashable, Array | _Slot] = {}
        self._free_offsets: defaultdict[int, list[int]] = defaultdict(list)  # by the size of the gap
        self._end = 0

    @forks.cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the store)
        weakref.finalize(self, file.close)
        return file

    def put(self, key: Hashable, array: Array) -> None:
        if array.nbytes <= self._room:
            self._room -= array.nbytes
            self._entries[key] = array
            return
        gaps = self._free_offsets[array.nbytes]
        offset = gaps.pop() if gaps else self._end
        self._end = max(self._end, offset + array.nbytes)
        self._file.seek(offset)
        self._file.write(np.ascontiguousarray(array).data)
        self._file.flush()
        self._entries[key] = _Slot(offset, array.nbytes, array.shape, array.dtype)

    def get(self, key: Hashable) -> Array:
        entry = self._entries[key]
        if not isinstance(entry, _Slot):
            return entry
        self._file.seek(entry.offset)
        return np.frombuffer(self._file.read(entry.nbytes), entry.dtype).reshape(entry.shape)

    def drop(self, key: Hashable) -> None:
        entry = self._entries.pop(key)
        if isinstance(entry, _Slot):
            self._free_offsets[entry.nbytes].append(entry.offset)
        else:
            self._room += entry.nbytes

    def pop(self, key: Hashable) -> Array:
        array = self.get(key)
        self.drop(key)
        return array
