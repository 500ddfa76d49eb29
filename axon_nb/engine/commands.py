"""A command in a cell, such as a rating or a change to the library, which must take effect only once."""

from collections.abc import Iterable
from dataclasses import replace

from axon_nb.core.calls import Call
from axon_nb.core.tree import MAIN
from axon_nb.core.turns import Turn
from axon_nb.engine.commit import ensure_parent_stored
from axon_nb.engine.destinations import Destination
from axon_nb.engine.notebooks import Slot
from axon_nb.engine.open_threads import open_thread
from axon_nb.engine.planned import plan_call


class Command:
    """It is placed like a call. Outside a cell it has no past, and leaves no record."""

    def __init__(self, to: Destination) -> None:
        self._thread, run = open_thread(to), to.run
        slot = run.next_slot(self._thread.label) if run else Slot()
        with self._thread.cache.lock:
            self._planned = plan_call(to, self._thread, slot)

    def earlier_turns(self) -> list[Turn]:
        """Return the turn that it gave when its cell last ran, else those that the same text gave elsewhere."""
        with self._thread.cache.lock:
            return self._thread.turns(list(self._earlier()))

    def _earlier(self) -> dict[str, Call]:
        page, position, tree = self._planned.page, self._planned.slot.position, self._thread.tree

        def stored(calls: Iterable[Call]) -> list[tuple[str, Call]]:
            ids = (
                (tree.local_id(c.turn) or "", c)
                for c in calls
                if (c.kind, c.position) == ("command", position)
            )
            return [(turn, call) for turn, call in ids if turn in tree.nodes]

        records = self._thread.history.by_source.get(page.cell.source, ()) if page else ()
        own = [] if page and page.new_parameters else stored(self._planned.placement.earlier)[:1]
        return dict(own or stored(record.call for record in records))

    def target(self) -> str | None:
        """Return the id of the turn that its destination names, as the cell sees the thread."""
        with self._thread.cache.lock:
            if error := self._planned.plan.blocked:
                raise error
            ensure_parent_stored(self._planned)
            return self._planned.parent_id

    def repeated(self, turn_id: str) -> None:
        """Note that one of its earlier turns stands."""
        with self._thread.cache.lock:
            call = self._earlier()[turn_id]
        self.done(turn_id, changed=not call.pinned)

    def done(self, turn_id: str, changed: bool = True) -> None:
        """Note the turn that it made or acted on, or that it found as it would have left it."""
        to = self._planned.to
        if not to.run:
            return
        slot, activity = to.run.take_slots(self._thread.label), to.run.watch()
        planned = replace(self._planned, to=replace(to, activity=activity), slot=slot)
        with self._thread.cache.lock:
            call = planned.call("command", self._thread.cache.refresh().public_id(turn_id))
            if to.target.after is None:
                call = call._replace(anchor=None, parent=None, pinned=not changed, branch=MAIN)
            planned.remember(call := call._replace(continues=None))
            planned.show(call)
        activity.done = True
