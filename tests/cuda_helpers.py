"""What the tests of the cuda back end's kernels share."""

from functools import cache

import pytest

import pymiopen
from pymiopen.backends.cuda.tiling import Chip
from pymiopen.backends.cuda.tools import Tools

real_gpu = pytest.mark.cudnn

H100 = Chip(90, 132, 227 << 10, (132, 66, 39, 30, 22, 17, 15, 15, 9, *[7] * 7))
A100 = Chip(80, 108, 163 << 10)
RTX_3060 = Chip(86, 28, 99 << 10)


def is_on_rig():
    return "rig" in pymiopen.RNN("gru", 1, 1, backend="cuda").device.name


@cache
def this_chip():
    return Tools(0).kernels.chip


def force_exchange(monkeypatch, name):
    """Skips the test if this GPU lacks what the exchange needs."""
    chip = this_chip()
    if (name == "cluster" and not chip.clusters) or (name == "bulk" and not chip.has_matrix_instructions):
        pytest.skip(f"this GPU cannot run the {name} exchange")
    monkeypatch.setenv("PYMIOPEN_CUDA_EXCHANGE", name)


def hopper_tools():
    tools = Tools(0)
    if not tools.kernels.chip.has_matrix_instructions:
        pytest.skip("needs Hopper's matrix instructions")
    return tools


def verified(command):
    record = pymiopen.run(command, "cuda").record
    assert record.status == "ok", record.message
    assert record.engine.startswith("own kernels")
    return record


def ragged(size, steps):
    return f"-n {size} -k {steps} -K {','.join(str((steps + 5 * i) % (steps + 1)) for i in range(size))}"
