"""The peak rate of the cores that the cpu back end uses, measured by peak.c."""

import ctypes
import os
import shlex
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

from pymiopen.backends.cpu.library import instruction_set, thread_count
from timing import run_process

_SOURCE = Path(__file__).with_name("peak.c")
_FLAGS = ("-O3", "-std=gnu11", "-ffp-contract=fast", "-pthread", "-shared", "-fPIC")
# The same targets as in the engine's isa_*.c files.
_TARGET_FLAGS = {
    "avx512": ("-DLANES=16", "-mavx2", "-mfma", "-mavx512f", "-mavx512dq"),
    "avx2": ("-DLANES=8", "-mavx2", "-mfma"),
    "portable": ("-DLANES=4",),
}
_FLOPS_PER_THREAD = 2_000_000_000  # a few hundredths of a second


@cache
def _compiled(target: str) -> Callable[..., int]:
    compiler = shlex.split(os.environ.get("CC") or "cc")
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/peak.so"
        run_process([*compiler, *_FLAGS, *_TARGET_FLAGS[target], str(_SOURCE), "-o", library])
        function = ctypes.CDLL(library).time_multiply_adds
    function.argtypes = [ctypes.c_int, ctypes.c_uint64, ctypes.POINTER(ctypes.c_double)]
    return function


def peak_gflops() -> float:
    """What the engine's number of threads reach on multiply-adds alone, with the engine's instruction set."""
    target, _ = instruction_set()
    threads = thread_count()
    seconds = ctypes.c_double()
    if error := _compiled(target)(threads, _FLOPS_PER_THREAD, seconds):
        raise OSError(error, f"cannot start {threads} threads: {os.strerror(error)}")
    return threads * _FLOPS_PER_THREAD / seconds.value / 1e9
