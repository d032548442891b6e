"""The ways to make a convolution smaller or plainer, and the order in which `shrink` tries them.

The type, the mode and a named solver never change: another one would run other code, with other faults.
"""

from dataclasses import replace
from functools import partial

from pymiopen.ops.conv.problem import ConvProblem
from pymiopen.ops.search import Search


def _with_groups(problem: ConvProblem, groups: int) -> ConvProblem:
    """Each group keeps its channels."""
    return replace(
        problem,
        groups=groups,
        in_channels=problem.in_channels // problem.groups * groups,
        out_channels=problem.out_channels // problem.groups * groups,
    )


def _with_group_size(problem: ConvProblem, field: str, channels: int) -> ConvProblem:
    if field == "in_channels":
        return replace(problem, in_channels=channels * problem.groups)
    return replace(problem, out_channels=channels * problem.groups)


def _flattened(problem: ConvProblem) -> ConvProblem:
    """Without its depth."""
    return replace(
        problem,
        image=problem.image[-2:],
        kernel=problem.kernel[-2:],
        padding=problem.padding[-2:],
        stride=problem.stride[-2:],
        dilation=problem.dilation[-2:],
        output_padding=problem.output_padding[-2:],
    )


def _sweep(search: Search[ConvProblem]) -> None:
    for step in search.best.needed_passes:
        if search.change(passes=step):
            break
    search.change(bias=False)
    search.change(tune=False)
    search.change(channels_last=False)
    search.take(_flattened, search.best)
    search.lower_field("batch")
    search.lower(search.best.groups, partial(_with_groups, search.best))
    for field in "in_channels", "out_channels":
        channels = getattr(search.best, field) // search.best.groups
        search.lower(channels, partial(_with_group_size, search.best, field))
    for field in "image", "kernel", "dilation", "stride":
        search.lower_field(field)
    for field in "padding", "output_padding":
        search.lower_field(field, least=0)


def shrink(search: Search[ConvProblem]) -> None:
    search.repeat(_sweep)
