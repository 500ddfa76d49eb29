"""What becomes of the items in a parcel. These functions change the parcel, before it is stored."""

import json
from collections.abc import Iterator
from typing import Any

from axon_nb.core.items import describes_version
from axon_nb.core.tree import MAIN
from axon_nb.core.turns import Json
from axon_nb.store.db import Db
from axon_nb.store.ops import items, threads
from axon_nb.store.rows import ENTRY, TURN, public_id


def versions(entries: list[Any]) -> Iterator[tuple[list[Any], Json]]:
    """The rows that are versions of items, each with its data."""
    for row in entries:
        if row[ENTRY.KIND] == "artifact" and describes_version(data := json.loads(row[ENTRY.DATA])):
            yield row, data


def join(db: Db, parcel: Json, library: str) -> int:
    """Put another library's new turns at the end of this one. Returns how many items both have."""
    tree = threads.tree_of(db, library)
    known = {name: node.id for node in tree.nodes.values() for name in (node.id, node.recorded_id or node.id)}
    latest = {row["name"]: row["version"] for row in items.versions(db, library, None)}
    parcel["base"] = tip = tree.head(MAIN)
    own, changed = set(latest), set()
    for turn, entries in zip(parcel["turns"], parcel["entries"], strict=True):
        if here := known.get(public_id(turn)):
            turn[TURN.ID], turn[TURN.PARENT] = here, None
            continue
        turn[TURN.PARENT], tip = tip, turn[TURN.ID]
        for row, data in versions(entries):
            changed.add(name := data["name"])
            latest[name] = latest.get(name, 0) + 1
            row[ENTRY.DATA] = json.dumps(data | {"version": str(latest[name])})
    parcel |= {"id": library, "branches": {MAIN: tip}}
    return len(own & changed)


def confine(db: Db, entries: list[Any], locator: str, author: str) -> set[str]:
    """Make private to its thread each item that is global, or could answer to a name that is in use."""
    if not (found := list(versions(entries))):
        return set()
    used = items.named(db, locator, author, list({data["name"] for _, data in found}))
    taken = {*used["threads"], *(row["name"] for row in used["items"])}
    confined = set()
    for row, data in found:
        if (scope := data.get("scope")) != "thread" and (scope == "global" or data["name"] in taken):
            row[ENTRY.DATA] = json.dumps(data | {"scope": "thread"})
            confined.add(data["name"])
    return confined
