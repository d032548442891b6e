"""The right answer, a piece at a time, so that verification never needs a whole tensor in float64."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from pymiopen.support.types import Array, Arrays


class Axis(NamedTuple):
    """What the rows, or the columns, of a piece are, in the words of a message."""

    word: str  # such as "row" or "unit"
    numbers: Array  # which ones the piece holds
    size: int  # how many there are in all pieces with the same label
    groups: tuple[str, ...] = ()  # the names of equal parts of the axis, such as gates


class Place(NamedTuple):
    """Where some values lie in a tensor: at `view(tensor)[index]`."""

    view: Callable[[Array], Array]  # it copies nothing
    index: Any

    def read(self, tensor: Array) -> Array:
        values: Array = self.view(tensor)[self.index]
        return values


class Piece(NamedTuple):
    """A matrix of right values that are alike, so that the error of each can be measured against the size of all."""

    tensor: str
    label: str  # the tensor's name, and the part if it has several: "dw (weight_hh_l0)"
    values: Array
    place: Place
    rows: Axis
    columns: Axis | list[Axis]  # several axes stand for all their combinations, in C order
    varies_smoothly: bool = False  # whether the rows around a row tell how large it should be
    additions: int = 0  # how often a library may round a value while it sums it up in the data's own type
    is_padding: bool = False  # then it must be exactly zero
    # The error that rounding typically gives a value whatever its size: one for all, or an array with one for each.
    # None allows for a GPU that flushes subnormal numbers to zero.
    least_error: Array | float | None = None
    has_separate_rows: bool = False  # whether each row has a size of its own, as a channel has
    scale: Array | None = None  # where no neighbour tells how large a value should be: the size of each one's terms
    doubt: str = ""  # why a match with these values would not prove the output right


class Terms(NamedTuple):
    """A sample of values that are long sums, with their terms. One term left out may be too small to show otherwise."""

    tensor: str
    label: str
    sums: Array  # [values]
    place: Place
    terms: Array  # [terms, values]
    axis: Axis  # what a term is


def write_pieces(pieces: Iterable[Piece | Terms], tensors: Arrays) -> None:
    for piece in pieces:
        if isinstance(piece, Piece):
            view, index = piece.place.view(tensors[piece.tensor]), piece.place.index
            view[index] = piece.values.reshape(view[index].shape)
