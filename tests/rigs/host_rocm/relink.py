"""relink.py SOURCE TARGET: copy one of Debian's binaries so that it loads on this host. No code changes.

Symbol versions newer than Debian 12's fall back to the oldest one that the file needs from that library
(compat.cpp supplies those few symbols), and popen is renamed so that kernels.c sees the compiler calls.
"""

import re
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

NEWEST = {"GLIBC": (2, 36), "GLIBCXX": (3, 4, 30), "CXXABI": (1, 3, 13)}
VERSION_NEEDS = 0x6FFFFFFE


class Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int


class Need(NamedTuple):
    """One symbol version that the file asks of a library."""

    number: tuple[int, ...]
    family: str
    offset: int
    digest: int
    name: int


def sections(elf: bytearray) -> list[Section]:
    (table,), (size, count) = struct.unpack_from("<Q", elf, 0x28), struct.unpack_from("<HH", elf, 0x3A)
    return [Section(*struct.unpack_from("<IIQQQQII", elf, table + index * size)) for index in range(count)]


def needs(elf: bytearray, offset: int, count: int, strings: Section) -> Iterator[Need]:
    for _ in range(count):
        digest, _, _, name, step = struct.unpack_from("<IHHII", elf, offset)
        text = elf[strings.offset + name : elf.index(0, strings.offset + name)].decode()
        yield Need(tuple(map(int, re.findall(r"\d+", text))), text.split("_")[0], offset, digest, name)
        offset += step


def relink(elf: bytearray) -> None:
    table = next(section for section in sections(elf) if section.kind == VERSION_NEEDS)
    strings, offset = sections(elf)[table.link], table.offset
    for _ in range(table.info):
        _, count, _, first, step = struct.unpack_from("<HHIII", elf, offset)
        versions = list(needs(elf, offset + first, count, strings))
        oldest = min(versions)
        for need in versions:
            if need.number > NEWEST.get(need.family, need.number):
                struct.pack_into("<I", elf, need.offset, oldest.digest)
                struct.pack_into("<I", elf, need.offset + 8, oldest.name)
        offset += step
    if (at := elf.find(b"\0popen\0", strings.offset, strings.offset + strings.size)) >= 0:
        elf[at + 1] = ord("P")


if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    contents = bytearray(source.read_bytes())
    relink(contents)
    target.write_bytes(contents)
    target.chmod(0o755)
