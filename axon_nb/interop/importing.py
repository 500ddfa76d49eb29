"""Import: read and check the whole source first, then store it a few whole threads at a time."""

import marshal
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from pathlib import Path

from tqdm import tqdm

from axon_nb import settings
from axon_nb.core.errors import UsageError
from axon_nb.core.turns import Json, clean, now, stamp
from axon_nb.engine.host import current_project
from axon_nb.interop import loading, lossless
from axon_nb.interop.loading import Report
from axon_nb.interop.readers import apps, datasets, messages
from axon_nb.interop.readers.json_records import MAX_RECORD, BadInput, Records
from axon_nb.interop.readers.messages import Conversation, ImportContext
from axon_nb.store import connect

FORMATS: dict[str, tuple[str, Callable[[Json, ImportContext], Conversation]]] = {
    "mapping": ("ChatGPT", apps.chatgpt),
    "chat_messages": ("Claude", apps.claude),
    "message_tree_id": ("OASST", apps.oasst),
    "messages": ("OpenAI chat", datasets.chat),
    "conversations": ("ShareGPT", datasets.chat),
}
"""By the key that tells a format's records from the others'."""

_KNOWN = f"{', '.join(name for name, _ in FORMATS.values())} or axon_nb"
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, OverflowError, OSError, RecursionError)


def import_file(
    path: str | PathLike[str], *, restore: bool = False, trust: bool = False, progress: bool = False
) -> Report:
    """Add to this project what it lacks of the conversations in a file, folder or archive.

    `restore` also brings back threads that were deleted here. `trust` lets in the library of a lossless
    export, and its global items, which can enter any request.
    """
    if "://" in str(path):
        raise UsageError("Import reads a file. Download it first, or use `axon copy` for another store.")
    source = Path(path).expanduser()
    store, project, author = connect(settings.store()), current_project(), settings.author()
    name = "".join(filter(str.isprintable, source.resolve().name.lstrip(".").partition(".")[0]))[:150]
    report, formats = Report(""), dict[str, None]()
    context = ImportContext(name.strip(), clean(author), stamp(now()), report.skipped)
    bar_options: Json = {"unit": " threads", "leave": False, "delay": 1, "disable": not progress}
    with tempfile.TemporaryFile(prefix="axon-") as spool, ThreadPoolExecutor() as pool:
        sizes, total = [], 0
        for batch in loading.batches(
            tqdm(_read_threads(Records(source), context, formats), "Reading", **bar_options)
        ):
            if not total:  # the store opens while the rest is read; a fault shows when it is used
                pool.submit(store.query, "SELECT 1")
            total += len(batch)
            try:
                sizes.append(spool.write(marshal.dumps(batch)))
                spool.flush()
            except OSError as error:
                raise UsageError(
                    f"Cannot use {tempfile.gettempdir()}: {error.strerror}. Free some space, or set TMPDIR."
                ) from None
        spool.seek(0)
        batched = (marshal.loads(spool.read(size)) for size in sizes)
        with tqdm(desc="Storing", total=total, **bar_options) as bar:
            for loaded in loading.load(store, project, batched, restore, trust):
                report.add(loaded)
                bar.update(len(loaded["threads"]))
    report.what = f"{source.name} ({', '.join(formats)})"
    return report


def _read_threads(records: Records, context: ImportContext, formats: dict[str, None]) -> Iterator[Json]:
    """Yield a packed thread for each conversation, and add the name of each format met to `formats`."""
    own_reader = lossless.ExportReader()
    try:
        for context.number, record in enumerate(records, 1):
            if packed := _read_record(record, own_reader, context, formats):
                if loading.size(packed) > MAX_RECORD:
                    raise BadInput(f"has a thread of over {MAX_RECORD:,} characters")
                yield packed
        if own_reader.facts:
            raise BadInput("is cut short")
    except BadInput as error:
        raise UsageError(
            f"{records.place} {error}.\nNothing was imported. Correct the file, or export it again."
        ) from None
    if not formats:
        raise UsageError(f"{records.name} holds no conversations. Give an export from {_KNOWN}.")


def _read_record(
    record: Json, own_reader: lossless.ExportReader, context: ImportContext, formats: dict[str, None]
) -> Json | None:
    """Read one record with its format's reader. Returns a packed thread, if it completes one."""
    keys = record if isinstance(record, dict) else {}
    is_own = str(keys.get("type")).startswith(lossless.PREFIX)
    name, read = ("axon_nb", None) if is_own else next((FORMATS[k] for k in FORMATS if k in keys), ("", None))
    if not name:
        raise BadInput(f"is not a conversation from {_KNOWN}")
    formats[name] = None
    try:
        return messages.pack_conversation(read(record, context), context) if read else own_reader.read(record)
    except _MALFORMED as error:
        cause = f"lacks {error}" if isinstance(error, KeyError) else "has a value of the wrong kind"
        raise BadInput(f"begins a record in {name}'s format that {cause}") from None
