"""Pooling that MIOpen or PyTorch is known to get wrong."""

import math
from collections.abc import Iterator, Mapping

from pymiopen.ops.base import Pass
from pymiopen.ops.pool.problem import PoolProblem
from pymiopen.support.checks import INT_MAX
from pymiopen.support.types import FLOAT_FORMATS

_SHORT_WORKSPACE = "MIOpen asks for too small a workspace if the channels come last and x is over twice the size of y"
_LAST_TORCH_WITH_PADDING_FAULT = (2, 13)  # at the latest: it was mended in July 2026


def _outgrows_reported_workspace(problem: PoolProblem) -> bool:
    return problem.channels_last and math.prod(problem.image) > 2 * math.prod(problem.output)


def _of_miopen(problem: PoolProblem) -> Iterator[str]:
    if _outgrows_reported_workspace(problem):
        yield f"{_SHORT_WORKSPACE}; this run has a larger one, but a program that trusts MIOpen is at risk"
    if max(tensor.size for tensor in problem.tensors.values()) > INT_MAX:
        yield f"most of MIOpen's pooling kernels have 32-bit offsets, too few for over {INT_MAX:,} elements"


def _of_pytorch(problem: PoolProblem, environment: Mapping[str, str]) -> Iterator[str]:
    if problem.mode == "max" or Pass.BACKWARD_DATA not in problem.passes or len(problem.image) == 3:
        return
    version = environment["torch"]
    release = tuple(map(int, version.split(".")[:2]))
    is_on_faulty_gpu_kernel = environment["torch_device"] == "cuda" and release <= _LAST_TORCH_WITH_PADDING_FAULT
    pads_itself = any(problem.padding) and problem.ceil_mode is not None
    if is_on_faulty_gpu_kernel and problem.channels_last and pads_itself:
        yield (
            "on a GPU, PyTorch up to 2.11, and perhaps to 2.13, gives a wrong dx for an NHWC average with padding "
            f"(pytorch/pytorch#188344); this is {version}"
        )
    if problem.dtype == "float16" and math.prod(problem.window) > FLOAT_FORMATS["float16"].largest:
        yield f"PyTorch may give zeros for dx, since it takes the window's size as fp16; this is {version}"


def known_faults(problem: PoolProblem, environment: Mapping[str, str]) -> list[str]:
    if "torch_device" in environment:
        return list(_of_pytorch(problem, environment))
    return list(_of_miopen(problem)) if "miopen" in environment else []


def driver_caveats(problem: PoolProblem) -> list[str]:
    if _outgrows_reported_workspace(problem):
        return [f"MIOpenDriver will write past its workspace, and may crash: {_SHORT_WORKSPACE}"]
    return []
