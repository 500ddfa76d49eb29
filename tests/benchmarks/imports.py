"""Importing 100,000 messages against bare DuckDB, and the memory at ten times the size.

Each side is a new process that ends with its rows in a new, checkpointed file. The baseline parses with
`json`, flattens the messages to one table with no index, and loads that through a DataFrame. Both clocks
start after the imports; ours includes starting the owner.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from axon_nb.store import connect
from tests.benchmarks import prose
from tests.benchmarks.timing import Row, interleaved
from tests.support.kernels import cli
from tests.support.stores import owner_of

MESSAGES, LENGTH, RUNS = 100_000, 20, 3
RANDOM = random.Random(0)


def said():
    roles = [("user", 150), ("assistant", 900)] * (LENGTH // 2)
    return [(role, prose.passage(length)) for role, length in roles]


def chatgpt(number):
    keys = [str(uuid.UUID(int=RANDOM.getrandbits(128))) for _ in range(LENGTH + 1)]
    mapping = {keys[0]: {"id": keys[0], "message": None, "parent": None, "children": keys[1:2]}}
    for at, (role, text) in enumerate(said(), 1):
        message = {
            "id": keys[at],
            "author": {"role": role, "name": None, "metadata": {}},
            "create_time": 1.7e9 + number * 100 + at + RANDOM.random(),
            "update_time": None,
            "content": {"content_type": "text", "parts": [text]},
            "status": "finished_successfully",
            "end_turn": role == "assistant",
            "weight": 1.0,
            "metadata": {"model_slug": "gpt-4o"} if role == "assistant" else {},
            "recipient": "all",
        }
        links = {"parent": keys[at - 1], "children": keys[at + 1 : at + 2]}
        mapping[keys[at]] = {"id": keys[at], "message": message, **links}
    return {"id": keys[0], "title": f"Chat {number}", "mapping": mapping, "current_node": keys[-1]}


def write(form, path, messages):
    with path.open("w", encoding="utf-8") as file:
        for number in range(messages // LENGTH):
            if form == "chatgpt":
                file.write(("," if number else "[") + json.dumps(chatgpt(number)))
            else:
                print(json.dumps({"messages": [{"role": r, "content": t} for r, t in said()]}), file=file)
        file.write("]" if form == "chatgpt" else "")


def flattened(form, file):
    if form == "chatgpt":
        for chat in json.load(file):
            for node in chat["mapping"].values():
                if m := node["message"]:
                    text = "\n".join(m["content"]["parts"])
                    yield chat["id"], node["id"], node["parent"], m["author"]["role"], text, m["create_time"]
    for number, record in enumerate(map(json.loads, file)):
        for at, m in enumerate(record.get("messages", ())):
            yield number, at, m["role"], m["content"]
        for e in record.get("entries", ()):
            yield record["id"], record["parent_id"], e["id"], e["kind"], e["text"], e["time"]


def bare(form, path):
    import duckdb
    import pandas as pd

    start = time.perf_counter()
    with Path(path).open(encoding="utf-8") as file, duckdb.connect(os.environ["AXON_STORE"]) as db:
        db.from_df(pd.DataFrame(list(flattened(form, file)))).create("messages")
        assert db.sql("SELECT count(*) FROM messages").fetchall() == [(MESSAGES,)]
    print(time.perf_counter() - start)


def ours(form, path):
    from axon_nb.interop.importing import import_file

    start = time.perf_counter()
    assert import_file(path).turns >= MESSAGES // 2
    connect(os.environ["AXON_STORE"]).close()
    print(time.perf_counter() - start)


def measure(form, path, side):
    """The milliseconds, and the peak MB of the process and its owner."""
    with tempfile.TemporaryDirectory() as folder:
        store = str(Path(folder).resolve() / "store.duckdb")
        command = [sys.executable, "-m", __name__, side, form, path]
        child = psutil.Popen(command, env=os.environ | {"AXON_STORE": store}, stdout=subprocess.PIPE)
        peak = 0
        while child.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in (child, owner_of(store)) if p))
            time.sleep(0.05)
        return {"time": float(child.communicate()[0]) * 1000, "peak": peak / 1e6}


def lossless(path):
    """Replace a file with its own export."""
    store = str(path.with_suffix(".duckdb"))
    for args in (["import", path], ["export", "--all", "--format", "jsonl", "-o", path]):
        cli(*args, env=os.environ | {"AXON_STORE": store})
    connect(store).close()


def rows():
    path = Path("conversations.json").resolve()
    for form, name in {"openai": "OpenAI messages", "jsonl": "our JSONL", "chatgpt": "ChatGPT"}.items():
        write(form, path, MESSAGES)
        if form == "jsonl":
            lossless(path)
        own, base = interleaved(partial(measure, form, path), ("ours", "bare"), RUNS, warm=0)
        yield Row(f"import {MESSAGES:,} messages, {name}", own["time"], base["time"], "bare DuckDB", 3)
    write(form, path, 10 * MESSAGES)
    peak = measure(form, path, "ours")["peak"]
    yield Row(f"peak memory at ten times that, {name}", peak, own["peak"], f"{MESSAGES:,}", 2, "MB")


if __name__ == "__main__":
    {"bare": bare, "ours": ours}[sys.argv[1]](*sys.argv[2:])
