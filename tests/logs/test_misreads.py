"""Logs that look like other commands, or other counts, than they are."""

import json
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import cli
from log_helpers import DROPOUT, LOGGED, PREFIX, SAMPLES, SEQUENCE, SHORT, assert_lists, listed, listing, read
from pymiopen.logs import holding, source, templates

OTHER = "rnn -n 7,5,2 -W 24 -H 64 -l 3 -b 0 -m lstm -p 0 -r 1 -q 0 -k 3 -c 0 -F 1 -t 1 -w 1"
CONV = "conv -n 2 -c 4 -H 8 -W 8 -k 6 -y 3 -x 3 -p 1 -q 1 -u 1 -v 1 -l 1 -j 1 -m conv -g 1 -F 1 -t 1"
CONV_PREFIX = PREFIX.replace("RNN", "Convolution")
NAMES = ["argv-list", "chained-commands", "shell-abort-notice", "uniq-counts", "wrapped-dropout", "wrapped-list"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_samples(name, newline):
    log = read((SAMPLES / f"{name}.log").read_text().replace("\n", newline))
    assert (listing(log), log.invalid_lines) == ((SAMPLES / f"{name}.expected").read_text(), 0)


@pytest.mark.parametrize("before", [PREFIX, "./bin/MIOpenDriver ", "MIOpenDriver ", "", f"[rank0]: {PREFIX}"])
@pytest.mark.parametrize("width", [7, 4])
def test_counts_of_uniq(before, width):
    text = f"{900:{width}} {before}{LOGGED}\n{3:{width}} {before}{SEQUENCE}\n{12_345_678} {before}{OTHER}\n"
    for pasted in text, text.lstrip(), text.replace(" ", "\xa0"), f"\ufeff\x1b[32m{text}":
        assert_lists(pasted, (900, LOGGED), (3, SEQUENCE), (12_345_678, OTHER))


def test_counts_of_uniq_add_up_over_seeds_and_count_for_skipped_commands():
    lines = [PREFIX + LOGGED + DROPOUT, PREFIX + LOGGED + DROPOUT.replace("77", "78"), CONV_PREFIX + CONV]
    log = assert_lists(
        "".join(f"     {count} {line}\n" for count, line in zip((40, 20, 70), lines, strict=True)),
        (60, LOGGED + DROPOUT),
    )
    assert log.skipped == {"conv": 70}


@pytest.mark.parametrize(
    "form", ["41207 {line}", "   1234 {line}", "{number:7} {line}", "{number:6}\t{line}", "{number}:{line}"]
)
def test_process_ids_and_line_numbers_are_not_counts(form):
    lines = [form.format(number=number, line=PREFIX + LOGGED) for number in range(20, 24)]
    notes = assert_lists("\n".join(lines) + "\n", (4, LOGGED)).notes
    assert ["taken for line numbers" in note.message for note in notes] == [True] * form.startswith("{number:7}")


@pytest.mark.parametrize("before", ["> ", "    ", "2026-05-01T10:00:00.1234567Z "])
def test_counts_of_uniq_that_are_quoted(before):
    assert_lists(f"{before}    900 {PREFIX}{LOGGED}\n{before}    300 {PREFIX}{OTHER}\n", (900, LOGGED), (300, OTHER))


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("pool --input 2x3x8x8,\n192x64x8x1 -y 2 -x 2 -m avg", "pool --input 2x3x8x8 -y 2 -x 2 -m avg"),
        ("conv\nfp16 -n 2 -m tr\nans", "convfp16 -n 2 -m trans"),
        ("rnn -n 4 -H 16\n\n-l 2 -m lstm", "rnn -n 4 -H 16 -l 2 -m lstm"),
        ("conv -n 2 `\n-H 8", "conv -n 2 -H 8"),
        ("rnn -n 4 -H 51\n2", None),
        ("conv -\nn 2", None),
    ],
)
def test_other_breaks_in_a_typed_command(text, command):
    log = read(f"./bin/MIOpenDriver {text}\n", operations="all")
    assert ([entry.command for entry in log.commands], log.invalid_lines) == (
        ([listed(command)], 0) if command else ([], 1)
    )


def test_a_typed_commands_logged_lines_keep_its_settings():
    text = (
        f"$ MIOPEN_FIND_MODE=1 ./MIOpenDriver {LOGGED}\nMIOpenDriver {LOGGED}\n" + f"{PREFIX}{LOGGED}\n{LOGGED}\n" * 2
    )
    log = assert_lists(f"{text}MIOpen Error: bad\n", (2, f"{LOGGED} --set MIOPEN_FIND_MODE=1"))
    assert log.errors[0].command == log.commands[0].command


def test_counts_that_lost_their_blanks_get_a_warning():
    log = assert_lists(f"900 {PREFIX}{LOGGED}\n3 {PREFIX}{SEQUENCE}\n", (1, LOGGED), (1, SEQUENCE))
    assert "uniq -c" in log.notes[0].message


@pytest.mark.parametrize("before", [PREFIX, "$ ./MIOpenDriver ", ""])
@pytest.mark.parametrize("command", [LOGGED + DROPOUT, SEQUENCE + DROPOUT])
@pytest.mark.parametrize("indent", ["", "    ", "> "])
def test_a_line_wrapped_at_any_word_or_comma(before, command, indent):
    breaks = [(index, index + 1) for index, character in enumerate(command) if character == " "]
    breaks += [
        (index + side, index + side) for index, character in enumerate(command) if character == "," for side in (0, 1)
    ]
    if not before:
        breaks.pop(0)  # a name alone in its line may be any word
    for end, start in breaks:
        text = f"{before}{command[:end]}\n{indent}{command[start:]}\n"
        log = read(text)
        assert (listing(log), log.notes) == (f"1\t{listed(command)}\n", []), text


@pytest.mark.parametrize("before", [PREFIX, "$ ./MIOpenDriver "])
def test_a_line_wrapped_at_any_character_is_never_another_problem(before):
    command = SEQUENCE + DROPOUT
    for end in range(len("rnn_seqbfp16 -n"), len(command)):
        text = f"{before}{command[:end]}\n{command[end:]}\n"
        log = read(text)
        assert [entry.command for entry in log.commands] == [listed(command)] * (not log.invalid_lines), text


def test_a_long_list_and_a_convolution_wrapped_over_many_lines():
    command = LOGGED.replace("12,10,3", ",".join(map(str, range(60, 0, -1)))).replace("-k 3", "-k 60")
    wrapped = "\n".join(textwrap.wrap(command.replace(",", ", "), 30)).replace(", ", ",")
    assert_lists(f"{PREFIX}{wrapped}\n", (1, command))
    log = read(f"{CONV_PREFIX}{CONV}\n  -S 84\n", operations="all")
    assert listing(log) == f"1\t{CONV} -S 84\n"


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("$ ./MIOpenDriver {0}\n[1]+  Aborted                 (core dumped) ./MIOpenDriver {0}\n", 1),
        ("MIOpenDriver {0}\nrun.sh: line 3:  4242 Killed    MIOPEN_FIND_MODE=1 ./MIOpenDriver {0}\n", 1),
        ("+ ./MIOpenDriver {0}\nMIOpenDriver {0}\nzsh: segmentation fault  ./MIOpenDriver {0}\n", 1),
        ("MIOpenDriver {0}\nCalledProcessError: Command './MIOpenDriver {0}' died with <Signals.SIGABRT: 6>.\n", 1),
        ("$ ./MIOpenDriver {0}\nAborted       ./MIOpenDriver {0}\n[1]  7 IOT instruction  ./MIOpenDriver {0}\n", 1),
        ("[1]  7 abort  ./MIOpenDriver {0}\n", 1),
        ("$ ./MIOpenDriver {0} && ./MIOpenDriver {0}\nMIOpenDriver {0}\nMIOpenDriver {0}\n", 2),
        ("MIOpenDriver {0}; MIOpenDriver {0}\nMIOpenDriver {0}\nMIOpenDriver {0}\nMIOpenDriver {0}\n", 3),
    ],
)
def test_notices_and_chains_count_each_run_once(text, count):
    assert_lists(text.format(SHORT), (count, SHORT))


def test_a_chain_of_skipped_commands_counts_each_run_once():
    other = CONV.replace("-n 2", "-n 3")
    text = f"$ ./MIOpenDriver {CONV}; ./MIOpenDriver {other}\nMIOpenDriver {CONV}\nMIOpenDriver {other}\n"
    assert read(text).skipped == {"conv": 2}


WORDS = ["/opt/rocm/bin/MIOpenDriver", *LOGGED.split()]


@pytest.mark.parametrize(
    "text",
    [
        str(tuple(WORDS)),
        json.dumps(WORDS),
        json.dumps(WORDS, separators=(",", ":")),
        json.dumps(WORDS, indent=2),
        json.dumps({"log": json.dumps(WORDS)}),
        f"subprocess.run({str(WORDS).replace(repr('128'), '128')}, check=True)",
        f"CalledProcessError: Command '{WORDS}' died with <Signals.SIGABRT: 6>.",
    ],
)
def test_an_argument_list(text):
    assert_lists(f"{text}\n", (1, LOGGED))


@pytest.mark.parametrize("end", ["'-H', str(size), '-m', 'gru']", "*flags]", "'-H', '8'] + flags", "'-H', '8',"])
def test_an_argument_list_that_is_not_all_there(end):
    assert_lists(f"['MIOpenDriver', 'rnn', '-n', '4', {end}\n{SHORT}\n", (1, SHORT), invalid=[1])


def pieces(command, flag):
    start, _, end = command.partition(f" {flag} ")
    return start, f" {flag} {end}"


@pytest.mark.parametrize("flag", ["-W", "-l", "-m", "-k", "-U"])
@pytest.mark.parametrize("order", ["{a}{b}{a_end}\n{b_end}\n", "{a}\n{b}\n{a_end}\n{b_end}\n"])
@pytest.mark.parametrize("before", [PREFIX, ""])
def test_pieces_of_two_ranks_never_form_a_third_command(flag, order, before):
    first, second = LOGGED + DROPOUT, OTHER + DROPOUT.replace("0.25", "0.50")
    (a, a_end), (b, b_end) = pieces(first, flag), pieces(second, flag)
    whole = f"{before}{SEQUENCE}\n{before}{first}\n"
    log = read(whole + order.format(a=before + a, b=before + b, a_end=a_end, b_end=b_end) + whole)
    assert {entry.command for entry in log.commands} <= {listed(each) for each in (SEQUENCE, first, second)}
    assert log.invalid_lines


def test_a_doubtful_line_counts_if_the_command_is_whole_elsewhere():
    start, end = pieces(LOGGED, "-l")
    assert_lists(f"{PREFIX}{OTHER}\n{PREFIX}{start}{PREFIX}{OTHER}\n{end}\n", (2, OTHER), invalid=[2])


def test_a_spliced_copy_with_missing_or_repeated_flags_is_not_a_written_command():
    for spliced in pieces(LOGGED, "-H")[0] + pieces(OTHER, "-m")[1], pieces(LOGGED, "-m")[0] + pieces(OTHER, "-H")[1]:
        assert_lists(f"{PREFIX}{LOGGED}\n{LOGGED}\n{spliced}\n", (1, LOGGED), invalid=[3])


def test_a_copy_without_its_original_is_in_doubt_only_where_lines_are_torn():
    text = f"{PREFIX}{LOGGED}\n{LOGGED}\n{OTHER}\n"
    assert_lists(text, (1, LOGGED), (1, OTHER))
    assert_lists(f"{text}{LOGGED[:40]}{SEQUENCE[50:]}\n", (1, LOGGED), invalid=[4, 3])


def test_dropout_flags_that_stand_alone_take_back_their_ranks_command():
    text = f"[rank0]: {PREFIX}{LOGGED}\n[rank1]: {PREFIX}{OTHER}\n[rank0]:{DROPOUT}\n"
    assert_lists(text, (1, OTHER), invalid=[1])
    assert_lists(f"{PREFIX}{LOGGED}\nIt fails once I add{DROPOUT}\n", (1, LOGGED))


@given(size=st.integers(8, 900))
def test_where_the_blocks_end_does_not_matter(size):
    names = [name for name in NAMES if name != "uniq-counts"] + ["error-after-command", "settings-before-command"]
    text = "".join((SAMPLES / f"{name}.log").read_text() for name in names) + json.dumps(WORDS, indent=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "_READ_BYTES", size)
        in_small_blocks = read(text)
    assert in_small_blocks == read(text)


SIZES = st.sampled_from(
    ["1", "2", "3", "12", "0", "03", "3,3,1", "1,3,3", "3,0,0", "3,,1", "2,1", "12,12,2", "99999999999"]
)
SIZED = [
    "rnn -n {} -W 16 -H 8 -l 2 -b 1 -m gru -p 0 -r 0 -q 1 -k {} -F 2 -t 1 -w 1 -U 1 -P 0.250000 -L {} -M 1",
    "rnn_seq -n {} -W 16 -H 8 -l 2 -b 1 -m gru -p 0 -r 0 -k {} -K {} -a 0 -I 1 -c 0 -F 1 -t 1 -w 1",
    "rnn_seq -n {} -W 16 -H 8 -l 2 -b 1 -m gru -p 0 -r 0 -k {} -K {} -a 0 -I 3 -F 4 -t 1 -w 1",
    CONV.replace("-n 2", "-n {}").replace("-H 8 -W 8", "-H {} -W {}").replace("-p 1", "-p 0"),
]


@given(st.lists(st.tuples(st.sampled_from(SIZED), st.booleans(), SIZES, SIZES, SIZES), min_size=20))
def test_the_quick_reading_of_other_sizes_changes_nothing(lines):
    text = ""
    for form, has_prefix, *sizes in [
        (form, each, 3, 3, "3,3,1" if "-K" in form else 3) for form in SIZED for each in (0, 1)
    ] * 2 + lines:
        prefix = CONV_PREFIX if form.startswith("conv") else PREFIX
        text += f"{prefix if has_prefix else ''}{form.format(*sizes)}\n"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(holding, "_KEPT_TEXTS", 0)
        patch.setattr(source, "_READ_BYTES", 900)
        quick = read(text, operations="all")
        patch.setattr(templates, "_MOST_TEMPLATES", 0)
        slow = read(text, operations="all")
    assert (quick.commands, quick.notes) == (slow.commands, slow.notes)


def test_a_log_with_a_new_command_at_every_step():
    commands = [
        LOGGED.replace("12,10,3", f"{first},{second},1") + DROPOUT for first in range(30, 80) for second in range(1, 31)
    ]
    text = "".join(f"{PREFIX}{command}\n{command}\n" for command in commands * 5)
    assert_lists(text, *((5, command) for command in commands))


def test_settings_keep_commands_apart_and_their_listing_reads_back():
    done = cli("replay --list", SAMPLES / "settings-before-command.log")
    lines = done.stdout.splitlines()
    assert [line.partition(" --set ")[2] for line in lines] == [f"MIOPEN_GEMM_ENFORCE_BACKEND={n}" for n in (1, 5)]
    assert cli("replay --list -", input=done.stdout).stdout == done.stdout
    for_driver = cli("replay --for-driver -", input=done.stdout).stdout
    assert listing(read(for_driver)) == done.stdout


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("$ env MIOPEN_DEBUG_B=0 MIOPEN_FIND_MODE='FAST' ./MIOpenDriver {0}", "MIOPEN_DEBUG_B=0 MIOPEN_FIND_MODE=FAST"),
        ("MIOPEN_FIND_MODE=1 \\\n  srun -N 1 MIOpenDriver {0}\nMIOpenDriver {0}", "MIOPEN_FIND_MODE=1"),
        ("docker run -e MIOPEN_FIND_MODE=1 image MIOpenDriver {0}", "MIOPEN_FIND_MODE=1"),
        ("+ MIOPEN_FIND_MODE=1\n+ MIOPEN_DEBUG_A=0\n+ ./MIOpenDriver {0}", "MIOPEN_DEBUG_A=0 MIOPEN_FIND_MODE=1"),
        ("+ MIOPEN_FIND_MODE=1\n+ ls\n+ ./MIOpenDriver {0}", ""),
        ("export MIOPEN_FIND_MODE=1\nenv -u MIOPEN_FIND_MODE ./MIOpenDriver {0}", ""),
        ("MIOPEN_FIND_MODE=1 ls; ./MIOpenDriver {0}", ""),
        ("Without MIOPEN_FIND_MODE=1 I ran ./MIOpenDriver {0}", ""),
        ("export MIOPEN_FIND_MODE=1 MIOPEN_DEBUG_A=1\nunset MIOPEN_DEBUG_A\n./MIOpenDriver {0}", "MIOPEN_FIND_MODE=1"),
        ("$ export MIOPEN_FIND_MODE=1\n$ MIOPEN_FIND_MODE=3 ./MIOpenDriver {0}", "MIOPEN_FIND_MODE=3"),
        ("export MIOPEN_FIND_MODE=1 && ./MIOpenDriver {0}", "MIOPEN_FIND_MODE=1"),
        ('PS> $env:MIOPEN_FIND_MODE = "1"\nPS> .\\MIOpenDriver.exe {0}', "MIOPEN_FIND_MODE=1"),
        ("# export MIOPEN_FIND_MODE=1\nset MIOPEN_FIND_MODE=1 to fix it\n./MIOpenDriver {0}", ""),
        (" ".join(f"MIOPEN_DEBUG_SOLVER_{n:02}=0" for n in range(40)) + " MIOpenDriver {0}", None),
        (
            "pymiopen {0} --set MIOPEN_DEBUG_FIND_ONLY_SOLVER=Conv<3-2> --json",
            "MIOPEN_DEBUG_FIND_ONLY_SOLVER=Conv<3-2>",
        ),
    ],
)
def test_the_variables_that_reach_a_command(text, settings):
    assignments = text.split()[:40] if settings is None else settings.split()
    assert_lists(text.format(SHORT) + "\n", (1, " --set ".join([SHORT, *assignments])))


@pytest.mark.parametrize(
    "assignment",
    [
        "LD_PRELOAD=/tmp/a.so",
        "MIOPEN_USER_DB_PATH=/tmp/db",
        "MIOPEN_DEBUG_DUMP_X=1",
        "MIOPEN_FIND_ENFORCE=4",
        "MIOPEN_FIND_MODE=$MODE",
        "MIOPEN_DEBUG_A='x;y'",
    ],
)
@pytest.mark.parametrize("form", ["{assignment} ./MIOpenDriver {command}", "{command} --set {assignment}"])
def test_any_other_variable_is_left_out_by_name(assignment, form):
    log = assert_lists(form.format(assignment=assignment, command=SHORT) + "\n", (1, SHORT))
    assert [note.message.split()[0] for note in log.notes] == [assignment.partition("=")[0]]


def test_a_switch_for_a_whole_program_is_named_and_not_applied():
    log = assert_lists(f"$ MIOPEN_FIND_MODE=1 python train.py\n{PREFIX}{LOGGED}\n", (1, LOGGED))
    assert [(note.line, note.message.split()[0]) for note in log.notes] == [(1, "MIOPEN_FIND_MODE=1")]
