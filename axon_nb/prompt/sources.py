"""Reads what `attach=` names: a path, a URL, bytes or a variable."""

import os
import time
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from axon_nb.core.errors import UsageError, suggest
from axon_nb.prompt import frames, pictures, tables
from axon_nb.prompt.content import MAX_BYTES, MAX_TEXT, File, explained, fingerprint, joined
from axon_nb.prompt.file_types import check_size, from_bytes
from axon_nb.prompt.values import cell_text, describe

MAX_SECONDS = 60.0


def read(source: Any, folder: Path) -> File:
    """Return a source as a File. A string is a URL, or a path from `folder`."""
    if isinstance(source, str) and source.lower().startswith(("http://", "https://")):
        return _download(source)
    if isinstance(source, str | os.PathLike):
        return _open(folder / os.path.expanduser(source))  # noqa: PTH111 (Path's raises on "~$book.xlsx")
    return source if isinstance(source, File) else read_value("attachment", source)


def read_value(name: str, value: Any) -> File:
    """Return the whole of a variable as a File. A string is the content here, not a path."""
    if isinstance(value, bytes | bytearray | memoryview):
        return from_bytes(name, bytes(value))
    with explained(f"{name} could not be attached", "Convert it to text or a DataFrame"):
        if image := pictures.picture(name, value):
            return image.files[0]
        if table := frames.table(value):
            return _of_text(f"{name}.csv", "text/csv", joined(name, tables.as_csv(name, table, cell_text)))
    shown = describe(name, value)
    if shown.files:
        raise UsageError(
            f"{name} holds images. Attach each by itself, or write {{{{{name}}}}} in the prompt."
        )
    return _of_text(name, "text/plain", shown.text)


def _of_text(name: str, media_type: str, text: str) -> File:
    data = joined(name, [text], MAX_TEXT).encode(errors="replace")
    return File(name, media_type, data, text, fingerprint(data.replace(b"\r\n", b"\n")))


def _open(path: Path) -> File:
    with explained(f"{path.name[:200]} could not be read", "Check its name and permissions"):
        if path.is_dir():
            raise UsageError(f"{path.name} is a folder. Attach the files in it by name.")
        if not path.is_file():
            hint = suggest(path.name, (near.name for near in path.parent.glob("*")))
            raise UsageError(f"There is no file {path.name!r} in {path.parent}.{hint}")
        check_size(path.name, path.stat().st_size)
        with path.open("rb") as file:
            return from_bytes(path.name, file.read(MAX_BYTES + 1))


def _download(url: str) -> File:
    import httpx2

    # A URL's user, password and query may be secrets, so they reach no name or message.
    name = "The URL"
    deadline = time.monotonic() + MAX_SECONDS
    data = bytearray()
    try:
        parts = urlsplit(url)
        name = unquote(parts.path.rstrip("/").rpartition("/")[2]) or parts.hostname or name
        with httpx2.stream("GET", url, follow_redirects=True, timeout=MAX_SECONDS / 2) as response:
            if not response.is_success:
                raise UsageError(f"{name}: the server answered {response.status_code}. Check the URL.")
            for chunk in response.iter_bytes():
                data += chunk
                check_size(name, len(data))
                if time.monotonic() > deadline:
                    raise UsageError(f"{name} took over {MAX_SECONDS:g} s. Download it and attach the file.")
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        raise UsageError(
            f"{name} could not be fetched ({type(error).__name__}). Check the URL, or attach a copy."
        ) from None
    stated = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    return from_bytes(name, bytes(data), stated, response.charset_encoding)
