"""Writing and reading axon_nb's own export format, JSON Lines. docs/export-format.md describes it."""

import base64
import hashlib
import re
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from typing import Any

from axon_nb.core.errors import UsageError
from axon_nb.core.tree import MAIN, checked_name
from axon_nb.core.turns import Json, clean
from axon_nb.interop import loading
from axon_nb.interop.readers.json_records import MAX_RECORD, BadInput
from axon_nb.interop.readers.messages import stored_time
from axon_nb.interop.snapshots import Snapshot
from axon_nb.store.ops import turns
from axon_nb.store.rows import blobs_of

PREFIX = "axon."
VERSIONS = {"thread": 1, "blob": 1, "turn": 1, "end": 1}
"""The record types, and the newest version of each. `ExportReader` has a method for every type."""

MAX_DEPTH = 100
_STAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}\+00:00")
_PURPOSES = {"rating": "rating", "eval": "rubric"}
"""What the meta of such a turn must have."""


def write(thread: Snapshot) -> Iterator[Json]:
    """Yield one thread's records: the thread, each turn after the blobs that it uses, and an end."""

    def record(kind: str, fields: Json) -> Json:
        return {"type": PREFIX + kind, "version": VERSIONS[kind], **fields}

    yield record("thread", thread.facts | {"branches": thread.branches})
    written: set[str] = set()
    for turn in thread.turns.values():
        data = turn.to_json()
        for name in blobs_of(data):
            if name not in written and (encoded := thread.store.run(turns.blob, name)) is not None:
                written.add(name)
                yield record("blob", {"hash": name, "base64": encoded})
        yield record("turn", data | {"committed": thread.tree.nodes[turn.id].committed_at})
    yield record("end", {"records": 1 + len(written) + len(thread.turns)})


class ExportReader:
    """Checks the records of an export, which may come from anyone, and packs them into threads.

    `facts` describes the thread that is being read, and is empty between threads.
    """

    def __init__(self) -> None:
        self.facts: Json = {}
        self._turns: dict[str, Json] = {}
        self._blobs: dict[str, str] = {}
        self._count = self._size = 0

    @cached_property
    def _shapes(self) -> Any:
        from axon_nb.interop import shapes

        return shapes

    def read(self, record: Json) -> Json | None:
        """Take the next record. Returns a packed thread if it ends one. Raises BadInput if it is wrong."""
        kind, version = record["type"].removeprefix(PREFIX), record["version"]
        if type(version) is not int or version < 1:
            raise BadInput("has a version that is not a whole number")
        if version > VERSIONS.get(kind, 0):
            raise UsageError(
                f"This export is from a newer axon_nb (it has {kind!r:.30} records of version {version})."
                " Upgrade axon_nb; nothing was imported."
            )
        if (kind == "thread") == bool(self.facts):
            raise BadInput("is out of place: a thread's first or last record is missing")
        if self._size > MAX_RECORD:
            raise BadInput(f"is in a thread of over {MAX_RECORD:,} characters")
        packed: Json | None = getattr(self, f"_{kind}")(record)
        self._count += 1
        return packed

    def _thread(self, record: Json) -> None:
        _check_shape(self._shapes.THREAD, record)
        try:
            branches = {checked_name(name, "branch"): tip for name, tip in record["branches"].items()}
            name = checked_name(record["name"], "thread")
        except UsageError:
            raise BadInput("has a name that no thread or branch can have") from None
        created, updated = _stored_time(record["created"]), _stored_time(record["updated"])
        self.facts = {"id": record["id"], "name": name, "created": created, "updated": updated}
        self.facts |= {"meta": _check_depth(record["meta"]), "branches": {MAIN: None} | branches}
        self._turns, self._blobs, self._count, self._size = {}, {}, 0, 0

    def _blob(self, record: Json) -> None:
        if hashlib.sha256(base64.b64decode(record["base64"], validate=True)).hexdigest() != record["hash"]:
            raise BadInput("has bytes that do not match their hash")
        self._blobs[record["hash"]] = record["base64"]
        self._size += len(record["base64"])

    def _turn(self, turn: Json) -> None:
        _check_shape(self._shapes.TURN, turn)
        if turn["id"] in self._turns or not (turn["parent_id"] is None or turn["parent_id"] in self._turns):
            raise BadInput("has a turn that is there twice, or comes before its parent")
        if turn["entries"] and turn["status"] in ("redacted", "placeholder"):
            raise BadInput(f"has entries in a {turn['status']} turn")
        meta = _check_depth(turn["meta"])
        if (key := _PURPOSES.get(meta.get("purpose"))) and not (key in meta and turn["entries"]):
            raise BadInput(f"has a review that lacks its {key} or its entry")
        _check_depth(turn["settings"])
        for entry in turn["entries"]:
            if entry["data"]:
                self._check_data(entry)
            entry["text"], entry["author"] = clean(entry["text"]), clean(entry["author"])
            entry["time"] = _stored_time(entry["time"])
            self._size += len(entry["text"])
        turn["author"], turn["model"] = clean(turn["author"]), turn["model"] and clean(turn["model"])
        turn["time"], turn["committed"] = _stored_time(turn["time"]), _stored_time(turn["committed"])
        self._turns[turn["id"]] = turn

    def _check_data(self, entry: Json) -> None:
        """Check that an entry's data is consistent, and that the file has its blobs."""
        data = _check_depth(entry["data"])
        used = {
            data.get("blob"),
            *(file.get(key) for file in data.get("files", ()) for key in ("blob", "text")),
        }
        if entry["kind"] == "artifact":
            used.update(data.get("resources", {}).values())
            if data.get("type") == "project" and "pinned" not in data:
                raise KeyError("pinned")
        if not used - {None} <= set(data.get("blobs", ())) <= self._blobs.keys():
            raise BadInput("uses bytes that the file lacks")
        saved = data.get("provider", {})
        if "response" in saved and "signature" in saved["part"] and entry["kind"] != "thinking":
            raise BadInput("has a signature on an entry that is not thinking")

    def _end(self, record: Json) -> Json:
        tips = {*self.facts["branches"].values()} - {None}
        if record["records"] != self._count or not tips <= self._turns.keys():
            raise BadInput("ends a thread that lacks some of its records")
        facts, self.facts, self._size = self.facts, {}, 0
        return loading.pack_thread(facts, list(self._turns.values()), self._blobs)


def _check_shape(shape: Any, record: Json) -> None:
    """Raise BadInput, with the first wrong field, unless the record passes a validator from `shapes`."""
    try:
        shape.validate_python(record, strict=True)
    except ValueError as error:
        first = error.errors()[0]  # type: ignore[attr-defined]
        field = ".".join(map(str, first["loc"]))
        raise BadInput(
            f"{'lacks' if first['type'] == 'missing' else 'has a wrong value for'} {field!r:.80}"
        ) from None


def _stored_time(value: str) -> str:
    if _STAMP.fullmatch(value) and datetime.fromisoformat(value):
        return value
    if not (time := stored_time(value)):
        raise BadInput("lacks a time")
    return time


def _check_depth(value: Any, depth: int = 0) -> Any:
    """Return the JSON value, or raise BadInput if it is nested too deeply."""
    if depth > MAX_DEPTH:
        raise BadInput(f"has data that is nested over {MAX_DEPTH} deep")
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _check_depth(inner, depth + 1)
    return value
