"""How MIOpen logs the CTC loss. For example, with these extra spaces:

./bin/MIOpenDriver  ctc  -a 0 -b 0 -c 5 -m 1 -n 2 -l 3,2 -k 10,7
"""

from pymiopen.ops.syntax import LogDialect, LoggedLine, logged_number


class CtcDialect(LogDialect):
    functions = ("miopenCTCLoss",)
    forms = ("-a -b -c -m -n -l -k",)
    list_letters = ("l", "k")

    def check_whole(self, name: str, line: LoggedLine) -> None:
        # With no prefix, a list may be short on purpose: its last value repeats.
        for letter in self.list_letters:
            if line.function and len(line.values[letter].split(",")) != logged_number(line.values["n"]):
                raise ValueError(f"the line is torn or cut short: -{letter} does not list one length a sequence")
