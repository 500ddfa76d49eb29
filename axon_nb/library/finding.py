"""Finding an item, as the calling cell sees it: on the line that the cells above have made."""

from dataclasses import replace
from enum import IntEnum

from axon_nb import settings
from axon_nb.core.errors import UsageError, suggest
from axon_nb.core.items import KINDS, LIBRARY, Item, is_version
from axon_nb.core.mentions import Ref
from axon_nb.core.tree import MAIN
from axon_nb.core.turns import Json
from axon_nb.engine import seats, sites
from axon_nb.engine.sites import Destination
from axon_nb.store import connect, mirror
from axon_nb.store.mirror import ThreadCache
from axon_nb.store.ops import items


class _Rank(IntEnum):
    """Of the items that have one name, the lowest is meant."""

    OWN = 0
    PROJECT = 1
    GLOBAL = 2
    OFF_THE_LINE = 3


def site_on(site: Destination, thread_id: str, name: str, branch: str = MAIN) -> Destination:
    """The same call's place on another thread. The library's thread follows no cells."""
    ledgers = site.cell.book.ledgers.values() if site.cell else ()
    label = next((ledger.label for ledger in list(ledgers) if ledger.mirror.id == thread_id), name)
    cell = None if name == LIBRARY else site.cell
    return replace(site, label=label, thread_id=thread_id, branch=branch, after=None, cell=cell)


def standing_at(site: Destination) -> tuple[ThreadCache, str | None]:
    """A thread, and the turn that a call from here would follow."""
    seat = seats.take(site, sites.ends(site))
    with seat.mirror.lock:
        place = seat.locate(site.cell.calls[site.label] if site.cell else 0)
        stored = (id for id in (place.parent, place.anchor) if id in seat.mirror.tree.nodes)
        return seat.mirror, next(stored, None)


def on_line(thread: ThreadCache, tip: str | None, name: str | None = None) -> list[Item]:
    """The versions of an item, or of all, that a line has. Oldest first."""
    rows = thread.store.run(items.versions, thread.id, name)
    with thread.lock:
        line = set(thread.tree.upwards(tip)) if rows else set()
    return loaded(thread, [row for row in rows if row["turn_id"] in line])


def latest(site: Destination, name: str) -> Item | None:
    """On the line of the site's own thread."""
    thread, tip = standing_at(site)
    return next(reversed(on_line(thread, tip, name)), None)


def loaded(thread: ThreadCache, rows: list[Json]) -> list[Item]:
    turns = thread.turns([row["turn_id"] for row in rows])
    return [
        Item(entry, turn.id, thread.name, thread.id, thread.blob)
        for row, turn in zip(rows, turns, strict=True)
        for entry in filter(is_version, turn.entries)
        if (entry.data["name"], int(entry.data["version"])) == (row["name"], row["version"])
    ]


def load(location: str, row: Json) -> Item:
    """The version that a row of the index stands for."""
    thread = mirror.of(location, row["thread_id"], row["thread"])
    thread.refresh()
    return loaded(thread, [row])[0]


def versions(site: Destination, ref: Ref, rows: list[Json], for_request: bool = False) -> list[Item]:
    """The versions of what `ref` names among `rows`: the thread's own, else the project's, else a global.

    A request gets nothing that is scoped to another thread, and nothing that is off the line.
    """
    rows = [row for row in rows if row["name"] == ref.name and ref.thread in (None, row["thread"])]
    own, own_tip = standing_at(site) if rows and for_request else (None, None)
    ranked: dict[_Rank, list[list[Item]]] = {}
    for row in rows:
        is_own = own is not None and own.id == row["thread_id"]
        if not row["near"] or row["thread"] == LIBRARY:
            thread = mirror.of(site.location, row["thread_id"], row["thread"])
            tip = thread.refresh().head(MAIN)
        elif own and is_own:
            thread, tip = own, own_tip
        else:
            thread, tip = standing_at(site_on(site, row["thread_id"], row["thread"]))
        found = on_line(thread, tip, ref.name)
        scopes = {row["scope"], *(item.scope for item in found[-1:])}
        if for_request and not is_own and ("thread" in scopes or row["state"] in ("proposed", "archived")):
            continue
        if found:
            rank = _Rank.PROJECT if row["near"] else _Rank.GLOBAL
            ranked.setdefault(_Rank.OWN if is_own else rank, []).append(found)
        elif not for_request:
            ranked.setdefault(_Rank.OFF_THE_LINE, []).append(on_line(thread, row["turn_id"], ref.name))
    best = ranked[min(ranked)] if ranked else [[]]
    if len({found[0].thread for found in best if found}) > 1:  # else they are global, and the newest is first
        choices = ", ".join(f"{found[0].thread}/{ref.name}" for found in best[:5])
        raise UsageError(f"Several threads have an item {ref.name!r}. Say which: {choices}.")
    return best[0]


def pick(found: list[Item], ref: Ref) -> Item:
    for item in reversed(found):
        if ref.version in (None, item.version):
            return item
    raise UsageError(f"{ref.name} has no version {ref.version}. Its latest here is {found[-1].version}.")


def candidates(site: Destination, names: list[str]) -> Json:
    return connect(site.location).run(items.named, site.project.locator, settings.author(), names)


def required(site: Destination, ref: Ref) -> list[Item]:
    if found := versions(site, ref, candidates(site, [ref.name])["items"]):
        return found
    known = connect(site.location).run(
        items.page, site.project.locator, settings.author(), list(KINDS), "", 1000
    )
    hint = suggest(ref.name, (row["name"] for row in known)) or " `axon library` lists them."
    raise UsageError(f"The library has no item {str(ref)!r}.{hint}")
