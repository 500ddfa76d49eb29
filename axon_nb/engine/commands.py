"""A command in a cell, such as a rating or a change to the library, which must take effect only once."""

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

    @property
    def _earlier(self) -> Call | None:
        """What this command did when its cell last ran, here or in a copy of the notebook."""
        page, position = self._planned.page, self._planned.slot.position
        records = reversed(self._thread.history.by_source.get(page.cell.source, ())) if page else ()
        calls = (*self._planned.placement.earlier, *(r.call for r in records if r.call.position == position))
        nodes, local = self._thread.tree.nodes, self._thread.tree.local_id
        return next((call for call in calls if call.kind == "command" and local(call.turn) in nodes), None)

    def earlier_turn(self, same_text: bool = False) -> Turn | None:
        """Return the turn that it made or acted on then."""
        with self._thread.cache.lock:
            call, page = self._earlier, self._planned.page
            if not (call and page) or (same_text and not call.made_by(page.cell.source)):
                return None
            return self._thread.turns([self._thread.tree.local_id(call.turn) or ""])[0]

    def target(self) -> str | None:
        """Return the id of the turn that its destination names, as the cell sees the thread."""
        with self._thread.cache.lock:
            if error := self._planned.plan.blocked:
                raise error
            ensure_parent_stored(self._planned)
            return self._planned.parent_id

    def repeated(self) -> None:
        """Note that what it did then stands."""
        with self._thread.cache.lock:
            call = self._earlier
        assert call is not None
        self.done(call.turn or "", changed=not call.pinned)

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
