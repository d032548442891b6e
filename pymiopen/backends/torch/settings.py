"""PyTorch's fastest settings that keep a problem's precision, for the length of one block.

Most of them belong to the whole process, so each is put back afterwards.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from pymiopen.support import forks

# Without these, PyTorch copies channels-last tensors to NCHW before it calls MIOpen.
_ROCM_SWITCHES = ("PYTORCH_MIOPEN_SUGGEST_NHWC", "PYTORCH_MIOPEN_SUGGEST_NHWC_BATCHNORM")
_lock = forks.RLock()  # or one thread would put back the values that another had set


def _set(undo: ExitStack, owner: object, name: str, value: object) -> None:
    before = getattr(owner, name, value)  # a release that lacks a setting behaves as we want
    if before != value:
        setattr(owner, name, value)
        undo.callback(setattr, owner, name, before)


def _put_precision_back(owner: Any, before: str) -> None:
    """An inherited value reads like one that was set. Inherit it again, if that gives the same value."""
    owner.fp32_precision = "none"
    if owner.fp32_precision != before:
        owner.fp32_precision = before


def _use_true_fp32(undo: ExitStack) -> None:
    backends: Any = torch.backends
    if not hasattr(backends.cudnn, "conv"):  # before 2.9, which warns of these switches
        _set(undo, backends.cudnn, "allow_tf32", False)
        undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
        return
    on_gpu = backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn
    on_cpu = backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn
    for owner in *on_gpu, *on_cpu:
        if owner.fp32_precision not in ("ieee", "none"):
            undo.callback(_put_precision_back, owner, owner.fp32_precision)
            owner.fp32_precision = "ieee"


def _allow_tf32_in_rnns(undo: ExitStack) -> None:
    """These switches do nothing on the CPU."""
    cudnn: Any = torch.backends.cudnn
    if hasattr(cudnn, "conv"):
        undo.callback(_put_precision_back, cudnn.rnn, cudnn.rnn.fp32_precision)
        cudnn.rnn.fp32_precision = "tf32"
    else:
        _set(undo, cudnn, "allow_tf32", True)


def _sum_16_bits_in_fp32(undo: ExitStack) -> None:
    matmul = torch.backends.cuda.matmul
    _set(undo, matmul, "allow_fp16_reduced_precision_reduction", False)
    _set(undo, matmul, "allow_bf16_reduced_precision_reduction", False)
    _set(undo, matmul, "allow_fp16_accumulation", False)


def _use_fastest_kernels(undo: ExitStack) -> None:
    _set(undo, torch.backends.cudnn, "enabled", True)  # on ROCm, the `cudnn` settings steer MIOpen
    _set(undo, torch.backends.cudnn, "benchmark", True)
    _set(undo, torch.backends.cudnn, "deterministic", False)
    _set(undo, torch.backends.mkldnn, "enabled", True)
    if torch.are_deterministic_algorithms_enabled():
        warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
        undo.callback(torch.use_deterministic_algorithms, True, warn_only=warn_only)
        torch.use_deterministic_algorithms(False)
    if torch.version.hip:
        for name in _ROCM_SWITCHES:
            if name not in os.environ:
                os.environ[name] = "1"
                undo.callback(os.environ.pop, name, None)


@contextmanager
def best_settings(place: torch.device, precision: str) -> Iterator[None]:
    """Inside it autograd is on and autocast is off, whatever the caller had."""
    with _lock, ExitStack() as undo:
        _use_true_fp32(undo)
        if precision == "tf32":  # only an RNN's problem can have it
            _allow_tf32_in_rnns(undo)
        _sum_16_bits_in_fp32(undo)
        _use_fastest_kernels(undo)
        undo.enter_context(torch.inference_mode(False))  # this also turns autograd on
        if torch.amp.is_autocast_available(place.type) and torch.is_autocast_enabled(place.type):
            undo.enter_context(torch.autocast(place.type, enabled=False))
        yield
