"""How MIOpen logs RNN commands. The catalog imports this for `--help` too, so it must not import NumPy.

Two logged commands, the first with dropout:

    rnn -n 4,3 -W 8 -H 16 -l 2 -b 1 -m gru -p 0 -r 0 -q 0 -k 2 -c 0 -F 1 -t 1 -w 1 -U 1 -P 0.250000 -L 77 -M 0
    rnn_seq -n 2 -W 8 -H 16 -l 2 -b 1 -m gru -p 0 -r 0 -k 30 -K 20,30 -a 0 -I 3 -F 4 -t 1 -w 1
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from pymiopen.ops.syntax import LogDialect, SeedFlags

if TYPE_CHECKING:
    from pymiopen.ops.rnn.problem import Problem

_CELLS = ("relu", "tanh", "lstm", "gru")
# The groups of flags in a logged command, in their order. Releases and passes differ in the middle two.
_NETWORK_LETTERS = "nWHlbmpr"
_BATCH_LETTERS = ("k", "qk", "kKaI")
_PASS_LETTERS = ("c", "cF", "F")
_LAST_LETTERS = "twUPLM"


class RnnDialect(LogDialect):
    stem = "rnn"
    tag = "LogCmdRNN"
    first_flags = ("-n", "-W")
    ending = " -t 1 -w 1"
    # "nWHlbmprqkcFtwUPLM" and "nWHlbmprkKaIFtw", for the two commands above
    logged_letters = rf"{_NETWORK_LETTERS}(?:{'|'.join(_BATCH_LETTERS)})c?F?tw(?:UPLM)?"
    longest_letters = tuple(
        _NETWORK_LETTERS + batch + passes + _LAST_LETTERS for batch in _BATCH_LETTERS for passes in _PASS_LETTERS
    )
    # "6 -l 2 -b 1 -m gru -p 0 -r 0 -q 0 -k 2 -c 0 -F 1 -t 1 -w 1"
    without_start = rf"[-\w, ]* -m (?:{'|'.join(_CELLS)}) -p [01] -r [01] [-\w, ]*{ending}"
    seed_flags = SeedFlags(before_rate=" -U 1 -P ", low="-L", high="-M")
    list_letters = ("n", "K")
    word_values = _CELLS

    def required_letters(self, problem: Problem, letters: str) -> str:
        required = _NETWORK_LETTERS + "k"
        if problem.sequence_api:
            required += "KI"
        if "U" in letters:
            required += "PLM"
        return required

    def has_whole_lists(self, problem: Problem, values: Mapping[str, str]) -> bool:
        if problem.sequence_api:
            return len(values["K"].split(",")) == problem.batch.size
        return len(values["n"].split(",")) in (1, problem.batch.steps)

    def only_library_writes(self, text: str, letters: str) -> bool:
        # A canonical command leaves out `-q 0`, and has `-c` even for a backward pass.
        return " -q 0 -k " in text or ("F" in letters and "c" not in letters)

    def with_seed(self, problem: Problem, seed: int) -> Problem:
        return problem.with_dropout_seed(seed)
