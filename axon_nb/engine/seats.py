"""Finding a call's parent, and putting its turn there: at the head, or where the notebook's cells say."""

import os
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cache
from itertools import takewhile
from typing import Any

from axon_nb import settings
from axon_nb.core import placement
from axon_nb.core.calls import Call, CallKind
from axon_nb.core.errors import ErasedError
from axon_nb.core.hashing import digest
from axon_nb.core.placement import Place, Position
from axon_nb.core.results import Result
from axon_nb.core.turns import Json, Turn, new_id, now
from axon_nb.engine import ledger
from axon_nb.engine.books import Cell
from axon_nb.engine.questions import Question
from axon_nb.engine.sites import Destination
from axon_nb.store import connect, mirror, projects
from axon_nb.store.mirror import encoded
from axon_nb.store.ops import threads
from axon_nb.store.ops.turns import Landing

_ids: dict[tuple[str, str, str], str] = {}


@cache
def _run_name(pid: int) -> str:
    script = projects.script()
    return f"{script.stem[:150] if script else 'run'}-{now().astimezone():%Y%m%d-%H%M%S}-{new_id()[:4]}"


def has_thread(site: Destination) -> bool:
    return (site.location, site.project.locator, site.label) in _ids


class Seat:
    """A call outside a notebook, which goes at the head. Every method blocks on the store."""

    def __init__(self, site: Destination) -> None:
        self.site = site
        self.mirror = self._open()
        self.seen = self.mirror.tree.branches.get(site.branch)

    def _open(self) -> mirror.ThreadCache:
        site = self.site
        name, key = site.label or _run_name(os.getpid()), (site.location, site.project.locator, site.label)
        if thread_id := site.thread_id or _ids.get(key):
            with nullcontext() if site.thread_id else suppress(ErasedError):
                (known := mirror.of(site.location, thread_id, name)).refresh()
                return known
        _ids[key] = connect(site.location).run(threads.open_thread, site.project._asdict(), name)
        (opened := mirror.of(site.location, _ids[key], name)).refresh()
        return opened

    def locate(self, index: int, request: str | None = None) -> Place:
        tree, after = self.mirror.tree, self.site.after
        parent = tree.head(self.site.base or self.site.branch) if after is None else tree.parent_named(after)
        if self.site.to_tip and parent:
            parent = tree.remembered_tip(self.site.branch, parent)
        return Place(parent, parent)

    def grounded(self, place: Place) -> Place:
        """The place, with a parent that the store has."""
        return place

    def origin(self, kind: CallKind | None, index: int, place: Place, turn_id: str | None) -> Json | None:
        return None

    def note(
        self, kind: CallKind, index: int, place: Place, turn: Turn | None = None, stored: bool = False
    ) -> None:
        """Put a call in the cell's output and, unless it is `stored`, in the notebook's records.

        A call with no reply of its own refers to `place.answer`.
        """

    def blob(self, key: str) -> bytes:
        return self.mirror.blob(key)

    def result(self, turn: Turn, **fields: Any) -> Result:
        return Result(turn, self.mirror.name, self.mirror.id, self.site.branch, load=self.blob, **fields)

    def commit(
        self, kind: CallKind | None, index: int, place: Place, turn: Turn, blobs: dict[str, bytes]
    ) -> Result:
        """Store a turn: a `turn` on the branch, a `sibling` beside it, and anything else on no branch."""
        branch = self.site.branch
        landing: Landing = "head" if kind == "turn" else "beside" if kind == "sibling" else "aside"
        with self.mirror.lock:
            passed = self._passed(place.parent) if landing == "head" else []
        if passed and turn.recorded_id:
            landing = "beside"
        origin = self.origin(kind, index, place, turn.id)
        if self.site.session:
            turn = replace(turn, meta=turn.meta | {"session": True})
        receipt, left = self.mirror.commit(turn, branch, self.seen, landing, origin, encoded(blobs))
        if kind:
            self.note(kind, index, place, turn, stored=True)
        notices = []
        if left and passed:
            ids = ", ".join(turn[:8] for turn in passed[:5]) + (", ..." if passed[5:] else "")
            notices.append(
                f"{branch} has left turns that this notebook did not make ({ids}). {left} keeps them."
            )
        elif landing == "head" and receipt.status == "alternative":
            notices.append(f"{branch} moved on during this call, so this turn is kept as {receipt.branch}.")
        replayed = turn.recorded_id is not None
        result = self.result(
            turn, commit=replace(receipt, replayed=replayed), replayed=replayed, notices=tuple(notices)
        )
        return replace(result, branch=receipt.branch or branch)

    def _passed(self, tip: str | None) -> list[str]:
        """The outside turns that the branch would leave."""
        return []

    def restored(self, place: Place, recorded: Turn, question: Question) -> tuple[Turn, dict[str, bytes]]:
        """A recorded reply to the request that was resolved here, under a new id, and its bytes."""
        prompt, blobs = question.packed
        made = {key: self.blob(key) for entry in recorded.entries for key in entry.data.get("blobs", ())}
        turn = replace(
            recorded,
            entries=(replace(prompt, time=recorded.time), *recorded.entries),
            parent_id=place.parent,
            author=settings.author(),
            settings=question.setup.shown,
            meta=recorded.meta | question.meta,
            recorded_id=recorded.id,
            id=digest([self.mirror.id, place.parent, recorded.id])[:24],
        )
        return turn, blobs | made

    def replayed(self, turn: Turn) -> Result:
        receipt = self.mirror.receipt(turn, self.site.branch)
        return replace(
            self.result(turn, commit=receipt, replayed=True), branch=receipt.branch or self.site.branch
        )


class CellSeat(Seat):
    """A call in a notebook, which follows the cells. `earlier` is as in a Position."""

    def __init__(self, site: Destination, cell: Cell, earlier: dict[str, str | None]) -> None:
        self.cell, self.earlier = cell, earlier
        super().__init__(site)

    def _open(self) -> mirror.ThreadCache:
        site = self.site
        self.ledger = ledger.of(self.cell, site.location, site.project, site.label, bool(site.thread_id))
        if site.thread_id not in (None, self.ledger.mirror.id):
            raise ErasedError(
                f"Thread {self.ledger.mirror.name!r} was deleted. Get a new handle with axon.thread(name)."
            )
        return self.ledger.mirror

    @property
    def has_own_line(self) -> bool:
        """Whether the branch has begun above this call, so that it need not wait for `main`."""
        if self.site.base or self.site.after:
            return False
        cells = {} if self.cell.headless else self.ledger.calls.cells
        above = takewhile(lambda cell: cell != self.cell.id, self._order())
        begun = {call.branch for cell in above for call in cells.get(cell, ()) if call.leads}
        return self.site.branch in begun or self.site.branch in self.earlier

    def _order(self) -> list[str]:
        ran = (call.cell for call in self.ledger.calls if call.cell)
        return list(dict.fromkeys([*(ran if self.cell.order is None else self.cell.order), self.cell.id]))

    def locate(self, index: int, request: str | None = None) -> Place:
        site, cell = self.site, self.cell
        order = (cell.order or ()) if cell.headless else self._order()
        at = Position(
            cell.id,
            index,
            cell.source,
            site.branch,
            order,
            headless=cell.headless,
            earlier=self.earlier,
            after=site.after,
            to_tip=site.to_tip,
            base=site.base,
            private=not site.label,
        )
        recorded = {turn_id: turn.request_hash for turn_id, turn in self.ledger.recorded.items()}
        place = placement.place(self.mirror.tree, self.ledger.calls, at, request, recorded)
        # A notebook kept as text gets new cell ids each time that it is opened, and no file links them.
        unlinked = not (cell.headless or cell.book.cells or place.anchor or place.previous or place.pinned)
        known = {call.cell for call in self.ledger.calls} if unlinked and cell.above[1:] else set()
        return replace(place, stale=True) if known and known.isdisjoint(order) else place

    def grounded(self, place: Place) -> Place:
        """An outside parent that only a recording knows becomes a placeholder."""
        if place.parent is None or place.parent in self.mirror.tree.nodes:
            return place
        above = None if place.pinned else place.anchor
        turn_id = digest([self.mirror.id, above, place.parent, "placeholder"])[:24]
        self.mirror.commit(
            Turn((), above, "placeholder", recorded_id=place.parent, id=turn_id), "", landing="aside"
        )
        self.ledger.refresh()
        return replace(place, parent=turn_id, anchor=turn_id if place.pinned else place.anchor)

    def call(self, kind: CallKind, index: int, place: Place, turn_id: str | None) -> Call:
        cell = self.cell
        ids = place.anchor, place.parent, turn_id
        return Call(kind, cell.id, index, self.site.branch, cell.source, *ids, place.pinned, cell.headless)

    def origin(self, kind: CallKind | None, index: int, place: Place, turn_id: str | None) -> Json | None:
        return self.ledger.origin(self.cell, kind and self.call(kind, index, place, turn_id))

    def note(
        self, kind: CallKind, index: int, place: Place, turn: Turn | None = None, stored: bool = False
    ) -> None:
        with self.mirror.lock:
            call = self.call(kind, index, place, turn.id if turn else place.answer)
            if not stored:
                self.ledger.record(call)
            self.site.activity.recordings.append(self.ledger.recording(call, turn))

    def blob(self, key: str) -> bytes:
        return self.ledger.blob(key)

    def _passed(self, tip: str | None) -> list[str]:
        return placement.outside_turns(self.mirror.tree, self.ledger.calls, self.site.branch, tip)

    def replay(self, kind: CallKind, index: int, place: Place, question: Question) -> Result:
        """Give the answer that `place` found, and bring the branch to it if that is allowed."""
        assert place.answer is not None
        if recorded := self.ledger.recorded.get(place.answer):
            return self.commit(kind, index, place, *self.restored(place, recorded, question))
        turn = self.mirror.turn(place.answer)
        self.note(kind, index, place, turn)
        if kind == "turn":
            self.ledger.bring(self.site.branch, turn.id)
        return self.replayed(turn)

    def skip(self, index: int, place: Place) -> None:
        """The call failed. If its cell goes on regardless, the turn that it gave last time is no context."""
        if place.previous and not place.pinned:
            call = self.call("mark", index, place, place.anchor)
            self.cell.failed.setdefault(self.site.label, []).append(call)

    def earlier_turn(self, place: Place) -> Turn | None:
        """What this call gave last time."""
        turn_id = place.previous.turn_id if place.previous and place.previous.kind != "mark" else None
        if turn_id in self.mirror.tree.nodes:
            return self.mirror.turn(turn_id or "")
        return self.ledger.recorded.get(turn_id or "")


def take(site: Destination, earlier: dict[str, str | None]) -> Seat:
    return CellSeat(site, site.cell, earlier) if site.cell else Seat(site)
