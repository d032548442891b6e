"""Result files: one record a line, appended as each finishes, so that a replay can resume after any interruption."""

import contextlib
import fcntl
import os
import stat
from typing import BinaryIO

from pymiopen.ops.casefile import FilePath
from pymiopen.results.record import SCHEMA, Record

_START = f'{{"schema": {SCHEMA}, "command": "rnn'.encode()
_LONGEST_RECORD = 256 << 20
Records = dict[tuple[str, str], Record]  # by command and back end


def check_replaceable(path: FilePath, mark: bytes, kind: str) -> None:
    """Refuse to overwrite a file unless it has the mark that we put in files of that kind."""
    if os.path.isfile(path) and os.path.getsize(path):
        with open(path, "rb") as file:
            if mark not in file.read(1 << 22):
                raise ValueError(f"{path} exists and is not a {kind} of pymiopen's, so it is left alone")


def _is_torn(text: bytes) -> bool:
    """Whether it is the start of a record. A power cut may leave zeros after it."""
    text = text.rstrip(b"\0\r\n")
    return text.startswith(_START) or _START.startswith(text)


def _read(file: BinaryIO, path: FilePath) -> tuple[Records, int]:
    """The records, and where the last whole one ends."""
    records: Records = {}
    end = position = 0
    for number, line in enumerate(iter(lambda: file.readline(_LONGEST_RECORD), b""), 1):
        position += len(line)
        # Where files were concatenated, a record may follow a torn or unterminated one on its line.
        first, *others = line.removeprefix(b"\xef\xbb\xbf").strip().split(_START)
        for text in filter(None, [first, *(_START + other for other in others)]):
            try:
                record = Record.from_json(text)
            except ValueError as error:
                is_whole = text.endswith(b"}") and text.count(b"{") == text.count(b"}")
                if is_whole or not _is_torn(text) or (text[0] == 0 and not records):
                    raise ValueError(
                        f"{path} is not a result file that this release can use: on line {number}, {error}"
                    ) from None
            else:
                records[record.command, record.backend] = record
                end = position
    return records, end


def read_results(path: FilePath) -> list[Record]:
    """The records of a result file. Of two with one command and back end, the later counts."""
    with open(path, "rb") as file:
        return list(_read(file, path)[0].values())


class ResultFile:
    """A result file, locked and open for appending. Raises ValueError, and changes nothing, if it is anything else."""

    def __init__(self, path: FilePath) -> None:
        if os.path.exists(path) and not stat.S_ISREG(os.stat(path).st_mode):
            raise ValueError(f"{path} is not a regular file, so it cannot hold results")
        with contextlib.ExitStack() as on_error:
            self._file = on_error.enter_context(open(path, "a+b"))
            self._path = path
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ValueError(f"another replay is writing {path}; give each shard a file of its own") from None
            except OSError:
                pass  # some cluster file systems have no locks
            self._file.seek(0)
            self.records, end = _read(self._file, path)
            if end < self._file.tell():
                self._file.truncate(end)
            if end and os.pread(self._file.fileno(), 1, end - 1) != b"\n":
                self._file.write(b"\n")
            on_error.pop_all()

    def append(self, record: Record) -> None:
        try:
            self._file.write(record.to_json().encode() + b"\n")
            self._file.flush()
            os.fsync(self._file.fileno())
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(self._path)) from None

    def close(self) -> None:
        with contextlib.suppress(OSError):  # only what `append` has failed on already can be unwritten
            self._file.close()
