"""Storing threads in batches, for import and copy, and reporting the result.

Threads come packed, in the form that `store.ops.transfer` describes.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from axon_nb import settings
from axon_nb.core.items import LIBRARY
from axon_nb.core.turns import Json
from axon_nb.store import Store
from axon_nb.store.ops import transfer
from axon_nb.store.projects import Project
from axon_nb.store.rows import ENTRY, TURN, blobs_of, entry_rows, turn_row
from axon_nb.views import words

BATCH_ROWS, BATCH_CHARACTERS = 15_000, 8_000_000
"""About how much one transaction takes, which is how long other writers wait."""

RESTART_AFTER = 12
"""The batches after which the store is closed, since DuckDB keeps what it wrote in memory until then."""


@dataclass(repr=False)
class Report:
    """What an import or copy did.

    `skipped` counts what was left out, by reason, and `notices` what was changed. `first` is the id of the
    first thread.
    """

    what: str
    new_threads: int = 0
    grown_threads: int = 0
    unchanged_threads: int = 0
    turns: int = 0
    first: str | None = None
    skipped: Counter[str] = field(default_factory=Counter)
    notices: Counter[str] = field(default_factory=Counter)

    def add(self, loaded: Json) -> None:
        """Count in the result of one batch."""
        self.skipped += Counter(loaded["skipped"])
        self.notices += Counter(loaded["notices"])
        for thread_id, is_new, turns in loaded["threads"]:
            self.first = self.first or thread_id
            self.turns += turns
            self.new_threads += is_new
            self.grown_threads += bool(turns and not is_new)
            self.unchanged_threads += not (turns or is_new)

    def __repr__(self) -> str:
        threads = {"new": self.new_threads, "grown": self.grown_threads, "unchanged": self.unchanged_threads}
        counts = ", ".join(f"{n:,} {kind}" for kind, n in threads.items() if n) or "none"
        added = f"{self.what}: {words.count(self.turns, 'turn')} added. Threads: {counts}."
        notices = (f"{notice}: {n:,}" for notice, n in self.notices.items())
        return "\n".join([added, *notices, *left_out(self.skipped)])


def load(
    store: Store, project: Project, batched: Iterable[list[Json]], restore: bool, trust: bool
) -> Iterator[Json]:
    """Store each batch in one transaction, and yield its result. The next one is encoded meanwhile."""
    where = project._asdict(), settings.author()
    sends = (store.prepare(transfer.load, *where, batch, restore, trust) for batch in batched)
    with ThreadPoolExecutor(1) as pool:  # only this thread can be interrupted, so it is the one that sends
        ready, number = pool.submit(next, sends, None), 0
        while send := ready.result():
            if number and number % RESTART_AFTER == 0:
                store.close()
            ready, number = pool.submit(next, sends, None), number + 1
            yield send()


def left_out(skipped: Counter[str]) -> list[str]:
    """Return a line of a report for each reason why something was skipped."""
    return [f"Left out {reason}: {n:,}" for reason, n in skipped.most_common() if n]


def pack_thread(thread: Json, turns: list[Json], blobs: dict[str, str] | None = None) -> Json:
    """Build a packed thread from `thread`, {id, name, meta, created, updated, branches}, and JSON turns."""
    return thread | {
        "meta": json.dumps(thread["meta"]),
        "deleted": False,
        "turns": [turn_row(0, "", turn, turn["committed"]) for turn in turns],
        "entries": [entry_rows(0, turn) for turn in turns],
        "blobs": blobs or {},
        "uses": {turn["id"]: blobs_of(turn) for turn in turns} if blobs else {},
    }


def size(packed: Json) -> int:
    """Return about how many characters a packed thread holds."""
    texts = sum(len(row[ENTRY.TEXT]) + len(row[ENTRY.DATA]) for rows in packed["entries"] for row in rows)
    settings = sum(len(row[TURN.SETTINGS]) + len(row[TURN.META]) for row in packed["turns"])
    return texts + settings + sum(len(encoded or "") for encoded in packed["blobs"].values())


def batches(packed_threads: Iterable[Json]) -> Iterator[list[Json]]:
    """Group threads into batches of a bounded size. None is split, and none is in one batch twice."""
    batch: dict[str, Json] = {}
    rows = characters = 0
    for packed in packed_threads:
        apart = packed["id"] in batch or packed["name"] == LIBRARY  # two libraries become one thread
        if (batch and apart) or rows > BATCH_ROWS or characters > BATCH_CHARACTERS:
            yield list(batch.values())
            batch, rows, characters = {}, 0, 0
        batch[packed["id"]] = packed
        rows += 2 + len(packed["turns"]) + sum(map(len, packed["entries"]))
        characters += size(packed)
    if batch:
        yield list(batch.values())
