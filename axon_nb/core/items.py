"""Items: artifacts, memories, skills, rubrics and a project's brief.

A version of an item is an `artifact` entry in a turn, so it branches, replays, exports and is erased with
that turn. Text is the entry's own; other content is stored bytes.
"""

import hashlib
import json
import mimetypes
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from axon_nb.core import tables
from axon_nb.core.errors import UsageError, suggest
from axon_nb.core.turns import Entry, Json, Turn, clean

if TYPE_CHECKING:
    import pandas as pd

MAX_BYTES = 25_000_000
MAX_DESCRIPTION = 2_000
LIBRARY = "axon:library"
"""The thread, one a project, that holds the items that belong to no conversation."""

TEXT_TYPES = {
    "document": "text/markdown",
    "table": "application/json",
    "page": "text/html",
    "map": "application/geo+json",
    "slides": "text/markdown",
}
ARTIFACTS = (*TEXT_TYPES, "image", "audio", "video", "file")
KINDS = (*ARTIFACTS, "memory", "skill", "rubric", "project")
SCOPES = ("thread", "project", "global")
TOOLS = ("write_artifact", "write_table", "edit_artifact", "read_artifact")
NAME = r"\w(?:[\w.-]{0,98}\w)?"

_SUFFIXES = {".md": "document", ".txt": "document", ".html": "page", ".htm": "page", ".geojson": "map"}
_GEOJSON = (
    *("FeatureCollection", "Feature", "GeometryCollection", "Point", "MultiPoint"),
    *("LineString", "MultiLineString", "Polygon", "MultiPolygon"),
)


@dataclass(frozen=True, repr=False)
class Item:
    """One version of an item, and where it is. `load` returns stored bytes by their hash."""

    entry: Entry
    turn_id: str
    thread: str
    thread_id: str
    load: Callable[[str], bytes] = field(compare=False)

    @property
    def name(self) -> str:
        return str(self.entry.data["name"])

    @property
    def kind(self) -> str:
        return str(self.entry.data["type"])

    @property
    def version(self) -> int:
        return int(self.entry.data["version"])

    @property
    def scope(self) -> str:
        return str(self.entry.data.get("scope", "project"))

    @property
    def description(self) -> str:
        return str(self.entry.data.get("description", ""))

    @property
    def media_type(self) -> str:
        return str(self.entry.data.get("media_type") or TEXT_TYPES.get(self.kind, "text/markdown"))

    @property
    def time(self) -> datetime:
        return self.entry.time

    @property
    def text(self) -> str:
        """The content as text. It is empty for an item that holds bytes."""
        return self.entry.text

    @property
    def data(self) -> bytes:
        """The content as bytes."""
        return self.load(key) if (key := self.entry.data.get("blob")) else self.text.encode()

    def to_dataframe(self) -> "pd.DataFrame":
        return self._table().to_dataframe()

    def to_csv(self) -> str:
        """Return a table as CSV for a spreadsheet, in which text that looks like a formula stays text."""
        return self._table().to_csv()

    def to_json(self) -> str:
        """Return a table as a JSON list, with one object for each row."""
        return json.dumps(self._table().records(), ensure_ascii=False, indent=1)

    def _table(self) -> tables.Table:
        if self.kind != "table":
            raise UsageError(f"{self.name} is a {self.kind}, not a table. Use .text or .data.")
        return tables.parse(self.text)

    def __str__(self) -> str:
        return self.to_csv() if self.kind == "table" else self.text or repr(self)

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}:{self.version}>"


def written(
    name: str, kind: str, content: str | bytes, author: str, before: Entry | None = None, **more: Any
) -> tuple[Entry, dict[str, bytes]]:
    """Check new content for an item. Returns the entry of its next version, and its bytes by hash.

    The version keeps the scope and other data of `before`, the previous one, unless `more` sets them.
    """
    if not isinstance(name, str) or not re.fullmatch(NAME, name):
        raise UsageError(f"{name!r:.60} cannot name an item. Use up to 100 letters, digits, _, - and dots.")
    if kind not in KINDS:
        raise UsageError(
            f"{kind!r:.40} is not a kind.{suggest(kind, KINDS)} Use one of {', '.join(ARTIFACTS)}."
        )
    check_size(name, len(content))
    if more.get("scope") not in (None, *SCOPES):
        raise UsageError(f"The scope is one of {', '.join(SCOPES)}.")
    kept = (
        {k: v for k, v in before.data.items() if k not in ("blob", "blobs", "participant")} if before else {}
    )
    if kept.get("type") != kind:
        kept.pop("media_type", None)
    data: Json = kept | {key: value for key, value in more.items() if value is not None}
    data |= {"name": name, "type": kind, "version": str(int(kept.get("version", 0)) + 1)}
    if "description" in data:
        data["description"] = clean(data["description"])[:MAX_DESCRIPTION]
    blobs = {}
    if isinstance(content, str):
        check_size(name, len(content.encode(errors="replace")))
        content = _checked_text(kind, content)
    else:
        blobs[key := hashlib.sha256(content).hexdigest()] = content
        data["blob"], content = key, ""
    if used := [*blobs, *data.get("resources", {}).values()]:
        data["blobs"] = used
    return Entry("artifact", content, author, data), blobs


def check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise UsageError(
            f"{name} is over the limit of {MAX_BYTES // 10**6} MB for an item. Keep it as a file."
        )


def from_file(name: str, data: bytes) -> tuple[str, str | bytes, str | None]:
    """Return a file's kind of item, content and media type, going by its name."""
    if kind := _SUFFIXES.get(PurePath(name).suffix.lower()):
        try:
            return kind, _checked_text(kind, data.decode("utf-8-sig").replace("\r\n", "\n")), None
        except (UnicodeDecodeError, UsageError):
            pass  # it is kept whole, as any other file
    media_type = mimetypes.guess_type(name)[0] or "application/octet-stream"
    family = media_type.partition("/")[0]
    return family if family in ("image", "audio", "video") else "file", data, media_type


def is_version(entry: Entry) -> bool:
    """Whether an entry is a version of an item."""
    return entry.kind == "artifact" and describes_version(entry.data)


def describes_version(data: Json) -> bool:
    """Whether an entry's data has a valid kind, name and version. Imports and recordings may not."""
    return (
        data.get("type") in KINDS
        and bool(re.fullmatch(NAME, str(data.get("name", ""))))
        and bool(re.fullmatch("[0-9]{1,9}", str(data.get("version"))))
    )


def latest(turns: Iterable[Turn]) -> dict[str, Entry]:
    """Return the last version of each item in these turns, by name."""
    return {entry.data["name"]: entry for turn in turns for entry in turn.entries if is_version(entry)}


def _checked_text(kind: str, text: str) -> str:
    """Return the text in its stored form. Raises UsageError for a malformed table or map."""
    if kind == "table":
        return tables.parse(text).dumps()
    if kind == "map":
        try:
            shape = json.loads(text)["type"]
        except (ValueError, KeyError, TypeError, RecursionError):
            shape = None
        if shape not in _GEOJSON:
            raise UsageError(
                "A map is GeoJSON: an object whose type is FeatureCollection, Feature or a geometry."
            )
    return text
