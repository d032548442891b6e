"""How MIOpen logs activations. For example:

activ -n 2 -c 4 -H 8 -W 8 -m 3 --forw 1 -A 0 -B 0 -G 0
"""

from pymiopen.ops.syntax import Correction, LogDialect, LoggedLine, without_stray_lengths


class ActivationDialect(LogDialect):
    functions = ("LogCmdActivation",)
    forms = ("-n -c -H -W -m --forw -A -B -G",)

    def correction(self, line: LoggedLine) -> Correction:
        return without_stray_lengths(line)
