"""Which notebook and cell an execute request comes from. Each front end tells a different part of it."""

import os
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from axon_nb import settings
from axon_nb.core.errors import AxonError
from axon_nb.core.hashing import source_hash
from axon_nb.core.turns import Json
from axon_nb.engine.books import Book, Cell
from axon_nb.notebook import saved_file
from axon_nb.store import connect
from axon_nb.store.ops import threads

UNSAVED = "This cell is not in the saved notebook, so it was placed last. Save and run it again to place it."


class Reader:
    """Follows one kernel's notebook."""

    def __init__(self, folder: Path, names: Mapping[str, Any]) -> None:
        self._folder, self._names = folder, names
        self._books: dict[Path | None, Book] = {}
        self._saved: dict[Book, saved_file.Saved] = {}
        self._signatures: dict[Book, object] = {}
        self._latest: Book | None = None
        self._headless: Book | None = None
        self._runs: Counter[str] = Counter()
        self._known: dict[str, str] = {}  # a front end's cell id, and the saved cell that it was found to be
        self._unsaved: list[str] = []

    def preload(self, request: Json) -> None:
        """Put the notebook's recordings in the store now, before Run All and autosave clear them.

        A store that is there already is opened in any case, so that its owner is up for the first call.
        """

        def prepare(book: Book, location: str) -> None:
            with suppress(AxonError):  # the first call tries again, and reports it
                if book.recordings and request["metadata"].get("cellId"):
                    book.open(location, book.project)
                elif "://" not in location and Path(location).is_file():
                    connect(location).run(threads.listing, "")

        with suppress(AxonError):
            self._read(book := self._book(self._path(request["metadata"])))
            threading.Thread(target=prepare, args=(book, settings.store()), daemon=True).start()

    def cell(self, request: Json) -> Cell:
        metadata, source = request["metadata"], source_hash(request["content"]["code"])
        front = str(metadata.get("cellId") or "")
        if not front:
            return self._run_by_program(source)
        book = self._latest = self._book(self._path(metadata))
        saved = self._read(book)
        if front in (order := metadata.get("axon", {}).get("cells", ())):
            if book.cells is saved.cells and saved.lacks_ids:  # so its cells are matched by their order
                ids = [at for at in order if at != front or len(order) == len(saved.cells)]
                book.cells = [(at, text) for at, (_, text) in zip(ids, saved.cells, strict=False)]
            name = f"Code cell {order.index(front) + 1}"
            return Cell(book, front, source, order, headless=False, exact=True, name=name)
        return self._by_saved_order(book, saved, front, source, metadata.get("deletedCells") or ())

    def _by_saved_order(
        self, book: Book, saved: saved_file.Saved, front: str, source: str, deleted_ids: Sequence[str]
    ) -> Cell:
        """For a front end that gives a cell an id of its own, and no order."""
        taken = {cell for other, cell in self._known.items() if other != front}
        same = (cell for cell, text in saved.cells if text == source and cell not in taken)
        cell = front if front in saved.numbers else self._known.get(front)
        if cell not in saved.numbers:
            cell = next(same, cell or front)
        is_new, self._known[front] = front not in self._known, cell
        if not saved.cells:
            return Cell(book, cell, source, None, headless=False)
        if cell not in saved.numbers and cell not in self._unsaved:
            self._unsaved.append(cell)
        deleted = {self._known.get(gone, gone) for gone in deleted_ids}
        self._unsaved = [at for at in self._unsaved if at not in saved.numbers and at not in deleted]
        order = [at for at in (*saved.numbers, *self._unsaved) if at not in deleted]
        notice = UNSAVED if is_new and cell not in saved.numbers else ""
        exact, name = not self._unsaved, _name(saved, cell)
        return Cell(book, cell, source, order, headless=False, exact=exact, name=name, notice=notice)

    def saved_id(self, request: Json) -> str:
        """The id of a cell that made no call, without reading any file."""
        front = str(request["metadata"].get("cellId") or "")
        return self._known.get(front, front)

    def _run_by_program(self, source: str) -> Cell:
        if self._headless is None:
            book = self._book(self._path({}))
            sources = [text for _, text in self._read(book).cells]
            # JPY_SESSION_NAME is inherited, so it may name the notebook that started this one.
            inherited = source not in sources and book.path != self._stated_path()
            self._headless = self._book(None) if inherited else book
        book = self._headless
        saved = self._saved.get(book) or self._read(book)
        same = [cell for cell, text in saved.cells if text == source]
        cell = same[self._runs[source]] if self._runs[source] < len(same) else ""
        self._runs[source] += 1
        order = list(saved.numbers)
        return Cell(book, cell, source, order, headless=True, exact=bool(cell), name=_name(saved, cell))

    def _path(self, metadata: Json) -> Path | None:
        if lab := metadata.get("axon"):
            path = Path(lab.get("root", "")).expanduser() / str(lab["path"])
            return path.resolve() if path.is_absolute() and path.parent.is_dir() else self._folder / path.name
        return (
            self._found(self._names.get("__vsc_ipynb_file__"))
            or self._stated_path()
            or self._found(os.environ.get("JPY_SESSION_NAME"))
        )

    def _stated_path(self) -> Path | None:
        return self._found(self._names.get("PAPERMILL_INPUT_PATH") or settings.get("notebook"))

    def _found(self, name: object) -> Path | None:
        """A runner may start the kernel in the notebook's folder, while the path is from its caller's."""
        if not name or not isinstance(name, str):
            return None
        path = Path(name).expanduser()
        places = (
            self._folder / path,
            Path(os.environ.get("PWD", self._folder)) / path,
            self._folder / path.name,
        )
        return next(filter(Path.is_file, places), self._folder / path).resolve()

    def _book(self, path: Path | None) -> Book:
        if path not in self._books:
            # A notebook whose file has gone from the path that this kernel last saw was renamed.
            last = self._latest
            was = last if last and last.path and not last.path.exists() else None
            self._books[path] = Book(path, path.parent if path else self._folder, was)
        return self._books[path]

    def _read(self, book: Book) -> saved_file.Saved:
        signature = book.path and saved_file.signature(book.path)
        if book not in self._saved or self._signatures[book] != signature:
            saved = saved_file.read(book.path) if book.path else saved_file.Saved()
            if book in self._saved and not saved.cells and "" in saved.damage:  # it is being written
                return self._saved[book]
            self._saved[book], self._signatures[book] = saved, signature
            book.cells, book.damage = saved.cells, saved.damage
            book.add(saved.recordings)
        return self._saved[book]

    @property
    def folder(self) -> Path:
        """For code that runs outside any cell."""
        book = self._latest or self._headless or next(iter(self._books.values()), None)
        return book.folder if book else self._folder

    @property
    def books(self) -> list[Book]:
        return list(self._books.values())


def _name(saved: saved_file.Saved, cell: str) -> str:
    return f"Cell {saved.numbers[cell]}" if cell in saved.numbers else "This cell"
