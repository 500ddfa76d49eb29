"""A whole thread at one moment, for the writers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from axon_nb.core.errors import UsageError, suggest
from axon_nb.core.items import Item
from axon_nb.core.notes import SUMMARY
from axon_nb.core.tree import MAIN, kept_from
from axon_nb.core.turns import Entry, Json, Turn
from axon_nb.store import Store
from axon_nb.store.cache import ThreadCache


class BranchTurns(NamedTuple):
    """The turns of the branch `name` that no earlier branch has. They follow the turn `after`."""

    name: str
    after: str | None
    turns: list[Turn]


class Snapshot:
    """A thread with all its turns in memory. With `only`, it is limited to those branches.

    `facts` is {id, name, meta, created, updated}.
    """

    def __init__(self, store: Store, facts: Json, only: Sequence[str] = ()) -> None:
        cache = ThreadCache(store, facts["id"], facts["name"])  # of its own, so that the turns are let go
        self.store, self.facts, self.name, self.tree = store, facts, facts["name"], cache.refresh()
        self._load = cache.blob
        tips = self.tree.branches
        for name in set(only) - tips.keys():
            raise UsageError(f"Thread {self.name!r} has no branch {name!r}.{suggest(name, tips)}")
        order = sorted(only or tips, key=lambda name: (name != MAIN, kept_from(name) or (name, 0)))
        self.branches = {name: tips[name] for name in order}
        wanted = {turn for name in only for turn in self.tree.upwards(tips[name])}
        beside = (node for node in self.tree.nodes.values() if node.batch)
        wanted |= {node.id for node in beside if node.parent_id in wanted}
        ids = [turn for turn in self.tree.nodes if not only or turn in wanted]
        self.turns = dict(zip(ids, cache.turns(ids), strict=True))

    def line(self, branch: str) -> list[Turn]:
        """Return a branch's turns, from the root to its tip."""
        return [self.turns[turn] for turn in self.tree.path(self.branches[branch])]

    def by_branch(self) -> Iterator[BranchTurns]:
        """Yield each branch, `main` first, with the turns that no earlier branch has."""
        seen: set[str] = set()
        for name, tip in self.branches.items():
            turns = []
            while tip is not None and tip not in seen:
                seen.add(tip)
                turns.append(self.turns[tip])
                tip = turns[-1].parent_id
            yield BranchTurns(name, tip, turns[::-1])

    def off_branch(self) -> list[Turn]:
        """The turns on no branch: unfinished ones, summaries, reviews, and the rows of `map`."""
        held = {turn.id for branch in self.by_branch() for turn in branch.turns}
        return [turn for turn in self.turns.values() if turn.id not in held]

    def item(self, turn: Turn, entry: Entry) -> Item:
        """Return the Item for an entry that is a version of one."""
        return Item(entry, turn.id, self.name, self.facts["id"], self._load)

    def purpose(self, turn: Turn) -> str:
        """Describe a summary, review or row of `map`, and where it is. Other turns give ""."""
        if not turn.batch:
            return ""
        kind = SUMMARY if turn.request_hash == SUMMARY else turn.meta.get("purpose", "row of map")
        detail = turn.meta.get("rubric") or turn.meta.get("rating")
        where = f"turn {self.turns[turn.parent_id].public_id[:8]}" if turn.parent_id else "the start"
        return f"{kind.capitalize()}{f' ({detail})' if detail else ''}, at {where}."

    def origin(self, branch: BranchTurns) -> str:
        """Describe where a branch leaves those before it, as in "From turn 1a2b3c4d"."""
        where = f"turn {self.turns[branch.after].public_id[:8]}" if branch.after else "the start"
        return f"From {where}." if branch.turns else f"At {where}."
