"""Helpers that several test files share."""

import ctypes
import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pymiopen import Record, Timing, load_library
from pymiopen.libraries.hip import runtime

ROOT = Path(__file__).parents[1]
MODES = ("relu", "tanh", "lstm", "gru")
NVIDIA = ("cuda", "cudnn")
ON_NVIDIA = [pytest.param(name, marks=pytest.mark.cudnn) for name in NVIDIA]  # each back end, on a real GPU
WITHOUT_CUDA_RIG = {"LD_PRELOAD": None, "LD_LIBRARY_PATH": None} if "HOST_CUDA_INCLUDE" in os.environ else {}
LOGGING = {"MIOPEN_ENABLE_LOGGING_CMD": "1"}


def missing(reason):
    if os.environ.get("CI", "").lower() not in ("", "0", "false"):
        pytest.fail(f"in CI no test of MIOpen or of the CUDA kernels may be skipped: {reason}", pytrace=False)
    pytest.skip(reason)


def rig():
    """The rig's HIP runtime, with its counters and switches."""
    return ctypes.CDLL(runtime().path)


def live_blocks(collect=True):
    """How many blocks of device memory the rig has handed out and not got back."""
    if collect:
        gc.collect()
    return rig().host_rocm_live_blocks()


def environment(changes=None):
    """This process's environment with some changes; None removes a variable."""
    return {name: value for name, value in (os.environ | (changes or {})).items() if value is not None}


def execute(*command, env=None, **options):
    options = {"capture_output": True, "text": True, "timeout": 600} | options
    return subprocess.run(list(map(str, command)), env=environment(env), **options)


def cli(words, *more, **options):
    done = execute(sys.executable, "-m", "pymiopen", *words.split(), *more, **options)
    assert "Traceback" not in str(done.stderr)
    return done


def python(code, **options):
    return execute(sys.executable, "-c", code, **options)


def rocm_file(relative):
    for root in os.environ.get("ROCM_PATH", "/opt/rocm"), "/opt/rocm", "/usr":
        if Path(root, relative).exists():
            return Path(root, relative)
    return missing(f"ROCm's {relative} is not installed")


def miopen_driver_path():
    return shutil.which("MIOpenDriver") or rocm_file("bin/MIOpenDriver")


def miopen_driver(words, **options):
    """Run AMD's driver. Skips the test if it is one that stops on every RNN command, as 3.5.1's does."""
    program = miopen_driver_path()
    done = execute(program, *words.split(), **options)
    # A bare `rnn` tells whether the fault is the driver's or lies in these words. 3.4.0's driver is known to work.
    complaint = "Long Name: time Not Found"
    may_be_broken = load_library().version > (3, 4, 0)
    if may_be_broken and complaint in done.stdout and complaint in execute(program, "rnn").stdout:
        pytest.skip(f"this MIOpenDriver cannot run any RNN command: it stops with {complaint!r}")
    return done


def logged_lines(stderr):
    return [line for line in stderr.splitlines() if "Command [LogCmdRNN]" in line]


def record(command, count, milliseconds, **fields):
    passes = {"forward": Timing(milliseconds, 0, 0, 0, 8 / milliseconds, 1)} if milliseconds else {}
    fields = {"backend": "cpu", "device": "a CPU", "status": "ok", "tolerance": 1e-4} | fields
    return Record(command=command, count=count, passes=passes, **fields)


def torch_module(mode, *sizes, family=None, **options):
    import torch

    options |= {"nonlinearity": mode} if mode in ("relu", "tanh") else {}
    return getattr(family or torch.nn, "RNN" if "nonlinearity" in options else mode.upper())(*sizes, **options)


def random(seed, *shape, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def distance(got, expected):
    assert got.shape == expected.shape
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    return np.linalg.norm(got - expected) / max(np.linalg.norm(expected), 1e-30)


def assert_close(got, expected, tolerance=2e-5):
    """For two arrays, or two sequences of arrays and Nones."""
    pairs = [(got, expected)] if isinstance(expected, np.ndarray) else zip(got, expected, strict=True)
    for index, (a, b) in enumerate(pairs):
        assert a is None if b is None else distance(a, b) <= tolerance, f"result {index}"
