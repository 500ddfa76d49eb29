"""Our own JSON Lines, both ways. docs/export-format.md describes it."""

import base64
import hashlib
import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

from axon_nb.core.errors import UsageError
from axon_nb.core.tree import MAIN, checked_name
from axon_nb.core.turns import Json, Turn, clean
from axon_nb.interop import parcels
from axon_nb.interop.readers.files import MAX_RECORD, BadInput
from axon_nb.interop.readers.messages import when
from axon_nb.interop.snapshots import Snapshot
from axon_nb.store.ops import turns

if TYPE_CHECKING:
    from pydantic import TypeAdapter

PREFIX = "axon."
VERSIONS = {"thread": 1, "blob": 1, "turn": 1, "end": 1}
"""The record types, and the newest version of each. `Reader` has a method for every type."""

MAX_DEPTH = 100
_ID = re.compile(r"[\w-]{1,80}", re.ASCII)
_DATA = {
    "participant": str,
    "name": str,
    "call_id": str,
    "type": str,
    "provider": dict,
    "blobs": list,
    "files": list,
}


def write(thread: Snapshot) -> Iterator[Json]:
    def record(kind: str, fields: Json) -> Json:
        return {"type": PREFIX + kind, "version": VERSIONS[kind], **fields}

    yield record("thread", thread.facts | {"branches": thread.branches})
    written: set[str] = set()
    for turn in thread.turns.values():
        data = turn.to_json()
        for name in parcels.blobs_of(data):
            if name not in written and (encoded := thread.store.run(turns.blob, name)) is not None:
                written.add(name)
                yield record("blob", {"hash": name, "base64": encoded})
        yield record("turn", data | {"committed": thread.tree.nodes[turn.id].committed_at})
    yield record("end", {"records": 1 + len(written) + len(thread.turns)})


class Reader:
    """Takes records in order, and gives a parcel at the end of each thread. It trusts none of them."""

    def __init__(self) -> None:
        self.facts: Json = {}
        self._turns: dict[str, Json] = {}
        self._blobs: dict[str, str] = {}
        self._count = self._size = 0

    def read(self, record: Json) -> Json | None:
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
        parcel: Json | None = getattr(self, f"_{kind}")(record)
        self._count += 1
        return parcel

    def _thread(self, record: Json) -> None:
        try:
            branches = {checked_name(name, "branch"): tip for name, tip in record["branches"].items()}
            name = checked_name(record["name"], "thread")
        except UsageError:
            raise BadInput("has a name that no thread or branch can have") from None
        created, updated = _time(record["created"]), _time(record["updated"])
        self.facts = {"id": _id(record["id"]), "name": name, "created": created, "updated": updated}
        self.facts |= {"meta": _shallow({**record["meta"]}), "branches": {MAIN: None} | branches}
        self._turns, self._blobs, self._count, self._size = {}, {}, 0, 0

    def _blob(self, record: Json) -> None:
        if hashlib.sha256(base64.b64decode(record["base64"], validate=True)).hexdigest() != record["hash"]:
            raise BadInput("has bytes that do not match their hash")
        self._blobs[record["hash"]] = record["base64"]
        self._size += len(record["base64"])

    def _turn(self, record: Json) -> None:
        times = [
            {**entry, "id": _id(entry["id"]), "time": _time(entry["time"])} for entry in record["entries"]
        ]
        given = {**record, "id": _id(record["id"]), "time": _time(record["time"]), "entries": times}
        turn = _adapter().validate_python(given).to_json()
        if turn["id"] in self._turns or not (turn["parent_id"] is None or turn["parent_id"] in self._turns):
            raise BadInput("has a turn that is there twice, or comes before its parent")
        for key in ("request_hash", "recorded_id", "batch"):
            turn[key] = turn[key] and _id(turn[key])
        amounts = (turn["seconds"], *turn["usage"].values())
        if not all(0 <= (n or 0) < 2**53 for n in amounts) or not 0 <= (turn["position"] or 0) < 2**31:
            raise BadInput("has a number that is out of range")
        if turn["entries"] and turn["status"] in ("redacted", "placeholder"):
            raise BadInput(f"has entries in a {turn['status']} turn")
        for data in (turn["settings"], turn["meta"], *(entry["data"] for entry in turn["entries"])):
            _shallow(data)
        for entry in turn["entries"]:
            _check_data(entry["data"])
        if not self._blobs.keys() >= set(parcels.blobs_of(turn)):
            raise BadInput("uses bytes that the file lacks")
        self._size += sum(len(entry["text"]) for entry in turn["entries"])
        texts = {"author": clean(turn["author"]), "model": turn["model"] and clean(turn["model"])}
        self._turns[turn["id"]] = turn | texts | {"committed": _time(record["committed"])}

    def _end(self, record: Json) -> Json:
        tips = {*self.facts["branches"].values()} - {None}
        if record["records"] != self._count or not tips <= self._turns.keys():
            raise BadInput("ends a thread that lacks some of its records")
        facts, self.facts, self._size = self.facts, {}, 0
        return parcels.parcel(facts, list(self._turns.values()), self._blobs)


@cache
def _adapter() -> "TypeAdapter[Turn]":
    from pydantic import TypeAdapter

    return TypeAdapter(Turn)


def _id(value: str) -> str:
    if not _ID.fullmatch(value):
        raise BadInput("has an id that is not 1 to 80 letters, digits or dashes")
    return value


def _time(value: Any) -> str:
    if not (time := when(value)):
        raise BadInput("lacks a time")
    return time


def _check_data(data: Json) -> None:
    typed = (isinstance(value, _DATA.get(key, object)) for key, value in data.items())
    if not all(typed) or not all(isinstance(file, dict) for file in data.get("files", ())):
        raise TypeError


def _shallow(value: Any, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise BadInput(f"has data that is nested over {MAX_DEPTH} deep")
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _shallow(inner, depth + 1)
    return value
