"""Export: threads of this project, in one file."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from axon_nb import settings
from axon_nb.api.root import axon
from axon_nb.api.thread import Thread
from axon_nb.core.errors import UsageError
from axon_nb.core.tree import MAIN
from axon_nb.interop import loading, lossless
from axon_nb.interop.snapshots import Snapshot
from axon_nb.interop.writers import tables
from axon_nb.notebook.saved_file import write_whole
from axon_nb.store import connect
from axon_nb.store.ops import transfer
from axon_nb.views import words

FORMATS = ("jsonl", "md", "html", "ipynb", "openai", "parquet")
_ONE_THREAD_FORMATS = ("md", "html", "ipynb")


@dataclass(frozen=True, repr=False)
class Exported:
    """What an export wrote. `skipped` counts what the format cannot hold, by reason."""

    path: Path
    format: str
    threads: int
    skipped: Counter[str]

    def __repr__(self) -> str:
        wrote = f"Wrote {words.count(self.threads, 'thread')} to {self.path} ({self.format})."
        return "\n".join([wrote, *loading.left_out(self.skipped)])


def export(
    threads: str | Thread | Iterable[str | Thread],
    path: str | PathLike[str],
    *,
    format: str | None = None,
    branches: Sequence[str] = (),
) -> Exported:
    """Write threads, given by name or handle. The file's ending gives the format, unless `format` does."""
    target = Path(path).expanduser()
    form = format or target.suffix.lower().removeprefix(".")
    named = [threads] if isinstance(threads, str | Thread) else list(threads)
    branches = [branches] if isinstance(branches, str) else branches
    _check(target, form, len(named), branches)
    handles = [each if isinstance(each, Thread) else axon.find(each) for each in named]
    if form == "openai" and not branches:
        branches = [MAIN]
    snapshots = _snapshots(handles, branches)
    skipped: Counter[str] = Counter()
    if form == "parquet":
        tables.parquet(snapshots, target)
    else:
        write_whole(target, "".join(_text(thread, form, skipped) for thread in snapshots))
    return Exported(target, form, len(handles), skipped)


def _check(target: Path, form: str, count: int, branches: Sequence[str]) -> None:
    """Raise UsageError if the options do not fit the format, or the target must not be overwritten."""
    if form not in FORMATS:
        raise UsageError(
            f"{form or target.name!r} is not a format. "
            f"Give one as the file's ending or with --format: {', '.join(FORMATS)}."
        )
    if not count:
        raise UsageError("There is no thread to export. `axon threads` lists them.")
    if count > 1 and form in _ONE_THREAD_FORMATS:
        raise UsageError(f"The {form} format holds one thread. Export each, or use jsonl, openai or parquet.")
    if branches and form == "jsonl":
        raise UsageError("The lossless format holds every branch. Leave out --branch, or use another format.")
    if str(target.resolve()) == settings.store() or (target.exists() and not target.is_file()):
        raise UsageError(f"{target} is the store, or is not a file. Choose another name with -o.")
    if target.suffix.lower() == ".ipynb" and target.exists():
        from axon_nb.interop.writers.notebook import MARK

        if f'"{MARK}"'.encode() not in target.read_bytes():
            raise UsageError(
                f"{target} is a notebook that no export made. Remove it, or choose another name."
            )


def _snapshots(handles: list[Thread], branches: Sequence[str]) -> Iterator[Snapshot]:
    for handle in handles:
        store = connect(handle.location)
        yield Snapshot(store, store.run(transfer.facts, handle.id), branches)


def _text(thread: Snapshot, form: str, skipped: Counter[str]) -> str:
    """Render one thread in a text format. What it cannot hold is counted in `skipped`."""
    if form == "ipynb":
        from axon_nb.interop.writers.notebook import notebook

        return notebook(thread, skipped)
    if form in ("html", "md"):
        from axon_nb.interop.writers import pages

        return pages.html(thread) if form == "html" else pages.markdown(thread)
    records = lossless.write(thread) if form == "jsonl" else tables.openai(thread, skipped)
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
