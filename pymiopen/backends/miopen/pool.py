"""Pooling on MIOpen."""

from pymiopen.backends.base import Call, Implementation, Plan
from pymiopen.backends.miopen.handle import SharedHandle
from pymiopen.errors import UnsupportedError
from pymiopen.libraries.miopen_status import NotSupportedError
from pymiopen.native.pooling import PoolingDescriptor
from pymiopen.native.tensors import descriptor_of
from pymiopen.ops.base import Pass
from pymiopen.ops.images import shape_text
from pymiopen.ops.pool.problem import PoolProblem


class _PoolPlan(Plan[PoolProblem]):
    def __init__(self, problem: PoolProblem, handle: SharedHandle) -> None:
        super().__init__(problem, f"MIOpen's {problem.mode} pooling")
        self._handle = handle
        self._training = problem.passes is not Pass.FORWARD
        self._pooling = PoolingDescriptor(
            handle.native,
            descriptor_of(problem.tensors["x"]),
            problem.window,
            problem.mode,
            stride=problem.stride,
            padding=problem.padding,
            output=problem.output,
            image_indices=problem.image_indices,
            index_bits=problem.index_bits,
        )
        self.reserve_bytes = self._pooling.workspace_size

    def _queue(self, step: Pass, call: Call) -> None:
        tensors = call.tensors
        workspace = call.workspace if call.reserve is None else call.reserve  # an average may need none
        if step is Pass.FORWARD:
            self._pooling.forward(tensors["x"], tensors["y"], workspace, training=self._training)
        else:
            self._pooling.backward(tensors["x"], tensors["y"], tensors["dy"], tensors["dx"], workspace)

    def run(self, step: Pass, call: Call) -> None:
        try:
            self._handle.run(call.stream, self._queue, step, call)
        except NotSupportedError as error:  # MIOpen cannot be asked beforehand, and the answer depends on the GPU
            direction = "forward" if step is Pass.FORWARD else "backward"
            raise UnsupportedError(
                f"MIOpen has no {direction} solver for a {shape_text(self.problem.window)} window in this mode and "
                "layout: its kernels hold whole windows in a GPU's small local memories"
            ) from error


class MIOpenPool(Implementation[PoolProblem]):
    def __init__(self, handle: SharedHandle) -> None:
        super().__init__(handle.native.device)
        self._handle = handle

    def plan(self, problem: PoolProblem) -> Plan[PoolProblem]:
        return _PoolPlan(problem, self._handle)
