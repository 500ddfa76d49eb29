"""Copying a project to another store, and backing a store up."""

import os
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

from tqdm import tqdm

from axon_nb import settings
from axon_nb.core.errors import UsageError
from axon_nb.core.tree import checked_name
from axon_nb.core.turns import Json
from axon_nb.engine.host import current_project
from axon_nb.interop import loading
from axon_nb.interop.loading import Report
from axon_nb.store import Store, connect, shown
from axon_nb.store.ops import transfer
from axon_nb.store.ops import transfer_records as records
from axon_nb.store.projects import Project, at_folder
from axon_nb.store.rows import CALL, RECORDING, TURN

_READ_TURNS = 2_000


def backup(path: str | PathLike[str]) -> Path:
    """Write a snapshot of the whole store to a new file, which is itself a store."""
    target = Path(path).expanduser().absolute()
    if "://" in str(path):
        raise UsageError("A backup is a file. `axon copy` sends a project to a server.")
    connect(settings.store()).backup(str(target))
    return target


def copy_project(
    target: str | PathLike[str],
    *,
    source: str | PathLike[str] | None = None,
    name: str | None = None,
    restore: bool = False,
    progress: bool = False,
) -> Report:
    """Add to `target` what it lacks of this project. With `name`, it becomes that named project there."""
    origin, destination, author = _location(source or settings.store()), _location(target), settings.author()
    if name is not None and Path(name := checked_name(name, "project")).name != name:
        raise UsageError("A project's name has no slashes. Give a plain word.")
    here = _project_in(origin)
    there = Project(f"name:{name}", name, None) if name else _project_in(destination)
    if (origin, here) == (destination, there):
        raise UsageError(f"The project is in {shown(destination)} already. Name another store.")
    if "://" not in origin and not Path(origin).exists():
        raise UsageError(f"There is no store at {shown(origin)}. Check the path.")
    reader, writer = connect(origin), connect(destination)
    # Read before the turns, so that no record names a turn that is left behind.
    found = reader.run(records.records, here.locator, author)
    if not found["threads"]:
        raise UsageError(
            f"{shown(origin)} has no threads of project {here.name!r}. Run this in the project's folder."
        )
    notebook_ids = writer.run(records.load_notebooks, there._asdict(), found["notebooks"])
    report, renamed = Report(f"{there.name} in {shown(destination)}"), dict[str, str | None]()
    threads = _packed_threads(reader, found["threads"], notebook_ids)
    bar = tqdm(
        threads, "Copying", len(found["threads"]), False, unit=" threads", delay=1, disable=not progress
    )
    for loaded in loading.load(writer, there, loading.batches(bar), restore, trust=True):
        report.add(loaded)
        renamed |= loaded["renamed"]
    for row in found["recordings"]:
        row[RECORDING.NOTEBOOK] = notebook_ids[row[RECORDING.NOTEBOOK]]
    for row in found["calls"]:
        row[CALL.NOTEBOOK] = notebook_ids[row[CALL.NOTEBOOK]]
        for column in (CALL.THREAD, CALL.ANCHOR, CALL.PARENT, CALL.TURN):
            row[column] = renamed.get(row[column], row[column])
    calls = [row for row in found["calls"] if row[CALL.THREAD]]
    writer.run(records.load_records, calls, found["recordings"], found["erased"])
    writer.close()  # so that a file is whole without its log, and can be handed on
    return report


def _packed_threads(
    store: Store, counts: list[tuple[str, int]], notebook_ids: dict[str, str]
) -> Iterator[Json]:
    """Read threads from the source a few at a time, with their notebooks' ids as in the target.

    `counts` has each thread's id and number of turns.
    """
    ids, turns = [], 0
    for at, (thread_id, count) in enumerate(counts, 1):
        ids.append(thread_id)
        if (turns := turns + count + 1) > _READ_TURNS or at == len(counts):
            for packed in store.run(transfer.dump, ids):
                for row in packed["turns"]:
                    row[TURN.NOTEBOOK] = notebook_ids.get(row[TURN.NOTEBOOK])
                yield packed
            ids, turns = [], 0


def _location(given: str | PathLike[str]) -> str:
    """Return a store's URL or absolute path. A mistyped URL raises, and is not taken for a file's name."""
    text = os.fspath(given)
    if "://" not in text and (text.startswith(("postgres:", "postgresql:")) or "password=" in text):
        raise UsageError("A server is named by a URL: postgresql://USER@HOST/DATABASE.")
    return text if "://" in text else os.path.realpath(Path(text).expanduser())


def _project_in(location: str) -> Project:
    """Return this project as that store knows it. A shared store tells its authors' folders apart."""
    project = current_project()
    return at_folder(Path(project.folder), location) if project.folder else project
