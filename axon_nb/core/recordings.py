"""The part of a cell's output that lets a call be replayed elsewhere. It is untrusted when read."""

import base64
import hashlib
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self, get_args

from axon_nb.core.calls import Call
from axon_nb.core.errors import UsageError
from axon_nb.core.hashing import digest
from axon_nb.core.turns import Entry, Json, Kind, Turn, Usage, clean, stamp

MIME = "application/vnd.axon.turn+json"
VERSION = 1
SHOWN_DATA = ("name", "call_id", "type", "version", "media_type", "description", "scope")
"""The keys of an entry's data that a reader can see, and so the only ones that are recorded."""
MAX_ARTIFACT = 2_000_000
"""The bytes of the largest artifact that a notebook shows and records."""

_ID = re.compile(r"[\w-]{1,80}", re.ASCII)
_REPLY_KINDS = set(get_args(Kind)) - {"user"}


@dataclass(frozen=True)
class Recording:
    """A call with public ids, and its reply if it has one. A row of `map` has a `turn.position`.

    `thread` is empty for the execution thread. `blobs` are the bytes of its artifacts, by hash.
    """

    thread: str
    call: Call
    turn: Turn | None = None
    blobs: Mapping[str, bytes] = field(default_factory=dict, repr=False)

    @property
    def key(self) -> str:
        return self.turn.public_id if self.turn else digest(self.to_json())

    @property
    def is_row(self) -> bool:
        return self.turn is not None and self.turn.position is not None

    def to_json(self) -> Json:
        call, turn = self.call, self.turn
        data: Json = {
            "thread": self.thread,
            "branch": call.branch,
            "kind": call.kind,
            "position": call.position,
            "source": call.source,
            "anchor": call.anchor_id,
            "parent": call.parent_id,
            "turn": call.turn_id,
            "pinned": call.pinned,
        }
        if turn:
            data["reply"] = {
                "request": turn.request_hash,
                "model": turn.model,
                "usage": vars(turn.usage).copy(),
                "seconds": round(turn.seconds, 3),
                "time": stamp(turn.time),
                "cut": bool(turn.meta.get("cut")),
                "row": turn.position,
                "entries": [_entry_json(entry, self.blobs) for entry in turn.entries],
            }
        return data

    @classmethod
    def from_json(cls, data: Any, cell: str = "", headless: bool = False) -> Self:
        try:
            turn_id = _id(data["turn"], optional=True)
            blobs: dict[str, bytes] = {}
            turn = _turn(data["reply"], _id(turn_id) or "", blobs) if "reply" in data else None
            call = Call(
                _one_of(data["kind"], ("turn", "sibling", "map", "mark")),
                cell,
                _count(data["position"]),
                _text(data["branch"]),
                _id(data["source"]) or "",
                _id(data["anchor"], optional=True),
                _id(data["parent"], optional=True),
                turn_id,
                _one_of(data["pinned"], (True, False)),
                headless,
                stamp(turn.time) if turn else "",
            )
            if turn is None and call.owns:
                raise KeyError("reply")
            return cls(_text(data["thread"]), call, turn, blobs)
        except (KeyError, TypeError, ValueError, OverflowError, AttributeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else "it has a value of the wrong kind"
            raise UsageError(f"is malformed ({cause})") from None


def pack(recordings: list[Recording]) -> Json:
    return {"version": VERSION, "calls": [recording.to_json() for recording in recordings]}


def unpack(data: Any, cell: str = "", headless: bool = False) -> list[Recording]:
    """Raises UsageError with the end of a sentence that begins "The recording in ..."."""
    version = data.get("version") if isinstance(data, dict) else None
    if type(version) is int and version > VERSION:
        raise UsageError(f"is from a newer axon_nb (format {version}; this release reads {VERSION})")
    if version != VERSION or not isinstance(data.get("calls"), list):
        raise UsageError("is malformed (it lacks a version or a list of calls)")
    return [Recording.from_json(call, cell, headless) for call in data["calls"]]


def _entry_json(entry: Entry, blobs: Mapping[str, bytes]) -> Json:
    shown = {key: entry.data[key] for key in SHOWN_DATA if key in entry.data}
    if entry.data.get("blob") in blobs:
        shown["bytes"] = base64.b64encode(blobs[entry.data["blob"]]).decode()
    return {"kind": entry.kind, "text": entry.text, "author": entry.author, **shown}


def _entry(saved: Any, time: datetime, blobs: dict[str, bytes]) -> Entry:
    data: Json = {key: _text(saved[key]) for key in SHOWN_DATA if key in saved}
    if data.get("scope") != "thread":  # a file may narrow an artifact's reach, and never widen it
        data.pop("scope", None)
    if "bytes" in saved:
        content = base64.b64decode(saved["bytes"], validate=True)
        blobs[key := hashlib.sha256(content).hexdigest()] = content
        data |= {"blob": key, "blobs": [key]}
    kind = _one_of(saved["kind"], _REPLY_KINDS)
    return Entry(kind, _text(saved["text"]), _text(saved["author"]), data, time=time)


def _turn(reply: Any, turn_id: str, blobs: dict[str, bytes]) -> Turn:
    time = datetime.fromisoformat(stamp(datetime.fromisoformat(reply["time"])))
    entries = tuple(_entry(entry, time, blobs) for entry in reply["entries"])
    usage = reply["usage"]
    counts = ("input_tokens", "output_tokens", "cached_tokens")
    tokens = {key: None if usage[key] is None else _count(usage[key]) for key in counts}
    cost = None if usage["cost"] is None else _amount(usage["cost"])
    return Turn(
        entries,
        model=None if reply["model"] is None else _text(reply["model"]),
        usage=Usage(**tokens, cost=cost),
        seconds=_amount(reply["seconds"]),
        meta={"cut": True} if reply["cut"] else {},
        request_hash=_id(reply["request"]),
        position=None if reply["row"] is None else _count(reply["row"]),
        id=turn_id,
        time=time,
    )


def _one_of(value: Any, allowed: Any) -> Any:
    return {option: option for option in allowed}[value] if value in allowed else _refuse()


def _text(value: Any) -> str:
    return clean(value) if isinstance(value, str) else _refuse()


def _id(value: Any, optional: bool = False) -> str | None:
    return None if optional and value is None else _text(value if _ID.fullmatch(value) else None)


def _count(value: Any) -> int:
    return value if type(value) is int and 0 <= value < 2**31 else _refuse()


def _amount(value: Any) -> float:
    return float(value) if type(value) in (int, float) and math.isfinite(value) and value >= 0 else _refuse()


def _refuse() -> Any:
    raise ValueError
