"""Threads for other programs: OpenAI's chat format, and Parquet."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from axon_nb.core.errors import UsageError
from axon_nb.core.tree import MAIN
from axon_nb.core.turns import Json, Turn, stamp
from axon_nb.interop.snapshots import Snapshot

_COLUMNS = """
    thread TEXT, turn_id TEXT, parent_id TEXT, branch TEXT, on_main BOOLEAN, status TEXT, model TEXT,
    settings TEXT, meta TEXT, batch TEXT, "row" INTEGER, position INTEGER, kind TEXT, author TEXT, text TEXT,
    name TEXT, type TEXT, call_id TEXT, time TIMESTAMPTZ, input_tokens BIGINT, output_tokens BIGINT,
    cached_tokens BIGINT, cost DOUBLE
"""


def openai(thread: Snapshot, skipped: Counter[str]) -> Iterator[Json]:
    """One conversation for each branch."""
    for branch in thread.branches:
        if messages := _messages(thread.line(branch), skipped):
            yield {"messages": messages}


def _messages(turns: list[Turn], skipped: Counter[str]) -> list[Json]:
    messages: list[Json] = []
    system = None
    for turn in turns:
        skipped[f"{turn.status} turns"] += turn.status != "complete"
        stated = "\n\n".join(filter(None, map(turn.settings.get, ("instructions", "system"))))
        if turn.entries and stated not in ("", system):
            messages.append({"role": "system", "content": (system := stated)})
        start = len(messages)
        for entry in turn.entries:
            skipped["attached files"] += len(entry.data.get("files", ()))
            if entry.kind in ("user", "assistant"):
                speaker = entry.data.get("participant", entry.kind)
                named = {} if speaker == entry.kind else {"name": "_".join(speaker.split())}
                messages.append({"role": entry.kind, "content": entry.text, **named})
            elif entry.kind == "tool_call":
                if len(messages) == start or messages[-1]["role"] != "assistant":
                    messages.append({"role": "assistant", "content": None})
                function = {"name": entry.data.get("name"), "arguments": entry.text}
                call = {"id": entry.data.get("call_id"), "type": "function", "function": function}
                messages[-1].setdefault("tool_calls", []).append(call)
            elif entry.kind == "tool_result":
                messages.append(
                    {"role": "tool", "tool_call_id": entry.data.get("call_id"), "content": entry.text}
                )
            else:
                skipped[f"{entry.kind} entries"] += 1
    return messages


def parquet(threads: Iterable[Snapshot], path: Path) -> None:
    """One row for each entry. DuckDB writes beside the file, and renames when it is whole."""
    import duckdb

    from axon_nb.store.duckfile import DuckDb

    config: Json = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with duckdb.connect(config=config | {"temp_directory": ""}) as connection:
        db = DuckDb(connection)
        db.run(f"CREATE TABLE entries ({_COLUMNS})")
        rows: list[Any] = []
        for thread in threads:
            rows += _rows(thread)
            if len(rows) > 5_000:
                db.insert("entries", rows)
                rows = []
        db.insert("entries", rows)
        try:
            db.run(
                "COPY entries TO ? (FORMAT parquet, COMPRESSION zstd, USE_TMP_FILE true)", str(path.resolve())
            )
        except duckdb.IOException as error:
            reason = str(error).rpartition(": ")[2]
            raise UsageError(f"Cannot write {path}: {reason}. Choose another place with -o.") from None


def _rows(thread: Snapshot) -> Iterator[tuple[Any, ...]]:
    """A turn's usage is on its first row alone, so that sums are right. An empty turn has one row."""
    branches = {turn.id: stretch.branch for stretch in thread.stretches() for turn in stretch.turns}
    main = set(thread.tree.upwards(thread.tree.branches.get(MAIN)))
    for turn in thread.turns.values():
        facts = (thread.name, turn.id, turn.parent_id, branches.get(turn.id), turn.id in main, turn.status)
        call = (turn.model, json.dumps(turn.settings), json.dumps(turn.meta), turn.batch, turn.position)
        said: list[tuple[Any, ...]] = [
            (e.kind, e.author, e.text, *map(e.data.get, ("name", "type", "call_id")), stamp(e.time))
            for e in turn.entries
        ]
        for at, entry in enumerate(said or [(*[None] * 6, stamp(turn.time))]):
            yield (*facts, *call, at, *entry, *([None] * 4 if at else vars(turn.usage).values()))
