"""Writing a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from pymiopen.support.types import FilePath


@contextmanager
def _draft_of(target: Path) -> Iterator[BinaryIO]:
    draft = target.with_name(f".{target.name}.{os.urandom(6).hex()}.part")
    try:
        with draft.open("wb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())  # otherwise a power cut could leave the new name with no data
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A file that takes the path's place once the block ends well. A pipe or /dev/null is written to directly."""
    is_special = os.path.exists(path) and not os.path.isfile(path)
    try:
        with open(path, "wb") if is_special else _draft_of(Path(path).resolve()) as file:
            yield file
    except OSError as error:
        # Name the caller's path, not the draft's.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
