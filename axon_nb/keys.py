"""Finds the keys and passwords that this process knows, and keeps them out of text and files."""

import contextlib
import io
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import Self
from urllib.parse import unquote

from axon_nb import settings
from axon_nb.runtime import Part, runtime

SHORTEST = 8
"""The length of the shortest key. A shorter value is as likely to be an ordinary word or number."""
MAX_REMEMBERED = 1_000
MAX_UNPACKED = 50_000_000

# OPENAI_API_KEY is a key whatever it holds. STRIPE_KEY and PARTITION_KEY are told apart by their values.
_CERTAIN = re.compile(
    r"((API|ACCESS|PRIVATE|SECRET|AUTH)_?KEY|SECRET|PASSW(OR)?D|PASSPHRASE|TOKEN|CREDENTIAL|AUTHORIZATION"
    r"|COOKIE|(^|_)PAT)(_?\d+|_(PROD|DEV|TEST|STAGING|OLD|NEW))?$|(API_?KEY|SECRET|PASSWORD|CREDENTIAL)S$|^KEY$"
    r"|(API_?KEY|PASSWORD)_(?!(MIN|MAX|HEADER|POLICY|URL))"
)
_POSSIBLE = re.compile("KEY|TOKEN|SECRET|PASSW|CREDENTIAL")
_NEVER = re.compile(
    r"_(FILE|PATH|DIR|NAME|COLUMN|FIELD)$|(^|_)(PAD|EOS|BOS|UNK|SEP|CLS|MASK|STOP|START|END)_TOKEN$"
)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
_WORD = re.compile(r"[\w+/=.~-]{12,}", re.ASCII)
_LETTER_BESIDE_DIGIT = re.compile(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])")
_CAMEL_CASE = re.compile(r"[a-z]{0,20}(?:[A-Z][a-z]{1,20})+\d*")


class GivenKeys(Part):
    """The keys that MCP servers were given, most recently used last."""

    def __init__(self) -> None:
        self.values: dict[str, None] = {}

    def after_fork(self) -> Self:
        return self


def remember(named: Iterable[tuple[str, str]]) -> None:
    """Hide from now on the keys among these (name, value) pairs, such as headers or a URL's query."""
    given = runtime[GivenKeys].values
    for name, value in named:
        for key in (*_keys_in(name, value), *_generated(value)):
            given.pop(key, None)
            given[key] = None
    for key in list(given)[:-MAX_REMEMBERED]:
        given.pop(key, None)


def known() -> list[str]:
    """Return every key, longest first, since one may hold another."""
    chosen = [(name, settings.get(name) or "") for name in ("api_key", "base_url", "store")]
    found = {key for name, value in (*os.environ.items(), *chosen) for key in _keys_in(name, value)}
    found.update(list(runtime[GivenKeys].values))
    return sorted(found, key=len, reverse=True)


def hide(text: str, keys: Iterable[str] | None = None) -> str:
    """Return `text` with `***` in place of each of `keys`, which are by default all the known ones."""
    for key in known() if keys is None else keys:
        text = text.replace(key, "***")
    return text


def found_in(content: bytes, keys: Iterable[str]) -> bool:
    """Return whether a file holds one of `keys`. A zip or gzip file is also searched unpacked."""
    forms = [key.encode(encoding, "replace") for key in keys for encoding in ("utf-8", "utf-16-le")]
    return bool(forms) and any(form in part for part in _unpacked(content) for form in forms)


def _unpacked(content: bytes) -> Iterator[bytes]:
    yield content
    with contextlib.suppress(Exception):  # a damaged or encrypted archive raises many kinds
        if content.startswith(b"\x1f\x8b"):
            yield zlib.decompressobj(wbits=31).decompress(content, MAX_UNPACKED)
        elif content.startswith(b"PK\x03\x04"):
            from zipfile import ZipFile

            room, archive = MAX_UNPACKED, ZipFile(io.BytesIO(content))
            for member in archive.infolist():
                yield (part := archive.open(member).read(room))
                room -= len(part)


def _keys_in(name: str, value: str) -> list[str]:
    """Return the keys that one variable, setting or header holds."""
    name, value = name.upper().replace("-", "_"), value.strip()
    found = [form for password in _URL_PASSWORD.findall(value) for form in (password, unquote(password))]
    if not _NEVER.search(name):
        if _CERTAIN.search(name) and not _is_path(value):
            found += [re.sub(r"(?i)^(bearer|basic|token)\s+", "", value), *_generated(value)]
        elif _POSSIBLE.search(name):
            found += _generated(value)
    return [key for key in found if len(key) >= SHORTEST]


def _generated(value: str) -> list[str]:
    """Return the words of `value` that look as if a machine made them up."""
    return [word for word in _WORD.findall(value) if _looks_random(word) and not _is_path(word)]


def _looks_random(word: str) -> bool:
    if re.search(r"\.[a-z]{2,7}$", word):  # a file or a host
        return False
    unbroken = (run for run in re.findall("[A-Za-z0-9]{20,}", word) if not _CAMEL_CASE.fullmatch(run))
    return word.startswith("sk-") or len(_LETTER_BESIDE_DIGIT.findall(word)) >= 3 or any(unbroken)


def _is_path(value: str) -> bool:
    return ("/" in value or "\\" in value) and os.path.exists(value)  # noqa: PTH110 (never raises)
