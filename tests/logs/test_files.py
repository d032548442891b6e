"""Finding the logs in folders, archives and compressed files."""

import bz2
import gzip
import io
import lzma
import os
import random
import subprocess
import sys
import tarfile
import tracemalloc
import zipfile

import numpy as np
import pytest

from pymiopen import read_logs
from pymiopen.logs.files import walk, zip_members
from pymiopen.logs.files.stream import DamagedError
from pymiopen.logs.files.walk import logs_in

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

COMMAND = b"rnn -n 4 -H 16 -m lstm\n"
NUMBERS = b"".join(b"step %d\n" % (step * step) for step in range(3000))
NOISE = random.Random(0).randbytes(40_000)
COMPRESSORS = {"gzip": gzip.compress, "bzip2": bz2.compress, "xz": lzma.compress, "zstd": zstd.compress}
every_compressor = pytest.mark.parametrize("compress", COMPRESSORS.values(), ids=COMPRESSORS)


class Pipe(io.RawIOBase):
    """It cannot seek, and its reads are short."""

    name = "in"

    def __init__(self, data):
        self.file = io.BytesIO(data)

    def read(self, size):
        return self.file.read(min(size, 3000))


class File(io.BytesIO):
    name = "in"
    bytes_read = 0

    def read(self, size=-1):
        data = super().read(size)
        self.bytes_read += len(data)
        return data


file_or_pipe = pytest.mark.parametrize("opened", [File, Pipe])


def zipped(files, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def tarred(files, form=tarfile.GNU_FORMAT):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", format=form) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def found(source):
    """The content of each log by its name, and the notes. One that is invalid starts with "!"."""
    logs, notes = {}, []
    for name, stream in logs_in(source, lambda note: notes.append(f"!{note}" if note.invalid else note.message)):
        logs[name] = b""
        try:
            for piece in stream.pieces():
                logs[name] += piece
        except DamagedError:
            notes.append(f"!{name}: damaged")
    return logs, notes


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Writes files into the folder `run`."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run").mkdir()

    def write(files):
        for name, content in files.items():
            path = tmp_path / "run" / name
            path.parent.mkdir(exist_ok=True, parents=True)
            path.write_bytes(content)

    return write


def test_a_folder_and_its_zip_are_read_in_natural_order(run):
    names = ["2", "node2/rank9.log", "node2/rank10.log", "node10/rank0.log", "rank01.log", "rank1.log", "rank2.log"]
    files = dict.fromkeys(reversed(names), COMMAND)
    run(files)
    assert list(found("run")[0]) == [f"run/{name}" for name in names]
    assert list(found(File(zipped(files)))[0]) == [f"in/{name}" for name in names]


def test_calls_add_up_and_a_note_says_where_its_line_is(run):
    inner = tarred({"./rank1.log.gz": gzip.compress(COMMAND + b"rnn -n 4 -W\n")})
    run({"rank0.log": COMMAND * 2, "ci.zip": zipped({"logs.tar.zst": zstd.compress(inner)})})
    log = read_logs("run")
    assert [entry.count for entry in log.commands] == [3]
    assert [(note.file, note.line) for note in log.notes] == [("run/ci.zip/logs.tar.zst/rank1.log.gz", 2)]


def test_links_repeat_nothing_and_a_fifo_is_not_opened(run, tmp_path):
    run({"a.log": COMMAND, "../neighbour.log": COMMAND, "../elsewhere/b.log": NUMBERS})
    links = {"latest": "a.log", "loop": ".", "up": "..", "node": "../elsewhere", "gone": "nowhere", "self": "self"}
    for name, target in links.items():
        os.symlink(target, f"run/{name}")
    os.mkfifo("run/fifo")
    logs, notes = found("run")
    assert logs == {"run/a.log": COMMAND, "run/node/b.log": NUMBERS}
    assert notes == [
        "!run/gone: not read: No such file or directory",
        "!run/self: not read: Too many levels of symbolic links",
        "left out as a pipe, socket or device: run/fifo",
        "left out as a link back, or a second name for what is read already: run/latest, run/loop, run/up",
    ]


def test_a_file_and_a_folder_without_permission_are_named(run):
    run({"closed/a.log": COMMAND, "closed.log": COMMAND, "open.log": COMMAND})
    os.chmod(".", 0o755)
    os.chmod("run/closed", 0)
    os.chmod("run/closed.log", 0)
    user = os.geteuid()
    os.seteuid(user or 65534)  # root may read anything
    try:
        logs, notes = found("run")
    finally:
        os.seteuid(user)
        os.chmod("run/closed", 0o700)
    assert list(logs) == ["run/open.log"]
    assert notes == ["!run/closed: not read: Permission denied", "!run/closed.log: not read: Permission denied"]


def test_many_files_give_few_lines(run):
    run({f"{index}.png": b"\x89PNG\r\n\x1a\n" for index in range(100)})
    assert found("run") == ({}, ["left out as no log: run/0.png, run/1.png, run/2.png and 97 more"])
    _, notes = found(File(tarred({f"{index}.rar": b"Rar!\x1a\x07\0" for index in range(100)})))
    assert len(notes) == 21
    assert notes[-1].endswith("in/22.rar and 77 more")


def test_an_empty_source_is_named(run):
    assert found("run") == ({}, ["there is no file in run"])
    assert found(File(zipped({}))) == ({}, ["there is no file in in"])


WEIGHTS = np.random.default_rng(0).normal(size=20_000)
NO_LOGS = {
    "float32": WEIGHTS.astype("f4").tobytes(),
    "float16": WEIGHTS.astype("f2").tobytes(),
    "bfloat16": WEIGHTS.astype("f4").view("u2")[1::2].tobytes(),
    "ones": np.ones(9000, "f4").tobytes(),
    "tokens": np.arange(9000).tobytes(),
    "zeros": bytes(3 << 20),
    "zeros, then weights": bytes(3 << 20) + NOISE,
    "noise that starts like utf-16": b"a\0b\1" + NOISE,
    "compressed noise": gzip.compress(NOISE),
    "safetensors": (50_000).to_bytes(8, "little") + b'{"weight' + b"s" * 50_000,
    "program": b"\x7fELF\n./bin/MIOpenDriver " + COMMAND,
    "AppleDouble": b"\0\x05\x16\x07\0\2\0\0Mac OS X        " + COMMAND,
    "our results": b'{"schema": 1, "command": "rnn -n 4"}\n',
}
ODD_LOGS = {
    "empty": b"",
    "colours": b"\x1b[1mstep\x1b[0m\b\r" * 500,
    "utf-16": NUMBERS.decode().encode("utf-16"),
    "utf-32-be": NUMBERS.decode().encode("utf-32-be"),
    "gbk": "训练开始\n".encode("gbk") * 500,
    "stray bytes": b"\xfe\x80\0\1\n" + NUMBERS,
    "noise before MIOpen": NOISE[:5000] + b"\nMIOpenDriver " + COMMAND,
    "hole inside": b"start\n" + bytes(50_000) + COMMAND,
    "rotated": bytes((3 << 20) - 100) + NUMBERS,
}


@pytest.mark.parametrize("kind", NO_LOGS)
def test_a_file_that_is_no_log_is_named(kind):
    assert found(File(tarred({"a.log": NO_LOGS[kind]}))) == ({}, ["left out as no log: in/a.log"])


@pytest.mark.parametrize("kind", ODD_LOGS)
def test_an_odd_log_is_read(kind):
    logs, notes = found(File(tarred({"a.png": ODD_LOGS[kind]})))
    assert (logs["in/a.png"].lstrip(b"\0"), notes) == (ODD_LOGS[kind].lstrip(b"\0"), [])


def test_a_file_of_zeros_is_not_read_through(monkeypatch):
    monkeypatch.setattr(walk, "_LONGEST_HOLE", 1 << 20)
    file = File(zipped({"model": bytes(8 << 20)}, zipfile.ZIP_STORED))
    assert found(file) == ({}, ["left out as no log: in/model"])
    assert file.bytes_read < 5 << 20


def test_a_pytorch_checkpoint_is_one_file_although_it_is_a_zip():
    torch = pytest.importorskip("torch")
    checkpoint = io.BytesIO()
    torch.save({"weight": torch.ones(3)}, checkpoint)
    assert found(Pipe(tarred({"a": checkpoint.getvalue()}))) == ({}, ["left out as no log: in/a"])


@pytest.mark.parametrize("pack", [tarred, lambda files: zipped(files, zipfile.ZIP_STORED)])
def test_a_large_checkpoint_is_not_read_through(pack):
    file = File(pack({"model": NOISE * 200, "rank0": COMMAND}))
    assert found(file)[0] == {"in/rank0": COMMAND}
    assert file.bytes_read < 2 << 20


@file_or_pipe
@every_compressor
def test_several_frames_with_padding(compress, opened):
    data = compress(NUMBERS * 5) + compress(b"") + bytes(8) + compress(COMMAND) + bytes(4)
    assert found(opened(data)) == ({"in": NUMBERS * 5 + COMMAND}, [])


def test_zstd_with_a_skippable_frame_and_a_long_window():
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 28})
    data = b"\x50\x2a\x4d\x18\4\0\0\0size" + compressor.compress(COMMAND) + compressor.flush()
    assert found(Pipe(data)) == ({"in": COMMAND}, [])


@every_compressor
def test_a_later_frame_that_is_cut_or_corrupt_is_named(compress):
    for later in (compress(NUMBERS)[:20], b"?" + compress(NUMBERS)[1:]):
        assert found(File(compress(COMMAND) + later)) == ({"in": COMMAND}, ["!in: damaged"])


@file_or_pipe
def test_any_nesting_is_read_up_to_eight_layers(opened):
    packers = [*COMPRESSORS.values(), lambda data: zipped({"x": data}), lambda data: tarred({"x": data})]
    rng = random.Random(0)
    for _ in range(6):
        data = NUMBERS
        for pack in rng.sample(packers, 6) + rng.sample(packers, 2):
            data = pack(data)
        logs, notes = found(opened(data))
        assert (list(logs.values()), notes) == ([NUMBERS], [])
        logs, [note] = found(opened(gzip.compress(data)))
        assert not logs
        assert note.startswith("!in/x")
        assert "more than 8 layers" in note


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_joined_tar_files_with_long_names(form):
    data = tarred({"é" * 200: COMMAND}, form) + tarred({"b": NUMBERS}, form)
    assert found(Pipe(data)) == ({"in/" + "é" * 200: COMMAND, "in/b": NUMBERS}, [])


def test_what_the_tar_program_writes(run):
    run({"a": COMMAND})
    with open("run/sparse", "wb") as file:
        file.seek(50_000)
        file.write(COMMAND)
    os.symlink("a", "run/link")
    for option in ("--sparse", "--format=v7"):
        data = subprocess.check_output(["tar", option, "-cf", "-", "run/sparse", "run/link", "run/a"])
        logs = {"in/run/sparse": bytes(50_000) + COMMAND, "in/run/a": COMMAND}
        assert found(Pipe(data)) == (logs, ["left out as a link inside an archive: in/run/link"])


def test_a_tar_is_read_on_after_a_damaged_header():
    data = tarred({"a": COMMAND, "b": COMMAND, "c": COMMAND})
    logs, notes = found(Pipe(data[:1024] + b"?" + data[1025:]))
    assert list(logs) == ["in/a", "in/c"]
    assert notes == ["!in: the tar file has a damaged header, so a member may be missing"]


@file_or_pipe
@pytest.mark.parametrize("pack", [tarred, zipped, lambda files: gzip.compress(tarred(files))])
def test_a_cut_archive_is_read_up_to_the_cut(pack, opened):
    data = pack({"a": COMMAND, "b": NUMBERS, "c": NUMBERS})
    logs, notes = found(opened(data[: len(data) * 3 // 4]))
    assert (logs["in/a"], logs["in/b"]) == (COMMAND, NUMBERS)
    assert NUMBERS.startswith(logs["in/c"])
    assert 1000 < len(logs["in/c"]) < len(NUMBERS)
    assert [note.split(":")[0] for note in notes] == ["!in/c", "!in"]


def test_a_tar_that_is_cut_between_members_is_named():
    logs, [note] = found(File(tarred({"a": COMMAND, "b": COMMAND})[:1024]))
    assert logs == {"in/a": COMMAND}
    assert note.startswith("!in: the tar file is damaged or cut short")


def test_a_cut_zip_is_not_taken_for_the_zip_inside_it():
    data = zipped({"a": COMMAND, "b.zip": zipped({"c": NUMBERS})}, zipfile.ZIP_STORED)
    logs, [note] = found(File(data[:-30]))
    assert logs == {"in/a": COMMAND, "in/b.zip/c": NUMBERS}
    assert note.startswith("!in: ")


def test_a_zip_is_read_on_after_a_bad_member():
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name in ("corrupt", "encrypted", "good", "odd"):
            archive.writestr(name, f"{name} text")
        archive.getinfo("encrypted").flag_bits |= 1
        archive.getinfo("odd").compress_type = 98
    logs, notes = found(File(data.getvalue().replace(b"corrupt text", b"corrupt test")))
    assert logs == {"in/corrupt": b"", "in/good": b"good text"}
    assert notes[:2] == ["!in/corrupt: damaged", "!in/encrypted: not read: it is encrypted"]
    assert notes[2].startswith("!in/odd: not read")


def test_a_large_zip_in_a_pipe_is_streamed_or_named(monkeypatch):
    monkeypatch.setattr(zip_members, "_MOST_HELD_BYTES", 1000)
    data = zipped({"a": NUMBERS, "noise": random.Random(0).randbytes(1_200_000), "z": COMMAND})
    assert found(Pipe(data)) == ({"in/a": NUMBERS, "in/z": COMMAND}, ["left out as no log: in/noise"])
    monkeypatch.setitem(sys.modules, "stream_unzip", None)
    logs, [note] = found(Pipe(data))
    assert not logs
    assert note.startswith("!in: the zip file is not read")
    assert "pymiopen[zip]" in note


@pytest.mark.parametrize(
    ("name", "magic"), [("7z", b"7z\xbc\xaf\x27\x1c"), ("rar", b"Rar!\x1a\x07\1\0"), ("lz4", b"\x04\x22\x4d\x18")]
)
def test_a_format_that_is_not_read_is_named(name, magic):
    with pytest.raises(ValueError, match=f"cannot read in: .* {name} format"):
        read_logs(File(magic + NOISE))
    log = read_logs(File(zipped({"a": magic + NOISE, "b": COMMAND})))
    assert (len(log.commands), log.invalid_lines) == (1, 1)
    assert str(log.notes[0]).startswith(f"in/a: not read: pymiopen does not read the {name} format")


@pytest.mark.parametrize("pack", [tarred, zipped])
def test_random_damage_never_raises_and_never_loses_a_log_in_silence(pack):
    content = NUMBERS[:1500]
    members = {name: compress(content) for name, compress in COMPRESSORS.items() if name != "zstd"}
    members["zstd"] = zstd.compress(content, options={zstd.CompressionParameter.checksum_flag: 1})
    whole = pack(members)
    rng = random.Random(0)
    for _ in range(150):
        data = bytearray(whole)
        place = rng.randrange(len(whole.rstrip(b"\0")))
        data[place] ^= rng.randrange(1, 256)
        logs, notes = found(rng.choice([File, Pipe])(data))
        lost_its_magic = "in" in logs or any(log[1:] and not content.startswith(log) for log in logs.values())
        assert notes or lost_its_magic or list(logs.values()) == [content] * 4, place


def test_memory_does_not_grow_with_a_member():
    data = zipped({"a.tar.zst": zstd.compress(tarred({"a": b"step\n" * (8 << 20)}))})
    tracemalloc.start()
    try:
        size = sum(len(piece) for _, stream in logs_in(Pipe(data), print) for piece in stream.pieces())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert size == 40 << 20
    assert peak < 12 << 20
