"""Laying out a branch graph in lanes (columns), as `git log --graph` does.

It goes from the newest turn down, so that drawing one page needs no older turns.
"""

from typing import NamedTuple


class Row(NamedTuple):
    """What is drawn beside one turn. Lane 0 belongs to the line that the graph is about.

    `above` are the lanes that come down into the turn and `through` those that pass it. `below` is the
    lane that leads on to its parent.
    """

    lane: int
    above: list[int]
    through: list[int]
    below: int | None


class Lanes:
    """Assigns lanes to turns, which must come newest first. The line that ends at `tip` gets lane 0."""

    def __init__(self, tip: str | None) -> None:
        self._next_in_lane_0 = tip
        self._awaited: dict[int, str] = {}  # for each open lane, the turn that it leads down to

    def place(self, turn: str, parent: str | None) -> Row:
        """Give the next turn a lane, and return what to draw on its row."""
        above = sorted(lane for lane, awaited in self._awaited.items() if awaited == turn)
        through = sorted(self._awaited.keys() - above)
        if turn == self._next_in_lane_0:
            lane, self._next_in_lane_0 = 0, parent
        else:
            lane = above[0] if above else min(set(range(1, len(through) + 2)).difference(through))
        for ended in above:
            del self._awaited[ended]
        if parent is None:
            return Row(lane, above, through, None)
        # Siblings share a lane at once, so that fifty samples do not take fifty.
        shared = (other for other in through if lane and self._awaited[other] == parent)
        below = next(shared, lane)
        self._awaited[below] = parent
        return Row(lane, above, through, below)
