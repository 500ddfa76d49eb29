"""What a saved notebook and its side file say: the cells, and their recordings."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from axon_nb.core import recordings
from axon_nb.core.errors import UsageError
from axon_nb.core.hashing import source_hash
from axon_nb.core.recordings import MIME, Recording
from axon_nb.core.turns import Json, now, stamp

RUN = "AXON_RUN"
"""The variable in which `axon run` gives the kernel the digest of its parameters."""
MAX_BYTES = 2**30
_UNREADABLE = (OSError, ValueError, RecursionError)


@dataclass
class Saved:
    """`cells` are the code cells' ids and source hashes; `numbers` count from 1 among all cells."""

    cells: list[tuple[str, str]] = field(default_factory=list)
    numbers: dict[str, int] = field(default_factory=dict)
    recordings: list[Recording] = field(default_factory=list)
    damage: dict[str, str] = field(default_factory=dict)

    @property
    def lacks_ids(self) -> bool:
        """Before format 4.5 a cell had no id, and it is known here by its number."""
        return any(cell.startswith("#") for cell, _ in self.cells[:1])


def side_file(notebook: Path) -> Path:
    return notebook.with_suffix(".axon.jsonl")


def signature(notebook: Path) -> list[tuple[int, int]]:
    """Changes when either file does."""
    stats = (path.stat() for path in (notebook, side_file(notebook)) if path.is_file())
    return [(stat.st_mtime_ns, stat.st_size) for stat in stats]


def read(notebook: Path) -> Saved:
    """A notebook that is missing or is kept as text, as with jupytext and Quarto, has only its side file.

    A recording is as recent as its file: what a checkout or a pull has just put there is what the user sees.
    """
    saved = Saved()
    try:
        cells, time = _cells(notebook), _changed(notebook)
    except (*_UNREADABLE, KeyError, TypeError):
        cells, time = [], ""
        problem = f"{notebook.name} is not a valid notebook, so its recordings cannot be read"
        saved.damage[""] = _remedied(problem)
    for number, cell in enumerate(cells, 1):
        if cell.get("cell_type") != "code":
            continue
        cell_id = str(cell.get("id") or f"#{number}")
        saved.cells.append((cell_id, source_hash(_source(cell))))
        saved.numbers[cell_id] = number
        try:
            found = [r for data in packs(cell) for r in recordings.unpack(data, cell_id)]
            saved.recordings += [replace(r, call=r.call._replace(time=time)) for r in found]
        except UsageError as error:
            saved.damage[cell_id] = _remedied(f"The recording in cell {number} of {notebook.name} {error}")
    first_with_source = {source: cell for cell, source in reversed(saved.cells)}
    try:
        saved.recordings += _side_recordings(notebook, first_with_source)
    except UsageError as error:
        saved.damage[""] = str(error)
    return saved


def _source(cell: Json) -> str:
    source = cell.get("source")
    return "".join(map(str, source)) if isinstance(source, list) else str(source)


def _side_recordings(notebook: Path, cells: dict[str, str]) -> Iterator[Recording]:
    """Cell ids change when outputs are stripped, so they go by text. This run's parameters come first."""
    lines, run = list(side_lines(notebook)), os.environ.get(RUN)
    time = _changed(side_file(notebook))
    for line, found in lines:
        if run is not None:
            time = stamp(now()) if line.get("run") == run else ""
        yield from (
            replace(r, call=r.call._replace(cell=cells.get(r.call.source, ""), time=time)) for r in found
        )


def _changed(path: Path) -> str:
    return stamp(min(now(), datetime.fromtimestamp(path.stat().st_mtime, UTC))) if path.exists() else ""


def packs(cell: Json) -> Iterator[Any]:
    outputs = cell.get("outputs")
    for output in outputs if isinstance(outputs, list) else ():
        if isinstance(output, dict) and isinstance(data := output.get("data"), dict) and MIME in data:
            yield data[MIME]


def side_lines(notebook: Path) -> Iterator[tuple[Json, list[Recording]]]:
    path = side_file(notebook)
    try:
        lines = _text(path).split("\n") if path.exists() else []
    except _UNREADABLE as error:
        raise UsageError(_remedied(f"{path.name} cannot be read ({error})")) from None
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                data = json.loads(line)
                yield data, recordings.unpack(data, headless=True)
        except (UsageError, *_UNREADABLE) as error:
            cause = error if isinstance(error, UsageError) else "is not JSON"
            raise UsageError(_remedied(f"The recording on line {number} of {path.name} {cause}")) from None


def write_whole(path: Path, content: str | bytes) -> None:
    """Replace a file in one step, so that a failure leaves it as it was."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise UsageError(f"Cannot write {path}: {error.strerror}. Choose another place with -o.") from None


def _remedied(problem: str) -> str:
    remedy = "Upgrade axon_nb" if "newer axon_nb" in problem else "Mend or restore the file"
    return f"{problem}.\n{remedy}; or remove that recording, and the cell asks again."


def _text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError("it is over 1 GiB")
    return path.read_text(encoding="utf-8-sig")


def _cells(notebook: Path) -> list[Json]:
    if not (notebook.suffix == ".ipynb" and notebook.is_file() and notebook.stat().st_size):
        return []
    return [cell for cell in json.loads(_text(notebook))["cells"] if isinstance(cell, dict)]
