"""Result files: one record a line, appended as each finishes, so that a replay can resume after any interruption."""

import codecs
import contextlib
import fcntl
import os
import stat
from typing import BinaryIO

from pymiopen.results.record import SCHEMA, Record
from pymiopen.support.types import FilePath

Records = dict[tuple[str, str], Record]  # by command and back end

_START = f'{{"schema": {SCHEMA}, "command": "'.encode()  # of every record
_LONGEST_RECORD = 256 << 20  # bytes
_SEARCHED_FOR_MARK = 4 << 20  # bytes at the start of a file


def check_replaceable(path: FilePath, mark: bytes, kind: str) -> None:
    """Refuse to overwrite a file unless it has the mark that we put in files of that kind."""
    if os.path.isfile(path) and os.path.getsize(path):
        with open(path, "rb") as file:
            if mark not in file.read(_SEARCHED_FOR_MARK):
                raise ValueError(f"{path} exists and is not a {kind} of pymiopen's, so it is left alone")


def _record_texts(line: bytes) -> list[bytes]:
    """Usually one. But where files were concatenated, a record may follow a torn or unterminated one on its line."""
    before_first, *others = line.removeprefix(codecs.BOM_UTF8).strip().split(_START)
    texts = [before_first] if before_first else []
    return texts + [_START + other for other in others]


def _is_torn(text: bytes, follows_a_record: bool) -> bool:
    """Whether text that does not parse is what an interrupted write left of a record."""
    is_whole = text.endswith(b"}") and text.count(b"{") == text.count(b"}")
    if is_whole:
        return False
    # A power cut may leave zeros in place of a record or of its end. But zeros with no record before them could be any
    # binary file.
    if text.startswith(b"\0") and not follows_a_record:
        return False
    written = text.rstrip(b"\0\r\n")
    return written.startswith(_START) or _START.startswith(written)


def _read(file: BinaryIO, path: FilePath) -> tuple[Records, int]:
    """The records, and where the line of the last whole one ends."""
    records: Records = {}
    position = 0
    end = 0
    lines = iter(lambda: file.readline(_LONGEST_RECORD), b"")
    for number, line in enumerate(lines, 1):
        position += len(line)
        for text in _record_texts(line):
            try:
                record = Record.from_json(text)
            except ValueError as error:
                if _is_torn(text, follows_a_record=bool(records)):
                    continue
                raise ValueError(
                    f"{path} is not a result file that this release can use: on line {number}, {error}"
                ) from None
            records[record.command, record.backend] = record
            end = position
    return records, end


def read_results(path: FilePath) -> list[Record]:
    """The records of a result file. Of two with one command and back end, the later counts."""
    with open(path, "rb") as file:
        records, _ = _read(file, path)
    return list(records.values())


class ResultFile:
    """A result file, locked and open for appending. Raises ValueError, and changes nothing, if it is anything else."""

    def __init__(self, path: FilePath) -> None:
        if os.path.exists(path) and not stat.S_ISREG(os.stat(path).st_mode):
            raise ValueError(f"{path} is not a regular file, so it cannot hold results")
        self._path = path
        with contextlib.ExitStack() as on_error:
            self._file = on_error.enter_context(open(path, "a+b"))
            self._lock()
            self._file.seek(0)
            self.records, end = _read(self._file, path)
            self._end_with_whole_line(end)
            on_error.pop_all()

    def _lock(self) -> None:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ValueError(f"another replay is writing {self._path}; give each shard a file of its own") from None
        except OSError:
            pass  # some cluster file systems have no locks

    def _end_with_whole_line(self, end: int) -> None:
        """Drop any torn record after `end`, and make sure that the next record starts on a new line."""
        if end < self._file.tell():
            self._file.truncate(end)
        if end and os.pread(self._file.fileno(), 1, end - 1) != b"\n":
            self._file.write(b"\n")

    def append(self, *records: Record) -> None:
        try:
            for record in records:
                self._file.write(record.to_json().encode() + b"\n")
            self._file.flush()
            os.fsync(self._file.fileno())
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(self._path)) from None

    def close(self) -> None:
        with contextlib.suppress(OSError):  # a failed write has been reported already, by `append`
            self._file.close()
