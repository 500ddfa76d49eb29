"""Runners such as `axon run`, nbconvert and papermill, which send only each cell's text, from the top down."""

from axon_nb.core.page import Cell
from axon_nb.engine.notebooks import CellRun
from axon_nb.notebook.frontends.base import OpenNotebook, OpenNotebooks


class Headless:
    """Above a cell is what has run. The saved file, if the runner gives its path, has the rest of the page."""

    def __init__(self, notebooks: OpenNotebooks) -> None:
        self._notebooks = notebooks
        self._opened: OpenNotebook | None = None
        self._cells: list[Cell] = []
        self._next = 0

    def start(self, cell: Cell) -> CellRun:
        """Begin a run of `cell`, which has only its text so far."""
        opened = self._opened = self._opened or self._open(cell.source)
        cells = self._cells
        ahead = (at for at in range(self._next, len(cells)) if cells[at].source == cell.source)
        if (index := next(ahead, None)) is None:  # an injected cell, or one of a notebook that is not known
            cells.insert(index := self._next, cell._replace(name="This cell"))
        for skipped in range(self._next, index):
            cells[skipped] = cells[skipped]._replace(calls=(), cleared=False, asks=None)
        self._next, shown = index + 1, cells[index]
        rows = opened.saved.rows.get(shown.id, ())
        return opened.start(cells, index, shown, rows=rows, headless=True, is_whole=bool(opened.saved.cells))

    def _open(self, source: str) -> OpenNotebook:
        notebooks = self._notebooks
        stated = notebooks.stated_path()
        opened = notebooks.at(stated or notebooks.session_path(), keeps_recordings=False)
        opened.read_files()
        if not stated and all(cell.source != source for cell in opened.saved.cells):
            opened = notebooks.at(None)
        self._cells = list(opened.saved.cells)
        return opened
