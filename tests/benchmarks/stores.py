"""Large stores, built in bulk."""

import os
from contextlib import contextmanager
from pathlib import Path

from axon_nb.core.turns import Entry, Turn, Usage, now, stamp
from axon_nb.store import connect, projects
from axon_nb.store.duckdb.file import DuckFile
from axon_nb.store.ops import threads
from axon_nb.store.rows import entry_rows, turn_row
from tests.benchmarks.prose import TEXT


def turn(prompt, reply, parent=None):
    entries = (Entry("user", prompt, "author"), Entry("assistant", reply, "test-model"))
    usage, request = Usage(250, 250, 0, None), os.urandom(32).hex()
    return Turn(entries, parent, author="author", model="test-model", usage=usage, request_hash=request)


def use(name):
    """Make a store in this folder the one that this process and its new children use."""
    os.environ["AXON_STORE"] = location = str(Path(f"{name}.duckdb").resolve())
    return location


@contextmanager
def opened(location):
    """The store's file, without its owner."""
    connect(location).close()
    file = DuckFile(Path(location))
    file.open()
    yield file
    file.checkpoint()
    file.engine.close()


def fill(location, names, depth, length=1_000, project=None):
    """Add threads of `depth` turns, each a prompt and a reply of `length` characters."""
    project = (project or projects.containing(Path.cwd()))._asdict()
    sample, time = turn("", "").to_json(), stamp(now())
    with opened(location) as file, file.transaction() as db:
        project_id, first = threads.project_id(db, project), threads.next_seq(db)
        db.run("CREATE TEMP TABLE turn AS FROM axon_turns LIMIT 0")
        db.run("CREATE TEMP TABLE entry AS FROM axon_entries LIMIT 0")
        db.insert("turn", [turn_row(0, "", sample, time, "main", None)])
        db.insert("entry", entry_rows(0, sample))
        db.run("CREATE TEMP MACRO id_of(n) AS left(md5(CAST(n AS TEXT)), 24)")
        # A thread takes one number from the sequence, and then one for each of its turns.
        db.run(
            "CREATE TEMP TABLE line AS SELECT name, ? + n * ? AS start"
            " FROM (SELECT unnest(?) AS name, unnest(range(?)) AS n)",
            *(first, depth + 1, names, len(names)),
        )
        db.run("SELECT max(nextval('axon_seq')) FROM range(?)", len(names) * (depth + 1))
        db.run(
            "INSERT INTO axon_threads SELECT id_of(start), $1, name, '{}', $2, $2, false, start, start + $3,"
            " 0, $3, 0, $3 FROM line",
            *(project_id, time, depth),
        )
        db.run("INSERT INTO axon_branches SELECT id_of(start), 'main', id_of(start + ?) FROM line", depth)
        db.run(
            "INSERT INTO axon_turns SELECT turn.* REPLACE (start + n AS seq, id_of(start + n) AS id,"
            " id_of(start) AS thread_id, if(n > 1, id_of(start + n - 1), NULL) AS parent_id,"
            " id_of(start + n) AS head, sha256(id_of(start + n)) AS request_hash)"
            " FROM turn, line, range(1, ?) AS _(n) ORDER BY seq",
            depth + 1,
        )
        starts = range(0, len(TEXT) - length, 23)
        db.run("CREATE TEMP TABLE prose (n BIGINT, passage TEXT)")
        db.insert("prose", [(n, TEXT[at : at + length]) for n, at in enumerate(starts)])
        db.run(
            "INSERT INTO axon_entries SELECT entry.* REPLACE (t.seq AS seq, id_of(t.id || kind) AS id,"
            " passage || ' ' || t.seq AS text) FROM axon_turns t CROSS JOIN entry"
            " JOIN prose ON n = hash(t.seq, kind) % ? WHERE t.seq > ? ORDER BY seq, pos",
            *(len(starts), first),
        )
