"""The lanes of a branch graph, laid out from the newest turn down, so that a page needs nothing older."""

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
    def __init__(self, tip: str | None) -> None:
        self._next = tip
        self._awaited: dict[int, str] = {}

    def place(self, turn: str, parent: str | None) -> Row:
        above = sorted(lane for lane, awaited in self._awaited.items() if awaited == turn)
        through = sorted(self._awaited.keys() - above)
        if turn == self._next:
            lane, self._next = 0, parent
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
