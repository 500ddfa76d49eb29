"""How an entry holds its attachments."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from axon_nb.core.turns import Entry, clean

if TYPE_CHECKING:
    from axon_nb.prompt import File


def with_files(entry: Entry, files: Iterable["File"]) -> tuple[Entry, dict[str, bytes]]:
    """The entry, which names each file's bytes and text by their hashes, and those by hash."""
    blobs: dict[str, bytes] = {}

    def store(data: bytes | None) -> str | None:
        if data is None:
            return None
        blobs[key := hashlib.sha256(data).hexdigest()] = data
        return key

    described = []
    for file in files:
        text = None if file.text is None else clean(file.text).encode()
        keys = {"blob": store(file.data), "text": store(text), "size": len(text or b"")}
        described.append({"name": clean(file.name), "media_type": file.media_type, **keys})
    if described:
        entry = replace(entry, data=entry.data | {"files": described, "blobs": list(blobs)})
    return entry, blobs
