"""miopenHandle_t."""

import ctypes

from pymiopen.devices.base import StreamLike, stream_keeper, stream_pointer
from pymiopen.devices.hip import hip_device
from pymiopen.libraries.miopen import load_library
from pymiopen.ops.rnn.problem import checked_int
from pymiopen.support.resource import Resource


class Handle(Resource):
    """MIOpen on one device and stream. One thread uses a handle at a time."""

    def __init__(self, device: int = 0, stream: StreamLike = None) -> None:
        self._library = library = load_library()
        self.device = hip_device(checked_int("device", device, 0))
        self.device.activate()
        self._stream = stream_pointer(stream)
        self._stream_claims = claims = [stream_keeper(stream)]
        pointer = ctypes.c_void_p()
        library.miopenCreateWithStream(pointer, self._stream)

        def release(handle: int) -> None:
            library.miopenDestroy(handle)
            claims.clear()

        super().__init__(pointer.value or 0, release)

    @property
    def stream(self) -> int:
        """The stream that calls are queued on. Assign a Stream, a raw pointer, or None for the default."""
        stream = ctypes.c_void_p()
        self._library.miopenGetStream(self.pointer, stream)
        return stream.value or 0

    @stream.setter
    def stream(self, stream: StreamLike) -> None:
        self.device.activate()
        self._library.miopenSetStream(self.pointer, stream_pointer(stream))
        self._stream, self._stream_claims[:] = stream_pointer(stream), [stream_keeper(stream)]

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
