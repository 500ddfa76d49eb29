"""Forks, disk space, and a store of a million turns."""

from itertools import pairwise
from pathlib import Path

from axon_nb import axon
from axon_nb.core.turns import new_id, now, stamp
from axon_nb.store import cache, connect, projects
from axon_nb.store.ops import threads
from axon_nb.store.rows import entry_rows, turn_row
from tests.benchmarks import processes, prose, stores
from tests.benchmarks.timing import Row, interleaved, timed
from tests.benchmarks.turns import messages

DEPTH = 1_000


def fork(peer):
    stores.fill(stores.use("fork"), ["forked"], DEPTH)
    thread = axon.thread("forked")
    peer("seed", "forked", messages(DEPTH + 1))

    def theirs():
        peer("back_to_main", "forked")
        return peer("fork", "forked", DEPTH + 1)[0]

    pair = interleaved(lambda work: work(), (lambda: timed(thread.fork, new_id()), theirs), 11)
    return Row(f"fork at depth {DEPTH:,}", *pair, "openai-agents' AdvancedSQLiteSession", 0.2)


def disk(peer):
    """The owner checkpoints about every 200 turns. So does this, since it shapes the file."""
    talks = {f"thread {n}": prose.conversation(200) for n in range(50)}
    project = projects.containing(Path.cwd())._asdict()
    with stores.opened(stores.use("disk")) as file:
        for name, pairs in talks.items():
            line = [stores.turn(*pair).to_json() for pair in pairs]
            for parent, turn in pairwise(line):
                turn["parent_id"] = parent["id"]
            with file.transaction() as db:
                thread = threads.open_thread(db, project, name)
                seqs = db.all("SELECT nextval('axon_seq') FROM range(?)", len(line))
                new = [(seq, turn) for (seq,), turn in zip(seqs, line, strict=True)]
                added = [turn_row(seq, thread, t, stamp(now()), "main", t["id"]) for seq, t in new]
                db.insert("axon_turns", added)
                db.insert("axon_entries", [row for each in new for row in entry_rows(*each)])
            file.checkpoint()
    sizes = (sum(path.stat().st_size for path in Path().glob("disk.duckdb*")), peer("disk", talks)[1])
    return Row("disk for 10,000 turns", *(n / 1e6 for n in sizes), "openai-agents' SQLiteSession", 1, "MB")


def million():
    """The project's own ten threads are the oldest in the store, so no block is skipped for its age."""
    for name in ("million", "thousand"):
        stores.fill(stores.use(name), [f"thread {n}" for n in range(10)], 100, 200)
    elsewhere = projects.Project("name:other", "other", None)
    stores.fill(stores.use("million"), [f"thread {n}" for n in range(9_990)], 100, 200, elsewhere)

    def opening(name):
        connect(location := stores.use(name)).close()
        found = []
        time = timed(lambda: found.append(thread := axon.find("thread 0")) or thread.read())
        cache.forget_thread(location, found[0].id)
        return time

    def listing(name):
        stores.use(name)
        return timed(axon.threads)

    def commit(name):
        stores.use(name)
        return timed(axon.thread("thread 1").append, prose.passage())

    for work, measure, runs in (("open", opening, 5), ("list", listing, 21), ("commit", commit, 21)):
        pair = interleaved(measure, ("million", "thousand"), runs)
        yield Row(f"{work}, store of a million turns", *pair, "store of 1,000", 2)


def rows():
    with processes.side("openai-agents") as peer:
        yield fork(peer)
        yield disk(peer)
    yield from million()
