"""Reading logs."""

import bz2
import gzip
import lzma
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import LOGGING, ROOT, cli, miopen_driver
from log_helpers import DROPOUT, LOGGED, PREFIX, SEQUENCE, SHORT, assert_lists, expect, listing, read
from pymiopen import read_logs
from pymiopen.logs import scanner, source
from pymiopen.ops.catalog import parse
from pymiopen.ops.rnn.command import canonical

SAMPLES = [ROOT / "tests/logs/samples" / name for name in ("miopen-3.4.0.log", "prefixes.log", "pasted.md")]
every_sample = pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)


@every_sample
def test_samples_list_as_expected_with_no_device(sample):
    done = cli("replay --list", sample, env={"PYMIOPEN_BACKEND": "miopen", "PYMIOPEN_LIBRARY": "/nowhere"})
    assert (done.returncode, done.stdout) == (0, sample.with_suffix(".expected").read_text())
    assert cli("replay --list -", input=done.stdout).stdout == done.stdout


SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-le": lambda text: text.encode("utf-16-le"),
    "utf-16-be": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "utf-32-le": lambda text: text.encode("utf-32-le"),
    "stray bytes": lambda text: b"\xfe\x80\x00 caf\xe9\n" + text.encode().replace(b"MIOpen(", b"\xff\xc3MIOpen("),
    "rotated": lambda text: bytes(5000) + b"\n" + text.encode(),
    "gzip": lambda text: gzip.compress(text[:200].encode()) + gzip.compress(text[200:].encode()),
    "gzip of utf-16": lambda text: gzip.compress(text.encode("utf-16")),
    "bzip2": lambda text: bz2.compress(text.encode(), 1),
    "xz": lambda text: lzma.compress(text.encode()),
    "title": lambda text: f"My rnn run\n======\n\n{text}".encode(),
    "stray spaces": lambda text: re.sub(r"(?m)^|$", " \t ", text.replace(" ", "  ")).encode(),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "no-break spaces": lambda text: text.replace(" ", "\xa0").encode(),
    "blank lines": lambda text: text.replace("\n", "\n\n").encode(),
    "no last newline": lambda text: text.rstrip("\n").encode(),
    "quoted": lambda text: re.sub(r"(?m)^", "> ", text).encode(),
    "grep --color": lambda text: text.replace("rnn", "\x1b[01;31m\x1b[Krnn\x1b[m\x1b[K").encode(),
}


@every_sample
@pytest.mark.parametrize("way", SAVED_AS)
def test_the_same_log_saved_another_way(sample, way):
    log = read(SAVED_AS[way](sample.read_bytes().decode()))
    assert (listing(log), log.notes) == (sample.with_suffix(".expected").read_text(), [])


@given(size=st.integers(8, 700), way=st.sampled_from(["crlf", "utf-16", "gzip", "blank lines", "quoted"]))
def test_where_the_blocks_end_does_not_matter(size, way):
    text = "".join(path.read_bytes().decode() for path in SAMPLES) + f"{PREFIX}rnn -n 4 -W\nrnn -n 4\n  -H 5\n"
    whole = read(SAVED_AS[way](text))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "_READ_BYTES", size)
        assert read(SAVED_AS[way](text)) == whole


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["", "[rank1]: ", "7\t", "7 ", "# ", "x\r", "$ MIOpenDriver ", PREFIX, f"it/s]{PREFIX}"]),
            st.sampled_from([LOGGED, LOGGED + DROPOUT, SEQUENCE, LOGGED.replace("-H 128 ", ""), LOGGED + " -U 1"]),
            st.sampled_from(["\n", "\r\n", "\x1b[0m\n", " \n", ""]),
        )
    )
)
def test_the_quick_reading_of_plain_lines_changes_nothing(lines):
    text = "".join(map("".join, lines))
    quick = read(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scanner, "_LONGEST_PLAIN_LINE", 0)
        slow = read(text)
    assert (slow.commands, [note.line for note in slow.notes]) == (quick.commands, [note.line for note in quick.notes])


def test_library_lines_alone_count_even_across_files():
    stdout, stderr = f"{LOGGED}\n" * 3 + f"{SEQUENCE}\n" * 2, f"{PREFIX}{LOGGED}\n" * 2
    assert_lists([stdout, stderr], (2, LOGGED), (2, SEQUENCE))
    assert_lists([stderr, stdout], (2, LOGGED), (2, SEQUENCE))


def test_lines_that_differ_only_in_the_seed_are_one_command():
    text = "".join(f"{PREFIX}{LOGGED} -U 1 -P {p} -L {low} -M 1\n" for p, low in [(0.25, 77), (0.5, 1), (0.25, 5)])
    assert_lists(text, (2, LOGGED + DROPOUT), (1, f"{LOGGED} -U 1 -P 0.5 -L 1 -M 1"))
    assert_lists("rnn -U 1 -P 0.5 --seed_high 3 -L 9\nrnn -U 1 -P .5\n", (2, "rnn -U 1 -P 0.5 -L 9 -M 3"))


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("$ ./MIOpenDriver {0}\nsome warning\nMIOpenDriver {0}\n", 1),
        ("$ MIOpenDriver {0}\nMIOpenDriver {0}\n$ MIOpenDriver {0}\nMIOpenDriver {0}\n", 2),
        ("12:00 + MIOpenDriver {0}\n12:01 MIOpenDriver {0}\n12:02 MIOpenDriver {0}\n", 2),
        ("./MIOpenDriver {0}\n./MIOpenDriver {0}\n", 2),
        ("$ pymiopen {0} --backend cpu --json\n" + canonical(parse(SHORT).problem), 1),
        ("# {0}\n  #{0}\n# old: {0}\n{0}  # was {0} -l 2\n", 1),
        ("# ./MIOpenDriver {0}\n", 1),
        ("12\t{0}\n> 3\t{0}\n", 15),
        ("0\t{0}\n1700000000\t{0}\n[ ####   ] 40% | {0}\n", 3),
        ("$ srun -N 1 MIOpenDriver {0}\nMIOpenDriver {0}\n!MIOpenDriver {0}\nrank=0 MIOpenDriver {0}\n", 2),
        ('cd build && MIOpenDriver {0}\n{{"log":"MIOpenDriver {0}\\n"}}\n', 1),
        ("MIOpenDriver rnn -n 4 \\\n -H 16 -m lstm\nMIOpenDriver {0}\n", 1),
        ("MIOpenDriver rnn -n 4 -H\n16 -m lstm\n", 1),
        ("- {0}\n1. `{0}`\n[rank0]: {0}\n", 3),
        ('I ran {0} and it took 3 s. Then (MIOpenDriver {0}), or "MIOpenDriver {0}"!\n', 3),
        ("PS> .\\MIOpenDriver.exe {0} | tee -a log; ./MIOpenDriver {0} 2>&1 && ls -l -H x\n", 2),
        ("./MIOpenDriver rnn \\\n> -n 4 -H \\ \n\n  16 -m 'lstm'\n", 1),
        ("./MIOpenDriver rnn -n 4\n    -H 16 -m lstm\n", 1),
        ("MIOpenDriver rnn \u2013n 4 \u2014hid_h=16 \u2212m lstm\n", 1),
        ("python -m pymiopen rnn -n4 -H16 -m lstm\n", 1),
    ],
)
def test_commands_as_people_paste_them(text, count):
    assert_lists(text.format(SHORT), (count, SHORT))


def test_more_pasted_forms():
    assert_lists("$ ./bin/MIOpenDriver rnn\n$ MIOpenDriver rnn_seq > out\n", (1, "rnn"), (1, "rnn_seq"))
    assert_lists("rnnfp16\n  -k 2\nMIOpenDriver: rnn -k 3\n", (1, "rnnfp16 -k 2"), (1, "rnn -k 3"))
    assert_lists("MIOpenDriver rnn -k 3 -n 4, 3,\\\n 1\n", (1, "rnn -k 3 -n 4,3,1"))
    assert_lists(f'{{"log":"{PREFIX}{LOGGED}\\n","stream":"stderr"}}\n', (1, LOGGED))
    assert_lists(f"{PREFIX}{LOGGED}{PREFIX}{SEQUENCE} 40%|##| 4/10\n", (1, LOGGED), (1, SEQUENCE))
    assert_lists(f"2it/s{LOGGED}\n41207 {LOGGED}\n", (2, LOGGED))
    assert len(read_logs(ROOT / "benchmarks/shapes/cpu.txt").commands) == 12


@pytest.mark.parametrize(
    "line",
    [
        "python train.py --model rnn -n 4 -H 16",
        "./train_rnn -n 4 -H 16",
        "ls rnn -l",
        "the rnn -like model; rnn -> head; rnn -0.5",
        "MIOpenDriver rnn is slow, says MIOpenDriver rnn -h",
        "# Wrong gradients from MIOpenDriver rnn",
        "# MIOpenDriver rnn",
        "When I run `MIOpenDriver rnn` it fails. Usage: MIOpenDriver rnn [flags]",
        "MIOpenDriver rnnfp16 (ROCm 6.4)",
        "Output of pymiopen rnn:",
        "MIOpen(HIP): \trnnDesc = 16, 1, 4",
    ],
)
def test_other_uses_of_the_word_are_not_commands(line):
    assert_lists(line + "\n")


@pytest.mark.parametrize("line", [LOGGED + DROPOUT, SEQUENCE])
@pytest.mark.parametrize("ending", ["", "\n", "Epoch 3 done\n", f"{PREFIX}{LOGGED}\n"])
def test_a_logged_line_cut_anywhere_is_never_another_problem(line, ending):
    whole = (line.partition(" -U")[0], LOGGED, line)
    for end in range(PREFIX.index("]"), len(PREFIX + line)):
        cut = (PREFIX + line)[:end]
        log = read(f"first line\n{cut}{ending}")
        assert {entry.command for entry in log.commands} <= {canonical(parse(text).problem) for text in whole}, cut
        if not cut.rstrip().endswith("-t 1 -w 1"):
            assert [note.line for note in log.notes] == [2], cut
            assert listing(log) == expect(*[(1, LOGGED)] * (LOGGED in ending)), cut


def test_a_bare_echo_cut_anywhere_is_never_another_problem():
    for end in range(len("rnn -n"), len(LOGGED)):
        assert_lists(f"{LOGGED}\n{LOGGED[:end]}\n{LOGGED}\n", (2, LOGGED), invalid=[2])
    assert_lists(f"{PREFIX}{SEQUENCE}\nrnn -n 9 -W 1", (1, SEQUENCE), invalid=[2])
    assert_lists("rnn -n 9 -W 1\nrnn -n 9 -W 1 -H 2 -l 1 -b 0", (1, "rnn -n 9 -W 1"), (1, "rnn -n 9 -W 1 -H 2"))


@pytest.mark.parametrize("line", [LOGGED.replace(" -q 0", "") + DROPOUT, SEQUENCE.replace("-F 4", "-c 1 -F 1")])
def test_a_cut_in_the_stdout_file_of_a_job_that_only_runs_forward(line):
    whole = line.partition(" -U")[0]
    for end in range(line.index(" -n") + 3, len(line)):
        if line[:end].rstrip() != whole:
            assert_lists(f"{line}\n{line[:end]}", (1, line), invalid=[2])
            assert_lists([f"{line}\n{line[:end]}\n", PREFIX + line], (1, line), invalid=[2])


def test_a_line_copied_from_a_log_does_not_spoil_a_written_list():
    written = "rnn -n 64 -W 512 -H 512 -l 2 -b 1 -m lstm"
    for copied in LOGGED, PREFIX + LOGGED:
        assert_lists(f"{written}\n{copied}\n", (1, written), (1, LOGGED))


def test_a_number_and_a_space_are_a_count_in_a_list_but_not_in_a_log():
    forward = SEQUENCE.replace("-F 4", "-c 0 -F 1")
    assert_lists(f"41207 {forward}\n7 {forward.replace(' -t 1', '')}\n", (41214, forward))
    assert_lists(f"41207 {forward}\n41207 {SEQUENCE}\n", (1, forward), (1, SEQUENCE))


@pytest.mark.parametrize(
    "line",
    [
        PREFIX + LOGGED.replace(" -H 128 -l 2", ""),
        PREFIX + LOGGED.replace("12,10,3", "12,10"),
        PREFIX + LOGGED.replace(" -l 2", " -l 2 -W 3 -H 4 -l 5"),
        PREFIX + LOGGED.replace(" -l 2", " epoch -l 2"),
        PREFIX + LOGGED + "loss 0.3" + DROPOUT,
        LOGGED[14:],
        "MIOpenDriver rnn -n 4 -H 0",
        "MIOpenDriver rnn -n 4 -Z 3",
        "MIOpenDriver rnn -n 4 -H $H",
        "MIOpenDriver rnn -n 4 -H $(touch owned)",
        "MIOpenDriver rnn -n 4 -H 1 6",
        "MIOpenDriver rnn -n 4 oops -H 16",
        "MIOpenDriver rnn -n 4 -H 16 ...",
        "MIOpenDriver rnn -k 9 -n 4,3,",
        "rnn -n 4 -m lstn",
        "7 rnn -n 4 -m",
        "[rank0]: rnn -n 4 -m lstn",
        "MIOpenDriver rnn n 4 -H 8",
        "MIOpenDriver rnn -m lstm $SHAPE",
        './MIOpenDriver rnn "$@"',
        "MIOpenDriver rnn -n 64 -H 10\n24 -l 3 -m lstm",
    ],
)
def test_an_invalid_line_is_reported_and_the_rest_goes_on(line):
    assert_lists(f"{line}\n{SHORT}\n", (1, SHORT), invalid=[1])


def test_a_file_that_ends_in_a_continuation_or_in_damaged_gzip():
    assert_lists(f"{SHORT}\nMIOpenDriver rnn -n 4 \\\n", (1, SHORT), invalid=[2])
    data = gzip.compress("".join(f"rnn -m gru -H {size}000\n" for size in range(1, 3000)).encode())
    log = read(data[: len(data) // 2])
    sizes = [entry.problem.network.hidden_size for entry in log.commands]
    assert sizes == list(range(1000, 1000 * len(sizes) + 1, 1000))
    assert [(note.line, "damaged" in note.message) for note in log.notes] == [(len(sizes) + 1, True)]
    assert len(sizes) > 1000


def test_other_operations_are_counted_by_kind():
    lines = ["Command [LogCmdConvolution] ./bin/MIOpenDriver convfp16 -n 8", "MIOpenDriver.exe bnorm -n 1", "conv -n 2"]
    log = read("\n".join([*lines, lines[0] + "0", "MIOpenDriver is slow", "pooling -n", SHORT]))
    assert log.skipped == {"convfp16": 2, "bnorm": 1, "conv": 1}


def test_an_unknown_name_that_starts_like_a_known_one_is_reported_and_the_rest_goes_on():
    log = read(f"{PREFIX}{LOGGED.replace('rnn', 'rnnfp4')}\n{SHORT}\n")
    assert (listing(log), log.skipped) == (expect((1, SHORT)), {"rnnfp4": 1})
    assert [note.line for note in log.notes] == [1]


def test_problems_reach_the_terminal_with_their_place_and_without_control_characters(tmp_path):
    path = tmp_path / "a\x1b[2Jb.log"
    path.write_text("noise\nrnn -m \x07\x9b\u202e\nrnn -n 3,2 -k 1\nMIOpenDriver pool -n 1\n")
    done = cli("replay --list", path)
    assert (done.returncode, done.stdout) == (1, expect((1, "rnn -n 3")))
    assert all(line.isprintable() for line in done.stderr.split("\n"))
    assert re.search(r"^invalid: .*b\.log:2: mode must be", done.stderr, re.M)
    assert re.search(r"^warning: .*b\.log:3: -n lists 2", done.stderr, re.M)
    assert "skipped commands of other operations: 1 pool" in done.stderr


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "MIOPEN_ENABLE_LOGGING_CMD=1"),
        (bytes(range(256)) * 9, "found no command"),
        (b"Rar!\x1a\x07", "the rar"),
    ],
)
def test_a_log_with_no_command_says_what_to_do(data, words):
    done = cli("replay -", input=data, text=False)
    assert (done.returncode, done.stdout, done.stderr.count(b"\n")) == (2, b"", 1)
    assert words in done.stderr.decode()


@pytest.mark.miopen
def test_the_real_driver_runs_and_verifies_each_line_for_it():
    sample = SAMPLES[0].read_text() + "rnn -m lstm -n 4,3 -k 5 -W 6 -H 8 -q 1 -a 1 -F 6\n"
    lines = cli("replay - --list --for-driver", input=sample).stdout.splitlines()
    for line, entry in zip(lines, read(sample).commands, strict=True):
        count, arguments = line.split("\t")
        done = miopen_driver(arguments, env=LOGGING)
        assert (done.returncode, "FAILED" in done.stdout, "Verifies" in done.stdout) == (0, False, True), arguments
        ran = [logged.problem for logged in read(done.stderr).commands]
        assert [problem.passes for problem in ran] == list(entry.problem.needed_passes)
        assert {(p.network, p.batch) for p in ran} == {(entry.problem.network, entry.problem.batch)}
        assert int(count) == entry.count


@pytest.mark.miopen
@pytest.mark.parametrize(
    ("line", "caveat"),
    [("rnn_seq -c 1", "aborts on rnn_seq -c 1"), ("rnn -a 2", "rejects -a 2"), ("rnn -l 2 -U 1 -P 0.5 -c 1", "")],
)
def test_what_the_real_driver_gets_wrong_is_steered_around(line, caveat):
    listed = cli("replay - --for-driver", input=f"{line} -m lstm -n 4 -k 5 -W 6 -H 8")
    general, *own = listed.stderr.splitlines()
    assert "MIOpenDriver 3.5.1 (ROCm 7.2) runs no RNN line" in general
    assert caveat in own[0] if caveat else not own
    done = miopen_driver(listed.stdout.split("\t")[1])
    assert (done.returncode, "FAILED" in done.stdout, "Verifies" in done.stdout) == (0, False, True)
