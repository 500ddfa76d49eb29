"""JupyterLab and Notebook 7, whose extension sends the page. docs/development.md has the protocol."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from axon_nb.core import recordings
from axon_nb.core.calls import Call
from axon_nb.core.page import Cell
from axon_nb.core.turns import Json
from axon_nb.engine.notebooks import CellRun
from axon_nb.notebook.frontends.base import OpenNotebook, OpenNotebooks


def read_cell(text: str) -> tuple[Cell, bool]:
    """Return a cell of the page, and whether it was queued. A call that is malformed is passed over."""
    sent = json.loads(text)
    calls: list[Call] = []
    for call in sent.get("calls", ()):
        with suppress(*recordings.MALFORMED):
            calls.append(recordings.call_from_json(call))
    asks = (str(sent["asks"][0]), str(sent["asks"][1])) if "asks" in sent else None
    cell = Cell(str(sent["id"]), str(sent["source"]), tuple(calls), sent["state"] == "cleared", asks)
    return cell, sent["state"] == "queued"


class Lab:
    """One gesture, such as Run All, sends the page once. Each cell that runs then takes its place on it."""

    def __init__(self, notebooks: OpenNotebooks) -> None:
        self._notebooks = notebooks
        self._opened: OpenNotebook | None = None
        self._page_id: object = None
        self._cells: list[Cell] = []
        self._places: dict[str, int] = {}
        self._parsed: dict[str, tuple[Cell, bool]] = {}
        self._last_run: int | None = None

    def path(self, sent: Json) -> Path:
        path = Path(sent.get("root", "")).expanduser() / str(sent["path"])
        is_known = path.is_absolute() and path.parent.is_dir()
        return path.resolve() if is_known else self._notebooks.folder / path.name

    def start(self, sent: Json, cell_id: str, source: str) -> CellRun | None:
        """Begin a cell's run. Returns None if this kernel has not been sent the page."""
        if not (opened := self._opened) or sent.get("page") != self._page_id:
            if not (sent.get("page") and "cells" in sent):
                return None
            opened = self._opened = self._notebooks.at(self.path(sent), read_cell(sent["cells"][0])[0].id)
            opened.read_files()
            self._page_id, self._last_run = sent["page"], None
            self._read_page(opened, sent["cells"])
        if (index := self._places.get(cell_id)) is None:
            return None
        self._clear_dropped(sent.get("follows", ""))
        self._last_run = index
        shown = self._cells[index]._replace(source=source, name=f"Code cell {index + 1}")
        return opened.start(self._cells, index, shown, rows=[str(row) for row in sent.get("rows", ())])

    def _clear_dropped(self, follows: str) -> None:
        """Clear the cells that were sent since the last run, up to the cell `follows`, but never ran.

        After an error the kernel drops the requests that are waiting, yet runs those that come later.
        """
        if self._last_run is not None:
            for index in range(self._last_run + 1, self._places.get(follows, -1) + 1):
                self._cells[index] = self._cells[index]._replace(calls=(), cleared=True)

    def _read_page(self, opened: OpenNotebook, texts: Iterable[str]) -> None:
        self._parsed = {text: self._parsed.get(text) or read_cell(text) for text in texts}
        self._cells = [cell for cell, _ in self._parsed.values()]
        self._places = {cell.id: index for index, cell in enumerate(self._cells)}
        queued = [cell.id for cell, is_queued in self._parsed.values() if is_queued]
        opened.runs = {
            cell_id: run for cell_id, run in opened.runs.items() if run.unfinished or cell_id in queued
        }
        for cell_id in {*queued, *opened.runs} & self._places.keys():
            index = self._places[cell_id]
            cell, run = self._cells[index], opened.runs.get(cell_id)
            if run:  # what it gave here is what its output is about to show
                run.show_on(self._cells, index, cell.source)
            elif cell.calls:  # its run was cancelled, or came before the extension was loaded
                self._cells[index] = cell._replace(calls=(), cleared=True)
