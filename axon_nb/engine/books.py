"""A notebook and its running cell, as far as threads need to know them. `notebook` fills these in."""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from axon_nb import settings
from axon_nb.core.calls import Call
from axon_nb.core.recordings import Recording
from axon_nb.engine.activity import Activity, on_stderr
from axon_nb.store import connect, projects
from axon_nb.store.ops import notebooks

if TYPE_CHECKING:
    from axon_nb.engine.ledger import Ledger


class Book:
    """One notebook in one kernel. It has no `path` where the runner gives none."""

    def __init__(self, path: Path | None, folder: Path, was: "Book | None" = None) -> None:
        self.path, self.folder, self.was = path, folder, was
        self.lock = threading.RLock()
        self.cells: Sequence[tuple[str, str]] = ()  # the saved file's code cells: id and source hash
        self.recordings: dict[tuple[str, str, int], Recording] = {}
        self.revision = 0
        # By cell id, or by "" for the whole file: why recordings cannot be read.
        self.damage: dict[str, str] = {}
        self.finished: dict[str, Counter[str]] = {}  # how many calls each cell made on each thread
        self.ledgers: dict[tuple[str, str, str], Ledger] = {}
        self.ids: dict[tuple[str, str], str] = {}
        self._kept: dict[tuple[str, str], int] = {}

    @property
    def project(self) -> projects.Project:
        return projects.containing(self.folder)

    def add(self, recordings: Sequence[Recording]) -> None:
        with self.lock:
            self.recordings |= {(r.key, r.call.cell, r.call.position): r for r in recordings}
            self.revision += 1

    def open(self, location: str, project: projects.Project, source: str = "") -> str | None:
        """The notebook's id in a store, which from now on keeps its recordings."""
        if self.path is None:
            return None
        store, key = connect(location), (location, project.locator)
        with self.lock:
            if key not in self.ids:
                cells, sources = [cell for cell, _ in self.cells], [source, *(s for _, s in self.cells)]
                self.ids[key] = store.run(
                    notebooks.open_notebook,
                    project._asdict(),
                    settings.author(),
                    project.relative(self.path),
                    cells,
                    sources,
                )
            new = list(self.recordings.values())[self._kept.get(key, 0) :]
            if needed := {r.key: r.to_json() | {"cell": r.call.cell} for r in new if _needed(r)}:
                store.run(notebooks.keep_recordings, self.ids[key], needed)
            self._kept[key] = len(self.recordings)
            return self.ids[key]


def _needed(recording: Recording) -> bool:
    return (
        recording.turn is not None
        or recording.call.pinned
        or recording.call.parent_id != recording.call.anchor_id
    )


@dataclass(eq=False)
class Cell:
    """One execution of one cell.

    `order` is the notebook's code cells, and None if nobody can tell. It is `exact` when it is no guess.
    `name` is how errors refer to the cell, and `notice` is a sentence about the cell's place.
    `calls` counts its calls on each thread, and `failed` has a mark for each of them that gave no turn.
    """

    book: Book
    id: str
    source: str
    order: Sequence[str] | None
    headless: bool
    exact: bool = False
    name: str = "This cell"
    notice: str = ""
    watch: Callable[[], Activity] = Activity
    calls: Counter[str] = field(default_factory=Counter)
    failed: dict[str, list[Call]] = field(default_factory=dict)

    @property
    def above(self) -> list[str]:
        return list(takewhile(lambda cell: cell != self.id, self.order or ()))


@dataclass
class Host:
    """What the program around us offers: a kernel or a terminal replaces these."""

    cell: Callable[[], Cell | None] = lambda: None
    folder: Callable[[], Path | None] = lambda: None
    watch: Callable[[], Activity] = on_stderr
    names: Callable[[], Mapping[str, Any]] = dict
    interactive: Callable[[], bool] = lambda: bool(sys.stdin and sys.stdin.isatty())


host = Host()


def current_folder() -> Path:
    """The folder of the notebook or script, else the working directory."""
    script = projects.script()
    return host.folder() or (script.parent if script else Path.cwd())


def current_project() -> projects.Project:
    return projects.containing(current_folder())
