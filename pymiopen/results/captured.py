"""The folder that `pymiopen.torch.capture` writes, and that `diagnose` reads."""

import dataclasses
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pymiopen.ops.base import BaseProblem
from pymiopen.ops.casefile import Recording, save_recording
from pymiopen.ops.catalog import canonical
from pymiopen.support.files import replacing
from pymiopen.support.types import FilePath

COMMANDS = "commands.txt"
_INDEX = "capture.json"
_LONGEST_NAME = 100
_NPZ_BYTES = 4096  # of headers, at most


@dataclass(frozen=True)
class Case:
    """One saved call: NAME.npz has its arrays, and NAME.txt its command."""

    name: str
    device: str = ""  # on which it ran
    non_finite: tuple[str, ...] = ()  # the outputs that had a NaN or an infinity
    tf32: bool = False  # whether PyTorch was free to round its float32 inputs to TF32
    narrowed: tuple[str, ...] = ()  # float32 outputs that the module rounded to 16 bits. The file lacks them
    is_saved: bool = True  # False if there was no room for its files


def _case(fields: dict[str, Any]) -> Case:
    non_finite, narrowed = (tuple(map(str, fields[name])) for name in ("non_finite", "narrowed"))
    return Case(
        str(fields["name"]), str(fields["device"]), non_finite, bool(fields["tf32"]), narrowed, bool(fields["is_saved"])
    )


def _read_index(folder: Path) -> tuple[list[Case], list[str]]:
    path = folder / _INDEX
    if not path.exists():
        return [], []
    try:
        index = json.loads(path.read_bytes())
        cases = list(map(_case, index["cases"]))
        return cases, list(map(str, index["notes"]))
    except (ValueError, KeyError, TypeError):
        raise ValueError(f"{path} is damaged, or was not written by pymiopen.torch.capture") from None


def read_capture(folder: FilePath) -> tuple[list[Case], list[str]] | None:
    """Its cases and its notes on what was left out. None for any other folder. The index may have been left behind."""
    folder = Path(folder)
    if not (folder / COMMANDS).is_file():
        return None
    indexed, notes = _read_index(folder)
    names = sorted(path.stem for path in folder.glob("*.npz") if path.with_suffix(".txt").is_file())
    if not names and not (folder / _INDEX).exists():
        return None
    cases = [case for case in indexed if case.name in names or not case.is_saved]
    known = {case.name for case in cases if case.is_saved}
    return cases + [Case(name) for name in names if name not in known], notes


class CaptureWriter:
    """It keeps the cases of an earlier capture, and holds the files that it knows within `max_bytes`."""

    def __init__(self, folder: FilePath, max_bytes: int) -> None:
        self._folder = Path(folder)
        self._max_bytes = max_bytes
        if (self._folder / COMMANDS).exists() and not (self._folder / _INDEX).exists():
            raise ValueError(f"{folder} has a {COMMANDS} that capture did not write; choose another folder")
        self._cases = [case for case in _read_index(self._folder)[0] if case.is_saved]
        self.notes: list[str] = []
        self._folder.mkdir(parents=True, exist_ok=True)
        self._write_index()

    def _write_index(self) -> None:
        index = {"cases": [dataclasses.asdict(case) for case in self._cases], "notes": self.notes}
        with replacing(self._folder / _INDEX) as file:
            file.write(json.dumps(index, indent=1).encode())

    def _bytes_of(self, names: Iterable[str]) -> int:
        paths = (self._folder / name for name in names)
        return sum(path.stat().st_size for path in paths if path.exists())

    def _room_beside_cases(self) -> int:
        names = [case.name + suffix for case in self._cases for suffix in (".npz", ".txt")]
        return self._max_bytes - self._bytes_of([*names, _INDEX])

    def has_room_for(self, nbytes: int) -> bool:
        return nbytes + _NPZ_BYTES <= self._room_beside_cases() - self._bytes_of([COMMANDS])

    def _unused_name(self, wanted: str) -> str:
        stem = re.sub(r"[^\w.-]", "_", wanted)[-_LONGEST_NAME:].lstrip(".-")
        name = stem
        number = 1
        while name == "commands" or any((self._folder / f"{name}{suffix}").exists() for suffix in (".npz", ".txt")):
            number += 1
            name = f"{stem}-{number}"
        return name

    def save(self, case: Case, problem: BaseProblem, recording: Recording) -> Path:
        case = dataclasses.replace(case, name=self._unused_name(case.name))
        path = self._folder / f"{case.name}.npz"
        save_recording(path, problem, recording)
        with replacing(path.with_suffix(".txt")) as file:
            file.write(f"{canonical(problem)}\n".encode())
        self._cases.append(case)
        self._write_index()
        return path

    def add_unsaved(self, case: Case) -> None:
        self._cases.append(dataclasses.replace(case, is_saved=False))
        self._write_index()

    def write_commands(self, counts: Iterable[tuple[BaseProblem, int]]) -> bool:
        """False if they did not all fit."""
        self._write_index()
        room = self._room_beside_cases()
        with replacing(self._folder / COMMANDS) as file:
            for problem, count in counts:
                line = f"{count}\t{canonical(problem)}\n".encode()
                room -= len(line)
                if room < 0:
                    return False
                file.write(line)
        return True
