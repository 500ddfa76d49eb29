"""A whole thread at one moment, for the writers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from axon_nb.core.errors import UsageError, suggest
from axon_nb.core.items import Item
from axon_nb.core.notes import SUMMARY
from axon_nb.core.tree import MAIN, kept_from
from axon_nb.core.turns import Entry, Json, Turn
from axon_nb.store import Store
from axon_nb.store.mirror import ThreadCache


class Stretch(NamedTuple):
    """The turns of a branch that no earlier branch has. They follow the turn `after`."""

    branch: str
    after: str | None
    turns: list[Turn]


class Snapshot:
    """`facts` is {id, name, meta, created, updated}. With `only`, it is limited to those branches."""

    def __init__(self, store: Store, facts: Json, only: Sequence[str] = ()) -> None:
        mirror = ThreadCache(store, facts["id"], facts["name"])  # of its own, so that the turns are let go
        self.store, self.facts, self.name, self.tree = store, facts, facts["name"], mirror.refresh()
        self._load = mirror.blob
        tips = self.tree.branches
        for name in set(only) - tips.keys():
            raise UsageError(f"Thread {self.name!r} has no branch {name!r}.{suggest(name, tips)}")
        order = sorted(only or tips, key=lambda name: (name != MAIN, kept_from(name) or (name, 0)))
        self.branches = {name: tips[name] for name in order}
        wanted = {turn for name in only for turn in self.tree.upwards(tips[name])}
        beside = (node for node in self.tree.nodes.values() if node.batch)
        wanted |= {node.id for node in beside if node.parent_id in wanted}
        ids = [turn for turn in self.tree.nodes if not only or turn in wanted]
        self.turns = dict(zip(ids, mirror.turns(ids), strict=True))

    def line(self, branch: str) -> list[Turn]:
        return [self.turns[turn] for turn in self.tree.path(self.branches[branch])]

    def stretches(self) -> Iterator[Stretch]:
        seen: set[str] = set()
        for name, tip in self.branches.items():
            turns = []
            while tip is not None and tip not in seen:
                seen.add(tip)
                turns.append(self.turns[tip])
                tip = turns[-1].parent_id
            yield Stretch(name, tip, turns[::-1])

    def aside(self) -> list[Turn]:
        """The turns on no branch: unfinished ones, summaries, reviews, and the rows of `map`."""
        held = {turn.id for stretch in self.stretches() for turn in stretch.turns}
        return [turn for turn in self.turns.values() if turn.id not in held]

    def item(self, turn: Turn, entry: Entry) -> Item:
        return Item(entry, turn.id, self.name, self.facts["id"], self._load)

    def purpose(self, turn: Turn) -> str:
        """What a turn beside the line is, in words."""
        if not turn.batch:
            return ""
        kind = SUMMARY if turn.request_hash == SUMMARY else turn.meta.get("purpose", "row of map")
        detail = turn.meta.get("rubric") or turn.meta.get("rating")
        where = f"turn {self.turns[turn.parent_id].public_id[:8]}" if turn.parent_id else "the start"
        return f"{kind.capitalize()}{f' ({detail})' if detail else ''}, at {where}."

    def origin(self, stretch: Stretch) -> str:
        """Where a branch leaves those before it, in words."""
        where = f"turn {self.turns[stretch.after].public_id[:8]}" if stretch.after else "the start"
        return f"From {where}." if stretch.turns else f"At {where}."
