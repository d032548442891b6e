"""Shapes that one MIOpen handle confuses with each other.

A handle keeps each activation kernel under a key that joins the numbers of its grid with nothing between them. A grid
of 32 by 16 thus has the key of one of 3 by 216, and whichever comes second runs on the grid of the first.
"""

import weakref
from typing import NamedTuple

from pymiopen.native.handle import Handle
from pymiopen.ops.base import TensorSpec
from pymiopen.ops.rnn.problem import Problem


class _Key(NamedTuple):
    dtype: str
    function: str
    is_packed: bool
    digits: str


class _Use(NamedTuple):
    rows: int
    words: str  # for a message


_uses_by_handle: weakref.WeakKeyDictionary[Handle, dict[_Key, _Use]] = weakref.WeakKeyDictionary()


def _widths(problem: Problem) -> dict[str, int]:
    """How many values of a row each activation function takes in one launch."""
    mode, size = problem.network.mode, problem.network.hidden_size
    if mode == "gru":
        return {"sigmoid": 2 * size, "tanh": size}
    if mode == "lstm":  # the other algorithms have a fused kernel
        return {"sigmoid": 3 * size, "tanh": size} if problem.algorithm == 1 else {}
    return {mode: size}


def _key(dtype: str, function: str, is_packed: bool, length: int, rows: int) -> _Key:
    """`length` is that of a row, or of the whole tensor if it is packed."""
    vector = next(count for count in (4, 2, 1) if length % count == 0)
    return _Key(dtype, function, is_packed, f"{vector}{length // vector}{rows}")


def _uses(problem: Problem) -> dict[_Key, _Use]:
    net = problem.network
    uses = {}
    for function, width in _widths(problem).items():
        for rows in set(problem.batch.batch_sizes.tolist()):
            is_packed = rows == 1 or net.gates * net.directions == 1
            length = width * rows if is_packed else width
            key = _key(net.dtype, function, is_packed, length, rows)
            uses[key] = _Use(rows, f"hidden size {net.hidden_size} with batch {rows}")
    return uses


def _tensor_uses(function: str, tensor: TensorSpec) -> dict[_Key, _Use]:
    """Of one call on a packed [N, C, H, W] tensor."""
    rows = tensor.shape[2]
    key = _key(tensor.dtype.name, function, True, tensor.size, rows)
    return {key: _Use(rows, f"{function} on {'x'.join(map(str, tensor.shape))}")}


def _collision(earlier_uses: dict[_Key, _Use], uses: dict[_Key, _Use]) -> str | None:
    for key, use in uses.items():
        earlier = earlier_uses.get(key, use)
        if earlier.rows != use.rows:
            return (
                f"MIOpen gives wrong results for {use.words} on a handle that has run {earlier.words}, because it "
                "takes one's activation kernel for the other's"
            )
    return None


def _take(handle: Handle, uses: dict[_Key, _Use]) -> str | None:
    earlier_uses = _uses_by_handle.setdefault(handle, {})
    collision = _collision(earlier_uses, uses)
    for key, use in uses.items():
        earlier_uses.setdefault(key, use)
    return collision


def key_collision(handle: Handle, problem: Problem) -> str | None:
    """The warning, if an earlier problem on this handle would spoil this one's results."""
    return _collision(_uses_by_handle.get(handle, {}), _uses(problem))


def take_keys(handle: Handle, problem: Problem) -> str | None:
    """Note that the problem runs on this handle. Returns what `key_collision` would have."""
    return _take(handle, _uses(problem))


def tensor_collision(handle: Handle, function: str, tensor: TensorSpec) -> str | None:
    """Like `key_collision`, for an activation function on its own."""
    return _collision(_uses_by_handle.get(handle, {}), _tensor_uses(function, tensor))


def take_tensor_key(handle: Handle, function: str, tensor: TensorSpec) -> str | None:
    """Like `take_keys`, for an activation function on its own."""
    return _take(handle, _tensor_uses(function, tensor))
