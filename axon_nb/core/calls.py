"""A notebook's record of where each of its calls went."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from operator import attrgetter
from typing import Literal, NamedTuple

CallKind = Literal["turn", "sibling", "map", "mark", "gone"]
_position = attrgetter("position")


class Call(NamedTuple):
    """One call of one cell on one thread. Records are only ever added; the latest one counts.

    A `turn` moves its branch on. A `sibling` is an extra sample and a `map` a set of rows; neither is
    context. A `mark` (fork, select, rewind) puts the cells below it at a turn that it does not own.
    `gone` says that the cell no longer makes calls from `position` on.
    """

    kind: CallKind
    cell: str
    position: int
    branch: str = ""
    source: str = ""
    anchor_id: str | None = None
    parent_id: str | None = None
    turn_id: str | None = None
    pinned: bool = False
    headless: bool = False
    time: str = ""
    erased: bool = False

    @property
    def owns(self) -> bool:
        """Whether the turn is this call's answer."""
        return self.kind in ("turn", "sibling")

    @property
    def leads(self) -> bool:
        """Whether later calls follow this one."""
        return self.kind in ("turn", "mark")

    def made_by(self, source: str) -> bool:
        """An erasure shortens the hash, so the start of it is all that can be compared."""
        return bool(self.source) and source.startswith(self.source)


class Calls(tuple[Call, ...]):
    """A notebook's calls on one thread, oldest first."""

    @cached_property
    def cells(self) -> dict[str, list[Call]]:
        """What each cell stands for now, in call order.

        A headless run may have had other parameters, so it counts only for cells that nobody ran by hand.
        """
        by_hand = {call.cell for call in self if not call.headless}
        cells: dict[str, list[Call]] = {}
        for call in self:
            if not call.cell or (call.headless and call.cell in by_hand):
                continue
            slots = cells.setdefault(call.cell, [])
            at = bisect_left(slots, call.position, key=_position)
            if call.kind == "gone":
                del slots[at:]
            else:
                slots[at : bisect_right(slots, call.position, key=_position)] = [call]
        return cells


def rehomed(calls: list[Call], cells: Sequence[tuple[str, str]]) -> list[Call]:
    """Give calls to the saved cells that have their text, where a tool has changed the cells' ids.

    `cells` are ids and source hashes. Cells with the same text take such calls in order.
    """
    saved = set(cells)
    claimed = {(call.cell, call.source) for call in calls} & saved
    free: dict[str, list[str]] = defaultdict(list)
    for cell, source in cells:
        if (cell, source) not in claimed:
            free[source].append(cell)
    homes: dict[tuple[str, str], str] = {}
    for call in calls:
        if (
            call.cell
            and (key := (call.cell, call.source)) not in saved
            and key not in homes
            and free[call.source]
        ):
            homes[key] = free[call.source].pop(0)
    return [c._replace(cell=homes[c.cell, c.source]) if (c.cell, c.source) in homes else c for c in calls]
