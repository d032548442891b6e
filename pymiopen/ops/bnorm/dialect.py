"""How MIOpen logs batch norm. For example:

bnorm -n 2 -c 4 -H 8 -W 8 -m 1 --forw 1 -b 0 -s 1 -r 1 --layout NCHW

MIOpenDriver's -s is for saved statistics and its -r for running ones. The logger writes:

    The call                  to 3.3       3.4.0        3.5.1
    training, saved           -r           -r           -s
    training, running         -s           -s           -r
    training, both            -s -r        -s -r        -r -s
    inference, running        -s           -r           -s
    backward, saved           -r           -r           -s
"""

from typing import ClassVar

from pymiopen.ops.syntax import (
    LAYOUTS,
    Correction,
    LogDialect,
    LoggedLine,
    has_misplaced_channel,
    logged_number,
    without_stray_lengths,
)

# Before MIOpen 2.3 a line has no pass.
_TRAINING = "miopenBatchNormalizationForwardTraining"
_INFERENCE = "miopenBatchNormalizationForwardInference"
_BACKWARD = "miopenBatchNormalizationBackward"
_PASS_OF_FUNCTION = {_TRAINING: {"F": "1"}, _INFERENCE: {"F": "2"}, _BACKWARD: {"F": "0", "b": "1"}}
_UNKNOWN_RELEASE = (
    "batch norm's -s and -r are read as swapped, as MIOpen logs them up to 3.4; the log does not show its release"
)


def _statistics(line: LoggedLine) -> str:
    """Those of "s" and "r" that the line has, in its order."""
    return "".join(letter for letter in line.values if letter in ("s", "r"))


class BatchNormDialect(LogDialect):
    functions = ("LogCmdBNorm", *_PASS_OF_FUNCTION)
    forms = (
        "-n -c [-D] -H -W -m --forw -b [-s] [-r] [--layout]",
        "-n -c [-D] -H -W -m [-I] --forw -b [-r] [-s] --layout",
    )
    other_names: ClassVar = {"bnormfp16fp32": "bnormfp16", "bnormbfp16fp32": "bnormbfp16"}
    word_values = LAYOUTS

    def required_letters(self, name: str, line: LoggedLine) -> str | None:
        if line.function == _BACKWARD and not line.values:
            raise ValueError("before 2.3, MIOpen logs no sizes for batch norm's backward pass")
        return "ncHWm" if line.function in _PASS_OF_FUNCTION else None

    def correction(self, line: LoggedLine) -> Correction:
        stray = without_stray_lengths(line)
        values = dict(stray.values)
        if has_misplaced_channel(line.values.get("L"), logged_number(line.values["c"])):
            values["L"] = None
        if "F" not in line.values:
            values |= _PASS_OF_FUNCTION.get(line.function, {})
        statistics = _statistics(line)
        if len(statistics) != 1 or line.values[statistics] != "1":
            return Correction(values, stray.warning)

        # Inference has only running statistics, and the backward pass only saved ones.
        call = {**line.values, **values}
        if call["F"] == "2":
            return Correction(values | {"s": "0", "r": "1"}, stray.warning)
        if call["F"] == "0" and call.get("b") == "1":
            return Correction(values | {"s": "1", "r": "0"}, stray.warning)

        mended = line.mended if "L" in line.values else False
        if mended or not line.function:
            return Correction(values, stray.warning)
        swapped = {"s": line.values.get("r", "0"), "r": line.values.get("s", "0")}
        return Correction(values | swapped, _UNKNOWN_RELEASE if mended is None else stray.warning)

    def shows_mended(self, line: LoggedLine) -> bool | None:
        if "L" not in line.values:  # such a line is old, and says nothing of those that have a layout
            return None
        if "I" in line.values:  # only releases after 3.5.1 have it
            return True
        older_and_newer = {"0": ("r", "s"), "1": ("sr", "rs"), "2": ("r", None)}
        older, newer = older_and_newer.get(line.values.get("F", ""), (None, None))
        statistics = _statistics(line)
        return statistics == newer if statistics in (older, newer) else None
