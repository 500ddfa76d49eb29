"""VS Code and other editors, which give a cell an id of their own and no page.

The page is the saved file, with what has run in this kernel since. With no file, it is only what has run.
"""

from collections.abc import Sequence
from pathlib import Path

from axon_nb.core.page import Cell
from axon_nb.engine.notebooks import CellRun
from axon_nb.notebook.frontends.base import OpenNotebook, OpenNotebooks

UNSAVED = "This cell is not in the saved notebook, so it was placed last. Save and run it again to place it."
TWINS = (
    "Several cells have this text, and the editor does not say which this is. Run the cell above it first."
)


class Editor:
    def __init__(self, notebooks: OpenNotebooks) -> None:
        self._notebooks = notebooks
        self._known: dict[
            str, str
        ] = {}  # the editor's id for a cell, and the saved cell that it was found to be
        self._deleted: set[str] = set()
        self._last = ""

    def start(self, path: Path | None, editors_id: str, cell: Cell, deleted: Sequence[str]) -> CellRun:
        """Begin a run of `cell`, which has only its text so far. `deleted` are the ids of deleted cells."""
        opened = self._notebooks.at(path)
        if opened.read_files():
            self._forget_saved_runs(opened)
        saved = {each.id: each for each in opened.saved.cells}
        is_new = editors_id not in self._known
        if (cell_id := self._saved_id(saved, editors_id, cell.source)) is None:
            return opened.start([cell], 0, cell, doubt=TWINS)
        self._known[editors_id] = self._last = cell_id
        self._deleted = {*self._deleted, *(self._known.get(gone, gone) for gone in deleted)} - {cell_id}

        ids = [at for at in {**saved, **opened.runs, cell_id: None} if at not in self._deleted]
        cells = [saved.get(at, Cell(at, "")) for at in ids]
        for index, at in enumerate(ids):
            if run := opened.runs.get(at):
                run.show_on(cells, index, run.shown.source)
        index = ids.index(cell_id)
        shown = cells[index]._replace(
            source=cell.source, asks=cell.asks, name=cells[index].name or "This cell"
        )
        last = opened.runs.get(cell_id)
        rows = last.made_rows if last else opened.saved.rows.get(cell_id, ())
        notice = UNSAVED if is_new and saved and cell_id not in saved else ""
        return opened.start(cells, index, shown, rows=rows, is_whole=bool(saved), notice=notice)

    def _saved_id(self, saved: dict[str, Cell], editors_id: str, source: str) -> str | None:
        """Find a cell in the file: by its id, by what it was found to be before, or by its text.

        Of several that have its text, it is the one after the cell that ran last. Else None: it is not known.
        """
        known = editors_id if editors_id in saved else self._known.get(editors_id)
        if known in saved:
            return known
        taken = {cell for other, cell in self._known.items() if other != editors_id}
        same = [cell.id for cell in saved.values() if cell.source == source and cell.id not in taken]
        if len(same) < 2:
            return same[0] if same else known or editors_id
        order = [cell.id for cell in saved.values() if cell.source]
        following = order[order.index(self._last) + 1 :] if self._last in order else []
        return following[0] if following and following[0] in same else None

    def _forget_saved_runs(self, opened: OpenNotebook) -> None:
        """A file that is newer than a run speaks for its cell, unless it was saved while the cell ran."""
        saved = {cell.id: cell for cell in opened.saved.cells}
        opened.runs = {
            at: run
            for at, run in opened.runs.items()
            if at in saved and saved[at].source == run.shown.source and not saved[at].calls
        }
        self._deleted = set()
        self._known = {key: at for key, at in self._known.items() if not at.startswith("#")}  # mere numbers
