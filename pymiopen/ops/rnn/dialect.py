"""How MIOpen logs RNN commands. Two of them, the first with dropout:

rnn -n 4,3 -W 8 -H 16 -l 2 -b 1 -m gru -p 0 -r 0 -q 0 -k 2 -c 0 -F 1 -t 1 -w 1 -U 1 -P 0.250000 -L 77 -M 0
rnn_seq -n 2 -W 8 -H 16 -l 2 -b 1 -m gru -p 0 -r 0 -k 30 -K 20,30 -a 0 -I 3 -F 4 -t 1 -w 1
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from pymiopen.ops.rnn.flags import PRECISIONS, VARIANTS
from pymiopen.ops.syntax import LogDialect, LoggedLine, SeedFlags, logged_number

if TYPE_CHECKING:
    from pymiopen.ops.rnn.problem import Problem


class RnnDialect(LogDialect):
    functions = ("LogCmdRNN",)
    forms = (
        "-n -W -H -l -b -m -p -r [-q] -k [-c] [-F] -t -w [-U -P -L -M]",
        "-n -W -H -l -b -m -p -r -k -K -a -I [-c] [-F] -t -w [-U -P -L -M]",
    )
    ending = " -t 1 -w 1"
    has_bare_copy = True
    seed_flags = SeedFlags(before_rate=" -U 1 -P ", low="-L", high="-M")
    list_letters = ("n", "K")
    size_flags = ("-n", "-k", "-K")
    word_values = ("relu", "tanh", "lstm", "gru", *PRECISIONS)

    def required_letters(self, name: str, line: LoggedLine) -> str:
        required = "nWHlbmprk"
        if VARIANTS[name].sequence_api:
            required += "KI"
        if "U" in line.values:
            required += "PLM"
        return required

    def check_whole(self, name: str, line: LoggedLine) -> None:
        values = line.values
        if VARIANTS[name].sequence_api:
            is_whole = len(values["K"].split(",")) == logged_number(values["n"])
        else:
            is_whole = len(values["n"].split(",")) in (1, logged_number(values["k"]))
        if not is_whole:
            raise ValueError("the line is torn: it has parts of two commands")

    def resized(self, problem: Problem, sizes: Mapping[str, str]) -> Problem | None:
        return problem.with_logged_sizes(sizes["-n"], sizes["-k"], sizes.get("-K"))

    def only_library_writes(self, text: str, flags: Sequence[str]) -> bool:
        # A canonical command leaves out `-q 0`, and has `-c` even for a backward pass.
        return " -q 0 -k " in text or ("-F" in flags and "-c" not in flags)

    def with_seed(self, problem: Problem, seed: int) -> Problem:
        return problem.with_dropout_seed(seed)
