"""Small files in other tools' formats, and a thread's whole content for comparing."""

import json
from pathlib import Path

from axon_nb import axon, settings
from axon_nb.interop.importing import import_file
from axon_nb.store import connect
from axon_nb.store.ops import turns


def node(parent, role, content, **fields):
    """A ChatGPT message. Plain text stands for a content of type `text`."""
    content = {"content_type": "text", "parts": [content]} if isinstance(content, str) else content
    author = {"role": role, "name": fields.pop("name", None)}
    return {"parent": parent, "message": {"author": author, "content": content, **fields}}


def chatgpt(key="c1", title="Tides", current="a2", **more):
    """Two turns, the second of which has an earlier answer too."""
    mapping = {
        "root": {"parent": None, "message": None},
        "q1": node("root", "user", "Why tides?", create_time=1700000000.5),
        "a1": node("q1", "assistant", "The Moon.", metadata={"model_slug": "gpt-4o"}),
        "q2": node("a1", "user", "How often?"),
        "a2": node("q2", "assistant", "Twice a day."),
        "a2-old": node("q2", "assistant", "Daily."),
    }
    return {"conversation_id": key, "title": title, "current_node": current, "mapping": mapping | more}


def chat(*texts):
    """An OpenAI-format conversation whose roles alternate."""
    return {"messages": [{"role": ("user", "assistant")[at % 2], "content": t} for at, t in enumerate(texts)]}


def saved(*records, name="conversations.json"):
    path = Path(name)
    lines = "".join(f"{json.dumps(record)}\n" for record in records)
    path.write_text(lines if name.endswith(".jsonl") else json.dumps(records, indent=1), encoding="utf-8")
    return path


def imported(*records, name="conversations.json"):
    """The thread of the first record."""
    return axon.find(import_file(saved(*records, name=name)).first)


def lines(thread):
    """Each branch's texts."""
    return {name: [entry.text for entry in thread.on(name).entries] for name in thread.branches}


def content(thread):
    """Everything that a thread holds, read without the code that moves it."""
    tree = thread.cache.refresh()
    whole = thread.cache.turns(list(tree.nodes))
    hashes = {name for turn in whole for entry in turn.entries for name in entry.data.get("blobs", ())}
    [listed] = [each for each in axon.threads() if each["id"] == thread.id]
    return {
        "listed": {key: value for key, value in listed.items() if not key.startswith("project")},
        "branches": thread.branches,
        "turns": whole,
        "committed": [node.committed_at for node in tree.nodes.values()],
        "blobs": {name: connect(thread.location).run(turns.blob, name) for name in hashes},
    }


def sql(query):
    return connect(settings.store()).query(query)[1]
