"""Adding a version of an item, as the user. In a cell, each change takes effect once."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from axon_nb import settings
from axon_nb.core import items
from axon_nb.core.errors import UsageError
from axon_nb.core.items import LIBRARY, Item
from axon_nb.core.turns import Entry, Json
from axon_nb.engine import loop, pipeline
from axon_nb.engine.commands import Command
from axon_nb.engine.destinations import Destination
from axon_nb.engine.requests import Request
from axon_nb.engine.viewpoint import CallViewpoint, on_thread
from axon_nb.library import finding
from axon_nb.library.finding import SeenLine


class Version(NamedTuple):
    """What an item is to become. It keeps the facts that are not given. `blobs` are a skill's files."""

    kind: str
    content: str | bytes
    facts: Json
    blobs: Mapping[str, bytes] = {}


Change = Callable[[Item | None], Version]
"""Gives the new version, from the one before if there is one."""


def put(to: Destination, name: str, change: Change, origin: str | None = None) -> Item:
    """Apply a change, unless it was applied before or changes nothing. `origin` is the turn it came from."""
    command, line = Command(to), CallViewpoint(to).own()
    is_shared = line.thread.name == LIBRARY
    whole = finding.on_line(SeenLine(line.thread, line.tip, line.branch), name)
    if applied := _applied_before(command, line, whole, change):
        command.repeated(applied.turn_id)
        return finding.on_line(CallViewpoint(to).own(), name)[-1]

    # It starts from what its cell sees, and is numbered after whatever else has been added since.
    latest = whole[-1] if whole else None
    before = next(reversed(finding.on_line(line, name)), latest)
    entry, blobs = _next_version(name, change(before), before, is_shared)
    if latest and _substance(latest.entry) == _substance(entry):
        command.done(latest.turn_id, changed=False)
        return latest
    entry = replace(entry, data=entry.data | {"version": str(latest.version + 1)}) if latest else entry
    request = Request(entry, skips_model=True, blobs=blobs, about={"origin": origin} if origin else {})
    if is_shared:  # everyone adds to this thread, so it follows no cells
        turn = loop.run(pipeline.ask(replace(to, run=None), [request])).turn
        command.done(turn.id)
    else:
        turn = loop.run(pipeline.ask(replace(to, activity=to.run.watch()) if to.run else to, [request])).turn
    return Item(
        turn.entries[0] if turn.entries else entry,
        turn.id,
        line.thread.name,
        line.thread.id,
        line.thread.blob,
    )


def _applied_before(command: Command, line: SeenLine, versions: list[Item], change: Change) -> Item | None:
    """Return a version that this command gave before and would give now, unless a cell above is newer."""
    earlier = {turn.id for turn in command.earlier_turns()}
    start = max((at for at, item in enumerate(versions) if item.turn_id in line.above), default=0)
    for item in (item for item in versions[start:] if item.turn_id in earlier):
        again, _ = _next_version(item.name, change(item), item, line.thread.name == LIBRARY)
        if _substance(again) == _substance(item.entry):
            return item
    return None


def _next_version(
    name: str, new: Version, before: Item | None, is_shared: bool
) -> tuple[Entry, dict[str, bytes]]:
    if before and before.kind != new.kind and not {before.kind, new.kind} <= set(items.ARTIFACTS):
        raise UsageError(f"{name} is a {before.kind} already. Give the {new.kind} another name.")
    if new.facts.get("scope") == "thread" and is_shared:
        raise UsageError(f"{name} belongs to no thread. Save it with thread=NAME to keep it private to one.")
    last = before.entry if before else None
    entry, blobs = items.written(
        name, new.kind, new.content, settings.author(), last, **new.facts, participant="user"
    )
    return entry, {**blobs, **new.blobs}


def _substance(entry: Entry) -> tuple[str, Json]:
    facts = {key: value for key, value in entry.data.items() if key not in ("version", "participant")}
    return entry.text, facts


def content_of(item: Item) -> str | bytes:
    return item.data if "blob" in item.entry.data else item.text


def amend(to: Destination, item: Item, facts: Json, content: str | bytes | None = None) -> Item:
    """Add a version on the branch that has `item`. With no `content`, only the facts change."""
    rows = finding.candidates(CallViewpoint(to), [item.name])["items"]
    if not any(row["near"] and row["thread_id"] == item.thread_id for row in rows):
        to = replace(to, run=None)  # a global item of another project
    to = on_thread(to, item.thread_id, item.thread)
    line = CallViewpoint(to).own()
    if item.thread != LIBRARY and item not in finding.on_line(line, item.name):
        with line.thread.lock:
            tree = line.thread.tree
            holders = (name for name, tip in tree.branches.items() if tree.holds(tip, item.turn_id))
            to = to.aimed(branch=next(holders, to.branch))

    def change(before: Item | None) -> Version:
        kept = (before or item) if content is None else item
        return Version(kept.kind, content_of(kept) if content is None else content, facts)

    return put(to, item.name, change)
