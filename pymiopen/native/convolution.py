"""miopenConvolutionDescriptor_t."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pymiopen.devices.array import DeviceArray
from pymiopen.native import conv_find, conv_solvers
from pymiopen.native.conv_bias import Bias
from pymiopen.native.conv_pass import ConvPass, HeldHandle, Runner, Solution, native_convolution
from pymiopen.native.handle import Handle
from pymiopen.native.tensors import TensorDescriptor, array_pointer, described_pointer, pointer_of
from pymiopen.ops.base import PASS_NAMES, Pass
from pymiopen.ops.conv.problem import ConvProblem
from pymiopen.ops.images import packed_layouts
from pymiopen.support.checks import checked_int, per_axis
from pymiopen.support.resource import Resource
from pymiopen.support.types import DTYPES, Shape

Sizes = int | Sequence[int]  # one for all spatial axes, or one for each
Solver = Solution | int | str | None
_Descs = Mapping[str, TensorDescriptor]  # of x, w and y in that order, under the names of the caller's arguments
_MOST_REMEMBERED = 256  # sets of descriptors
_STEPS = {name: step for step, name in PASS_NAMES.items()}


class _Prepared(NamedTuple):
    workspace_size: int
    run: Runner


def _is_channels_last(descs: _Descs) -> bool:
    """MIOpen has no solver for mixed layouts, and would reuse a packed tensor's kernel for one with gaps."""
    for channels_last in False, True:
        if all(channels_last in packed_layouts(desc.shape, desc.strides) for desc in descs.values()):
            return channels_last
    strides = ", ".join(f"{name}_desc has {desc.strides}" for name, desc in descs.items())
    raise ValueError(f"the tensors must be packed, and all channels first or all channels last; as strides, {strides}")


class ConvolutionDescriptor(Resource):
    """A 2-D or 3-D convolution on a handle. Its settings and the filter's shape mean what they do in PyTorch.

    Shapes are always [N, C, (D,) H, W]; a descriptor's strides say whether the channels come last in memory. With int8,
    y is int32 and there is no backward pass. `dimensions` is 2, unless a setting has three values.

    A pass takes a `solver`: a Solution, an id or a name, or 0 for the first that immediate mode offers. With none, its
    first call for those shapes runs Find. It also takes a `workspace`. With none, it uses one that this object keeps.
    """

    def __init__(
        self,
        handle: Handle,
        *,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        transposed: bool = False,
        output_padding: Sizes = 0,
        dimensions: int | None = None,
    ) -> None:
        pointer_of("handle", handle, Handle)
        if dimensions is None:
            given = [len(sizes) for sizes in (stride, padding, dilation, output_padding) if isinstance(sizes, Sequence)]
            dimensions = 3 if 3 in given else 2
        self._dimensions = dimensions = checked_int("dimensions", dimensions, 2, 3)
        self._settings: dict[str, Any] = {
            "padding": per_axis("padding", padding, dimensions, 0),
            "stride": per_axis("stride", stride, dimensions, 1),
            "dilation": per_axis("dilation", dilation, dimensions, 1),
            "groups": checked_int("groups", groups),
            "transposed": bool(transposed),
            "output_padding": per_axis("output_padding", output_padding, dimensions, 0),
        }
        extras = self._settings["output_padding"]
        if any(extras) and not transposed:
            raise ValueError("output_padding needs transposed=True")
        if any(extra >= step for extra, step in zip(extras, self._settings["stride"], strict=True)):
            raise ValueError(f"output_padding, {extras}, must be less than stride, {self._settings['stride']}")
        self.device = handle.device
        self._handle = HeldHandle(handle)
        self._prepared: dict[tuple[ConvProblem, int | str | None], _Prepared] = {}
        self._problems: dict[tuple[object, ...], ConvProblem] = {}
        self._workspace: DeviceArray | None = None
        self._native = native_convolution(**self._settings)
        super().__init__(self._native.pointer, parents=[self._native])

    def close(self) -> None:
        self._problems.clear()
        self._prepared.clear()
        self._workspace = None
        self._native.close()
        self._handle.close()
        super().close()

    def _problem(self, descs: _Descs, step: Pass) -> ConvProblem:
        """From the descriptors of x and w, and of y if it is given."""
        self.claim()  # raises if this is closed
        for name, desc in descs.items():
            pointer_of(f"{name}_desc", desc, TensorDescriptor)
            if len(desc.shape) != self._dimensions + 2:
                raise ValueError(f"a {self._dimensions}-D convolution cannot take {name}_desc of shape {desc.shape}")
        (x, x_desc), (w, w_desc), *_ = descs.items()
        dtype = x_desc.dtype.name
        if dtype not in (*DTYPES, "int8"):
            raise TypeError(f"{x}_desc must be {', '.join(DTYPES)} or int8, not {dtype}")
        groups, transposed = self._settings["groups"], self._settings["transposed"]
        if dtype == "int8" and (step is not Pass.FORWARD or transposed):
            raise TypeError("int8 has only a forward pass, and no transposed one")
        (batch, channels, *image), (outer, inner, *kernel) = x_desc.shape, w_desc.shape
        takes, gives = (outer, inner * groups) if transposed else (inner * groups, outer)
        if outer % groups:
            raise ValueError(f"groups, {groups}, must divide the first size of {w}_desc, {w_desc.shape}")
        if takes != channels:
            raise ValueError(
                f"with groups={groups}, {w}_desc of shape {w_desc.shape} takes {takes} channels, "
                f"but {x}_desc has {channels}"
            )
        problem = ConvProblem(
            dtype, batch, channels, gives, tuple(image), tuple(kernel), **self._settings,
            channels_last=_is_channels_last(descs), passes=step,
        )  # fmt: skip
        for (name, desc), role in zip(descs.items(), "xwy", strict=False):
            tensor = problem.tensors[role]
            if desc.dtype != tensor.dtype:
                raise TypeError(f"{name}_desc must be {tensor.dtype}, not {desc.dtype}")
            if desc.shape != tensor.shape:  # MIOpen does not check this
                raise ValueError(f"{name}_desc must have the shape {tensor.shape}, not {desc.shape}")
        return problem

    def _remembered_problem(self, descs: _Descs, step: Pass) -> ConvProblem:
        """Reading descriptors takes dozens of library calls, so a loop over the same ones does it once."""
        for name, desc in descs.items():
            pointer_of(f"{name}_desc", desc, TensorDescriptor)
        key = (step, *descs.values())
        if key not in self._problems:
            if len(self._problems) >= _MOST_REMEMBERED:
                self._problems.clear()
            self._problems[key] = self._problem(descs, step)
        return self._problems[key]

    def _pass(self, problem: ConvProblem) -> ConvPass:
        return ConvPass(self._handle, problem, problem.passes, self._native)

    def _named_pass(self, direction: str, descs: _Descs) -> ConvPass:
        if direction not in _STEPS:
            raise ValueError(f"direction must be one of {', '.join(_STEPS)}, not {direction!r}")
        return self._pass(self._problem(descs, _STEPS[direction]))

    def output_shape(self, x_desc: TensorDescriptor, w_desc: TensorDescriptor) -> Shape:
        return self._problem({"x": x_desc, "w": w_desc}, Pass.FORWARD).shapes["y"]

    def find(
        self,
        x_desc: TensorDescriptor,
        w_desc: TensorDescriptor,
        y_desc: TensorDescriptor,
        direction: str = "forward",
        *,
        tune: bool = False,
        save: bool = False,
    ) -> list[Solution]:
        """Run Find on scratch arrays. It gives each algorithm's best solver, fastest first, and passes use the first.

        `direction` is "forward", "backward_data" or "backward_weights". The user's databases are read, but stay as
        they are unless `save` keeps the result there, or `tune` also has MIOpen tune each kernel.
        """
        return self._find(self._named_pass(direction, {"x": x_desc, "w": w_desc, "y": y_desc}), tune, save)

    def _find(self, conv: ConvPass, tune: bool = False, save: bool = False) -> list[Solution]:
        if not tune and not save and (caveat := conv_find.database_caveat()):
            warnings.warn(caveat, RuntimeWarning, stacklevel=1)
        found = conv_find.find(conv, tune, save)
        self._prepared[conv.problem, None] = _Prepared(found[0].workspace_size, conv.runner(found[0], found=True))
        return found

    def solutions(
        self, x_desc: TensorDescriptor, w_desc: TensorDescriptor, y_desc: TensorDescriptor, direction: str = "forward"
    ) -> list[Solution]:
        """Every solver that applies, by id. Nothing is compiled or timed, but it takes a short child process."""
        return conv_solvers.applicable(self._named_pass(direction, {"x": x_desc, "w": w_desc, "y": y_desc}))

    def _prepare(self, problem: ConvProblem, solver: Solver) -> _Prepared:
        if isinstance(solver, Solution):
            solver = solver.id  # it may come from another convolution, so it is checked like any other
        elif solver is not None and not isinstance(solver, str):
            solver = checked_int("solver", solver, 0)
        if (problem, solver) not in self._prepared:
            conv = self._pass(problem)
            if solver is None:
                self._find(conv)
            else:
                solution = conv_solvers.named(conv, solver)
                self._prepared[problem, solver] = _Prepared(solution.workspace_size, conv.runner(solution, found=False))
        return self._prepared[problem, solver]

    def _workspace_pointer(self, given: DeviceArray | None, size: int) -> int:
        if given is None:
            if self._workspace is None or self._workspace.nbytes < size:
                self._workspace = None  # free the old one first
                self._workspace = DeviceArray(size, "uint8", self.device)
            return self._workspace.pointer
        pointer_of("workspace", given, DeviceArray)
        if given.nbytes < size:
            raise ValueError(f"workspace must have at least {size} bytes, not {given.nbytes}")
        return array_pointer("workspace", given, given.size, given.dtype, self.device)

    def _run(
        self, step: Pass, descs: _Descs, arrays: Sequence[DeviceArray], solver: Solver, workspace: DeviceArray | None
    ) -> None:
        problem = self._remembered_problem(descs, step)
        x, w, y = (
            array_pointer(name, array, problem.tensors[role].size, problem.tensors[role].dtype, self.device)
            for role, name, array in zip("xwy", descs, arrays, strict=True)
        )
        prepared = self._prepare(problem, solver)
        prepared.run(x, w, y, self._workspace_pointer(workspace, prepared.workspace_size))

    def forward(
        self,
        x_desc: TensorDescriptor,
        x: DeviceArray,
        w_desc: TensorDescriptor,
        w: DeviceArray,
        y_desc: TensorDescriptor,
        y: DeviceArray,
        *,
        solver: Solver = None,
        workspace: DeviceArray | None = None,
    ) -> None:
        """Overwrite `y`."""
        self._run(Pass.FORWARD, {"x": x_desc, "w": w_desc, "y": y_desc}, (x, w, y), solver, workspace)

    def backward_data(
        self,
        dy_desc: TensorDescriptor,
        dy: DeviceArray,
        w_desc: TensorDescriptor,
        w: DeviceArray,
        dx_desc: TensorDescriptor,
        dx: DeviceArray,
        *,
        solver: Solver = None,
        workspace: DeviceArray | None = None,
    ) -> None:
        """Overwrite `dx`."""
        self._run(Pass.BACKWARD_DATA, {"dx": dx_desc, "w": w_desc, "dy": dy_desc}, (dx, w, dy), solver, workspace)

    def backward_weights(
        self,
        dy_desc: TensorDescriptor,
        dy: DeviceArray,
        x_desc: TensorDescriptor,
        x: DeviceArray,
        dw_desc: TensorDescriptor,
        dw: DeviceArray,
        *,
        solver: Solver = None,
        workspace: DeviceArray | None = None,
    ) -> None:
        """Overwrite `dw`."""
        self._run(Pass.BACKWARD_WEIGHTS, {"x": x_desc, "dw": dw_desc, "dy": dy_desc}, (x, dw, dy), solver, workspace)

    def _bias(self, name: str, desc: TensorDescriptor) -> Bias:
        self.claim()  # raises if this is closed
        if len(desc.shape) != self._dimensions + 2:
            raise ValueError(f"a {self._dimensions}-D convolution cannot take {name}_desc of shape {desc.shape}")
        return Bias(desc.shape, desc.dtype.name, _is_channels_last({name: desc}))

    def forward_bias(self, b: DeviceArray, y_desc: TensorDescriptor, y: DeviceArray) -> None:
        """Add `b`, which has a value for each channel, to `y`."""
        y_pointer = described_pointer("y", y_desc, y, self.device)
        bias = self._bias("y", y_desc)
        bias.add(self._handle, array_pointer("b", b, y_desc.shape[1], y_desc.dtype, self.device), y_pointer)

    def backward_bias(self, dy_desc: TensorDescriptor, dy: DeviceArray, db: DeviceArray) -> None:
        """Overwrite `db` with each channel's sum of `dy`."""
        dy_pointer = described_pointer("dy", dy_desc, dy, self.device)
        bias = self._bias("dy", dy_desc)
        bias.gradient(self._handle, dy_pointer, array_pointer("db", db, dy_desc.shape[1], dy_desc.dtype, self.device))
