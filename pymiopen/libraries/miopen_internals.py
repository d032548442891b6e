"""The little that we take from libMIOpen's C++ symbols, because its C API lacks it. A build may not export them."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from pymiopen.libraries.miopen import load_library

_SOLVERS_OF_PRIMITIVE = "_ZN6miopen6solver21GetSolversByPrimitiveENS0_9PrimitiveE"
_SOLVER_TO_STRING = "_ZNK6miopen6solver2Id8ToStringB5cxx11Ev"  # "cxx11" says that it gives a `_String`
_CONVOLUTION = 1  # a miopen::solver::Primitive

# Two global bools, with which MIOpen's own tests keep the databases out of a call.
FIND_DB_ENABLED = "_ZN6miopen5debug23testing_find_db_enabledE"
FIND_ENFORCE_DISABLED = "_ZN6miopen5debug18FindEnforceDisableE"


class _SolverId(ctypes.Structure):
    _fields_ = (("value", ctypes.c_uint64), ("is_valid", ctypes.c_bool))


class _Vector(ctypes.Structure):
    """The start of a std::vector."""

    _fields_ = (("begin", ctypes.c_void_p), ("end", ctypes.c_void_p))


class _String(ctypes.Structure):
    """libstdc++'s std::string."""

    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_size_t), ("short_text", ctypes.c_char * 16))


@cache
def _symbols() -> ctypes.CDLL:
    return ctypes.CDLL(load_library().path)


@cache
def solver_names() -> dict[int, str]:
    """Every convolution solver's name, by its id. Empty if this build does not tell."""
    try:
        list_solvers, to_string = _symbols()[_SOLVERS_OF_PRIMITIVE], _symbols()[_SOLVER_TO_STRING]
    except AttributeError:
        return {}
    list_solvers.restype = ctypes.POINTER(_Vector)
    vector = list_solvers(_CONVOLUTION).contents
    names = {}
    for address in range(vector.begin or 0, vector.end or 0, ctypes.sizeof(_SolverId)):
        # C++ returns a string through a hidden first argument. We never free it, which costs a few KB a process.
        solver, name = _SolverId.from_address(address), _String()
        to_string(ctypes.byref(name), ctypes.byref(solver))
        names[solver.value] = ctypes.string_at(name.data, name.size).decode()
    return names


def has_flag(symbol: str) -> bool:
    return hasattr(_symbols(), symbol)


@contextmanager
def flag_set(symbol: str, value: bool) -> Iterator[None]:
    """Give one of the global bools a value for a while. All threads see it."""
    flag = ctypes.c_bool.in_dll(_symbols(), symbol)
    before, flag.value = flag.value, value
    try:
        yield
    finally:
        flag.value = before
