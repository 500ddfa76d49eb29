"""What the library's views need of a store. None of it belongs to a cell, or to the current project."""

from typing import TYPE_CHECKING

from axon_nb import settings
from axon_nb.api import reviews
from axon_nb.api.browser import Browser
from axon_nb.api.library import Library
from axon_nb.core.errors import UsageError
from axon_nb.core.items import KINDS, MAX_BYTES, Item
from axon_nb.core.tree import MAIN
from axon_nb.core.turns import Entry, Json
from axon_nb.engine.activity import Activity
from axon_nb.engine.destinations import Destination
from axon_nb.library import finding
from axon_nb.store import connect
from axon_nb.store.cache import thread_cache
from axon_nb.store.ops import items
from axon_nb.store.projects import Project

if TYPE_CHECKING:
    from axon_nb.core.diff import Diff

LISTED = tuple(kind for kind in KINDS if kind != "project")
OPENING = 20_000
"""The characters of an item that its preview is made from."""


def library(browser: Browser, project: Project) -> Library:
    """A library whose changes go at the head of `main`, even while a cell is running."""
    return Library(
        lambda where, activity: Destination(
            browser.location, project, where.get("thread", ""), activity=activity or Activity()
        )
    )


def projects(browser: Browser) -> dict[str, Project]:
    """By locator, those with the latest work first."""
    return {p["locator"]: Project(p["locator"], p["name"], p["folder"]) for p in browser.projects()}


def page(browser: Browser, locator: str, query: str, kind: str, limit: int, offset: int) -> list[Item]:
    """The latest version of each item, newest first, with only the opening of its text."""
    if kind and kind not in LISTED:
        raise UsageError(f"{kind!r:.60} is not a kind. Use one of {', '.join(LISTED)}.")
    store, kinds = connect(browser.location), [kind] if kind else list(LISTED)
    rows = store.run(items.previews, OPENING, locator, settings.author(), kinds, query, limit, offset)
    return [
        Item(
            Entry("artifact", row["text"], row["author"], row["data"]),
            row["turn_id"],
            row["thread"],
            row["thread_id"],
            thread_cache(browser.location, row["thread_id"], row["thread"]).blob,
        )
        for row in rows
    ]


def key(turn_id: str, version: int) -> str:
    """Names a version, since two branches may each have a version 2."""
    return f"{turn_id}:{version}"


def versions(browser: Browser, thread_id: str, name: str) -> list[Json]:
    """An item's rows in the index, oldest first. Each has a `key`, and says whether it is `on_main`."""
    thread = browser.thread(thread_id).cache
    rows = thread.store.run(items.versions, thread_id, name)
    if not rows:
        raise UsageError(f"Thread {thread.name!r} has no item {name!r:.60}. It may have been erased.")
    with thread.lock:
        head = thread.refresh().head(MAIN)
    line = {row["turn_id"] for row in finding.rows_on_line(finding.SeenLine(thread, head), name)}
    return [
        row | {"key": key(row["turn_id"], row["version"]), "on_main": row["turn_id"] in line} for row in rows
    ]


def brief(browser: Browser, locator: str) -> Json:
    """A project's {instructions, pinned}. Unlike `Library.project`, this never opens a thread."""
    rows = connect(browser.location).run(items.previews, MAX_BYTES, locator, "", ["project"], "", 1, 0)
    text, data = (rows[0]["text"], rows[0]["data"]) if rows else ("", {})
    return {"instructions": text, "pinned": data.get("pinned", [])}


def scores(browser: Browser, diff: "Diff") -> list[list[reviews.Evaluation]]:
    """The evaluations of the left line's last turn, and of the right's."""
    found = []
    for line in (diff.left, diff.right):
        thread = browser.thread_of(line.turns[-1].id) if line.turns else None
        tip = thread and reviews.reviews(browser.thread(thread).cache, line.turns[-1].id, line.label)
        found.append(tip["evaluations"] if tip else [])
    return found
