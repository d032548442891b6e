"""NVRTC, NVIDIA's compiler library, through cuda-bindings. It needs no GPU."""

import importlib
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from pymiopen.errors import BackendUnavailableError, DeviceError, failed_call
from pymiopen.libraries.cuda_driver import HINT

_REPORT_RESOURCES = "--ptxas-options=-v"  # puts each kernel's registers and memory in the log


@cache
def _bindings() -> Any:
    try:
        module = importlib.import_module("cuda.bindings.nvrtc")
        module.nvrtcVersion()  # the library itself is loaded by the first call
    except (ImportError, RuntimeError, OSError) as error:
        reason, _, _ = str(error).partition("\n")
        raise BackendUnavailableError(f"NVRTC cannot be loaded: {reason}", hint=HINT, broken=True) from None
    return module


def _call(function: str, *arguments: object) -> list[Any]:
    """Call a function, check its status, and return its other results."""
    status, *results = getattr(_bindings(), function)(*arguments)
    if status:
        raise failed_call(function, status.name)
    return list(results)


def version() -> str:
    major, minor = _call("nvrtcVersion")
    return f"{major}.{minor}"


def knows(architecture: int) -> bool:
    """Whether this release can compile for an architecture, such as 90 for sm_90."""
    (supported,) = _call("nvrtcGetSupportedArchs")
    return architecture in supported


def _output(program: object, kind: str) -> bytes:
    """What nvrtcGet<kind> gives for a compiled program."""
    (size,) = _call(f"nvrtcGet{kind}Size", program)
    buffer = bytes(size)
    _call(f"nvrtcGet{kind}", program, buffer)  # cuda-bindings fills the bytes in place
    return buffer


def compile_program(name: str, sources: Mapping[str, bytes], options: Sequence[str]) -> tuple[bytes, str]:
    """The machine code of `sources[name]`, and the compiler's log. The file may include any of the other sources."""
    header_names = [header.encode() for header in sources]
    headers = list(sources.values())
    arguments = [option.encode() for option in (*options, _REPORT_RESOURCES)]
    (program,) = _call("nvrtcCreateProgram", sources[name], b"program.cu", len(headers), headers, header_names)
    try:
        (status,) = _bindings().nvrtcCompileProgram(program, len(arguments), arguments)
        log = _output(program, "ProgramLog").decode(errors="replace").strip("\0\n")
        if status:
            raise DeviceError(f"NVRTC cannot compile {name} with {' '.join(options)}: {log}")
        return _output(program, "CUBIN"), log
    finally:
        _call("nvrtcDestroyProgram", program)
