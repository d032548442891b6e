"""The ways to make a CTC problem smaller or plainer, and the order in which `shrink` tries them.

Whether softmax is applied never changes: the other way would run other code, with other faults.
"""

from dataclasses import replace
from functools import partial

from pymiopen.ops.ctc.problem import CtcProblem
from pymiopen.ops.search import Search

_MOST_LOWERED_ALONE = 8  # sequences; each one costs a few trials


def _with_sequences(problem: CtcProblem, from_the_end: bool, count: int) -> CtcProblem:
    kept = slice(-count, None) if from_the_end else slice(count)
    return replace(problem, input_lengths=problem.input_lengths[kept], label_lengths=problem.label_lengths[kept])


def _with_most_labels(problem: CtcProblem, most: int) -> CtcProblem:
    return replace(problem, label_lengths=tuple(min(count, most) for count in problem.label_lengths))


def _with_most_steps(problem: CtcProblem, most: int) -> CtcProblem:
    input_lengths = tuple(min(steps, most) for steps in problem.input_lengths)
    return replace(_with_most_labels(problem, most), input_lengths=input_lengths)


def _with_label_classes(problem: CtcProblem, count: int) -> CtcProblem:
    return replace(problem, classes=count + 1, blank=min(problem.blank, count))


def _sweep(search: Search[CtcProblem]) -> None:
    search.change(blank=0)
    for from_the_end in False, True:
        search.lower(search.best.batch, partial(_with_sequences, search.best, from_the_end))
    search.lower(max(search.best.label_lengths), partial(_with_most_labels, search.best))
    search.lower(max(search.best.input_lengths), partial(_with_most_steps, search.best))
    search.lower(search.best.classes - 1, partial(_with_label_classes, search.best))
    if search.best.batch <= _MOST_LOWERED_ALONE:
        search.lower_field("label_lengths")
        search.lower_field("input_lengths")


def shrink(search: Search[CtcProblem]) -> None:
    search.repeat(_sweep)
