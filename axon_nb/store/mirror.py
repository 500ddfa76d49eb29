"""This process's copy of a thread. Turns never change, so only what is new is fetched."""

import base64
import os
import threading
from collections.abc import Mapping, Sequence
from datetime import datetime

from axon_nb.core.results import Receipt
from axon_nb.core.tree import Node, Tree
from axon_nb.core.turns import Json, Turn
from axon_nb.store import Store, connect
from axon_nb.store.ops import threads, turns
from axon_nb.store.ops.turns import Landing

PAGE = 2_000


class ThreadCache:
    """Hold `lock` from a refresh until you have finished with the tree."""

    def __init__(self, store: Store, thread_id: str, name: str) -> None:
        self.store, self.id, self.name = store, thread_id, name
        self.lock = threading.RLock()
        self.tree = Tree()
        self.version = self.erasures = 0
        self.meta: Json = {}
        self._turns: dict[str, Turn] = {}

    def refresh(self) -> Tree:
        with self.lock:
            self.apply(self.store.run(threads.changes, self.id, self.version, self.erasures))
            return self.tree

    def apply(self, changes: Json | None) -> None:
        if changes is None:
            return
        if changes["erasures"] != self.erasures:
            self.tree, self._turns = Tree(), {}
        for node in changes["nodes"]:
            self.tree.add(Node(*node))
        self.tree.branches, self.meta = changes["branches"], changes["meta"]
        self.version, self.erasures = changes["version"], changes["erasures"]

    def turns(self, ids: Sequence[str]) -> list[Turn]:
        with self.lock:
            missing = [turn for turn in ids if turn not in self._turns]
            for start in range(0, len(missing), PAGE):
                for data in self.store.run(turns.read, self.id, missing[start : start + PAGE]):
                    self._turns[data["id"]] = Turn.from_json(data)
            return [self._turns[turn] for turn in ids]

    def turn(self, turn_id: str) -> Turn:
        """One turn. Its first descendants come with it, since a notebook replays them next."""
        with self.lock:
            wanted = [turn_id]
            if turn_id not in self._turns:
                for at in wanted:
                    wanted += self.tree.children.get(at, [])[: 200 - len(wanted)]
            return self.turns(wanted)[0]

    def blob(self, key: str) -> bytes:
        """Stored bytes by hash. Raises KeyError if there are none."""
        if (stored := self.store.run(turns.blob, key)) is None:
            raise KeyError(key)
        return base64.b64decode(stored)

    def line(self, tip: str | None) -> list[Turn]:
        with self.lock:
            return self.turns(self.tree.path(tip))

    def commit(
        self,
        turn: Turn,
        branch: str,
        seen: str | None = None,
        landing: Landing = "head",
        origin: Json | None = None,
        blobs: dict[str, str] | None = None,
    ) -> tuple[Receipt, str | None]:
        """The receipt, and the name that keeps the line that `branch` left, if it left one."""
        erasures = self.erasures
        sent = self.store.run(turns.commit, self.id, turn.to_json(), branch, seen, landing, origin, blobs)
        with self.lock:
            if sent.get("since") == self.version:
                self.apply(sent["changes"])
            if self.erasures == erasures:
                self._turns[turn.id] = turn
        return _receipt(turn, branch, sent["landed"], sent["head"], sent["committed_at"]), sent["left"]

    def receipt(self, turn: Turn, branch: str) -> Receipt:
        """The receipt for a replay: where the turn stands now."""
        tree = self.tree
        names = () if turn.batch else (branch, *tree.kept(branch), *tree.branches)
        holder = next((name for name in names if tree.holds(tree.branches.get(name), turn.id)), None)
        return _receipt(
            turn, branch, holder, tree.branches.get(branch), tree.nodes[turn.id].committed_at, True
        )


def encoded(blobs: Mapping[str, bytes]) -> dict[str, str]:
    return {key: base64.b64encode(data).decode() for key, data in blobs.items()}


def _receipt(
    turn: Turn, branch: str, landed: str | None, head: str | None, time: str, replayed: bool = False
) -> Receipt:
    return Receipt(
        turn.id,
        turn.parent_id,
        tuple(entry.id for entry in turn.entries),
        "committed" if landed == branch else "alternative" if landed else "aside",
        landed,
        head,
        datetime.fromisoformat(time),
        replayed,
    )


_mirrors: dict[tuple[int, str, str], ThreadCache] = {}  # by process id too, for forks


def of(location: str, thread_id: str, name: str) -> ThreadCache:
    key = (os.getpid(), location, thread_id)
    return _mirrors.get(key) or _mirrors.setdefault(key, ThreadCache(connect(location), thread_id, name))


def forget(location: str, thread_id: str) -> None:
    _mirrors.pop((os.getpid(), location, thread_id), None)
