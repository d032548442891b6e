"""The files in a folder and its subfolders."""

import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from pymiopen.logs.files.omissions import Omissions, Reason

DIAGNOSIS_MARK = "diagnosis.json"  # a file in each folder that `diagnose` wrote


def natural_order(path: str) -> list[tuple[list[str | int], str]]:
    """A sort key that puts rank2 before rank10, and keeps a folder's files together."""
    key = []
    for name in path.split("/"):
        parts = re.split(r"([0-9]{1,100})", name)  # the numbers are at the odd places
        key.append(([int(part) if index % 2 else part for index, part in enumerate(parts)], name))
    return key


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def files_in(folder: str, omissions: Omissions) -> Iterator[str]:
    """The paths of its regular files. Links are followed, but `latest.log` must not make a log count twice."""
    seen: set[tuple[int, int]] = set()
    waiting = [folder]
    while waiting:
        path = waiting.pop()
        try:
            status = os.stat(path)
            is_folder = stat.S_ISDIR(status.st_mode)
            if _identity(status) in seen or (is_folder and _is_above(path, folder)):
                omissions.leave_out(path, Reason.REPEATED)
                continue
            if status.st_ino:  # some network file systems give 0 for every file
                seen.add(_identity(status))
            if is_folder and path != folder and os.path.exists(os.path.join(path, DIAGNOSIS_MARK)):
                omissions.leave_out(path, Reason.NO_LOG)  # it repeats the commands and errors of the logs beside it
                continue
            if is_folder:
                names = sorted(os.listdir(path), key=natural_order, reverse=True)
                waiting += [os.path.join(path, name) for name in names]
                continue
        except OSError as error:
            omissions.fail(path, f"not read: {error.strerror}")
            continue
        if stat.S_ISREG(status.st_mode):
            yield path
        else:  # to open or read it could take forever
            omissions.leave_out(path, Reason.SPECIAL)


def _is_above(path: str, folder: str) -> bool:
    """Such a link is a loop too, and would bring in the folder's neighbours."""
    return Path(path).resolve() in Path(folder).resolve().parents
