"""The kernels' C interface, and how to run them on this machine: instruction set, threads and cache size.

The structures mirror those of kernels/rnn.h, which explains each field.
"""

import ctypes
import importlib.util
import math
import os
from collections.abc import Callable, Mapping
from ctypes import POINTER, c_char_p, c_double, c_int, c_int64, c_uint64, c_void_p
from functools import cache
from pathlib import Path

import numpy as np

from pymiopen.errors import BackendUnavailableError, DeviceError
from pymiopen.support.system import cgroup_cpu_quota, system_file, usable_cpus
from pymiopen.support.types import Array

FLOAT_BYTES = 4
STRIP = 16  # floats in a cache line, as in rnn.h
INSTRUCTION_SETS = ("avx512", "avx2", "portable")  # fastest first
_MOST_THREADS = 256  # as in rnn.h
_ASSUMED_L2_BYTES = 2**20
_HINT = "install pymiopen with pip, which needs a C compiler"
_CPUS = Path("/sys/devices/system/cpu")


class CPlan(ctypes.Structure):
    _fields_ = (
        ("cell", c_int64),
        ("gates", c_int64),
        ("directions", c_int64),
        ("layers", c_int64),
        ("input", c_int64),
        ("hidden", c_int64),
        ("bias", c_int64),
        ("skip", c_int64),
        ("dtype", c_int64),
        ("training", c_int64),
        ("gate_order", c_int64 * 4),
        ("direct", c_int64),
        ("batch", c_int64),
        ("steps", c_int64),
        ("rows", c_int64),
        ("padding_rows", c_int64),
        ("layout", c_int64),
        ("chunk_steps", c_int64),
        ("chunk_rows", c_int64),
        ("threads", c_int64),
        ("cache_bytes", c_int64),
        ("dropout", c_double),
        ("step_start", c_void_p),
        ("order", c_void_p),
        ("row_index", c_void_p),
        ("padding", c_void_p),
        ("previous", c_void_p),
        ("last", c_void_p),
    )


class CPackedLayer(ctypes.Structure):
    _fields_ = (
        ("input", c_void_p * 2),
        ("recurrent", c_void_p * 2),
        ("input_bias", c_void_p),
        ("recurrent_bias", c_void_p),
        ("finite", c_int64),
    )


class CArguments(ctypes.Structure):
    _fields_ = (
        ("plan", c_void_p),
        ("packed", c_void_p),
        ("scratch", c_void_p),
        ("reserve", c_void_p),
        ("seed", c_uint64),
        ("source", c_void_p),  # `in` in C, which is a keyword here
        ("h_in", c_void_p),
        ("c_in", c_void_p),
        ("target", c_void_p),  # `out` in C
        ("h_out", c_void_p),
        ("c_out", c_void_p),
        ("parameters", c_void_p),
        ("gradients", c_void_p),
        ("openmp", c_void_p),
    )


class COpenMp(ctypes.Structure):
    _fields_ = (("parallel", c_void_p), ("thread_number", c_void_p), ("thread_count", c_void_p))


# Each function's result type, and its parameters' types by name.
_PASS_PARAMETERS: Mapping[str, type] = {"engine": c_void_p, "arguments": POINTER(CArguments)}
_READ_PARAMETERS: Mapping[str, type] = {"arguments": POINTER(CArguments), "layer": c_int64, "rows": c_void_p}
_PLAN_PARAMETER: Mapping[str, type] = {"plan": POINTER(CPlan)}
_PROTOTYPES: dict[str, tuple[type | None, Mapping[str, type]]] = {
    "rnn_engine": (c_void_p, {"name": c_char_p}),
    "rnn_reserve_floats": (c_int64, _PLAN_PARAMETER),
    "rnn_scratch_floats": (c_int64, {**_PLAN_PARAMETER, "backward": c_int64}),
    "rnn_table_entries": (c_int64, _PLAN_PARAMETER),
    "rnn_fill_tables": (None, {**_PLAN_PARAMETER, "batch_sizes": c_void_p, "order": c_void_p, "room": c_void_p}),
    "rnn_pack": (c_int64, {**_PASS_PARAMETERS, "backward": c_int64, "room": c_void_p}),
    "rnn_forward": (c_int, _PASS_PARAMETERS),
    "rnn_backward_data": (c_int, _PASS_PARAMETERS),
    "rnn_backward_weights": (c_int, _PASS_PARAMETERS),
    "rnn_direct_forward": (c_int, {"call": c_char_p}),
    "rnn_direct_backward": (c_int, {"call": c_char_p}),
    "rnn_layer_output": (None, _READ_PARAMETERS),
    "rnn_dropout_factors": (None, _READ_PARAMETERS),
}


@cache
def kernels_path() -> str:
    spec = importlib.util.find_spec(f"{__package__}._kernels")
    if spec is None or spec.origin is None:
        raise BackendUnavailableError("the CPU kernels were not built", hint=_HINT, broken=True)
    return spec.origin


@cache
def kernels() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(kernels_path())
    except OSError as error:
        raise BackendUnavailableError(f"the CPU kernels cannot be loaded: {error}", hint=_HINT, broken=True) from None
    for name, (result, parameters) in _PROTOTYPES.items():
        function = getattr(library, name)
        function.restype = result
        function.argtypes = list(parameters.values())
    return library


def read_layer(function: Callable[..., None], arguments: CArguments, plan: CPlan, layer: int) -> Array:
    """What rnn_layer_output or rnn_dropout_factors gives, as packed rows without padding units."""
    padded = np.empty((plan.rows, plan.directions, math.ceil(plan.hidden / STRIP) * STRIP), np.float32)
    function(arguments, layer, padded.ctypes.data)
    return padded[..., : plan.hidden].reshape(plan.rows, -1)


def thread_error(code: int) -> DeviceError:
    """For a pass that has returned that code."""
    return DeviceError(f"cannot start the CPU threads: {os.strerror(code)}; set PYMIOPEN_THREADS lower")


@cache
def openmp_of(library: str) -> COpenMp | None:
    """The OpenMP runtime that a loaded library is linked to, if any. LLVM's and Intel's have GNU's entry point too."""
    try:
        loaded = ctypes.CDLL(library, os.RTLD_NOLOAD)
        functions = loaded.GOMP_parallel, loaded.omp_get_thread_num, loaded.omp_get_num_threads
    except (OSError, AttributeError):
        return None
    return COpenMp(*(ctypes.cast(function, c_void_p) for function in functions))


def instruction_set() -> tuple[str, int]:
    """The name and address of the engine to run: that of PYMIOPEN_CPU_ISA, or the fastest that this CPU supports."""
    wanted = os.environ.get("PYMIOPEN_CPU_ISA")
    if wanted and wanted not in INSTRUCTION_SETS:
        raise ValueError(f"PYMIOPEN_CPU_ISA must be one of {', '.join(INSTRUCTION_SETS)}, not {wanted!r}")
    candidates = (wanted,) if wanted else INSTRUCTION_SETS
    for name in candidates:
        if engine := kernels().rnn_engine(name.encode()):
            return name, engine
    raise BackendUnavailableError(f"PYMIOPEN_CPU_ISA asks for {wanted}, which this CPU lacks")


def _physical_cores(cpus: frozenset[int]) -> int:
    """The CPUs of one core have the same list of siblings. A CPU that has no such list counts as a core."""
    cores = set()
    for cpu in cpus:
        siblings = system_file(_CPUS / f"cpu{cpu}/topology/thread_siblings_list")
        cores.add(siblings or str(cpu))
    return len(cores)


@cache
def _default_thread_count(cpus: frozenset[int]) -> int:
    threads = min(_physical_cores(cpus), _MOST_THREADS)
    quota = cgroup_cpu_quota()
    return threads if quota is None else min(threads, quota)


def thread_count() -> int:
    """PYMIOPEN_THREADS, or one for each physical core; never more than the CPUs that this process may use."""
    setting = os.environ.get("PYMIOPEN_THREADS")
    if not setting:
        return _default_thread_count(usable_cpus())
    if not setting.isdecimal() or not 1 <= int(setting) <= _MOST_THREADS:
        raise ValueError(f"PYMIOPEN_THREADS must be between 1 and {_MOST_THREADS}, not {setting!r}")
    return min(int(setting), len(usable_cpus()))


@cache
def l2_bytes() -> int:
    """The size of one core's L2 cache. It only affects how threads share a step, so a guess is safe."""
    kilobytes = system_file(_CPUS / "cpu0/cache/index2/size").removesuffix("K")
    return 1024 * int(kilobytes) if kilobytes.isdecimal() else _ASSUMED_L2_BYTES
