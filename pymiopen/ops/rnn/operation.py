"""The RNN as an Operation."""

from pymiopen.ops.base import Operation, Pass
from pymiopen.ops.rnn import check, command, cutting, data, family, faults, smaller
from pymiopen.ops.rnn.flags import INPUTS
from pymiopen.ops.rnn.problem import OUTPUTS, Problem

# Without dropout, whose kernel fails to build on many installs that are otherwise sound.
_SELF_TEST = (
    "rnn -m relu -n 4,3,3,1 -k 5 -l 2 -r 1",
    "rnn -m tanh -n 4 -k 5 -c 1",
    "rnn -m lstm -n 4 -k 33 -l 3",  # MIOpen runs this on several streams
    "rnnfp16 -m gru -n 4,3,3,1 -k 5 -l 2 -r 1",
    "rnn_seq -m lstm -n 4 -k 5 -K 3,5,0,3 -I 2 -l 2 -r 1",
)


class RnnOperation(Operation[Problem]):
    inputs = INPUTS
    outputs = tuple(name for names in OUTPUTS.values() for name in names)
    choices = ("masks", "reverse_masks", "gates")
    rounds_inner_values = True
    self_test = tuple(f"{text} -W 6 -H 8 -b 1 -i 1" for text in _SELF_TEST)

    from_flags = staticmethod(command.from_flags)
    canonical = staticmethod(command.canonical)
    for_driver = staticmethod(command.for_driver)
    driver_caveats = staticmethod(command.driver_caveats)
    without_seed = staticmethod(command.without_seed)
    label = staticmethod(command.label)
    layer = staticmethod(family.layer)
    known_faults = staticmethod(faults.known_faults)
    ways_round = staticmethod(faults.ways_round)
    shrink = staticmethod(smaller.shrink)

    generate = staticmethod(data.generate_inputs)
    cut = staticmethod(cutting.cut)
    host_bytes = staticmethod(data.host_bytes)
    dump_files = staticmethod(data.dump_files)

    evaluate = staticmethod(check.evaluate)
    reference_cost = staticmethod(check.reference_cost)
    input_parts = staticmethod(check.input_parts)
    choice_shapes = staticmethod(check.choice_shapes)
    evident_choices = staticmethod(check.evident_choices)
    missing_choice = staticmethod(check.missing_choice)
    stand_in_choices = staticmethod(check.stand_in_choices)
    judging_caveats = staticmethod(check.judging_caveats)
    choice_faults = staticmethod(check.choice_faults)

    def logged(self, problem: Problem, step: Pass, seed: int) -> str | None:
        if not problem.batch.rows:  # such a call never reaches a library
            return None
        return f"Command [LogCmdRNN] ./bin/MIOpenDriver {command.logged(problem, step, seed)}"

    def random_seed(self, problem: Problem) -> int:
        return problem.dropout_seed

    def why_absent(self, name: str) -> str:
        return f"only an LSTM has {name}"
