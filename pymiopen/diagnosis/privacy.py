"""Taking user names, host names and folders out of text that is meant for a public issue."""

import contextlib
import getpass
import re
import socket
from collections.abc import Iterable
from pathlib import Path

_SHORTEST_NAME = 3  # a shorter one would match parts of the message
# Names that tell nothing about anybody, and that messages use as ordinary words.
_COMMON_NAMES = {"root", "user", "host", "localhost", "gpu", "amd", "rocm", "test", "miopen", "node", "error", "file"}

_URL = re.compile(r"\b[a-z]+://\S+")
# "/home/alice", "C:\Users\alice", or the same within an archive
_USER_IN_PATH = re.compile(r"(?:\b|(?<=/))(?:home\d?|[Uu]sers)[/\\]+(?P<name>[\w.@-]+)")
# "alice@node7"
_ADDRESS = re.compile(r"\b(?P<user>[\w.-]{1,64})@(?P<host>[A-Za-z][\w.-]*)")
_HOSTS = (
    re.compile(r"Error: (?P<host>[\w.-]{2,}):(?=/[^/])"),  # MIOpen's "MIOpen Error: box:/src/file.cpp:12"
    re.compile(r"(?<![\w./\\-])(?P<host>[A-Za-z]+[\d-][\w.-]*):(?=/[^/])"),  # "node7:/scratch"
    re.compile(r"(?i)\b(?:host ?name: ?|host ?name=|host=|node=)(?P<host>[\w.-]+)"),  # "host=node7"
    re.compile(r"(?P<host>\b\d{1,3}(?:\.\d{1,3}){3})(?=:\d)"),  # "10.0.0.7:29500"
    re.compile(r"(?m)^(?P<host>[A-Za-z][\w.-]*) \d+ MIOpen\b"),  # "node7 4242 MIOpen(HIP):"
)
# A folder's name and its slash. The name may be a few words, as in "My Documents/".
_FOLDER = r"""(?:[^\s/\\:'"`(),;]+|[\w<>-]+(?: [\w.-]+){1,2})[/\\]+"""
# All but the last part of a path from the root, the home folder, a drive or a dot; or of one with several folders
_FOLDERS = re.compile(
    rf"(?<![\w.\u2026/\\>-])(?:(?:~\w*|[A-Za-z]:|\.\.?)?[/\\]+(?:{_FOLDER})+"
    r"|[A-Za-z][\w.-]*/(?:[A-Za-z.<][\w.>-]*/)+)"
)
_PUBLIC_FOLDERS = re.compile(r"/opt/rocm[\d.-]*/|/usr/(?:lib|lib64|include)/|\./bin/$")
_DOTS = "\N{HORIZONTAL ELLIPSIS}/"


class Scrubber:
    """It knows this machine's names, and learns others from the places where a text shows them for what they are."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}  # each with what stands for it
        with contextlib.suppress(KeyError, OSError, RuntimeError):  # a container's user may have no name and no home
            self._add(getpass.getuser(), "<user>")
            self._add(Path.home().name, "<user>")
        self._own_host = socket.gethostname()
        self._add_host(self._own_host)

    def _add(self, name: str, placeholder: str) -> None:
        if len(name) >= _SHORTEST_NAME and name.lower() not in _COMMON_NAMES:
            self._names.setdefault(name, placeholder)

    def _add_host(self, name: str) -> None:
        self._add(name, "<host>")
        if not name[:1].isdigit():
            self._add(name.partition(".")[0], "<host>")

    def learn(self, texts: Iterable[str]) -> None:
        for text in texts:
            for match in _USER_IN_PATH.finditer(text):
                self._add(match["name"], "<user>")
            for match in _ADDRESS.finditer(text):
                self._add(match["user"], "<user>")
                self._add_host(match["host"])
            for pattern in _HOSTS:
                for match in pattern.finditer(text):
                    self._add_host(match["host"])

    def _without_names(self, text: str) -> str:
        for name in sorted(self._names, key=len, reverse=True):
            if name in text:
                text = re.sub(rf"(?<![A-Za-z\d<]){re.escape(name)}(?![A-Za-z\d>])", self._names[name], text)
        return text

    def __call__(self, text: str) -> str:
        self.learn([text])
        text = _ADDRESS.sub("<user>@<host>", _URL.sub("<url>", text))
        # Where it is plain what a name is, even a short or a common one goes.
        text = re.sub(rf"\b{re.escape(self._own_host)}(?=:/)", "<host>", text)
        for pattern in _HOSTS:
            text = pattern.sub(lambda match: match[0].replace(match["host"], "<host>"), text)
        text = _USER_IN_PATH.sub(lambda match: match[0].removesuffix(match["name"]) + "<user>", text)
        text = _FOLDERS.sub(lambda folders: folders[0] if _PUBLIC_FOLDERS.match(folders[0]) else _DOTS, text)
        return self._without_names(text)

    def file_name(self, path: str) -> str:
        """Without its folders, even if it is a relative path."""
        self.learn([path])
        return self(Path(path).name or path)
