"""How MIOpen logs convolutions. For example:

conv -n 2 -c 3 -H 8 -W 8 -k 4 -y 3 -x 3 -p 1 -q 1 -u 1 -v 1 -l 1 -j 1 -m conv -g 1 -F 1 -t 1
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING

from pymiopen.ops.syntax import LAYOUTS, Correction, LogDialect, LoggedLine, has_misplaced_channel, logged_number

if TYPE_CHECKING:
    from pymiopen.ops.conv.problem import ConvProblem

# Before MIOpen 2.0 a line has no -F.
_PASS_OF_FUNCTION = {
    "miopenConvolutionForward": "1",
    "miopenConvolutionBackwardData": "2",
    "miopenConvolutionBackwardWeights": "4",
}
_LAYOUT_FLAGS = "[--in_layout] [--fil_layout] [--out_layout]"
_LOST_CHANNELS = (
    "before ROCm 6.0, MIOpen logs a transposed convolution's -c again as -k; "
    "if the log is that old, the output's channels may be wrong"
)


def _meaningless_layouts(line: LoggedLine) -> list[str]:
    """The letters of the layouts that say nothing, since their tensor has one channel."""
    inputs, outputs, groups = (logged_number(line.values.get(letter, "1")) for letter in "ckg")
    of_filter = outputs  # a transposed convolution logs those of one group
    if line.values.get("m") != "trans":
        of_filter = 1 if inputs == groups else None
    channels = {"I": inputs, "f": of_filter, "O": outputs}
    return [letter for letter in channels if has_misplaced_channel(line.values.get(letter), channels[letter])]


class ConvDialect(LogDialect):
    functions = ("LogCmdConvolution", *_PASS_OF_FUNCTION)
    search_functions = ("LogCmdFindConvolution",)
    forms = (
        f"-n -c -H -W -k -y -x -p -q -u -v -l -j {_LAYOUT_FLAGS} -m -g [-F] -t [-Z] [-M] [-S]",
        "-n -c --in_d -H -W -k --fil_d -y -x --pad_d -p -q --conv_stride_d -u -v --dilation_d -l -j "
        f"--spatial_dim {_LAYOUT_FLAGS} -m -g -F -t [-Z] [-M] [-S]",
        "-n -c -H -W -k -y -x -p -q -u -v -l -j -t",
    )
    ending = " -t 1"
    size_flags = ("-n", "--in_d", "-H", "-W")
    word_values = ("conv", "trans", *LAYOUTS, "default", "same", "valid")

    def check_whole(self, name: str, line: LoggedLine) -> None:
        if "F" not in line.values and line.function.startswith("LogCmd"):
            raise ValueError("the line is torn: it has no -F")

    def correction(self, line: LoggedLine) -> Correction:
        values: dict[str, str | None] = dict.fromkeys(_meaningless_layouts(line))
        if "F" not in line.values and line.function in _PASS_OF_FUNCTION:
            values["F"] = _PASS_OF_FUNCTION[line.function]
        if line.function in self.search_functions:
            values["S"] = None  # a search of the Find 2.0 interface logs solver 0
        if line.values.get("m") in ("group", "dw"):  # MIOpen 1.7 had these modes for what -g says
            values["m"] = "conv"
        if line.values.get("m") != "trans":
            return Correction(values)

        if line.function in _PASS_OF_FUNCTION:
            return Correction(values, _LOST_CHANNELS)
        # -k is logged for one group. With no prefix, the line stands as written if it can.
        filters, groups = logged_number(line.values["k"]), logged_number(line.values["g"])
        if filters and groups and (line.function or filters % groups):
            values["k"] = str(filters * groups)
        may_be_old = line.function and not line.mended and not self.shows_mended(line)
        return Correction(values, _LOST_CHANNELS if may_be_old else "")

    def shows_mended(self, line: LoggedLine) -> bool | None:
        has_own_k = line.values.get("m") == "trans" and line.values["k"] != line.values["c"]
        return True if has_own_k or "M" in line.values else None

    def resized(self, problem: ConvProblem, sizes: Mapping[str, str]) -> ConvProblem | None:
        batch, *image = map(int, sizes.values())
        # With a side of 1, a layout may mean nothing.
        if not 0 < batch < 2**31 or not all(1 < side < 2**31 for side in (*image, *problem.image)):
            return None
        return (
            dataclasses.replace(problem, batch=batch, image=tuple(image)) if len(image) == len(problem.image) else None
        )

    def as_searched(self, problem: ConvProblem) -> ConvProblem:
        return dataclasses.replace(problem, solver=None)
