"""miopenHandle_t."""

import ctypes
from functools import partial

from pymiopen.devices.base import StreamLike, stream_keeper, stream_pointer
from pymiopen.devices.hip import hip_device
from pymiopen.libraries.miopen import load_library
from pymiopen.support.checks import checked_int
from pymiopen.support.resource import Resource


def stream_of(handle: int) -> int:
    """The stream of the handle at that address. Objects built on a Handle use it, as they may outlive `close()`."""
    stream = ctypes.c_void_p()
    load_library().miopenGetStream(handle, stream)
    return stream.value or 0


def _destroy(stream_keeper: list[object], handle: int) -> None:
    load_library().miopenDestroy(handle)
    stream_keeper.clear()


class Handle(Resource):
    """MIOpen on one device and stream. One thread uses a handle at a time."""

    def __init__(self, device: int = 0, stream: StreamLike = None) -> None:
        self._library = library = load_library()
        self.device = hip_device(checked_int("device", device, 0))
        self.device.activate()
        address = stream_pointer(stream)
        # A list, so that the stream in it can change and still live until the native handle is destroyed.
        self._stream_keeper = [stream_keeper(stream)]
        pointer = ctypes.c_void_p()
        library.miopenCreateWithStream(pointer, address)
        super().__init__(pointer.value or 0, partial(_destroy, self._stream_keeper))

    @property
    def stream(self) -> int:
        """The stream that calls are queued on. Assign a Stream, a raw pointer, or None for the default.

        The new stream then waits for the old one's work. A stream given as a pointer must live until it is replaced.
        """
        return stream_of(self.pointer)

    @stream.setter
    def stream(self, stream: StreamLike) -> None:
        address = stream_pointer(stream)
        self.device.activate()
        # Before ROCm 7.1 the handle has one rocBLAS workspace, which the old stream's work may still be using.
        self.device.order(address, self.stream)
        self._library.miopenSetStream(self.pointer, address)
        self._stream_keeper[0] = stream_keeper(stream)

    def synchronize(self) -> None:
        self.device.synchronize(self.stream)

    def enable_profiling(self, enable: bool = True) -> None:
        """Have MIOpen time each call, and wait for it, so that `kernel_time` can be read."""
        self._library.miopenEnableProfiling(self.pointer, enable)

    @property
    def kernel_time(self) -> float:
        """The milliseconds of the last call made with profiling on."""
        milliseconds = ctypes.c_float()
        self._library.miopenGetKernelTime(self.pointer, milliseconds)
        return milliseconds.value
