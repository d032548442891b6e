"""Reusing device memory from call to call.

Freeing GPU memory waits for the device, and fresh host pages can cost as much as the pass that fills them. A CUDA
graph is replayed only if a call has the same addresses as an earlier one.
"""

import threading
import weakref
from collections import deque
from collections.abc import Callable
from functools import cache
from typing import Any, Protocol

import numpy as np

from pymiopen.devices.array import DeviceArray
from pymiopen.devices.base import Device
from pymiopen.errors import OutOfMemoryError
from pymiopen.support import forks
from pymiopen.support.types import Shape

_BLOCKS_FOR_EACH_SUPPLY = 3  # enough for a loop that still holds its last results while it makes the next
_PER_THREAD_STREAM = 2  # in CUDA and HIP, this one address names a different stream in each thread


class Supply(Protocol):
    def take(self, keeping: object = None) -> DeviceArray:
        """An uninitialised array. While it lives, so does `keeping`."""


class Allocator(Protocol):
    """Where a call's memory comes from."""

    def supply(self, shape: Shape, dtype: np.dtype[Any], stream: int) -> Supply:
        """A source of such arrays, for work on that stream alone. It allocates nothing yet."""


def _nobody() -> None:
    return None


class _Block:
    __slots__ = ("array", "user")

    def __init__(self, array: DeviceArray) -> None:
        self.array = array
        # A weak reference to the claim of the array last handed out. The pool looks at it, since a callback on
        # release could swallow a Ctrl-C.
        self.user: Callable[[], object] = _nobody


class _Shelf:
    """The blocks of one shape, type and stream, in use or not. It lives as long as one of its supplies does."""

    def __init__(self, shape: Shape, dtype: np.dtype[Any], stream: int) -> None:
        self.shape, self.dtype, self.stream = shape, dtype, stream
        self.blocks: deque[_Block] = deque()
        self.supplies: weakref.WeakSet[_PoolSupply] = weakref.WeakSet()
        self.lock = forks.Lock()


class _PoolSupply:
    def __init__(self, pool: "Pool", shelf: _Shelf) -> None:
        self._pool = pool
        self._shelf = shelf

    def take(self, keeping: object = None) -> DeviceArray:
        # The first free block is taken, so addresses repeat in whatever order the arrays were dropped.
        with self._shelf.lock:
            for block in self._shelf.blocks:
                if block.user() is None and not block.array.origin.was_lent_to_another_stream:
                    array = block.array.alias(keeping)
                    block.user = weakref.ref(array.claim())
                    return array
        return self._take_new(keeping)

    def _take_new(self, keeping: object) -> DeviceArray:
        shelf = self._shelf
        block = _Block(self._pool.allocate(shelf.shape, shelf.dtype))
        block.array.origin.stream = shelf.stream
        array = block.array.alias(keeping)
        block.user = weakref.ref(array.claim())
        with shelf.lock:
            shelf.blocks.append(block)
            # A block that leaves the shelf is freed when its user drops it.
            while len(shelf.blocks) > _BLOCKS_FOR_EACH_SUPPLY * len(shelf.supplies):
                shelf.blocks.popleft()
        return array


class Pool:
    """One device's allocator. Get it from `pool_of`.

    A block is reused without waiting, which is safe because it never changes streams. Free blocks are kept only while
    somebody holds a supply of their kind, so dropping a network gives its memory back.
    """

    def __init__(self, device: Device) -> None:
        self._device = device
        self._shelves: weakref.WeakValueDictionary[object, _Shelf] = weakref.WeakValueDictionary()
        self._lock = forks.Lock()

    def supply(self, shape: Shape, dtype: np.dtype[Any], stream: int) -> Supply:
        thread = threading.get_ident() if stream == _PER_THREAD_STREAM else None
        key = shape, dtype, stream, thread
        with self._lock:
            shelf = self._shelves.get(key)
            if shelf is None:
                shelf = self._shelves[key] = _Shelf(shape, dtype, stream)
            supply = _PoolSupply(self, shelf)
            shelf.supplies.add(supply)
        return supply

    def allocate(self, shape: Shape, dtype: np.dtype[Any]) -> DeviceArray:
        """New memory. If the device has none, the free blocks are given up and it is asked once more."""
        try:
            return DeviceArray(shape, dtype, self._device)
        except OutOfMemoryError:
            if not self._drop_free_blocks():
                raise
        return DeviceArray(shape, dtype, self._device)

    def _drop_free_blocks(self) -> bool:
        """Returns whether there were any."""
        with self._lock:
            shelves = list(self._shelves.values())
        dropped = False
        for shelf in shelves:
            with shelf.lock:
                in_use = deque(block for block in shelf.blocks if block.user() is not None)
                dropped = dropped or len(in_use) < len(shelf.blocks)
                shelf.blocks = in_use
        return dropped


pool_of = cache(Pool)
