"""The JSON records in a file, folder or archive, one at a time."""

import gzip
import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import IO, Any

from axon_nb.core.errors import UsageError

MAX_RECORD = 2**28
"""The most characters in one record or one thread, since each is held in memory whole."""

_CHUNK = 2**20
_CONVERSATIONS = re.compile(r"conversations(-\d+)?\.(json|zip)")
_SPACE = re.compile(r"[ \t\r\n]*")
_UNREADABLE = (OSError, EOFError, zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError)
_decode = json.JSONDecoder().raw_decode


class BadInput(Exception):
    """A fault in the input. Its message, such as "is cut short", follows `Records.place` in the error."""


class Records:
    """Iterates over the JSON records at a path.

    `place` is the file and line of the latest one, or of a fault.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.name
        self._text, self._at, self._lines = "", 0, 0
        self._start = 0

    @property
    def place(self) -> str:
        return f"{self.name}, line {self._lines + self._text.count(chr(10), 0, self._start) + 1}"

    def __iter__(self) -> Iterator[Any]:
        try:
            for name, stream in _streams(self.path):
                self.name = name
                with io.TextIOWrapper(stream, "utf-8-sig") as self._file:
                    self._text, self._at, self._lines, self._start = "", 0, 0, 0
                    yield from self._values()
        except UnicodeDecodeError:
            raise UsageError(
                f"{self.name} is not UTF-8 text. Save it as UTF-8; nothing was imported."
            ) from None
        except RecursionError:
            raise BadInput("is nested too deeply") from None
        except _UNREADABLE as error:
            reason = getattr(error, "strerror", None) or error
            raise UsageError(f"Cannot read {self.path} ({reason}). Give a whole, readable copy.") from None

    def _values(self) -> Iterator[Any]:
        """The items of a list at the top, or else the values that follow one another, as in JSON Lines."""
        while mark := self._peek():
            if mark != "[":
                yield self._value()
                continue
            self._at += 1
            while self._peek() != "]":
                yield self._value()
                if (mark := self._peek()) not in (",", "]"):
                    raise BadInput("is not JSON (a comma is missing)" if mark else "is cut short")
                self._at += mark == ","
            self._at += 1

    def _peek(self) -> str:
        """Skip white space, and return the next character, or "" at the end."""
        while True:
            self._start = self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _value(self) -> Any:
        while True:
            try:
                value, self._at = _decode(self._text, self._at)
                return value
            except json.JSONDecodeError as error:
                unfinished = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 12
                offset = error.pos - self._at
                if not (unfinished and self._read_more()):
                    self._start = self._at + offset
                    raise BadInput(
                        f"is not JSON, or is cut short ({error.msg.removesuffix(' at')})"
                    ) from None
            except ValueError:
                raise BadInput("has a number that is too long") from None

    def _read_more(self) -> bool:
        """Read more text, and return whether there was any.

        It reads at least as much again as is waiting, so that a long record is parsed few times.
        """
        waiting = len(self._text) - self._at
        if waiting > MAX_RECORD:
            raise BadInput(f"begins a record of over {MAX_RECORD:,} characters")
        if more := self._file.read(max(_CHUNK, waiting)):
            self._lines += self._text.count("\n", 0, self._at)
            self._text, self._at, self._start = self._text[self._at :] + more, 0, 0
        return bool(more)


def _streams(path: Path) -> Iterator[tuple[str, Any]]:
    """Yield the name and open binary stream of each file to read at this path."""
    if path.is_dir():
        for name in _conversation_files(path.name, [str(file) for file in path.rglob("conversations*")]):
            yield from _streams(Path(name))
    elif path.suffix.lower() == ".zip":
        with path.open("rb") as file:
            yield from _members(path.name, file, nested=True)
    else:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            yield path.name, stream


def _members(title: str, file: IO[bytes], nested: bool) -> Iterator[tuple[str, Any]]:
    """Do as `_streams` for a zip archive, and with `nested` for archives inside it too."""
    with zipfile.ZipFile(file) as archive:
        for name in _conversation_files(title, archive.namelist()):
            with archive.open(name) as member:
                yield from (
                    _members(name, member, False) if nested and name.endswith(".zip") else [(name, member)]
                )


def _conversation_files(title: str, names: list[str]) -> list[str]:
    if found := sorted(name for name in names if _CONVERSATIONS.fullmatch(PurePath(name).name)):
        return found
    raise UsageError(
        f"{title} holds no conversations.json, as ChatGPT and Claude exports do. Name the file itself."
    )
