"""Threads for other programs: OpenAI's chat format, and Parquet."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from axon_nb.core.errors import UsageError
from axon_nb.core.tree import MAIN
from axon_nb.core.turns import Entry, Json, Turn, stamp
from axon_nb.interop.snapshots import Snapshot
from axon_nb.interop.writers import system_text

_COLUMNS = {
    "thread": "TEXT",
    "turn_id": "TEXT",
    "parent_id": "TEXT",
    "branch": "TEXT",
    "on_main": "BOOLEAN",
    "status": "TEXT",
    "model": "TEXT",
    "settings": "TEXT",
    "meta": "TEXT",
    "batch": "TEXT",
    "row": "INTEGER",
    "position": "INTEGER",
    "kind": "TEXT",
    "author": "TEXT",
    "text": "TEXT",
    "name": "TEXT",
    "type": "TEXT",
    "call_id": "TEXT",
    "time": "TIMESTAMPTZ",
    "input_tokens": "BIGINT",
    "output_tokens": "BIGINT",
    "cached_tokens": "BIGINT",
    "cost": "DOUBLE",
}
_ROWS_AT_ONCE = 5_000


def openai(thread: Snapshot, skipped: Counter[str]) -> Iterator[Json]:
    """Yield one chat record for each branch. What the format cannot hold is counted in `skipped`."""
    for branch in thread.branches:
        if messages := _conversation(thread.line(branch), skipped):
            yield {"messages": messages}


def _conversation(turns: list[Turn], skipped: Counter[str]) -> list[Json]:
    messages: list[Json] = []
    system = ""
    for turn in turns:
        if turn.status != "complete":
            skipped[f"{turn.status} turns"] += 1
            continue
        if (stated := system_text(turn)) and stated != system:
            system = stated
            messages.append({"role": "system", "content": system})
        messages += _messages(turn, skipped)
    return messages


def _messages(turn: Turn, skipped: Counter[str]) -> list[Json]:
    messages: list[Json] = []
    for entry in turn.entries:
        skipped["attached files"] += len(entry.data.get("files", ()))
        call_id = entry.data.get("call_id")
        if entry.kind in ("user", "assistant"):
            name = entry.speaker
            named = {"name": "_".join(name.split())} if name else {}
            messages.append({"role": entry.kind, "content": entry.text, **named})
        elif entry.kind == "tool_call":
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": None})
            function = {"name": entry.data.get("name"), "arguments": entry.text}
            call = {"id": call_id, "type": "function", "function": function}
            messages[-1].setdefault("tool_calls", []).append(call)
        elif entry.kind == "tool_result":
            messages.append({"role": "tool", "tool_call_id": call_id, "content": entry.text})
        else:
            skipped[f"{entry.kind} entries"] += 1
    return messages


def parquet(threads: Iterable[Snapshot], path: Path) -> None:
    """Write one row for each entry. DuckDB writes beside the file, and renames it when it is whole."""
    import duckdb

    from axon_nb.store.duckdb.connection import DuckDb

    config: Json = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "temp_directory": "",
    }
    columns = ", ".join(f'"{name}" {kind}' for name, kind in _COLUMNS.items())
    rows = (tuple(map(row.get, _COLUMNS)) for thread in threads for row in _rows(thread))
    with duckdb.connect(config=config) as connection:
        db = DuckDb(connection)
        db.run(f"CREATE TABLE entries ({columns})")
        while some := list(islice(rows, _ROWS_AT_ONCE)):
            db.insert("entries", some)
        copy = "COPY entries TO ? (FORMAT parquet, COMPRESSION zstd, USE_TMP_FILE true)"
        try:
            db.run(copy, str(path.resolve()))
        except duckdb.IOException as error:
            reason = str(error).rpartition(": ")[2]
            raise UsageError(f"Cannot write {path}: {reason}. Choose another place with -o.") from None


def _rows(thread: Snapshot) -> Iterator[Json]:
    """Yield a row for each entry, and one for an empty turn.

    A turn's usage is on its first row alone, so that sums are right.
    """
    branches = {turn.id: branch.name for branch in thread.by_branch() for turn in branch.turns}
    main = set(thread.tree.upwards(thread.tree.branches.get(MAIN)))
    for turn in thread.turns.values():
        shared = {
            "thread": thread.name,
            "turn_id": turn.id,
            "parent_id": turn.parent_id,
            "branch": branches.get(turn.id),
            "on_main": turn.id in main,
            "status": turn.status,
            "model": turn.model,
            "settings": json.dumps(turn.settings),
            "meta": json.dumps(turn.meta),
            "batch": turn.batch,
            "row": turn.position,
        }
        rows = [_entry_columns(entry) for entry in turn.entries] or [{"time": stamp(turn.time)}]
        rows[0] |= vars(turn.usage)
        for position, row in enumerate(rows):
            yield shared | row | {"position": position}


def _entry_columns(entry: Entry) -> Json:
    data = {key: entry.data.get(key) for key in ("name", "type", "call_id")}
    return {"kind": entry.kind, "author": entry.author, "text": entry.text, "time": stamp(entry.time), **data}
