"""How MIOpen logs softmax. For example:

softmax -n 2 -c 4 -H 2 -W 2 -F 1 -a 2 -m 1 -A 1.000000 -B 0.000000
"""

from pymiopen.ops.syntax import Correction, LogDialect, LoggedLine, without_stray_lengths


class SoftmaxDialect(LogDialect):
    functions = ("LogCmdSoftmax",)
    forms = ("-n -c -H -W -F -a -m -A -B",)

    def check_whole(self, name: str, line: LoggedLine) -> None:
        alpha_decimals, beta_decimals = (len(line.values[letter].partition(".")[2]) for letter in "AB")
        if line.function and alpha_decimals == 6 and beta_decimals != 6:
            raise ValueError("the line is cut short: -B does not have its six decimals")

    def correction(self, line: LoggedLine) -> Correction:
        return without_stray_lengths(line)
