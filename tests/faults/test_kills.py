"""Kills of real kernels and the owner. FAULT_SCALE multiplies them, and FAULT_SEED changes them."""

import random
import shutil
import time
from collections import Counter
from pathlib import Path

import duckdb

from axon_nb.store import connect
from axon_nb.store.duckdb import wire
from tests.support.kernels import ask
from tests.support.stores import kill_owner, wait_until
from tests.support.writers import SCALE, SEED

# Each line of the log is written only after the call that it reports has returned.
WORK = """
import json, traceback
from axon_nb.interop import importing, loading
loading.BATCH_ROWS = 20
thread, log = axon.thread("t"), open("log", "a", buffering=1)
try:
    for n in range(rounds):
        for text in (f"kept-{life}-{n}-{i}" for i in range(4)):
            thread.append(text)
            print(text, file=log)
        turn = thread.append(text := f"secret-{life}-{n}.")
        print("redacting", file=log)
        thread.redact(turn, confirm=False)
        print(text, file=log)
        chats = [[f"imported-{life}-{n}-{chat}-{i}" for i in range(4)] for chat in range(8)]
        with open("chats.jsonl", "w") as file:
            for chat in chats:
                print(json.dumps({"messages": [{"role": "user", "content": t} for t in chat]}), file=file)
        print("importing", file=log)
        importing.import_file("chats.jsonl")
        print(*sum(chats, []), file=log)
except Exception:
    traceback.print_exc(file=open("failed", "w", buffering=1))
"""
SIGNS = {"commit": "kept", "redaction": "redacting", "import": "importing"}

# Makes a copy of the package a later release, which says when it starts to migrate.
RELEASE = """
MIGRATIONS.append("CREATE TABLE IF NOT EXISTS axon_applied (n INT); INSERT INTO axon_applied VALUES ({life})")
VERSION += 1

def migrate(db, migrate=migrate):
    open({sign!r}, "w").close()
    migrate(db)
"""


def test_random_kills_during_commit_migration_import_and_redaction(book, path, tmp_path, monkeypatch):
    rng, kills, lives = random.Random(SEED), Counter(), []
    log, failed, migrating = Path("log"), Path("failed"), tmp_path / "migrating"
    package = shutil.copytree(wire.PACKAGE, tmp_path / "release" / "axon_nb")
    monkeypatch.setenv("PYTHONPATH", str(package.parent))
    log.touch()

    def upgrade():
        book.stop()  # with SIGKILL
        lives.append(len(lives))
        with (package / "store" / "schema.py").open("a") as file:
            file.write(RELEASE.format(life=lives[-1], sign=str(migrating)))
        book.run(0)
        migrating.unlink(missing_ok=True)

    def reached(phase, since):
        assert not failed.exists(), failed.read_text()
        if phase == "migration":
            return migrating.exists()
        last = "".join(log.read_text()[since:].split()[-1:])
        return last.startswith(SIGNS[phase])

    victim = "kernel"
    for _ in range(6 * SCALE):
        phase = "migration" if victim == "kernel" else rng.choice(list(SIGNS))
        if victim == "kernel":
            upgrade()
            book.client.execute(f"life, rounds = {lives[-1]}, 10**6\n{WORK}")
        since = log.stat().st_size
        wait_until(lambda phase=phase, since=since: reached(phase, since), 90)
        time.sleep(rng.random() / (5 if phase == "redaction" else 30))
        if (victim := rng.choice(["kernel", "owner", "owner"])) == "kernel":
            book.manager.signal_kernel(9)
        else:
            kill_owner(path)
        kills[victim, phase] += 1

    upgrade()
    book.add(f"life, rounds = {lives[-1]}, 1\n{WORK}")
    assert "answer 1" in book.add(ask("Still there?"))
    connect(str(path)).close()
    with duckdb.connect(path, read_only=True) as db:
        stored = Counter(text for (text,) in db.sql("SELECT text FROM entries").fetchall())
        assert db.sql("SELECT list(n ORDER BY n) FROM axon_applied").fetchall() == [(lives,)]
        assert db.sql("SELECT count(*) = (SELECT sum(turns) FROM threads) FROM turns").fetchall() == [(True,)]
        assert db.sql("SELECT DISTINCT turns FROM threads WHERE name LIKE 'chats%'").fetchall() == [(4,)]
    said = log.read_text().split()
    kept = [text for text in said if text.startswith(("kept", "imported"))]
    secrets = [text for text in said if text.startswith("secret")]
    print(f"{dict(kills)}; {len(kept)} turns kept and {len(secrets)} redacted")
    assert kept and secrets and not failed.exists()
    assert [text for text in kept if stored[text] != 1] == []
    files = b"".join(file.read_bytes() for file in path.parent.iterdir() if file.is_file())
    assert kept[-1].encode() in files
    assert [text for text in secrets if text.encode() in files] == []
