"""Adjusting the items of a packed thread (see `transfer`), in place, before it is stored."""

import json
from collections.abc import Iterator
from typing import Any

from axon_nb.core.items import describes_version
from axon_nb.core.tree import MAIN
from axon_nb.core.turns import Json
from axon_nb.store.db import Db
from axon_nb.store.ops import items, threads
from axon_nb.store.rows import ENTRY, TURN, public_id


def version_rows(entries: list[Any]) -> Iterator[tuple[list[Any], Json]]:
    """Yield the entry rows that are versions of items, each with its parsed data."""
    for row in entries:
        if row[ENTRY.KIND] == "artifact" and describes_version(data := json.loads(row[ENTRY.DATA])):
            yield row, data


def append_to_library(db: Db, packed: Json, library: str) -> int:
    """Rewrite a packed library so that its new turns follow the last turn of the thread `library`.

    Their versions are renumbered to follow those here. Returns how many existing items get a new one.
    """
    tree = threads.tree_of(db, library)
    known = {name: node.id for node in tree.nodes.values() for name in (node.id, node.recorded_id or node.id)}
    latest = {row["name"]: row["version"] for row in items.versions(db, library, None)}
    packed["base"] = tip = tree.head(MAIN)
    own, changed = set(latest), set()
    for turn, entries in zip(packed["turns"], packed["entries"], strict=True):
        if here := known.get(public_id(turn)):
            turn[TURN.ID], turn[TURN.PARENT] = here, None
            continue
        turn[TURN.PARENT], tip = tip, turn[TURN.ID]
        for row, data in version_rows(entries):
            changed.add(name := data["name"])
            latest[name] = latest.get(name, 0) + 1
            row[ENTRY.DATA] = json.dumps(data | {"version": str(latest[name])})
    packed |= {"id": library, "branches": {MAIN: tip}}
    return len(own & changed)


def make_private(db: Db, entries: list[Any], locator: str, author: str) -> set[str]:
    """Limit to its own thread each item that is global or whose name is in use. Returns their names."""
    if not (found := list(version_rows(entries))):
        return set()
    used = items.named(db, locator, author, list({data["name"] for _, data in found}))
    taken = {*used["threads"], *(row["name"] for row in used["items"])}
    made_private = set()
    for row, data in found:
        if (scope := data.get("scope")) != "thread" and (scope == "global" or data["name"] in taken):
            row[ENTRY.DATA] = json.dumps(data | {"scope": "thread"})
            made_private.add(data["name"])
    return made_private
