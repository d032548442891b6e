"""Batch norms that MIOpen is known to get wrong, and the releases that do. All are in spatial mode."""

import math
from collections.abc import Mapping

from pymiopen.ops.base import TensorSpec
from pymiopen.ops.bnorm.problem import BatchNormProblem

Release = tuple[int, ...]  # major, minor and patch

_LAST_CHECKED = (3, 5, 1)
_MOST_FOR_ONE_KERNEL = 2**25 - 1  # values of a channel
_LARGE_IMAGE = 4096  # from this many pixels on, the statistics are summed four values at a time
_VALUES_A_ROUND = 4096  # 1,024 threads read four each


def takes_depth_for_channels(x: TensorSpec, release: Release) -> bool:
    """Whether MIOpen, as it folds an NDHWC tensor into four axes, multiplies C by D."""
    return (3, 4) <= release < (3, 5, 1) and len(x.shape) == 5 and x.order is not None and x.shape[2] > 1


def _batch_and_pixels(x: TensorSpec) -> tuple[int, int]:
    return x.shape[0], math.prod(x.shape[2:])


def _crossed_channels(x: TensorSpec) -> str | None:
    """The warning for a kernel that reads four values at a time, unless these always belong together."""
    batch, pixels = _batch_and_pixels(x)
    adjacent = batch * pixels if x.shape[1] == 1 else pixels
    if adjacent % 4 == 0:
        return None
    return (
        f"MIOpen up to 3.5.1 reads this batch norm's channels four values at a time, and with {pixels:,} pixels an "
        "image it gets the sums wrong at each channel's end; channels last avoids that"
    )


def training_fault(x: TensorSpec, release: Release) -> str | None:
    """The warning, if a forward call that computes the batch's statistics has a fault."""
    batch, pixels = _batch_and_pixels(x)
    is_fp32 = x.dtype.name == "float32"
    is_large_batch = batch * pixels > _MOST_FOR_ONE_KERNEL or (batch > 768 and pixels > 150)
    takes_several_kernels = is_fp32 and (is_large_batch or 512 < pixels <= 1024)
    if x.order is not None:
        if takes_several_kernels and release[:2] == (3, 4):
            return (
                "MIOpen 3.4 cannot build its own kernels for this channels-last batch norm, and fails if it picks them"
            )
        return None
    if release <= _LAST_CHECKED and pixels >= _LARGE_IMAGE and not takes_several_kernels:
        return _crossed_channels(x)
    return None


def backward_fault(x: TensorSpec, has_saved: bool, release: Release) -> str | None:
    """The warning, if a backward call has a fault."""
    batch, pixels = _batch_and_pixels(x)
    is_large = batch * pixels <= _MOST_FOR_ONE_KERNEL and pixels > (512 if batch >= 32 else 1024)
    reads_in_fours = is_large or (x.dtype.name == "float16" and 60 < pixels < 200)
    if release > _LAST_CHECKED or x.order is not None or not reads_in_fours:
        return None
    if not has_saved and pixels >= _LARGE_IMAGE and batch * pixels % _VALUES_A_ROUND:
        return (
            "without saved statistics, MIOpen up to 3.5.1 counts some values of this batch norm several times in its "
            "backward pass, and leaves others out (rocm-libraries#9030)"
        )
    return _crossed_channels(x)


def _fault(problem: BatchNormProblem, release: Release) -> str | None:
    x = problem.tensors["x"]
    if takes_depth_for_channels(x, release):
        return (
            "MIOpen 3.4, and perhaps 3.5.0, take the depth of a spatial NDHWC batch norm for more channels, so they "
            "give wrong results and run past the end of the parameters"
        )
    if problem.is_backward:
        return backward_fault(x, problem.saved, release)
    return training_fault(x, release) if problem.uses_batch_statistics else None


def known_faults(problem: BatchNormProblem, environment: Mapping[str, str]) -> list[str]:
    """Warnings for a problem, given the environment of the back end that will run it."""
    if "miopen" not in environment or not problem.spatial:
        return []
    fault = _fault(problem, tuple(map(int, environment["miopen"].split("."))))
    return [f"{fault}; this is {environment['miopen']}"] if fault else []
