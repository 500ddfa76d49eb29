"""Time an import of 100,000 messages against bare DuckDB, and compare its memory at ten times the size.

Run: python -m tests.benchmarks.imports [chatgpt | openai | jsonl] [--memory]

The targets are ratios of 3 for time and 2 for memory. Each side is a new process that ends with its rows in
a new, checkpointed file. The baseline parses with `json`, flattens the messages to one table with no index,
and loads that through a DataFrame. Its clock starts after its imports; ours includes starting the owner.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import psutil

from axon_nb.store import connect
from axon_nb.store.ops import threads
from tests.benchmarks.diff import prose
from tests.support.stores import owner_of

MESSAGES, LENGTH, RUNS = 100_000, 20, 3
RANDOM = random.Random(0)
SENTENCES = [" ".join(prose(15)) + "." for _ in range(20_000)]


def said():
    roles = [("user", 2), ("assistant", 12)] * (LENGTH // 2)
    return [(role, " ".join(RANDOM.choices(SENTENCES, k=sentences))) for role, sentences in roles]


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


def measure(side, form, path, watch=False):
    """Seconds; with `watch`, also the peak MB of the process and its owner, and a writer's worst wait."""
    with tempfile.TemporaryDirectory() as folder:
        store = str(Path(folder).resolve() / "store.duckdb")
        command = [sys.executable, "-m", __spec__.name, side, form, path]
        child = psutil.Popen(command, env=os.environ | {"AXON_STORE": store}, stdout=subprocess.PIPE)
        peak = wait = 0
        while watch and child.poll() is None:
            try:
                peak = max(peak, sum(p.memory_info().rss for p in (child, owner_of(store)) if p))
            except psutil.Error:
                break
            if owner_of(store):
                start = time.perf_counter()
                connect(store).run(threads.open_thread, {"locator": "x", "name": "x", "folder": None}, "x")
                wait = max(wait, time.perf_counter() - start)
            time.sleep(0.05)
        seconds = float(child.communicate()[0])
        connect(store).close()
        return seconds, peak / 1e6, wait


def lossless(path):
    """Replace a file with its own export."""
    store = str(path.with_suffix(".duckdb"))
    for args in (["import", path], ["export", "--all", "--format", "jsonl", "-o", path]):
        subprocess.run(
            [sys.executable, "-m", "axon_nb", *args], env=os.environ | {"AXON_STORE": store}, check=True
        )
    connect(store).close()


def main(form, memory):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder).resolve() / "conversations.json"
        peaks = []
        for messages in (MESSAGES, 10 * MESSAGES) if memory else (MESSAGES,):
            write(form, path, messages)
            if form == "jsonl":
                lossless(path)
            print(f"{form}: {messages:,} messages, {path.stat().st_size / 1e6:,.0f} MB")
            if memory:
                seconds, peak, wait = measure("ours", form, path, watch=True)
                peaks.append(peak)
                print(f"  {seconds:.1f} s, peak {peak:.0f} MB, another writer waited at most {wait:.2f} s")
        if memory:
            print(f"memory ratio {peaks[1] / peaks[0]:.2f} (target 2)")
            return
        pairs = [[measure(side, form, path)[0] for side in ("bare", "ours")] for _ in range(RUNS)]
        base, own = map(min, zip(*pairs, strict=True))
        print(
            f"best of {RUNS}: bare DuckDB {base:.2f} s, import {own:.2f} s, ratio {own / base:.2f} (target 3)"
        )


if __name__ == "__main__":
    match [arg for arg in sys.argv[1:] if arg != "--memory"]:
        case [side, form, path]:
            {"bare": bare, "ours": ours}[side](form, path)
        case given:
            main(given[0] if given else "chatgpt", "--memory" in sys.argv)
