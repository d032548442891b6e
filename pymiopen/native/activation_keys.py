"""Shapes that one MIOpen handle confuses with each other.

A handle keeps each activation kernel under a key that joins the numbers of its grid with nothing between them. A grid
of 32 by 16 thus has the key of one of 3 by 216, and whichever comes second runs on the grid of the first.
"""

import weakref
from typing import NamedTuple

from pymiopen.native.handle import Handle
from pymiopen.ops.rnn.problem import Problem


class _Key(NamedTuple):
    dtype: str
    function: str
    is_packed: bool
    digits: str


class _Use(NamedTuple):
    rows: int
    hidden_size: int


_uses_by_handle: weakref.WeakKeyDictionary[Handle, dict[_Key, _Use]] = weakref.WeakKeyDictionary()


def _widths(problem: Problem) -> dict[str, int]:
    """How many values of a row each activation function takes in one launch."""
    mode, size = problem.network.mode, problem.network.hidden_size
    if mode == "gru":
        return {"sigmoid": 2 * size, "tanh": size}
    if mode == "lstm":  # the other algorithms have a fused kernel
        return {"sigmoid": 3 * size, "tanh": size} if problem.algorithm == 1 else {}
    return {mode: size}


def _uses(problem: Problem) -> dict[_Key, _Use]:
    net = problem.network
    uses = {}
    for function, width in _widths(problem).items():
        for rows in set(problem.batch.batch_sizes.tolist()):
            is_packed = rows == 1 or net.gates * net.directions == 1
            length = width * rows if is_packed else width
            vector = next(count for count in (4, 2, 1) if length % count == 0)
            key = _Key(net.dtype, function, is_packed, f"{vector}{length // vector}{rows}")
            uses[key] = _Use(rows, net.hidden_size)
    return uses


def _collision(earlier_uses: dict[_Key, _Use], uses: dict[_Key, _Use]) -> str | None:
    for key, use in uses.items():
        earlier = earlier_uses.get(key, use)
        if earlier.rows != use.rows:
            return (
                f"MIOpen gives wrong results for hidden size {use.hidden_size} with batch {use.rows} on a handle that "
                f"has run hidden size {earlier.hidden_size} with batch {earlier.rows}, because it takes one's "
                "activation kernel for the other's"
            )
    return None


def key_collision(handle: Handle, problem: Problem) -> str | None:
    """The warning, if an earlier problem on this handle would spoil this one's results."""
    return _collision(_uses_by_handle.get(handle, {}), _uses(problem))


def take_keys(handle: Handle, problem: Problem) -> str | None:
    """Note that the problem runs on this handle. Returns what `key_collision` would have."""
    earlier_uses, uses = _uses_by_handle.setdefault(handle, {}), _uses(problem)
    collision = _collision(earlier_uses, uses)
    for key, use in uses.items():
        earlier_uses.setdefault(key, use)
    return collision
