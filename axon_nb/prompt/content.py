"""What is handed to a model, and the limits on its size."""

import csv
import hashlib
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from axon_nb.core.errors import AxonError, UsageError

MAX_BYTES = 50_000_000
MAX_TEXT = 10_000_000
MAX_WHOLE = 400_000
MAX_DEPTH = 100


class File:
    """An attachment. `data` is for the store, and for models that take the type (images and PDF).

    `text` may be given as a function, which runs on first use and may raise a UsageError.
    `identity` goes in the request hash.
    """

    def __init__(
        self,
        name: str,
        media_type: str,
        data: bytes | None,
        text: str | Callable[[], str] | None,
        identity: str,
    ) -> None:
        self.name, self.media_type, self.data, self.identity = name, media_type, data, identity
        self._text = text

    @cached_property
    def text(self) -> str | None:
        """The file as text, or None for an image."""
        if not callable(self._text):
            return self._text
        with explained(f"{self.name} is damaged, or is not of its type", "Save it again"):
            return joined(self.name, [self._text()])

    def __repr__(self) -> str:
        return f"<File {self.name} {self.media_type}>"


@dataclass(frozen=True)
class Shown:
    """What stands for a value in a prompt, and the images that go with it.

    `text` goes in the request hash, and has a summary in place of each large table or array. `cuts` gives
    (rows in the summary, rows in all) for each of those; the two are equal if only columns or long values
    were cut. `whole` is the text with all of them in full: None if there are none, or if that is over
    `MAX_WHOLE` characters.
    """

    text: str
    files: list[File] = field(default_factory=list)
    whole: str | None = None
    cuts: tuple[tuple[int, int], ...] = ()


def fingerprint(data: bytes) -> str:
    """Return a short hash of bytes."""
    return hashlib.sha256(data).hexdigest()[:32]


def is_a(value: object, module: str, *classes: str) -> bool:
    """Test a value's class without importing its library, which has made no values unless it is loaded."""
    library: Any = sys.modules.get(module)
    return library is not None and isinstance(value, tuple(getattr(library, name, ()) for name in classes))


def check_length(name: str, length: int, limit: int) -> None:
    """Raise a UsageError if `length` characters are over the limit."""
    if length > limit:
        raise UsageError(f"{name} is over {limit:,} characters as text. Send a part of it.")


def joined(name: str, pieces: Iterable[str], limit: int = MAX_TEXT) -> str:
    """Join `pieces`, and raise a UsageError as soon as they pass `limit` characters."""
    kept = []
    size = 0
    for piece in pieces:
        size += len(piece)
        check_length(name, size, limit)
        kept.append(piece)
    return "".join(kept)


def csv_lines(rows: Iterable[Iterable[str]]) -> Iterator[str]:
    """Return each row as a line of CSV."""
    # `writerow` returns what `write` does. Its usual line end makes it quote a field with either character.
    writer = csv.writer(SimpleNamespace(write=lambda line: line.removesuffix("\r\n") + "\n"))
    return map(writer.writerow, rows)


def csv_line(fields: Iterable[str]) -> str:
    return next(csv_lines([fields]))


def clipped(text: str, limit: int) -> str:
    """Cut `text` to about `limit` characters. Its end is kept too, where a traceback has its cause."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}[... {len(text) - 2 * half:,} characters left out ...]{text[len(text) - half :]}"


@contextmanager
def explained(problem: str, remedy: str) -> Iterator[None]:
    """Turn whatever a parser or a user's object raises into a UsageError of one line."""
    try:
        yield
    except AxonError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:150]
        raise UsageError(f"{problem} ({type(error).__name__}: {cause}). {remedy}.") from None
