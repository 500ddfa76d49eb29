"""Finding an item as a call sees it: on the line of the cells above, with a person's later edits."""

from collections import defaultdict
from collections.abc import Collection
from enum import IntEnum
from typing import NamedTuple, Protocol

from axon_nb import settings
from axon_nb.core.errors import UsageError, suggest
from axon_nb.core.items import KINDS, LIBRARY, Item, is_version
from axon_nb.core.mentions import Ref
from axon_nb.core.tree import MAIN
from axon_nb.core.turns import Json
from axon_nb.store import connect
from axon_nb.store.cache import ThreadCache, thread_cache
from axon_nb.store.ops import items
from axon_nb.store.projects import Project


class SeenLine(NamedTuple):
    """A thread up to `tip`, on `branch`. `on_page` says that cells above have used it, and `stopped` why
    nothing of it may be sent.

    On the library's own thread, `above` and `below` are the turns that the notebook's commands have made,
    and `others` those of any other cell.
    """

    thread: ThreadCache
    tip: str | None
    branch: str = MAIN
    on_page: bool = False
    stopped: str = ""
    above: Collection[str | None] = ()
    below: Collection[str | None] = ()
    others: Collection[str | None] = ()


class Viewpoint(Protocol):
    """Where a call stands."""

    @property
    def location(self) -> str: ...

    @property
    def project(self) -> Project: ...

    def own(self) -> SeenLine:
        """Return the line that the call itself follows."""

    def line_of(self, thread_id: str, name: str) -> SeenLine:
        """Return another thread of the project, as far as the call sees it."""


class _Rank(IntEnum):
    """Of the items that have one name, the lowest is meant."""

    OWN = 0
    ON_THE_PAGE = 1
    PROJECT = 2
    GLOBAL = 3
    OFF_THE_LINE = 4


def on_line(line: SeenLine, name: str | None = None) -> list[Item]:
    """Return the versions of an item, or of all, that a line has. Oldest first."""
    return loaded(line.thread, rows_on_line(line, name))


def rows_on_line(line: SeenLine, name: str | None = None) -> list[Json]:
    """The same, as rows of the index."""
    by_name: dict[str, list[Json]] = defaultdict(list)
    rows = line.thread.store.run(items.versions, line.thread.id, name)
    with line.thread.lock:
        tree = line.thread.tree
        if any(row["turn_id"] not in tree.nodes for row in rows):
            tree = line.thread.refresh()
        for row in (row for row in rows if row["turn_id"] in tree.nodes):
            by_name[row["name"]].append(row)
        turns = set(tree.upwards(line.tip)) if rows else set()
        seen = [
            row for rows in by_name.values() for row in _until_below(line, _with_edits(line, turns, rows))
        ]
    return sorted(seen, key=lambda row: (row["seq"], row["pos"]))


def _with_edits(line: SeenLine, turns: set[str], rows: list[Json]) -> list[Json]:
    """Return one item's versions on a line, each followed by what a person made of it outside any cell.

    Such an edit goes at the branch's tip, which may be below the cell that asks, or have been left since.
    """
    tree, seen = line.thread.tree, list[Json]()
    tips = [tree.branches.get(branch) for branch in (line.branch, *tree.kept(line.branch))]
    since_last_on_line: list[Json] = []
    for at, row in enumerate(rows):
        turn = row["turn_id"]
        if turn in turns:
            since_last_on_line = []
        elif tree.nodes[turn].notebook_id or not any(tree.holds(tip, turn) for tip in tips):
            continue
        else:
            base = next((old for old in reversed(rows[:at]) if tree.holds(turn, old["turn_id"])), None)
            if (
                base not in since_last_on_line
                or "participant" not in loaded(line.thread, [row])[0].entry.data
            ):
                continue
        seen.append(row)
        since_last_on_line.append(row)
    return seen


def _until_below(line: SeenLine, rows: list[Json]) -> list[Json]:
    """Leave out the first version that a command below has made, and all after it.

    What the cells above have made is not replaced by another notebook's cell either, but it may be archived.
    """

    def ends_here(at: int) -> bool:
        if not (start and rows[at]["turn_id"] in line.others):
            return rows[at]["turn_id"] in line.below
        old, new = (item.entry for item in loaded(line.thread, rows[at - 1 : at + 1]))
        is_same = old.text == new.text and all(
            old.data.get(k) == new.data.get(k) for k in ("blobs", "pinned")
        )
        return rows[at]["turn_id"] in line.below or not is_same

    start = max((at + 1 for at, row in enumerate(rows) if row["turn_id"] in line.above), default=0)
    return rows[: next((at for at in range(start, len(rows)) if ends_here(at)), None)]


def loaded(thread: ThreadCache, rows: list[Json]) -> list[Item]:
    turns = thread.turns([row["turn_id"] for row in rows])
    return [
        Item(entry, turn.id, thread.name, thread.id, thread.blob)
        for row, turn in zip(rows, turns, strict=True)
        for entry in filter(is_version, turn.entries)
        if (entry.data["name"], int(entry.data["version"])) == (row["name"], row["version"])
    ]


def load(location: str, row: Json) -> Item:
    """Return the version that a row of the index stands for."""
    thread = thread_cache(location, row["thread_id"], row["thread"])
    thread.refresh()
    return loaded(thread, [row])[0]


def versions(viewpoint: Viewpoint, ref: Ref, rows: list[Json], for_request: bool = False) -> list[Item]:
    """Return the versions of what `ref` names among `rows`, from the nearest thread that has it.

    A request gets nothing that is scoped to another thread, and nothing that is off the line.
    """
    rows = [row for row in rows if row["name"] == ref.name and ref.thread in (None, row["thread"])]
    own = viewpoint.own() if rows and for_request else None
    ranked: dict[_Rank, list[list[Item]]] = defaultdict(list)
    for row in rows:
        if own and own.thread.id == row["thread_id"]:
            line, rank = own, _Rank.OWN
        elif row["near"]:
            line = viewpoint.line_of(row["thread_id"], row["thread"])
            rank = _Rank.PROJECT
        else:
            thread = thread_cache(viewpoint.location, row["thread_id"], row["thread"])
            line, rank = SeenLine(thread, thread.refresh().head(MAIN)), _Rank.GLOBAL
        found = on_line(line, ref.name)
        state = found[-1].entry.data.get("state") if found and row["thread"] == LIBRARY else row["state"]
        is_private = "thread" in {row["scope"], *(item.scope for item in found[-1:])}
        if for_request and rank != _Rank.OWN and (is_private or state in ("proposed", "archived")):
            continue
        if found:
            ranked[_Rank.ON_THE_PAGE if rank == _Rank.PROJECT and line.on_page else rank].append(found)
        elif not for_request:
            ranked[_Rank.OFF_THE_LINE].append(on_line(SeenLine(line.thread, row["turn_id"]), ref.name))
    best = ranked[min(ranked)] if ranked else [[]]
    if len({found[0].thread for found in best if found}) > 1:  # else they are global, and the newest is first
        choices = ", ".join(f"{found[0].thread}/{ref.name}" for found in best[:5])
        raise UsageError(f"Several threads have an item {ref.name!r}. Say which: {choices}.")
    return best[0]


def pick(found: list[Item], ref: Ref) -> Item:
    """Return the version that `ref` names, or the latest."""
    for item in reversed(found):
        if ref.version in (None, item.version):
            return item
    raise UsageError(f"{ref.name} has no version {ref.version}. Its latest here is {found[-1].version}.")


def candidates(viewpoint: Viewpoint, names: list[str]) -> Json:
    """Return the {items, threads} that have these names."""
    return connect(viewpoint.location).run(items.named, viewpoint.project.locator, settings.author(), names)


def required(viewpoint: Viewpoint, ref: Ref) -> list[Item]:
    """Return an item's versions, or raise."""
    if found := versions(viewpoint, ref, candidates(viewpoint, [ref.name])["items"]):
        return found
    asked = viewpoint.project.locator, settings.author(), list(KINDS), "", 1000
    known = connect(viewpoint.location).run(items.page, *asked)
    hint = suggest(ref.name, (row["name"] for row in known)) or " `axon library` lists them."
    raise UsageError(f"The library has no item {str(ref)!r}.{hint}")
