"""Adding a version of an item, as the user."""

from collections.abc import Mapping
from dataclasses import replace

from axon_nb import settings
from axon_nb.core import items
from axon_nb.core.errors import UsageError
from axon_nb.core.items import LIBRARY, Item
from axon_nb.core.turns import Entry, Json
from axon_nb.engine import loop, pipeline
from axon_nb.engine.questions import Question
from axon_nb.engine.sites import Destination
from axon_nb.library import finding


def put(
    site: Destination,
    name: str,
    kind: str,
    content: str | bytes,
    facts: Json,
    blobs: Mapping[str, bytes] = {},
    origin: str | None = None,
) -> Item:
    """A version that changes nothing is not added, so a cell that saves can run again."""
    thread, tip = finding.standing_at(site)
    before = next(reversed(finding.on_line(thread, tip, name)), None)
    if before and before.kind != kind and not {before.kind, kind} <= set(items.ARTIFACTS):
        raise UsageError(f"{name} is a {before.kind} already. Give the {kind} another name.")
    if facts.get("scope") == "thread" and thread.name == LIBRARY:
        raise UsageError(f"{name} belongs to no thread. Save it with thread=NAME to keep it private to one.")
    last = before.entry if before else None
    entry, own = items.written(name, kind, content, settings.author(), last, **facts, participant="user")
    if before and _substance(before.entry) == _substance(entry):
        return before
    if site.cell:
        site = replace(site, activity=site.cell.watch())
    question = Question(entry, told=True, blobs={**own, **blobs}, about={"origin": origin} if origin else {})
    turn = loop.run(pipeline.ask(site, [question])).turn
    return Item(turn.entries[0], turn.id, thread.name, thread.id, thread.blob)


def _substance(entry: Entry) -> tuple[str, Json]:
    facts = {key: value for key, value in entry.data.items() if key not in ("version", "participant")}
    return entry.text, facts


def change(site: Destination, item: Item, facts: Json, text: str | None = None) -> Item:
    """A version on the branch that has `item`. With no `text`, it has that one's content."""
    rows = finding.candidates(site, [item.name])["items"]
    if not any(row["near"] and row["thread_id"] == item.thread_id for row in rows):
        site = replace(site, cell=None)  # a global item of another project
    site = finding.site_on(site, item.thread_id, item.thread)
    thread, tip = finding.standing_at(site)
    with thread.lock:
        tree = thread.tree
        holders = (name for name, at in tree.branches.items() if tree.holds(at, item.turn_id))
        branch = site.branch if tree.holds(tip, item.turn_id) else next(holders, site.branch)
    kept = item.data if "blob" in item.entry.data else item.text
    return put(replace(site, branch=branch), item.name, item.kind, kept if text is None else text, facts)
