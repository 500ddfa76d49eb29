"""The page: a notebook's code cells as they are shown, which is all that decides a call's context."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from axon_nb.core.calls import Call


class Cell(NamedTuple):
    """One code cell. `id` is only a hint, and `source` is the hash of its text, empty if it is blank."""

    id: str
    source: str
    calls: tuple[Call, ...] = ()  # what its outputs show
    cleared: bool = False  # it has no outputs, and no sign of having run
    asks: tuple[str, str] | None = None  # the thread and branch, if it is an `%%axon` cell
    name: str = ""  # how a message refers to it, unless that is by its place among the code cells


@dataclass(frozen=True)
class Page:
    """The notebook as one call sees it.

    `above` ends with one cell for each earlier call of the running cell. `cell` is the running cell with
    the calls that it showed before this run, and `rows` are the turns that it showed as rows of `map`.
    """

    above: Sequence[Cell]
    cell: Cell
    below: Sequence[Cell] = ()
    rows: Sequence[str] = ()
    is_whole: bool = True  # false where the runner cannot see the notebook, only the cells that it ran
    new_parameters: bool = False  # the run has other parameters than the saved notebook

    @property
    def sources(self) -> set[str]:
        return {cell.source for cell in chain(self.above, [self.cell], self.below)}

    def name(self, index: int) -> str:
        """How a message refers to the cell at this place."""
        return self.above[index].name or f"Code cell {index + 1}"
