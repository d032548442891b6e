"""Past a limit, out of memory, out of disk or fed rubbish, the answer is one clear line."""

import ctypes
import io
import os
import re
import resource
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pymiopen
from helpers import cli, python
from pymiopen.ops.casefile import load_case
from pymiopen.ops.catalog import parse
from pymiopen.ops.rnn.command import canonical

ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1"}  # each reserves address space


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def limited(kind, most):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (most, most))}


@pytest.mark.parametrize(("letter", "most"), [*((letter, 2**24) for letter in "nWHk"), ("l", 4096)])
def test_each_size_has_its_limit(letter, most):
    assert f" -{letter} {most} " in canonical(parse(f"rnn -{letter} {most}").problem)
    with pytest.raises(ValueError, match=f"-{letter} must be between 1 and {most}, not {most + 1}"):
        parse(f"rnn -{letter} {most + 1}")


def test_an_endless_command_line_is_reported_and_the_rest_goes_on():
    log = pymiopen.read_logs(io.BytesIO(b"rnn -k 9 -n 4" + b",4" * 10**7 + b"\nrnn -n 2\n"))
    assert [entry.problem.batch.size for entry in log.commands] == [2]
    assert [(note.line, "characters" in note.message) for note in log.notes] == [(1, True)]


def test_under_ulimit_v_a_command_is_refused_with_the_size_it_needs():
    options = {"env": ONE_BLAS_THREAD} | limited(resource.RLIMIT_AS, 1 << 30)
    done = cli("rnn -m lstm -n 64 -k 500 -W 1024 -H 1024 --backend cpu", **options)
    assert done.returncode == 1
    assert re.fullmatch(r"error: out of memory: this needs about [\d.]+ GiB .* \d+ MiB is available.*\n", done.stderr)
    assert cli("rnn --backend cpu -i 1", **options).returncode == 0


@pytest.mark.miopen
def test_no_value_is_cut_down_to_a_c_integer():
    library, tensor = pymiopen.load_library(), pymiopen.TensorDescriptor((1,))
    for size in 2**32 + 3, np.int64(2**31):
        with pytest.raises(ctypes.ArgumentError, match="does not fit a 32-bit"):
            library.miopenSet4dTensorDescriptor(tensor.pointer, 1, size, 1, 1, 1)
    with pytest.raises(ValueError, match="2147483647"):
        pymiopen.TensorDescriptor((2**32 + 3,))
    nbytes = ctypes.c_size_t()
    library.miopenGetTensorNumBytes(pymiopen.TensorDescriptor((2, 2**16, 2**16)), ctypes.byref(nbytes))
    assert nbytes.value == 2**35


@pytest.mark.parametrize(
    ("shape", "kind", "words"),
    [
        ((10**6, 10**6), "<f4", "must have shape"),
        ((4, 32), "|S2000000000", "real numbers"),
        ((4, 32), "<f8", "damaged"),
    ],
)
def test_an_array_is_judged_by_its_header(shape, kind, words):
    with zipfile.ZipFile("case.npz", "w") as archive, archive.open("x.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, {"shape": shape, "descr": kind, "fortran_order": False})
    with pytest.raises(ValueError, match=f"cannot load case.npz: x .*{words}"):
        load_case("case.npz", parse("rnn").problem)


def test_the_reserve_counts_as_memory():
    record = pymiopen.run("rnn -m lstm -l 4000 -k 2000 -n 2000 -V 0", "cpu").record
    assert re.search(r"needs about 9,5\d\d", record.message)


def test_saving_keeps_a_files_mode_and_writes_into_a_pipe():
    Path("out.npz").touch(0o600)
    assert cli("rnn -i 1 --backend cpu --save out.npz").returncode == 0
    assert Path("out.npz").stat().st_mode & 0o777 == 0o600
    piped = cli("rnn -i 1 --backend cpu --save /dev/stderr", text=False).stderr
    np.testing.assert_array_equal(np.load(io.BytesIO(piped))["y"], np.load("out.npz")["y"])


def test_weights_that_would_expand_past_the_memory_are_refused():
    archive = zipfile.ZipFile("w.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("weight_hh_l0.npy", "w") as file:
        np.lib.format.write_array(file, np.broadcast_to(np.float32(0), (20_000, 5_000)))
    done = python(
        "import pymiopen; pymiopen.RNN.from_weights('w.npz')",
        env=ONE_BLAS_THREAD,
        **limited(resource.RLIMIT_AS, 400 << 20),
    )
    assert "weight_hh_l0 needs 381 MiB of memory" in done.stderr


def test_a_case_file_with_any_byte_damaged_is_refused_or_read_rightly():
    problem, x = parse("rnn -n 1 -W 2").problem, np.array([[1, 2]], np.float32)
    for save in np.savez, np.savez_compressed:
        save(file := io.BytesIO(), x=x)
        refused = 0
        for index in range(len(file.getvalue())):
            (data := bytearray(file.getvalue()))[index] ^= 0x49
            Path("case.npz").write_bytes(data)
            try:
                assert load_case("case.npz", problem).get("x", x).tolist() == x.tolist()
            except ValueError as error:
                refused += str(error).startswith("cannot load case.npz")
        assert refused > 100


def test_a_full_disk_leaves_the_old_case_file_and_results_that_resume():
    full = limited(resource.RLIMIT_FSIZE, 2000)
    Path("out.npz").write_text("the old one")
    done = cli("rnn -i 1 --backend cpu --save out.npz", **full)
    assert (done.returncode, done.stderr) == (1, "error: out.npz: File too large\n")
    assert (os.listdir(), Path("out.npz").read_text()) == (["out.npz"], "the old one")
    replay, log = "replay - -i 1 --backend cpu --output out.jsonl", "rnn -n 1\nrnn -n 2\nrnn -n 3\n"
    assert cli(replay, input=log, **full).stderr == "error: out.jsonl: File too large\n"
    assert cli(replay, input=log).stderr.startswith("1 of 3 records were taken")


@pytest.mark.parametrize("words", ["rnn -i 1 --backend cpu", "replay - --list", "replay - -i 1 --backend cpu --csv -"])
def test_a_full_or_closed_standard_output(words):
    options = {"input": "rnn -n 1", "capture_output": False, "stderr": subprocess.PIPE}
    with open("/dev/full", "w") as full:
        done = cli(words, stdout=full, **options)
    assert (done.returncode, done.stderr) == (1, "error: No space left on device\n")
    reader, writer = os.pipe()
    os.close(reader)
    done = cli(words, stdout=writer, **options)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, "")


PIECES = [
    b"rnn",
    b"rnn_seq",
    b"Command [LogCmdRNN] ",
    b"./bin/MIOpenDriver ",
    b" -t 1 -w 1",
    b"rnn -n 4",
    b" -U 1 -P 0.5",
]
PIECES += [
    b" -",
    b" -n ",
    b" -K ",
    b" -L ",
    b" -M ",
    b"7",
    b",",
    b"\t",
    b"\n",
    b"\r",
    b"\\",
    b"\x1b[",
    b'"',
    b"# ",
    b"\0",
]


@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=4), min_size=20, max_size=200))
def test_any_bytes_are_a_log_whose_listing_lists_the_same(pieces):
    log = pymiopen.read_logs(io.BytesIO(b"a title\n" + b"".join(pieces)))
    listing = "".join(f"{entry.count}\t{entry.command}\n" for entry in log.commands)
    assert pymiopen.read_logs(io.BytesIO(listing.encode())).commands == log.commands
