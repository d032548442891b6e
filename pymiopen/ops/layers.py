"""Telling which layer of a model a command belongs to, and at which sizes it runs that layer.

This works on the text of canonical commands, since parsing 100,000 of them would make a report slow.
"""

from collections.abc import Iterable
from typing import NamedTuple

from pymiopen.support.types import Shape


class Layer(NamedTuple):
    family: str  # a readable label, equal for all passes and sizes of one layer
    sizes: dict[str, Shape]  # what may differ within the family, such as {"batch": (32,), "image": (56, 56)}


class LayerFlags:
    """The flags of a canonical command. An operation takes out those that it knows, and the rest go into the label.

    So a flag that nobody thought of, or that a later release adds, splits a family and never merges two.
    Taking a flag that is missing raises KeyError, and a size that is no number raises ValueError.
    """

    def __init__(self, command: str) -> None:
        command, mark, settings = command.partition(" --set ")
        self._settings = mark + settings
        self._name, *words = command.split(" ")
        self._values = dict(zip(words[::2], words[1::2], strict=True))

    def __contains__(self, flag: str) -> bool:
        return flag in self._values

    def take(self, flag: str, default: str | None = None) -> str:
        return self._values.pop(flag) if default is None else self._values.pop(flag, default)

    def drop(self, *flags: str) -> None:
        for flag in flags:
            self._values.pop(flag, None)

    def sizes(self, *flags: str) -> Shape:
        return tuple([int(self._values.pop(flag)) for flag in flags])

    def switch(self, flag: str, word: str) -> str:
        """The word if the flag is 1, and nothing if it is 0 or missing."""
        return word if self.take(flag, "0") == "1" else ""

    def named(self, flag: str, word: str, usual: str) -> str:
        """Such as "groups 32", or nothing if the flag is missing or has its usual value."""
        value = self.take(flag, usual)
        return "" if value == usual else f"{word} {value}"

    def layer(self, words: Iterable[str], **sizes: Shape) -> Layer:
        """The label is the subcommand, the words that are not empty, the flags that are left, and any settings."""
        left = [f"{flag} {value}" for flag, value in self._values.items()]
        return Layer(" ".join([self._name, *filter(None, words), *left]) + self._settings, sizes)


def size_text(sizes: Shape) -> str:
    return "x".join(map(str, sizes))


def per_axis(word: str, values: Shape, usual: int) -> str:
    """Such as "stride 2" or "stride 2x1", or nothing if every axis has the usual value."""
    if len(set(values)) > 1:
        return f"{word} {size_text(values)}"
    return "" if values[0] == usual else f"{word} {values[0]}"
