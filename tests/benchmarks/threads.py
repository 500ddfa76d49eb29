"""Many threads at once, and a very long one."""

import asyncio
import os
from unittest import mock

from axon_nb import axon
from axon_nb.core import notes
from axon_nb.core.turns import Turn, new_id
from axon_nb.store import mirror
from tests.benchmarks import prose, stores
from tests.benchmarks.timing import Row, interleaved, timed

RECENT, WINDOW = 50, 128_000


def at_once(count):
    async def ask():
        await asyncio.gather(*(axon.request("wait 1", thread=new_id()) for _ in range(count)))

    return timed(asyncio.run, ask())


def compacted(location, depth):
    """A thread on which all but the recent turns have been summarised."""
    stores.fill(location, [name := f"{depth} turns"], depth)
    thread = axon.thread(name)
    entries = tuple(notes.note(kind, prose.passage(), "test-model") for kind in ("document", "summary"))
    last, meta = thread.read(limit=RECENT).earlier, {"window": WINDOW}
    summary = Turn(entries, last, meta=meta, request_hash=notes.SUMMARY, batch=new_id())
    thread.cache.add(summary, "", landing="aside")
    return thread


def turn(thread):
    def ask():
        sent = int(thread.request_sync(prose.passage()).text.split()[0])
        assert 2 * RECENT < sent < 4 * RECENT, sent

    return timed(ask)


def first_turn(thread):
    mirror.forget(thread.location, thread.id)
    return turn(thread)


def rows():
    location = stores.use("threads")
    yield Row("50 new threads at once, model takes 1 s", *interleaved(at_once, (50, 1), 7), "one thread", 1.5)
    with mock.patch.dict(os.environ, AXON_CONTEXT_WINDOW=str(WINDOW)):
        pair = [compacted(location, depth) for depth in (10_000, 100)]
        same = "100 turns, same context"
        yield Row("turn on a compacted thread of 10,000", *interleaved(turn, pair, 15), same, 2)
        yield Row("the same, when first opened", *interleaved(first_turn, pair, 7), same, 2)
