"""Commits for the store's tests, from this process and from others."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

from axon_nb.core.turns import Entry, Turn
from axon_nb.store import connect
from axon_nb.store.ops import threads, turns

SCALE = int(os.environ.get("FAULT_SCALE", "1"))
SEED = int(os.environ.get("FAULT_SEED", "0"))


def open_thread(store, name="t"):
    return store.run(threads.open_thread, {"locator": "here", "name": "demo", "folder": "/demo"}, name)


def commit(store, thread, text="hello", **fields):
    turn = Turn((Entry("user", text, "ann"),), **fields)
    store.run(turns.commit, thread, [{"turn": turn.to_json()}])
    return turn.id


def texts(store):
    return [text for (text,) in store.query("SELECT text FROM entries ORDER BY seq, pos")[1]]


class Writer:
    """A process that commits `count` turns and logs each acknowledgement. Started again, it resumes."""

    def __init__(self, location, log, count, package=None):
        self.log, self.count = Path(log), count
        self.log.touch()
        self.command = [sys.executable, "-P", __file__, location, str(log), str(count)]
        self.env = os.environ | ({"PYTHONPATH": str(package)} if package else {})
        self.process = subprocess.Popen(self.command, env=self.env)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        assert self.process.poll() in (None, 0), "a writer failed"
        self.kill()
        self.process = subprocess.Popen(self.command, env=self.env)

    def acknowledged(self):
        return self.log.read_text().split()


@contextlib.contextmanager
def writing(location, folder, processes, count, packages=(None,)):
    """Run writers. When they are done, every turn must be in the store once, with its entry and its count."""
    writers = [
        Writer(location, folder / f"writer{n}", count, packages[n % len(packages)]) for n in range(processes)
    ]
    try:
        yield writers
        assert [writer.process.wait() for writer in writers] == [0] * processes
    finally:
        for writer in writers:
            writer.kill()
    expected = sorted(turn for writer in writers for turn in writer.acknowledged())
    assert len(expected) == processes * count
    store = connect(location)
    assert sorted(texts(store)) == expected
    totals = "SELECT count(*), count(DISTINCT seq), (SELECT sum(turns) FROM threads) FROM turns"
    assert store.query(totals)[1] == [[len(expected)] * 3]


def progress(writers):
    """The share of the commits that are acknowledged."""
    assert all(writer.process.poll() in (None, 0) for writer in writers), "a writer failed"
    return sum(len(writer.acknowledged()) / writer.count for writer in writers) / len(writers)


def _write(location, log, count):
    from datetime import UTC, datetime

    store, time = connect(location), datetime(2026, 1, 1, tzinfo=UTC)
    thread = open_thread(store, log.name)
    for n in range(len(log.read_text().split()), count):
        name, parent = f"{log.name}-{n}", f"{log.name}-{n - 1}" if n else None
        turn = Turn((Entry("user", name, id=name, time=time),), parent, id=name, time=time)
        assert store.run(turns.commit, thread, [{"turn": turn.to_json()}])["receipts"][0]["landed"] == "main"
        with log.open("a") as file:
            file.write(f"{name}\n")


if __name__ == "__main__":
    _write(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
