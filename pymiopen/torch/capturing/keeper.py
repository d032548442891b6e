"""Counting a model's commands, and saving the calls that are worth it."""

import dataclasses
import math
import time
import warnings
from collections import Counter
from collections.abc import Iterable

import torch
from torch import Tensor

from pymiopen.ops.base import BaseProblem, Pass
from pymiopen.ops.casefile import Recording
from pymiopen.results.captured import COMMANDS, CaptureWriter, Case
from pymiopen.results.text import bytes_text
from pymiopen.support import forks
from pymiopen.torch.capturing.calls import Call, Tensors

_MOST_COMMANDS = 200_000
_MOST_NOTES = 100
_LEAST_SECONDS_BETWEEN_WRITES = 5
_WRITING_SHARE = 0.01  # of the time, at most


def _non_finite(tensors: Tensors) -> list[str]:
    """A sum is finite only if all its terms are. That takes one pass over each tensor, and one wait for the device."""
    sums = [tensor.detach().sum(dtype=torch.float32) for tensor in tensors.values()]
    if not sums or math.isfinite(sums[0].item() if len(sums) == 1 else sum(torch.stack(sums).tolist())):
        return []
    return [name for name, tensor in tensors.items() if not tensor.isfinite().all()]


def _device_name(tensor: Tensor) -> str:
    where = torch.cuda.get_device_name(tensor.device) if tensor.is_cuda else tensor.device.type
    return f"PyTorch {torch.__version__} on {where}"


def _allows_tf32() -> bool:
    """PyTorch raises if its old and new settings for TF32 were mixed, and then some of them allow it."""
    try:
        return torch.backends.cudnn.allow_tf32 and not torch.version.hip
    except RuntimeError:
        return True


class Keeper:
    def __init__(self, writer: CaptureWriter, wanted: Iterable[str], most_faults: int) -> None:
        self.is_open = True
        self._writer = writer
        self._wanted = {(name, is_backward) for name in wanted for is_backward in (False, True)}
        self._faults_left = most_faults
        self._counts = Counter[BaseProblem]()
        self._next_write = 0.0
        self._has_seen_bad_input = False
        self._lock = forks.RLock()  # each GPU's backward pass has a thread of its own

    def watches(self, name: str) -> bool:
        """Whether any call of that module may still be saved."""
        return self._faults_left > 0 or (name, False) in self._wanted or (name, True) in self._wanted

    def note(self, message: str) -> None:
        """Warn once, and keep it for the report."""
        notes = self._writer.notes
        if message not in notes and len(notes) < _MOST_NOTES:
            notes.append(message)
            warnings.warn(f"capture: {message}", RuntimeWarning, stacklevel=1)

    def count(self, problems: Iterable[BaseProblem]) -> None:
        with self._lock:
            for problem in problems:
                if problem in self._counts or len(self._counts) < _MOST_COMMANDS:
                    self._counts[problem] += 1
                else:
                    self.note(f"only the first {_MOST_COMMANDS:,} distinct commands are counted")
            if time.monotonic() >= self._next_write:  # so that a crash loses little
                self.write_commands()

    def write_commands(self) -> None:
        with self._lock:
            began = time.monotonic()
            if not self._writer.write_commands(self._counts.items()):
                self.note(f"{COMMANDS} lacks the later commands, since max_bytes leaves no room for them")
            self._next_write = began + max((time.monotonic() - began) / _WRITING_SHARE, _LEAST_SECONDS_BETWEEN_WRITES)

    def consider(self, name: str, title: str, call: Call, passes: Pass, inputs: Tensors, outputs: Tensors) -> None:
        """Save the call if it was asked for, or if it is the first to make a NaN or an infinity."""
        request = name, passes is not Pass.FORWARD
        if passes is not Pass.FORWARD:
            title += ".backward"
        non_finite = _non_finite(outputs) if self._faults_left or request in self._wanted else []
        is_fault = bool(non_finite) and self._faults_left > 0
        if is_fault and (bad_inputs := _non_finite(inputs)):
            is_fault = False
            if not self._has_seen_bad_input:
                self._has_seen_bad_input = True
                self.note(f"{title} was given a NaN or an infinity in {', '.join(bad_inputs)}, so it did not make them")
        if is_fault or request in self._wanted:
            with self._lock:
                self._wanted.discard(request)
                self._faults_left -= is_fault
                tf32 = call.may_use_tf32 and _allows_tf32()
                case = Case(title, _device_name(inputs["x"]), tuple(non_finite), tf32)
                self._save(case, call, call.problem(passes), inputs, outputs)

    def _save(self, case: Case, call: Call, problem: BaseProblem, inputs: Tensors, outputs: Tensors) -> None:
        what = f"{case.name} has a NaN or an infinity in {', '.join(case.non_finite)}" if case.non_finite else case.name
        specs = [problem.tensors[name] for name in (*problem.needed_inputs, *problem.needed_outputs)]
        nbytes = sum(spec.size * (2 if spec.dtype.name == "float16" else 4) for spec in specs)
        self.write_commands()
        if not self._writer.has_room_for(nbytes):
            self.note(f"{what}; it is not saved, since max_bytes leaves no room for its {bytes_text(nbytes)}")
            if case.non_finite:
                self._writer.add_unsaved(case)
            return
        # A float32 result that the module rounded to 16 bits would look wrong.
        coarse = [
            name
            for name, tensor in outputs.items()
            if name in problem.tensors and tensor.element_size() < problem.tensors[name].dtype.itemsize
        ]
        arrays = call.arrays(problem, inputs | {name: outputs[name] for name in outputs if name not in coarse})
        recording = Recording(
            {name: arrays[name] for name in problem.needed_inputs},
            {name: arrays[name] for name in problem.needed_outputs if name in arrays},
            {},
        )
        path = self._writer.save(dataclasses.replace(case, narrowed=tuple(coarse)), problem, recording)
        if case.non_finite:
            warnings.warn(f"capture: {what}; its call is in {path}", RuntimeWarning, stacklevel=1)
        elif case.tf32:
            self.note(f"{case.name} may have run in TF32, so that `--judge` can find it wrong as float32")
