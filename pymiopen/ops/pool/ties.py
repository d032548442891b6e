"""Reading off a back end's dx how its max pooling broke ties.

Any one of a window's equal maxima may get its gradient. So dx is right if *some* choice of winners gives it. Most
libraries take the first maximum or the last, which is quick to try. Any other choice has to be searched for.
A *plane* is one channel of one image. Its inputs and its windows are numbered in C order.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

from pymiopen.ops.pool.problem import PoolProblem
from pymiopen.support.types import FLOAT_FORMATS, Array

UNDECIDED = "x has so many equal maxima in overlapping windows that the search for how dx broke the ties gave up"
_MOST_OPEN_WINDOWS = 12  # of one input, for trying each subset of them
_MOST_CANDIDATES = 1 << 21  # in one plane
_MOST_WRONG_GUESSES = 500  # in one plane
_MOST_UNSOLVED_PLANES = 4  # of one box. The verdict is then no longer ok, and a search takes long


class _GaveUpError(Exception):
    pass


def gathered(winners: Array, dy: Array, inputs: int) -> Array:
    """dx as [planes, inputs], from winners and gradients of shape [planes, windows]."""
    planes = len(winners)
    places = winners + inputs * np.arange(planes)[:, np.newaxis]
    return np.bincount(places.ravel(), dy.ravel(), planes * inputs).reshape(planes, inputs)


def _slack(dtype: str, terms: Array | int, magnitude: Array) -> Array:
    """How far rounding can move a sum of that many terms, whose absolute values add up to `magnitude`."""
    form = FLOAT_FORMATS[dtype]
    slack: Array = form.rounding * terms * magnitude + form.smallest_normal
    return slack


@cache
def _subsets(count: int) -> Array:
    """All subsets of that many things, as rows of zeros and ones."""
    subsets: Array = (np.arange(2**count)[:, np.newaxis] >> np.arange(count)) & 1
    return subsets


class _Search:
    """For one plane. Each window's candidates are narrowed down by what dx allows, with a guess where that stalls."""

    def __init__(self, dtype: str, candidates: list[set[int]], dy: Array, dx: Array) -> None:
        self._dtype = dtype
        self._candidates = candidates
        self._dy = dy
        self._dx = dx
        self._windows_of: dict[int, list[int]] = defaultdict(list)
        for window, places in enumerate(candidates):
            for place in places:
                self._windows_of[place].append(window)
        self._removed: list[tuple[int, int]] = []  # each candidate that was ruled out, so that a guess can be undone

    def _rule_out(self, window: int, places: set[int], unchecked: set[int]) -> None:
        self._candidates[window] -= places
        self._removed += [(window, place) for place in places]
        unchecked |= places
        if len(self._candidates[window]) == 1:  # for the others nothing changes: they may still win it, or not
            unchecked |= self._candidates[window]

    def _check(self, place: int, unchecked: set[int]) -> bool:
        """Whether some of the windows that this input may win add up to its dx. It keeps what all such sets share."""
        windows = [window for window in self._windows_of[place] if place in self._candidates[window]]
        won = self._dy[[window for window in windows if len(self._candidates[window]) == 1]]
        open_windows = [window for window in windows if len(self._candidates[window]) > 1]
        if len(open_windows) > _MOST_OPEN_WINDOWS:
            return True  # it is checked again when it has fewer
        subsets, gradients = _subsets(len(open_windows)), self._dy[open_windows]
        errors = won.sum() + subsets @ gradients - self._dx[place]
        slack = _slack(self._dtype, len(won) + subsets.sum(axis=1), abs(won).sum() + subsets @ abs(gradients))
        fitting = subsets[abs(errors) <= slack]
        if not len(fitting):
            return False
        for window, count in zip(open_windows, fitting.sum(axis=0), strict=True):
            if count == 0:
                self._rule_out(window, {place}, unchecked)
            elif count == len(fitting):
                self._rule_out(window, self._candidates[window] - {place}, unchecked)
        return True

    def _narrow(self, places: Iterable[int]) -> bool:
        """Check those inputs, and all that this affects. False if one of them cannot have its dx."""
        unchecked = set(places)
        while unchecked:
            if not self._check(unchecked.pop(), unchecked):
                return False
        return True

    def _try(self, window: int, ruled_out: set[int]) -> bool:
        unchecked: set[int] = set()
        self._rule_out(window, ruled_out, unchecked)
        return self._narrow(unchecked)

    def _undo(self, mark: int) -> None:
        while len(self._removed) > mark:
            window, place = self._removed.pop()
            self._candidates[window].add(place)

    def winners(self, suspects: list[int]) -> list[int] | None:
        """None if there are none that give dx. Raises _GaveUpError.

        `suspects` are the inputs whose dx some other winners miss. If dx is wrong, one of them usually shows it.
        """
        if not (self._narrow(suspects) and self._narrow(self._windows_of)):
            return None
        guesses: list[tuple[int, int, int]] = []  # a window, its winner, and how many were ruled out before
        wrong_guesses = window = 0
        while window < len(self._candidates):
            if len(self._candidates[window]) == 1:
                window += 1
                continue
            place = min(self._candidates[window])
            guesses.append((window, place, len(self._removed)))
            is_possible = self._try(window, self._candidates[window] - {place})
            while not is_possible:
                if not guesses:
                    return None
                wrong_guesses += 1
                if wrong_guesses > _MOST_WRONG_GUESSES:
                    raise _GaveUpError
                window, place, mark = guesses.pop()
                self._undo(mark)
                is_possible = self._try(window, {place})
        return [min(places) for places in self._candidates]


class Evidence:
    """Some planes of x, of dy and of a back end's dx, each as [planes, values]."""

    def __init__(self, problem: PoolProblem, x: Array, dy: Array, dx: Array) -> None:
        self._problem = problem
        self._x = x
        self._dy = dy
        self._dx = dx

    def _misfits(self, winners: Array) -> Array:
        """A mask of the values of dx that those winners do not explain."""
        inputs = self._dx.shape[1]
        errors = abs(gathered(winners, self._dy, inputs) - self._dx)
        terms = gathered(winners, np.ones_like(self._dy), inputs)
        slack = _slack(self._problem.dtype, terms, gathered(winners, abs(self._dy), inputs))
        misfits: Array = ~(errors <= slack)
        return misfits

    def _keeps_the_total(self, plane: int) -> bool:
        """Whoever wins, dx adds up to the same as dy."""
        dy, dx = self._dy[plane], self._dx[plane]
        slack = _slack(self._problem.dtype, self._problem.overlap, abs(dy)).sum()
        return bool(abs(dx.sum() - dy.sum()) <= slack)

    def _candidates(self, plane: int, winners: Array) -> list[set[int]]:
        """For each window, the inputs in it that equal its winner."""
        problem, x = self._problem, self._x[plane]
        places = np.arange(x.size).reshape(problem.image)
        windows = np.arange(winners.size).reshape(problem.output)
        maxima = x[winners].reshape(problem.output)
        whole_image, whole_output = (tuple(slice(0, size) for size in each.shape) for each in (places, windows))
        candidates: list[set[int]] = [set() for _ in winners]
        count = 0
        for _, read, written in problem.geometry.pairs(whole_image, whole_output):
            is_tied = x.reshape(problem.image)[read] == maxima[written]
            count += int(np.count_nonzero(is_tied))
            if count > _MOST_CANDIDATES:
                raise _GaveUpError
            for window, place in zip(windows[written][is_tied].tolist(), places[read][is_tied].tolist(), strict=True):
                candidates[window].add(place)
        return candidates

    def _winners_of(self, plane: int, winners: Array, misfits: Array) -> list[int] | None:
        if not self._keeps_the_total(plane):
            return None
        search = _Search(self._problem.dtype, self._candidates(plane, winners), self._dy[plane], self._dx[plane])
        return search.winners(np.flatnonzero(misfits).tolist())

    def revise(self, winners: Array, last_maxima: Callable[[], Array]) -> list[int]:
        """Change the first maxima into winners that give dx, or else into the nearest miss.

        Returns the planes for which it could not tell whether there are any.
        """
        misfits = self._misfits(winners)
        if not misfits.any():
            return []
        last = last_maxima()
        has_ties = (last != winners).any(axis=1)
        last_misfits = self._misfits(last)
        is_nearer = last_misfits.sum(axis=1) < misfits.sum(axis=1)
        winners[is_nearer] = last[is_nearer]
        misfits[is_nearer] = last_misfits[is_nearer]
        return self._search(np.flatnonzero(has_ties & misfits.any(axis=1)).tolist(), winners, misfits)

    def _search(self, planes: list[int], winners: Array, misfits: Array) -> list[int]:
        undecided: list[int] = []
        wrong = 0
        for position, plane in enumerate(planes):
            if wrong == _MOST_UNSOLVED_PLANES:
                break
            if len(undecided) == _MOST_UNSOLVED_PLANES:
                return undecided + planes[position:]
            try:
                if found := self._winners_of(plane, winners[plane], misfits[plane]):
                    winners[plane] = found
                else:
                    wrong += 1
            except _GaveUpError:
                undecided.append(plane)
        return undecided
