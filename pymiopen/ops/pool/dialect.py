"""How MIOpen logs pooling. One backward call, as logged up to 2.2, up to ROCm 5.2, and since:

pool -n 2 -c 4 -H 8 -W 8 -y 2 -x 2 -p 0 -q 0 -u 2 -v 1 -m max -t 1
pool -M 0 -n 2 -c 4 -H 8 -W 8 -y 2 -x 2 -p 0 -q 0 -v 2 -u 1 -m max -F 2 -t 1
pool -M 0 --input 2x4x8x8,256x64x8x1 -y 2 -x 2 -p 0 -q 0 -v 2 -u 1 -m max -F 0 -t 1
"""

from pymiopen.ops.syntax import Correction, LogDialect, LoggedLine

_PASS_OF_FUNCTION = {"miopenPoolingForward": "1", "miopenPoolingBackward": "2"}
_SWAPPED_STRIDES = "pooling's -u is read as the vertical stride, since the line is just as MIOpen logs it up to 2.2"


class PoolDialect(LogDialect):
    functions = ("Pooling_logging_cmd", *_PASS_OF_FUNCTION)
    forms = (
        "-M --input -y -x -p -q -v -u -m -F -t",
        "-M --input -Z -y -x -o -p -q -s -v -u -m -F -t",
        "-M -n -c -H -W -y -x -p -q -v -u -m -F -t",
        "-d [-M] -n -c -D -H -W -Z -y -x -o -p -q -s -v -u -m -F -t",
        "-n -c -H -W -y -x -p -q -u -v -m -t",
    )
    ending = " -t 1"
    word_values = ("max", "avg", "avg_in")

    def check_whole(self, name: str, line: LoggedLine) -> None:
        is_3d = line.values["W"].partition(",")[0].count("x") == 4
        if is_3d and "Z" not in line.values:
            raise ValueError("the line is torn: it has no -Z")

    def correction(self, line: LoggedLine) -> Correction:
        if "F" in line.values:
            # People leave the strides out, and mean both passes by -F 0.
            has_strides = line.values["W"].partition(",")[2][:1].isdigit()
            is_backward = line.values["F"] == "0" and (line.function or has_strides)
            return Correction({"F": "2"} if is_backward else {})
        values = {"v": line.values["u"], "u": line.values["v"]}
        if line.function in _PASS_OF_FUNCTION:
            return Correction(values | {"F": _PASS_OF_FUNCTION[line.function]})
        return Correction(values, _SWAPPED_STRIDES if values["u"] != values["v"] else "")
