"""The shape of a thread: turns without their content, and the branches that name its tips."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from axon_nb.core.errors import UsageError, suggest
from axon_nb.core.turns import Status

MAIN = "main"
ROOT = "root"
MAX_NAME = 200
_KEPT = re.compile(r"(.+)\.([0-9]{1,9})", re.DOTALL)


def checked_name(name: object, what: str) -> str:
    """A thread's or branch's name in its one spelling."""
    text = unicodedata.normalize("NFC", name).strip() if isinstance(name, str) else ""
    if not 0 < len(text) <= MAX_NAME or any(unicodedata.category(char) in ("Cc", "Cs") for char in text):
        raise UsageError(f"{name!r:.60} cannot name a {what}. Use one line of 1 to {MAX_NAME} characters.")
    if what == "branch" and text == ROOT:
        raise UsageError(f"{ROOT!r} stands for the start of a thread. Give the branch another name.")
    return text


class Node(NamedTuple):
    id: str
    parent_id: str | None
    status: Status = "complete"
    request_hash: str | None = None
    recorded_id: str | None = None
    batch: str | None = None
    position: int | None = None
    notebook_id: str | None = None
    committed_at: str = ""


def kept_from(name: str) -> tuple[str, int] | None:
    """("main", 2) for `main.2`, the name under which a tip that `main` left is kept."""
    match = _KEPT.fullmatch(name)
    return (match[1], int(match[2])) if match else None


class Tree:
    """None stands for the root: the empty history above a thread's first turns."""

    def __init__(self, nodes: Iterable[Node] = (), branches: dict[str, str | None] | None = None) -> None:
        self.nodes: dict[str, Node] = {}
        self.branches = branches or {}
        self.children: dict[str | None, list[str]] = defaultdict(list)
        self.redacted: dict[str | None, list[str]] = defaultdict(list)
        self._by_request: dict[tuple[str | None, str | None], list[str]] = defaultdict(list)
        self._by_public_id: dict[str, str] = {}
        self._depth: dict[str | None, int] = {None: 0}
        for node in nodes:
            self.add(node)

    def add(self, node: Node) -> None:
        """Add a turn whose parent is here already."""
        if node.id in self.nodes:
            return
        self._depth[node.id] = self._depth[node.parent_id] + 1
        self.nodes[node.id] = node
        self.children[node.parent_id].append(node.id)
        if node.status == "complete":
            self._by_request[node.parent_id, node.request_hash].append(node.id)
        elif node.status == "redacted":
            self.redacted[node.parent_id].append(node.id)
        public = node.recorded_id or node.id
        if node.status != "placeholder" or public not in self._by_public_id:
            self._by_public_id[public] = node.id

    def answers(self, parent: str | None, request_hash: str) -> list[str]:
        """The complete children of `parent` that answer this request, oldest first."""
        return self._by_request.get((parent, request_hash), [])

    def head(self, branch: str) -> str | None:
        """A branch that does not exist yet starts from `main`."""
        return self.branches.get(branch, self.branches.get(MAIN))

    def public_id(self, turn: str | None) -> str | None:
        node = self.nodes.get(turn or "")
        return (node and node.recorded_id) or turn

    def local_id(self, public_id: str | None) -> str | None:
        """This store's id for a turn that a notebook names. An unknown id stays as it is."""
        return self._by_public_id.get(public_id or "", public_id)

    def upwards(self, turn: str | None) -> Iterator[str]:
        """The turn, its parent, and so on."""
        while turn is not None:
            yield turn
            turn = self.nodes[turn].parent_id

    def path(self, tip: str | None) -> list[str]:
        return list(self.upwards(tip))[::-1]

    def below(self, turn: str | None, tip: str | None) -> list[str] | None:
        """The turns after `turn` on the way to `tip`, in order. None if `turn` is not on that line."""
        found = []
        while tip is not None and self._depth[tip] > self._depth[turn]:
            found.append(tip)
            tip = self.nodes[tip].parent_id
        return found[::-1] if tip == turn else None

    def holds(self, tip: str | None, turn: str | None) -> bool:
        return self.below(turn, tip) is not None

    def leaving(self, tip: str | None, other: str | None) -> list[str]:
        """The turns on the line of `tip` that the line of `other` lacks, in order."""
        found = []
        while tip != other:
            if tip is not None and self._depth[tip] >= self._depth[other]:
                found.append(tip)
                tip = self.nodes[tip].parent_id
            elif other is not None:
                other = self.nodes[other].parent_id
        return found[::-1]

    def descendants(self, turn: str) -> list[str]:
        found = list(self.children[turn])
        for child in found:
            found.extend(self.children[child])
        return found

    def kept(self, branch: str) -> list[str]:
        """The names of the tips that `branch` has left, latest first."""
        parts = ((kept_from(name), name) for name in self.branches)
        numbered = sorted((part[1], name) for part, name in parts if part and part[0] == branch)
        return [name for _, name in reversed(numbered)]

    def remembered_tip(self, branch: str, turn: str) -> str:
        """The tip that `branch` last had on the line through `turn`."""
        tips = (self.branches.get(name) for name in (branch, *self.kept(branch)))
        return next((tip for tip in tips if tip and self.holds(tip, turn)), turn)

    def keep(self, branch: str, turn: str) -> str:
        """Name a tip beside `branch`. A kept line that it continues grows; otherwise it gets a new name."""
        parent = self.nodes[turn].parent_id
        grown = (name for name in self.kept(branch) if self.branches[name] == parent)
        name = next(grown, None) or self._next_name(branch)
        self.branches[name] = turn
        return name

    def _next_name(self, branch: str) -> str:
        kept = self.kept(branch)
        return f"{branch}.{int(kept[0].rpartition('.')[2]) + 1 if kept else 1}"

    def move(self, branch: str, tip: str | None) -> str | None:
        """Point `branch` at `tip`, and return the name that keeps the line it left, if it left one."""
        old, left = self.branches.get(branch), None
        kept = self.kept(branch)
        absorbed = [
            name for name in kept if self.branches[name] == old or self.holds(tip, self.branches[name])
        ]
        if not self.holds(tip, old):
            left = self._next_name(branch)
            self.branches[left] = old
        for name in absorbed:
            del self.branches[name]
        self.branches[branch] = tip
        return left

    def parent_named(self, ref: str) -> str | None:
        """Like `find`, for a turn that others are to follow."""
        turn = self.find(ref)
        if turn and (self.nodes[turn].batch or self.nodes[turn].status in ("failed", "interrupted")):
            raise UsageError(
                f"Turn {turn[:8]} is unfinished, a summary or a map row, so none can follow it. Name another."
            )
        return turn

    def find(self, ref: str) -> str | None:
        """The turn that a branch name, a turn id, the start of one, or `root` refers to."""
        if ref in self.branches or ref == MAIN:
            return self.branches.get(ref)
        if ref == ROOT:
            return None
        if (exact := self.local_id(ref)) in self.nodes:
            return exact
        found = {turn for public, turn in self._by_public_id.items() if public.startswith(ref)}
        found |= {turn for turn in self.nodes if turn.startswith(ref)}
        if len(found) == 1 and len(ref) >= 4:
            return found.pop()
        if found:
            raise UsageError(f"{ref!r} is too short to name one turn. Give more of its id.")
        hint = suggest(ref, self.branches) or " `axon branches THREAD` lists the branches."
        raise UsageError(f"This thread has no branch or turn {ref!r}.{hint}")
