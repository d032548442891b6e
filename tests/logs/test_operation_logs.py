"""Reading the logged lines of convolution, batch norm, pooling, activation, softmax and CTC."""

import gzip
import io
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import LOGGING, ROOT, miopen_driver
from pymiopen import read_logs
from pymiopen.logs import source
from pymiopen.ops import catalog
from pymiopen.ops.base import Pass

SAMPLES = ROOT / "tests/logs/samples"
CONV = "conv -n 2 -c 4 -H 18 -W 18 -k 6 -y 3 -x 3 -p 1 -q 1 -u 1 -v 1 -l 1 -j 1 -m conv -g 1 -F 1 -t 1"
CONV_3D = (
    "convbfp16 -n 1 -c 4 --in_d 6 -H 8 -W 10 -k 4 --fil_d 3 -y 3 -x 3 --pad_d 0 -p 1 -q 1 --conv_stride_d 1 -u 1 -v 1 "
    "--dilation_d 1 -l 1 -j 1 --spatial_dim 3 --in_layout NDHWC --fil_layout NDHWC --out_layout NDHWC "
    "-m conv -g 4 -F 4 -t 1"
)
TRANSPOSED = CONV.replace("-m conv -g 1", "-m trans -g 2")
BNORM_SHAPE = "bnorm -n 2 -c 4 -H 18 -W 18 -m 1"
BNORM = f"{BNORM_SHAPE} --forw 1 -b 0 -s 1 -r 1 --layout NHWC"
POOL = "poolfp16 -M 0 --input 2x4x8x8,256x64x8x1 -y 2 -x 2 -p 0 -q 0 -v 2 -u 1 -m max -F 1 -t 1"
ACTIV = "activ -n 2 -c 4 -H 18 -W 18 -m 5 --forw 2 -A -0.5 -B 1e-07 -G 2"
SOFTMAX = "softmax -n 2 -c 10 -H 1 -W 1 -F 1 -a 2 -m 1 -A 1.000000 -B 0.500000"
CTC = " ctc  -a 0 -b 0 -c 15 -m 1 -n 2 -l 3,2 -k 10,7"
RNN = "rnn -n 4 -W 16 -H 8 -l 2 -b 1 -m gru -p 0 -r 0 -q 0 -k 3 -c 0 -F 1 -t 1 -w 1"
FUNCTIONS = {
    "conv": "LogCmdConvolution",
    "bnorm": "LogCmdBNorm",
    "pool": "Pooling_logging_cmd",
    "activ": "LogCmdActivation",
    "softmax": "LogCmdSoftmax",
    "ctc": "miopenCTCLoss",
    "rnn": "LogCmdRNN",
}
COMMANDS = [CONV, CONV_3D, BNORM, POOL, ACTIV, SOFTMAX, CTC]
every_command = pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.split()[0])


def logged(command, function=None):
    function = function or next(name for stem, name in FUNCTIONS.items() if command.lstrip().startswith(stem))
    return f"MIOpen(HIP): Command [{function}] ./bin/MIOpenDriver {command}\n"


def searched(command):
    return logged(command, "LogCmdFindConvolution")


def read(*texts, operations="all"):
    files = [io.BytesIO(text if isinstance(text, bytes) else text.encode()) for text in texts]
    return read_logs(files, operations=operations)


def listed(log):
    return [(entry.count, entry.command) for entry in log.commands]


def meant(*pairs):
    """Each command as MIOpenDriver would take it, which involves no log reader."""
    return [(count, catalog.canonical(catalog.parse(command).problem)) for count, command in pairs]


def assert_reads(text, *pairs, invalid=(), warnings=()):
    """`warnings` has some words of each."""
    log = read(text)
    assert listed(log) == meant(*pairs)
    assert [note.line for note in log.notes if note.invalid] == list(invalid)
    given = [note.message for note in log.notes if not note.invalid]
    assert len(given) == len(warnings), given
    assert all(words in message for words, message in zip(warnings, given, strict=True)), given


# Samples

SAMPLE_CONV = "conv -n 2 -c 4 -H 8 -W 8 -k 6 -p 1 -q 1"
SAMPLE_BNORM = "bnorm -n 4 -c 8 -H 2 -W 2 -m 1 -L NHWC"
EXPECTED = {
    "bnorm-passes": [
        (1, f"{SAMPLE_BNORM} -F 1 -s 1 -r 1"),
        (1, f"{SAMPLE_BNORM} -F 0 -b 1 -s 1"),
        (1, "bnormfp16 -n 2 -c 4 -D 3 -H 4 -W 4 -m 1 -F 2 -r 1"),
    ],
    "conv-3d-windows": [
        (1, "convbfp16 -n 1 -c 4 -_ 3 -! 6 -H 8 -W 10 -k 4 -p 1 -q 1 -g 4 -F 1"),
        (1, f"{SAMPLE_CONV} -k 4 -I NHWC -f NHWC -O NHWC -F 1"),
    ],
    "conv-find-and-run": [(2, f"{SAMPLE_CONV} -F 1"), (1, f"{SAMPLE_CONV} -F 4 -S 84")],
    "conv-spellings": [(3, f"{SAMPLE_CONV} -F 2")],
    "old-function-prefix": [
        (1, f"{SAMPLE_CONV} -F 1"),
        (1, "pool --input 2x6x8x8 --win_h 2 --win_w 2 --pool_stride_h 2 --pool_stride_w 1 -F 1"),
        (1, f"{SAMPLE_CONV} -F 2"),
    ],
    "pool-two-syntaxes": [(2, "pool --input 2x3x8x8 -y 2 -x 2 -u 2 -v 2 -F 2")],
    "small-operations": [
        (1, "activ -n 1 -c 1 -H 8 -W 8 -F 1"),
        (1, "softmax -n 2 -c 10 -H 1 -W 1 -F 1"),
        (1, "ctc -c 4 -n 2 -l 2 -k 5"),
    ],
    "uncounted-operations": [(1, "conv"), (1, f"{SAMPLE_CONV} -F 1"), (1, f"{SAMPLE_CONV} -F 2")],
}
NEVER_RUN = {"tensorop": 2, "reducefp": 2, "lrn": 4, "layernormfp32": 1, "dropout": 2, "CBAInfer": 2}
NOT_RNN = {"conv": 18, "convfp16": 1, "convbfp16": 1, "bnorm": 5, "pool": 8, "activ": 4, "softmax": 4, "ctc": 1}


def sample(name):
    return (SAMPLES / f"{name}.log").read_text()


ALL_SAMPLES = "".join(map(sample, [*EXPECTED, "mixed"]))


@pytest.mark.parametrize("name", EXPECTED)
def test_samples(name):
    assert_reads(sample(name), *EXPECTED[name])


def test_each_line_of_a_real_log_is_a_call_a_search_or_skipped():
    text = sample("mixed")
    log = read(text)
    assert (log.skipped, log.notes) == (NEVER_RUN, [])
    calls = sum(entry.count for entry in log.commands)
    assert calls + log.skipped.total() + text.count("LogCmdFind") == text.count("\n")


SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "utf-16": lambda text: text.encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "stray spaces": lambda text: re.sub(r"(?m)^|$", " \t ", text.replace(" ", "  ")),
    "tabs": lambda text: text.replace(" ", "\t"),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "typeset dashes": lambda text: re.sub(r" -(?=[A-Za-z] )", " \u2013", text),
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "quoted": lambda text: re.sub(r"(?m)^", "> ", text),
    "ranks": lambda text: text.replace("MIOpen(HIP)", "[rank3]: 12:00:01 40%|##|MIOpen(HIP)"),
    "json": lambda text: re.sub(r"(?m)^MIOpen\(.*", r'{"log":"\g<0>\\n","stream":"stderr"}', text),
    "coloured": lambda text: re.sub(r"(?m)^MIOpen\(.*", "\x1b[33m\\g<0>\x1b[0m", text),
    "grep --color": lambda text: re.sub("conv|bnorm|pool", "\x1b[01;31m\x1b[K\\g<0>\x1b[m\x1b[K", text),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_the_same_log_saved_another_way(way):
    assert read(SAVED_AS[way](ALL_SAMPLES)) == read(ALL_SAMPLES)


@pytest.mark.parametrize("size", [61, 500])
@pytest.mark.parametrize("operations", ["all", "auto"])
def test_where_the_blocks_end_does_not_matter(size, operations, monkeypatch):
    wrapped = CONV.replace("-m ", "-m\n")
    text = f"{ALL_SAMPLES}{wrapped}\n{logged(CONV[:30])}{searched(CONV_3D)}{logged(CONV[:30])}"
    whole = read(text, operations=operations)
    monkeypatch.setattr(source, "_READ_BYTES", size)
    assert read(text, operations=operations) == whole


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([*map(logged, [*COMMANDS, RNN, f"{RNN} -U 1 -P 0.5 -L 7 -M 1"]), searched(CONV), CONV]),
            st.sampled_from([None, -1, -8, 70]),
        )
    )
)
def test_counting_in_bulk_changes_nothing(pieces):
    text = "".join(line[:cut] for line, cut in pieces)
    # With two blanks after its function, no line is taken in bulk.
    one_by_one = read(text.replace("] ./bin", "]  ./bin"))
    assert read(text) == one_by_one


def test_a_listing_reads_back_as_itself():
    more = [
        TRANSPOSED,
        f"{TRANSPOSED} -u 2 -Y 1 -b 1 -s 1",
        f"{CONV} -S ConvMPBidirectWinograd<2-3>",
        *(f"{BNORM_SHAPE} -F 1 {flags} -L NHWC" for flags in ("-s 1", "-r 1", "-r 1 --epsilon 1e-05 --momentum 0.3")),
        "pool --input 2x4x8x8,NHWC -F 0 -u 2",
        "activ -H 40 -W 33",
        "ctc -n 3 -l 3,2 -k 9",
    ]
    expected = [*listed(read(ALL_SAMPLES)), *meant(*((7, command) for command in more))]
    for separator in "\t", " ":
        log = read("".join(f"{count}{separator}{command}\n" for count, command in expected))
        assert (listed(log), log.notes) == (expected, [])


# Choosing operations


def test_operations_that_are_not_asked_for_are_counted():
    text = sample("mixed")
    for operations in "rnn", "auto", ["rnn"]:
        log = read(text, operations=operations)
        assert ({entry.problem.operation for entry in log.commands}, log.skipped) == ({"rnn"}, NEVER_RUN | NOT_RNN)
    assert read_logs(SAMPLES / "mixed.log") == log
    for operations in "ctc, bnorm", iter(["bnorm", "ctc"]):
        log = read(text, operations=operations)
        assert [entry.problem.operation for entry in log.commands] == ["bnorm", "bnorm", "bnorm", "ctc"]
        assert (log.skipped["rnn"], log.skipped["conv"], log.skipped["bnorm"]) == (6, 18, 0)
    assert read(sample("uncounted-operations"), operations="rnn").skipped == {"conv": 3, "layernorm": 1}


@pytest.mark.parametrize("operations", ["lstm", "conv,", "convfp16", "", [], ["auto"], "auto,conv"])
def test_an_unknown_operation_is_an_error(operations):
    with pytest.raises(ValueError, match="choose all, or some of rnn, conv, bnorm"):
        read("", operations=operations)


@pytest.mark.parametrize("rnn", [logged(RNN), "rnn -n 4 -W 16\n"])
def test_auto_says_nothing_of_other_operations_if_an_rnn_turns_up(rnn):
    others = f"{logged(CONV)}{logged(CONV[:30])}{searched(CONV_3D)}conv -P 0\n"
    heard = []
    log = read_logs([io.BytesIO(others.encode()), io.BytesIO(rnn.encode())], heard.append, operations="auto")
    assert log == read(others, rnn, operations="rnn")
    assert (len(log.commands), log.skipped, log.invalid_lines, heard) == (1, {"conv": 3}, 0, [])

    log = read_logs(io.BytesIO(others.encode()), heard.append, operations="auto")
    assert log == read(others)
    assert (len(log.commands), log.invalid_lines, [note.line for note in heard]) == (3, 1, [2, 4, 3])


def test_auto_counts_more_invalid_lines_than_it_keeps():
    log = read(logged(CONV[:30]) * 1200 + "rnn -H 0\n", operations="auto")
    assert (log.invalid_lines, len(log.notes)) == (1201, 1000)


@pytest.mark.parametrize(
    ("text", "skipped"),
    [
        ("$ ./MIOpenDriver lrn -N 3\nMIOpenDriver lrn -N 3\nMIOpenDriver lrn -N 3\n", {"lrn": 2}),
        ("$ MIOpenDriver conv -n 3\nMIOpenDriver: conv -n 3\n$ ./MIOpenDriver gemm\n", {"conv": 1, "gemm": 1}),
        (f"{RNN}\n{logged(RNN)}" * 2 + "12\tconvfp16 -n 3\n", {"rnn": 2, "convfp16": 12}),
        ("gemmfp16 --a_w 32\n- `tensorop -o 2`\ncatfp16 -n 1\n", {"gemmfp16": 1, "tensorop": 1, "catfp16": 1}),
        ("7\tlayernorm --input 2x4\n./MIOpenDriver warp -n 1\n", {"layernorm": 7, "warp": 1}),
        (logged("poolbfp16 -M 0") + logged("??? -M 0", FUNCTIONS["pool"]), {"poolbfp16": 1, "???": 1}),
        (logged("transformersampadamw -d 3 -b 1", "LogCmdTransformersAdamW"), {"transformersampadamw": 1}),
        ("cat -n 3 log\n# lrn -N 3\nuse dropout -p 0.5\nrun MIOpenDriver with -t 1\n$ pymiopen replay --list\n", {}),
    ],
)
def test_skipped_commands_count_once(text, skipped):
    log = read(text, operations="ctc")
    assert (log.skipped, log.notes) == (skipped, [])


# Searches


def test_a_search_is_no_call_but_its_problem_is_not_lost():
    assert_reads(searched(CONV) * 2 + logged(CONV) * 3 + searched(CONV), (3, CONV))
    assert_reads(searched(CONV) + logged(f"{CONV} -S 0"), (1, f"{CONV} -S 0"))
    assert_reads(searched(f"{CONV} -S 0") + logged(f"{CONV} -S 85"), (1, f"{CONV} -S 85"))
    crash = searched(CONV_3D) * 2 + logged(CONV) + searched(TRANSPOSED) + "Memory access fault\n"
    assert_reads(crash, (1, CONV_3D), (1, CONV), (1, f"{TRANSPOSED} -k 12"), warnings=["no such call"])


# The logger's mistakes


def test_a_transposed_convolution_logs_the_filters_of_one_group():
    assert_reads(logged(TRANSPOSED), (1, f"{TRANSPOSED} -k 12"))
    assert_reads(f"./bin/MIOpenDriver {TRANSPOSED}\n", (1, TRANSPOSED))
    assert_reads(TRANSPOSED.replace("-k 6", "-k 3"), (1, TRANSPOSED))
    # Old releases log -c again as -k. Another line can show that this is not one of them.
    doubtful = TRANSPOSED.replace("-k 6", "-k 4")
    assert_reads(logged(doubtful), (1, f"{TRANSPOSED} -k 8"), warnings=["before ROCm 6.0"])
    assert_reads(logged(doubtful) + logged(TRANSPOSED), (1, f"{TRANSPOSED} -k 8"), (1, f"{TRANSPOSED} -k 12"))


def bnorm_lines(*flags):
    return "".join(logged(f"{BNORM_SHAPE} --forw {each}") for each in flags)


@pytest.mark.parametrize(
    ("lines", "calls"),
    [
        (["1 -b 0 -r 1", "2 -b 0 -s 1", "0 -b 1 -r 1"], ["-F 1 -s 1", "-F 2 -r 1", "-F 0 -b 1 -s 1"]),
        (["1 -b 0 -s 1 --layout NCHW", "2 -b 0 -r 1 --layout NCHW"], ["-F 1 -r 1", "-F 2 -r 1"]),
        (["1 -b 0 -r 1 --layout NCHW", "0 -b 1 -r 1 --layout NCHW"], ["-F 1 -s 1", "-F 0 -b 1 -s 1"]),
        (["1 -b 0 -s 1 --layout NCHW", "0 -b 1 -s 1 --layout NCHW"], ["-F 1 -s 1", "-F 0 -b 1 -s 1"]),
        (["1 -b 0 -r 1 -s 1 --layout NCHW", "1 -b 0 -r 1 --layout NCHW"], ["-F 1 -s 1 -r 1", "-F 1 -r 1"]),
        (["1 -b 0", "2 -b 0 --layout NCHW", "0 -b 1"], ["-F 1", "-F 2", "-F 0 -b 1"]),
    ],
)
def test_batch_norm_statistics_by_release_and_pass(lines, calls):
    assert_reads(bnorm_lines(*lines) * 2, *((2, f"{BNORM_SHAPE} {call}") for call in calls))


def test_batch_norm_of_an_unknown_release_gets_one_warning_and_each_file_has_its_own_release():
    line = bnorm_lines("1 -b 0 -r 1 --layout NCHW")
    saved, running = f"{BNORM_SHAPE} -F 1 -s 1", f"{BNORM_SHAPE} -F 1 -r 1"
    assert_reads(line * 2 + line.replace("-n 2", "-n 3"), (2, saved), (1, f"{saved} -n 3"), warnings=["swapped"])
    log = read(line + bnorm_lines("0 -b 1 -r 1 --layout NCHW"), line + bnorm_lines("0 -b 1 -s 1 --layout NCHW"))
    assert listed(log) == meant((1, saved), (2, f"{BNORM_SHAPE} -F 0 -b 1 -s 1"), (1, running))
    assert_reads(line.partition("] ")[2], (1, running))


def test_batch_norm_names_that_give_the_type_of_the_parameters():
    log = read(logged(BNORM.replace("bnorm", "bnormbfp16fp32")))
    assert listed(log) == meant((1, BNORM.replace("bnorm", "bnormbfp16")))


def test_a_lone_channel_may_stand_anywhere_in_a_logged_layout():
    one_channel = "bnorm -n 2 -c 1 -H 8 -W 1 -m 1 --forw 1 -b 0"
    assert_reads(logged(f"{one_channel} --layout NHCW"), (1, one_channel))
    assert_reads(logged(BNORM.replace("NHWC", "NHCW")), invalid=[1])
    layouts = "--in_layout NHWC --fil_layout NHCW --out_layout NHWC"
    depthwise = CONV.replace("-k 6 -y 3 -x 3", "-k 4 -y 3 -x 1").replace("-m conv -g 1", f"{layouts} -m conv -g 4")
    assert_reads(logged(depthwise), (1, depthwise.replace("NHCW", "NHWC")))


OLD_CONV = CONV.replace(" -F 1", "")
OLD_POOL = "pool -n 2 -c 4 -H 8 -W 8 -y 2 -x 2 -p 0 -q 0 -u 2 -v 1 -m max -t 1"
POOL_3D = "-Z 3 -y 2 -x 2 -o 1 -p 0 -q 0 -s 3 -v 2 -u 1 -m avg_in -F 2 -t 1"


@pytest.mark.parametrize(
    ("function", "line", "call"),
    [
        ("miopenConvolutionBackwardWeights", OLD_CONV, f"{CONV} -F 4"),
        ("miopenConvolutionBackwardData", OLD_CONV.replace(" -m conv -g 1", ""), f"{CONV} -F 2"),
        ("miopenConvolutionForward", OLD_CONV.replace("conv -g 1", "group -g 2"), f"{CONV} -g 2"),
        ("miopenBatchNormalizationForwardTraining", f"{BNORM_SHAPE} -s 1", f"{BNORM_SHAPE} -F 1 -r 1"),
        ("miopenPoolingBackward", OLD_POOL, f"{OLD_POOL} -v 2 -u 1 -F 2"),
        (FUNCTIONS["pool"], POOL.replace("-F 1", "-F 0"), f"{POOL} -F 2"),
        (FUNCTIONS["pool"], f"pool -d 3 -n 2 -c 4 -D 6 -H 8 -W 9 {POOL_3D}", f"pool --input 2x4x6x8x9 {POOL_3D}"),
    ],
)
def test_the_pass_and_the_flags_of_each_release(function, line, call):
    assert_reads(logged(line, function), (1, call))
    assert_reads(f"{function}: ./bin/MIOpenDriver {line}\n", (1, call))


def test_old_lines_that_say_too_little():
    assert_reads(f"{OLD_POOL}\n", (1, f"{OLD_POOL} -v 2 -u 1"), warnings=["vertical stride"])
    (note,) = read("miopenBatchNormalizationBackward: ./bin/MIOpenDriver bnorm\n").notes
    assert note.invalid
    assert "logs no sizes" in note.message


def test_what_somebody_typed_has_the_meaning_that_the_driver_gives_it():
    both_passes = POOL.replace("-F 1", "-F 0")
    assert_reads(f"$ pymiopen {both_passes}\n", (1, both_passes))
    assert_reads(f"./bin/MIOpenDriver {both_passes.replace(',256x64x8x1', '')}\n", (1, both_passes))
    assert_reads("MIOpenDriver pool -n 2 -u 2 -v 1\n", (1, "pool -n 2 -u 2 -v 1"))


@pytest.mark.parametrize(
    ("lengths", "meant_lengths"),
    [
        ("-c 7 -H 94192927769706 -W 33", "-c 7 -H 1 -W 1"),
        ("-c 0 -H 32 -W 881", "-c 1 -H 1 -W 1"),
        ("-c 3 -H 4 -W 139955099626224", "-c 3 -H 4 -W 1"),
        ("-c 5 -H 32 -W 977", "-c 5 -H 32 -W 977"),
    ],
)
def test_stray_lengths_of_a_tensor_with_fewer_than_four(lengths, meant_lengths):
    for command in ACTIV, SOFTMAX, BNORM:
        line = re.sub(r"-c \d+ -H \d+ -W \d+", lengths, command)
        assert_reads(logged(line) * 2, (2, f"{command} {meant_lengths}"), warnings=["stray numbers"])


# Torn lines


@every_command
def test_a_logged_line_cut_anywhere_is_never_another_problem(command):
    line = logged(command).rstrip()
    # With a newline after them, these cuts leave what some release could have logged.
    undetectable = r"bnorm.*(-b 0|-[sr] 1) ?$"
    cuts = [line[:end] for end in range(line.index("]"), len(line))]
    for ending in "\n", "Epoch 3 done\n", "[rank1]: loss 3\n":
        kept = [cut for cut in cuts if ending != "\n" or not re.search(undetectable, cut)]
        log = read("".join(cut + ending for cut in kept))
        assert listed(log) == []
        assert [note.line for note in log.notes] == list(range(1, len(kept) + 1))


@every_command
def test_a_cut_line_does_not_spoil_the_line_that_is_glued_to_it(command):
    assert_reads(logged(CONV)[:90] + logged(command) + logged(command), (2, command), invalid=[1])
    assert_reads(logged(command)[:-16] + logged(RNN), (1, RNN), invalid=[1])


def test_a_log_that_stops_where_a_line_could_have_ended():
    assert_reads(logged(BNORM) + logged(BNORM.partition(" -s")[0]).rstrip(), (1, BNORM), invalid=[2])
    assert_reads(logged(BNORM) + logged(BNORM).rstrip(), (2, BNORM))
    assert_reads(logged(CTC).rstrip(), (1, CTC))


@pytest.mark.parametrize(
    "line",
    [
        logged(CONV.replace(" -k 6", "")),
        logged(CONV.replace(" -F 1", "")),
        logged(CONV.replace(" -k 6", " -k 6 -H 3")),
        logged(CONV_3D.replace(" --fil_d 3", "")),
        logged(POOL.replace(" -M 0", "")),
        logged(CTC.replace("3,2", "3")),
        logged(ACTIV.replace("-H 18", "-H x")),
        logged(TRANSPOSED.replace("-g 2", "-g 0x")),
        CONV[20:] + "\n",
        CONV[CONV.index("conv -g") :] + "\n",
        SOFTMAX[5:] + "\n",
        "conv -n 2 -t 1 oops -c 3\n",
        "conv -n 2 -t 1 $FLAGS\n",
        "MIOpenDriver conv -d /etc/passwd\n",
        "ctc -T 1000 --forw 1\n",
        "MIOpenDriver pool --input 2x4x8\nx8 -y 2\n",
    ],
)
def test_an_invalid_line_is_reported_and_the_rest_goes_on(line):
    assert_reads(f"{line}{logged(ACTIV)}", (1, ACTIV), invalid=[1])


# Pasted text


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("$ ./MIOpenDriver conv -n 3\nMIOpenDriver: conv -n 3\n", "conv -n 3"),
        (f"$ ./bin/MIOpenDriver {CONV}\nMIOpenDriver {CONV}\n{searched(CONV)}{logged(CONV)}", CONV),
        (f"$ pymiopen conv -n 3 --solvers --save f.npz\n{meant((1, 'conv -n 3'))[0][1]}\n", "conv -n 3"),
        ("pymiopen bnorm --save 1 --save out.npz --judge\n", "bnorm -s 1"),
        ("MIOpenDriver conv -_ 3 -\\! 8 '-#' 2 \"-$\" 1 -@ 2 # slow\n", "conv -_ 3 -! 8 -# 2 -$ 1 -@ 2"),
        ("conv -_ 3 -n 2\n  -! 8 --mode\nconv -g 1\n", "conv -_ 3 -n 2 -! 8"),
        ("MIOpenDriver conv --mode conv -n 2 --mode=conv -c 1\n", "conv -n 2 -c 1"),
        ("MIOpenDriver pool --input\n2x4x8x8 -y 3 \\\n -m avg\n", "pool --input 2x4x8x8 -m avg"),
        ("It fails for `ctc -n 2 -k 9, 8`, I think.\n", "ctc -n 2 -k 9,8"),
        (logged(f"{BNORM}   <-- crashes here"), BNORM),
        (logged(f"{CONV} -V 0 -b 1"), f"{CONV} -b 1"),
        (logged(f"{CONV}Epoch 2"), CONV),
        (logged(CONV.replace(" -k 6", " \\\n  -k 6")), CONV),
    ],
)
def test_commands_as_people_paste_them(text, command):
    assert_reads(text, (1, command))


def test_other_uses_of_the_words_are_not_commands():
    prose = """\
conv -> relu -> pool -> softmax
conv -bn -relu blocks come first
softmax -T 0.7
pool --size 4
activ -v
python train.py --loss ctc -n 4 -b 32
./deconv -n 4 -c 3 and maxpool -n 2 -c 2
layer3.conv -n 4 -c 3
the worker pool - 4 threads; softmax -0.5; conv  12.5 ms
# conv -n 4 -c 3
MIOpenDriver conv is slow, and MIOpenDriver conv -h does not help
MIOpenDriver: conv failed
MIOpen Forward Conv. Algorithm: 1, Solution: 85/ConvDirectNaiveConvFwd
stats: fwd-conv3x3u1, 1, 2, 6, 6
Supported Base Arguments: conv[fp16|int8|bfp16], pool[fp16], ctc, dropout[fp16]
MIOpen(HIP): Info [FindConvolution] conv  = 1, 1
subprocess.CalledProcessError: Command ['conv', '-n'] failed
"""
    log = read(prose)
    assert (log.commands, log.notes, log.skipped) == ([], [], {})


def test_a_warning_that_many_lines_share_is_given_once():
    log = read("".join(f"conv -n {size} -P 0\n" for size in (1, 2, 3, 3)))
    assert [(note.line, note.invalid) for note in log.notes] == [(1, False)]


# Against what is really logged


@every_command
def test_what_our_back_ends_log_reads_back(command):
    problem = catalog.parse(command).problem
    (step,) = (step for step in (Pass.FORWARD, Pass.BACKWARD_DATA, Pass.BACKWARD_WEIGHTS) if step in problem.passes)
    assert_reads(catalog.operation_of(problem).logged(problem, step, 0) + "\n", (1, command))


TINY_BNORM = "bnorm -n 2 -c 2 -H 2 -W 2 -m 1"


@pytest.mark.miopen
@pytest.mark.parametrize(
    "calls",
    [
        [f"{TINY_BNORM} -F 1 -s 1", f"{TINY_BNORM} -F 0 -b 1 -s 1", f"{TINY_BNORM} -F 2 -r 1"],
        ["conv -n 1 -c 2 -H 4 -W 4 -k 6 -y 1 -x 1 -g 2 -m trans -F 1"],
    ],
    ids=["bnorm", "transposed"],
)
def test_the_real_library_logs_the_calls_that_the_driver_was_told_to_make(calls):
    text = "".join(miopen_driver(f"{call} -V 0 -i 1", env=LOGGING).stderr for call in calls)
    log = read(text)
    assert ([entry.problem for entry in log.commands], log.notes) == ([catalog.parse(c).problem for c in calls], [])
