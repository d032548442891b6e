"""MIOpen's calls for one pass of one convolution. Nothing here checks its arguments."""

import ctypes
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from functools import lru_cache
from typing import NamedTuple

from pymiopen import _capi
from pymiopen.libraries.miopen import load_library
from pymiopen.libraries.miopen_internals import solver_names
from pymiopen.native.handle import Handle
from pymiopen.native.tensors import TensorDescriptor, descriptor_of
from pymiopen.ops.base import Pass
from pymiopen.ops.conv.problem import ConvProblem
from pymiopen.support.resource import Resource
from pymiopen.support.types import Shape

ALGORITHMS = {
    _capi.miopenConvolutionAlgoGEMM: "GEMM",
    _capi.miopenConvolutionAlgoDirect: "Direct",
    _capi.miopenConvolutionAlgoFFT: "FFT",
    _capi.miopenConvolutionAlgoWinograd: "Winograd",
    _capi.miopenConvolutionAlgoImplicitGEMM: "ImplicitGEMM",
}
_NAIVE_IDS = (85, 86, 87)  # a solver's id is the same in every release
_MOST_SOLVERS = 1000
Runner = Callable[[int, int, int, int], None]  # queues a pass, given the addresses of x, w, y and the workspace


class Solution(NamedTuple):
    """A solver that applies to one pass of a convolution."""

    id: int
    name: str  # the id in digits, if this MIOpen does not tell its names
    algorithm: str  # GEMM, Direct, FFT, Winograd or ImplicitGEMM
    workspace_size: int

    @property
    def is_naive(self) -> bool:
        """Whether it is MIOpen's reference kernel, which applies to nearly everything and is slow."""
        return self.id in _NAIVE_IDS


class _Direction(NamedTuple):
    prefix: str  # of its functions' names
    code: int
    tensors: str  # in the order that its functions take them, with the output last


_DIRECTIONS = {
    Pass.FORWARD: _Direction("miopenConvolutionForward", _capi.miopenProblemDirectionForward, "wxy"),
    Pass.BACKWARD_DATA: _Direction("miopenConvolutionBackwardData", _capi.miopenProblemDirectionBackward, "ywx"),
    Pass.BACKWARD_WEIGHTS: _Direction(
        "miopenConvolutionBackwardWeights", _capi.miopenProblemDirectionBackwardWeights, "yxw"
    ),
}
_ARGUMENT_IDS = {
    "x": _capi.miopenTensorConvolutionX,
    "w": _capi.miopenTensorConvolutionW,
    "y": _capi.miopenTensorConvolutionY,
}
_MIRRORED = {Pass.FORWARD: Pass.BACKWARD_DATA, Pass.BACKWARD_DATA: Pass.FORWARD}

# For each handle, and each pass and algorithm: the ids of the solvers that MIOpen has prepared.
_prepared: weakref.WeakKeyDictionary[Handle, dict[object, set[int]]] = weakref.WeakKeyDictionary()


def native_convolution(
    padding: Shape, stride: Shape, dilation: Shape, groups: int, transposed: bool, output_padding: Shape
) -> Resource:
    """A new miopenConvolutionDescriptor_t."""
    library = load_library()
    native = library.create("ConvolutionDescriptor")
    mode = _capi.miopenTranspose if transposed else _capi.miopenConvolution
    rank = len(padding)
    library.miopenInitConvolutionNdDescriptor(native.pointer, rank, padding, stride, dilation, mode)
    library.miopenSetConvolutionGroupCount(native.pointer, groups)
    if transposed:
        library.miopenSetTransposeConvNdOutputPadding(native.pointer, rank, output_padding)
    return native


def algorithm_code(solver_id: int) -> int:
    code = ctypes.c_int()
    load_library().miopenGetSolverIdConvAlgorithm(solver_id, code)
    return code.value


class HeldHandle(Resource):
    """A handle that stays usable after the Handle is closed, and what MIOpen has prepared on it."""

    def __init__(self, handle: Handle) -> None:
        super().__init__(handle.pointer, parents=[handle])
        self.device = handle.device
        self.prepared = _prepared.setdefault(handle, {})


class ConvPass:
    """A gradient goes by its tensor's name here: "x" is also dx. `descriptor` is made from the problem by default."""

    def __init__(
        self, handle: HeldHandle, problem: ConvProblem, step: Pass, descriptor: Resource | None = None
    ) -> None:
        self.problem = problem
        self.step = step
        self.device = handle.device
        self.descriptor = descriptor or native_convolution(
            problem.padding, problem.stride, problem.dilation, problem.groups, problem.transposed,
            problem.output_padding,
        )  # fmt: skip
        self._library = load_library()
        self._handle = handle
        self._direction = _DIRECTIONS[step]
        self._tensors: dict[str, TensorDescriptor] = {name: descriptor_of(problem.tensors[name]) for name in "xwy"}

    @property
    def library_step(self) -> Pass:
        """MIOpen runs a transposed convolution as a plain one, with forward and backward data exchanged."""
        return _MIRRORED.get(self.step, self.step) if self.problem.transposed else self.step

    def _query(self, suffix: str, *more: object) -> None:
        first, second, output = (self._tensors[name].pointer for name in self._direction.tensors)
        function = getattr(self._library, self._direction.prefix + suffix)
        self.device.activate()
        function(self._handle.pointer, first, second, self.descriptor.pointer, output, *more)

    def _size(self, suffix: str, *more: object) -> int:
        size = ctypes.c_size_t()
        self._query(suffix, *more, size)
        return size.value

    def find_workspace_size(self) -> int:
        return self._size("GetWorkSpaceSize")

    def solution(self, solver_id: int) -> Solution:
        """The solver must be known to apply: MIOpen checks that only for those which may need a workspace."""
        name = solver_names().get(solver_id, str(solver_id))
        algorithm = ALGORITHMS.get(algorithm_code(solver_id), "other")
        return Solution(solver_id, name, algorithm, self._size("GetSolutionWorkspaceSize", solver_id))

    def offers(self, most: int = _MOST_SOLVERS) -> list[_capi.miopenConvSolution_t]:
        """What immediate mode offers, best first: the find database's solvers, or else a few with guessed times."""
        count, offers = ctypes.c_size_t(), (_capi.miopenConvSolution_t * most)()
        self._query("GetSolution", most, count, offers)
        return list(offers[: count.value])

    def offered(self, most: int = _MOST_SOLVERS) -> list[Solution]:
        return [self.solution(offer.solution_id) for offer in self.offers(most)]

    def _created(self, stack: ExitStack, kind: str, create: Callable[..., object], *more: object) -> ctypes.c_void_p:
        pointer = ctypes.c_void_p()
        create(pointer, *more)
        stack.callback(getattr(self._library, f"miopenDestroy{kind}"), pointer)
        return pointer

    def find(self, tune: bool) -> list[Solution]:
        """The best solver of each algorithm, fastest first.

        miopenFindSolutions makes the same search as miopenFindConvolution*Algorithm. Unlike those, it tells which
        solver won, and it allocates and frees its own scratch tensors and the whole workspace.
        """
        library = self._library
        self.device.activate()
        with ExitStack() as stack:
            problem = self._created(
                stack, "Problem", library.miopenCreateConvProblem, self.descriptor.pointer, self._direction.code
            )
            for name, tensor in self._tensors.items():
                library.miopenSetProblemTensorDescriptor(problem, _ARGUMENT_IDS[name], tensor.pointer)
            options = self._created(stack, "FindOptions", library.miopenCreateFindOptions)
            library.miopenSetFindOptionTuning(options, int(tune))
            count, results = ctypes.c_size_t(), (ctypes.c_void_p * len(ALGORITHMS))()
            library.miopenFindSolutions(self._handle.pointer, problem, options, results, count, len(results))
            for result in results[: count.value]:
                stack.callback(library.miopenDestroySolution, result)
            ids = [library.size("miopenGetSolutionSolverId", result) for result in results[: count.value]]
        found = [self.solution(solver_id) for solver_id in ids]
        for solution in found:
            self._prepared_like(solution).add(solution.id)
        return found

    def _prepared_like(self, solution: Solution) -> set[int]:
        """The solvers of that algorithm which the handle has for this pass, or for one that may be the same."""
        problem = self.problem
        x, w, y = problem.shapes.values()
        key = (frozenset((x, y)), w, problem.dtype, self.library_step, solution.algorithm)
        return self._handle.prepared.setdefault(key, set())

    def runner(self, solution: Solution, found: bool) -> Runner:
        """`found` says that the solution came from `find`.

        Such a solver is run by its algorithm, as programs do, so that the command log is like theirs. But
        that runs whichever solver of the algorithm the handle prepared last. So if it has several, the id is used.
        Any other solver is compiled in its first call. CompileSolution would not reuse the kernels that Find built.
        """
        alike = self._prepared_like(solution)
        alike.add(solution.id)
        algorithm, size = algorithm_code(solution.id), solution.workspace_size
        prepare = self._library.prepare

        @lru_cache(maxsize=1)
        def prepared(x: int, w: int, y: int, workspace: int, by_algorithm: bool) -> Callable[[], object]:
            addresses = {"x": x, "w": w, "y": y}
            first, second, output = ((self._tensors[name].pointer, addresses[name]) for name in self._direction.tensors)
            handle, descriptor, prefix = self._handle.pointer, self.descriptor.pointer, self._direction.prefix
            scratch = (workspace if size else None, size)  # MIOpen wants both or neither
            if by_algorithm:
                inputs = (*second, *first) if self.step is Pass.FORWARD else (*first, *second)
                alpha, beta = 1.0, 0.0
                return prepare(prefix, handle, alpha, *inputs, descriptor, algorithm, beta, *output, *scratch)
            return prepare(f"{prefix}Immediate", handle, *first, *second, descriptor, *output, *scratch, solution.id)

        def run(x: int, w: int, y: int, workspace: int) -> None:
            self.device.activate()
            prepared(x, w, y, workspace, found and len(alike) == 1)()

        return run
