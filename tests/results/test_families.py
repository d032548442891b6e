"""Which commands are one layer of a model."""

import pytest

from pymiopen.ops import catalog
from pymiopen.results.families import layer_of

# For each operation: a command, changes that keep its family, and changes that each make another one.
CASES = {
    "rnn -m lstm -n 4 -k 5 -U 1 -P 0.5": (
        ["-n 9", "-n 4,3,1", "-k 7", "-F 1", "-F 4", "-c 1 -F 1", "-L 7 -M 8"],
        ["-m gru", "-W 3", "-H 3", "-l 2", "-b 1", "-r 1", "-p 1", "-P 0.25", "-U 0", "-a 2", "-q 1 -n 4,3"],
    ),
    "rnn_seqfp16 -m gru -n 3 -k 5 -I 2": (["-n 9", "-K 5,0,2", "-k 7", "-F 2"], ["-I 1", "-I 3", "-H 3"]),
    "conv -c 4 -k 4": (
        ["-n 7", "-H 9", "-W 11", "-F 1", "-F 2", "-F 4"],
        [
            *("-c 8", "-k 8", "-y 1", "-x 1", "-p 1", "-q 1", "-u 2", "-v 2", "-l 2", "-j 2", "-g 2", "-b 1", "-s 1"),
            *("-m trans", "-m trans -u 2", "-m trans -u 2 -Y 1", "-S 0", "-S 5", "-I NHWC", "-_ 3"),
        ],
    ),
    "conv -_ 3 -m trans -# 2": (["-! 9", "-n 2"], ["-@ 1", "-$ 1", "-# 3", "-^ 2", "-% 1", "-I NDHWC"]),
    "bnorm -c 4 -m 1 -F 1": (
        ["-n 7", "-H 9", "-W 11", "-s 1 -r 1", "-r 1 --momentum 0.5", "-F 2 -r 1", "-F 0 -b 1 -s 1"],
        ["-c 8", "-m 0", "-D 2", "-L NHWC", "--epsilon 0.5"],
    ),
    "pool --input 2x4x9x9 -y 3 -x 3": (
        ["--input 7x4x30x9", "--input 2x4x3x3", "-F 1", "-F 2", "-z same"],
        ["--input 2x8x9x9", "--input 2x4x9x9,NHWC", "--input 2x4x9x9x9", "-y 2", "-p 1", "-u 2", "-m avg", "-M 1"],
    ),
    "pool --input 2x4x7x7 -y 7 -x 7 -m avg -M 1": (["--input 2x4x90x60 -y 90 -x 60"], ["--input 2x4x9x9"]),
    "activ -c 4 -m 6": (["-n 7", "-H 9", "-W 11", "-F 1", "-F 2"], ["-c 8", "-m 3", "-A 2", "-B 2", "-G 2"]),
    "softmax -c 4 -a 1 -m 1": (["-n 7", "-H 9", "-W 11", "-F 1"], ["-c 8", "-a 2", "-m 0", "-A 2", "-B 2"]),
    "ctc -n 2 -c 5 -l 2 -k 9": (["-n 7", "-l 1,3", "-k 8,20"], ["-c 6", "-b 1", "-m 0"]),
}  # fmt: skip


def family(command, change=""):
    name, *words = f"{command} {change}".split()
    flags = dict(zip(words[::2], words[1::2], strict=True))
    problem = catalog.parse([name, *(word for pair in flags.items() for word in pair)]).problem
    return catalog.operation_of(problem).family(problem)


def test_every_operation_has_a_case():
    assert {catalog.parse(command).problem.operation for command in CASES} == {entry.name for entry in catalog.ENTRIES}


@pytest.mark.parametrize("command", CASES)
def test_only_sizes_passes_and_seeds_may_differ_within_a_family(command):
    same, other = CASES[command]
    assert {family(command, change) for change in same} == {family(command)}
    labels = [family(command, change) for change in ["", *other]]
    assert len(set(labels)) == len(labels), labels


@pytest.mark.parametrize(
    ("command", "label", "sizes"),
    [
        ("rnn -m gru -n 4,3 -k 5 -W 6 -H 7 -l 2 -r 1", "rnn gru 6->7 layers 2 bidirectional", [(4,), (5,)]),
        ("convfp16 -n 2 -c 3 -k 8 -H 9 -W 7 -u 2 -v 2 -p 1", "convfp16 3->8 3x3 stride 2 pad 1x0", [(2,), (9, 7)]),
        ("pool --input 2x4x7x7 -y 7 -x 7 -m avg", "pool avg 4 channels global", [(2,), (7, 7)]),
        ("ctc -n 2 -c 5 -l 2 -k 9,100", "ctc 6 classes", [(2,), (100,)]),
    ],
)
def test_labels_and_sizes(command, label, sizes):
    layer = layer_of(catalog.canonical(catalog.parse(command).problem))
    assert (layer.family, list(layer.sizes.values())) == (label, sizes)


def test_switches_and_a_later_flag_make_other_families():
    command = catalog.canonical(catalog.parse("rnn -m gru").problem)
    for ending in " --set MIOPEN_A=1 --set MIOPEN_B=2", " --later 1":
        assert layer_of(command + ending).family == layer_of(command).family + ending


@pytest.mark.parametrize("command", ["warp -n 4", "conv -n", "conv -n 4", "rnn", "pool --input x", "activ -m 99", ""])
def test_a_command_that_cannot_be_placed_is_its_own_family(command):
    assert layer_of(command) == (command, {})
