"""Storing a framework's messages in entries, so that it gets them back unchanged.

Each part of a message is one entry, which anyone can read. Under the framework's name, its `data["provider"]`
holds the `part` as the framework wrote it, and the first also holds the `message`. Inline files are stored as
blobs.
"""

import base64
import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from axon_nb.core.turns import Entry, Json, Turn, Usage

_DATA_URL = re.compile(r"data:(?P<media_type>[^;,]*)[^,]*;base64,")
_URL_KEYS = ("image_url", "file_data", "data_uri")


@dataclass
class Message:
    """A framework's message, ready to store.

    `native` is its JSON without the parts. `parts` pairs each part's entry with that part's own JSON.
    """

    native: Json
    parts: Sequence[tuple[Entry, Json | None]]
    model: str | None = None
    usage: Usage = field(default_factory=Usage)

    @property
    def kinds(self) -> set[str]:
        return {entry.kind for entry, _ in self.parts}


def pack(message: Message, framework: str, blobs: dict[str, str]) -> list[Entry]:
    """Return the entries that store a message. Its files are added to `blobs`, as base64 by hash."""
    entries: list[Entry] = []
    for entry, part in message.parts or [(Entry("note", "Empty message"), None)]:
        saved = {} if entries else {"message": message.native}
        if part is not None:
            saved["part"] = part
        files: list[Json] = []
        provider = entry.data.get("provider", {}) | {framework: _extract_files(saved, files, blobs)}
        used = {"files": files, "blobs": [file["blob"] for file in files]} if files else {}
        entries.append(replace(entry, data=entry.data | used | {"provider": provider}))
    return entries


def _extract_files(value: Any, files: list[Json], blobs: dict[str, str]) -> Any:
    """Copy some JSON, with a hash in place of each inline file. The files join `files` and `blobs`."""
    if isinstance(value, list | tuple):
        return [_extract_files(item, files, blobs) for item in value]
    if not isinstance(value, dict):
        return value
    copied = {key: _extract_files(item, files, blobs) for key, item in value.items()}
    for key, prefix, media_type, encoded in _inline_files(value):
        try:
            digest = hashlib.sha256(base64.b64decode(encoded, validate=True)).hexdigest()
        except ValueError:
            continue
        blobs[digest] = encoded
        name = value.get("filename") or digest[:8]
        files.append({"name": name, "media_type": media_type, "blob": digest, "text": None})
        copied[key] = {"axon_blob": digest, "prefix": prefix}
    return copied


def _inline_files(fields: Json) -> Iterator[tuple[str, str, str, str]]:
    """The key, prefix, media type and base64 of each data URL, and of Pydantic AI's URL-safe bytes."""
    for key, text in fields.items():
        if not isinstance(text, str):
            continue
        if key in _URL_KEYS and (url := _DATA_URL.match(text)):
            yield key, url.group(), url["media_type"], text[url.end() :]
        elif key == "data" and fields.get("kind") == "binary" and "media_type" in fields:
            yield key, "", fields["media_type"], text.replace("-", "+").replace("_", "/")


def unpack(entry: Entry, framework: str, blob: Callable[[str], str]) -> Json | None:
    """Return a copy of what this framework saved in the entry, or None if it did not write the entry."""

    def filled(value: Any) -> Any:
        if isinstance(value, list):
            return [filled(item) for item in value]
        if not isinstance(value, dict):
            return value
        if value.get("axon_blob") in entry.data.get("blobs", ()):
            return value["prefix"] + blob(value["axon_blob"])
        return {key: filled(item) for key, item in value.items()}

    saved: Json | None = filled((entry.data.get("provider") or {}).get(framework))
    return saved


def _call_ids(entries: Iterable[Entry], kind: str) -> set[str]:
    return {entry.data["call_id"] for entry in entries if entry.kind == kind}


def paired(entries: Sequence[Entry], line: Sequence[Turn], framework: str) -> tuple[Entry, ...]:
    """Entries fit for one turn after `line`, in which every tool call has its result.

    A call that still waits, say for approval, becomes a note. The turn with its result repeats it as a call.
    """
    results = _call_ids(entries, "tool_result")
    entries = [*_resumed_calls(results - _call_ids(entries, "tool_call"), line, framework), *entries]
    names = {entry.data["call_id"]: entry.data["name"] for entry in entries if entry.kind == "tool_call"}
    kept = []
    for entry in entries:
        name, call_id = entry.data.get("name"), entry.data.get("call_id")
        rest = {key: value for key, value in entry.data.items() if key not in ("name", "call_id")}
        if entry.kind == "tool_call" and call_id not in results:
            rest["waiting"] = {"name": name, "call_id": call_id, "arguments": entry.text}
            entry = replace(entry, kind="note", text=f"Waiting for {name}({entry.text})", data=rest)
        elif entry.kind == "tool_result" and call_id not in names:
            entry = replace(entry, kind="note", text=f"Result of an unknown call: {entry.text}", data=rest)
        elif entry.kind == "tool_result" and not name:
            entry = replace(entry, data=entry.data | {"name": names[call_id]})
        kept.append(entry)
    return tuple(kept)


def _resumed_calls(call_ids: set[str], line: Sequence[Turn], framework: str) -> Iterator[Entry]:
    """Repeat the latest waiting call with each id.

    The framework has these calls already, so the new entries hold nothing for it.
    """
    wanted = set(call_ids)
    for turn in reversed(line):
        if not wanted:
            return
        for entry in turn.entries:
            if (call := entry.data.get("waiting")) and call["call_id"] in wanted:
                wanted.remove(call["call_id"])
                data = {"name": call["name"], "call_id": call["call_id"], "provider": {framework: {}}}
                yield Entry("tool_call", call["arguments"], entry.author, data)


def orphans(line: Sequence[Turn], framework: str) -> Iterator[Turn]:
    """Yield the turns that hold a tool's result whose call was in a turn that has been redacted."""
    waiting: set[str] = set()
    for turn in line:
        resumed = (entry for entry in turn.entries if entry.data.get("provider") == {framework: {}})
        if _call_ids(resumed, "tool_call") - waiting:
            yield turn
        waiting |= {entry.data["waiting"]["call_id"] for entry in turn.entries if "waiting" in entry.data}
