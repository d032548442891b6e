"""The kernels' C interface (kernels/rnn.h), and what this machine offers them."""

import ctypes
import importlib.util
import math
import os
from functools import cache
from pathlib import Path

from pymiopen.errors import BackendUnavailableError
from pymiopen.support.system import system_file

STRIP = 16
INSTRUCTION_SETS = ("avx512", "avx2", "portable")  # fastest first
_MOST_THREADS = 256
_HINT = "install pymiopen with pip, which needs a C compiler"
_CPUS = Path("/sys/devices/system/cpu")


def _fields(names: str, kind: type) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class CPlan(ctypes.Structure):
    _fields_ = (
        *_fields("cell gates directions layers input hidden bias skip dtype training", ctypes.c_int64),
        *_fields("batch steps rows padding_rows chunk_steps chunk_rows threads cache_bytes", ctypes.c_int64),
        ("dropout", ctypes.c_double),
        *_fields("step_start order row_index padding previous last", ctypes.c_void_p),
    )


class CLayerWeights(ctypes.Structure):
    _fields_ = (
        *_fields("input recurrent input_bias recurrent_bias input_back recurrent_back", ctypes.c_void_p),
        ("finite", ctypes.c_int64),
    )


class CArguments(ctypes.Structure):
    _fields_ = (
        *_fields("plan weights scratch reserve", ctypes.c_void_p),
        ("seed", ctypes.c_uint64),
        *_fields("source h_in c_in target h_out c_out", ctypes.c_void_p),
    )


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
    library.rnn_engine.restype = ctypes.c_void_p
    for function in library.rnn_reserve_floats, library.rnn_scratch_floats:
        function.argtypes, function.restype = [ctypes.POINTER(CPlan)], ctypes.c_int64
    for function in library.rnn_forward, library.rnn_backward_data, library.rnn_backward_weights:
        function.argtypes = [ctypes.c_void_p, ctypes.POINTER(CArguments)]
    for function in library.rnn_layer_output, library.rnn_dropout_factors:
        function.argtypes, function.restype = [ctypes.POINTER(CArguments), ctypes.c_int64, ctypes.c_void_p], None
    for function in library.rnn_pack, library.rnn_pack_back:
        function.argtypes = [ctypes.c_void_p, *[ctypes.c_int64] * 5, ctypes.c_void_p]
    return library


def instruction_set() -> tuple[str, int]:
    """The name and address of the build to run: PYMIOPEN_CPU_ISA, or the fastest that this CPU has."""
    wanted = os.environ.get("PYMIOPEN_CPU_ISA")
    if wanted and wanted not in INSTRUCTION_SETS:
        raise ValueError(f"PYMIOPEN_CPU_ISA must be one of {', '.join(INSTRUCTION_SETS)}, not {wanted!r}")
    for name in [wanted] if wanted else INSTRUCTION_SETS:
        if engine := kernels().rnn_engine(name.encode()):
            return name, engine
    raise BackendUnavailableError(f"PYMIOPEN_CPU_ISA asks for {wanted}, which this CPU lacks")


def usable_cpus() -> frozenset[int]:
    return frozenset(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


@cache
def _cores_among(cpus: frozenset[int]) -> int:
    cores = len({system_file(_CPUS / f"cpu{cpu}/topology/thread_siblings_list") or cpu for cpu in cpus})
    quota, _, period = system_file("/sys/fs/cgroup/cpu.max").partition(" ")  # a container's share
    return min(cores, math.ceil(int(quota) / int(period)) if quota.isdecimal() else cores, _MOST_THREADS)


def thread_count() -> int:
    """PYMIOPEN_THREADS, or one for each physical core; never more than the CPUs that this process may use."""
    if setting := os.environ.get("PYMIOPEN_THREADS"):
        if not setting.isdecimal() or not 1 <= int(setting) <= _MOST_THREADS:
            raise ValueError(f"PYMIOPEN_THREADS must be between 1 and {_MOST_THREADS}, not {setting!r}")
        return min(int(setting), len(usable_cpus()))
    return _cores_among(usable_cpus())


@cache
def l2_bytes() -> int:
    """It only steers how threads share a step, so a guess does where the system will not say."""
    kilobytes = system_file(_CPUS / "cpu0/cache/index2/size").removesuffix("K")
    return 1024 * (int(kilobytes) if kilobytes.isdecimal() else 1024)
