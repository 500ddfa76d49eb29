"""Seeded damage to every format that import reads. FAULT_SCALE multiplies it, and FAULT_SEED changes it."""

import copy
import json
import random
from pathlib import Path

import pytest

from axon_nb import axon
from axon_nb.core.errors import UsageError
from axon_nb.interop.exporting import export
from axon_nb.interop.importing import import_file
from tests.support.transfer import chatgpt, node, sql
from tests.support.writers import SCALE, SEED

TIME = "2024-05-01T10:00:00Z"
CALL = {"id": "1", "function": {"name": "f", "arguments": "{}"}}
BLOCKS = [
    {"type": "thinking", "thinking": "Hm"},
    {"type": "tool_use", "id": "1", "name": "f", "input": {"x": 1}},
    {"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": "2"}]},
    {"type": "text", "text": "Two."},
]
FORMAT_PAGE = (Path(__file__).parents[2] / "docs/export-format.md").read_text("utf-8")
FILES = {
    "ChatGPT": [
        chatgpt(
            call=node("a2", "assistant", {"content_type": "code", "text": "1"}, recipient="python"),
            result=node("call", "tool", "1", name="python", metadata={"attachments": [{"name": "a.txt"}]}),
        )
    ],
    "Claude": [
        {
            "uuid": "c",
            "name": "Sums",
            "model": "m",
            "created_at": TIME,
            "chat_messages": [
                {"uuid": "q", "sender": "human", "text": "1+1?", "files": [{"file_name": "a"}]},
                {"uuid": "a", "sender": "assistant", "content": BLOCKS, "created_at": TIME},
            ],
        }
    ],
    "OASST": [
        {
            "message_tree_id": "t",
            "prompt": {
                "message_id": "q",
                "role": "prompter",
                "text": "Hi",
                "created_date": TIME,
                "replies": [
                    {"message_id": f"a{n}", "role": "assistant", "text": "Ho", "rank": n, "model_name": "m"}
                    for n in range(2)
                ],
            },
        }
    ],
    "OpenAI": [
        {
            "id": "c",
            "model": "m",
            "title": "Sums",
            "messages": [
                {"role": "system", "content": "Be brief."},
                {"role": "user", "name": "ann", "content": [{"type": "text", "text": "1+1?"}]},
                {"role": "assistant", "content": None, "tool_calls": [CALL], "reasoning_content": "Hm"},
                {"role": "tool", "tool_call_id": "1", "content": "2"},
            ],
        }
    ],
    "ShareGPT": [
        {
            "system": "Be brief.",
            "conversations": [
                {"from": "human", "value": "1+1?"},
                {"from": "function_call", "value": json.dumps(CALL["function"])},
                {"from": "observation", "value": "2"},
            ],
        }
    ],
    "axon_nb": list(map(json.loads, FORMAT_PAGE.split("```")[1].removeprefix("json\n").splitlines())),
}
ODD = [None, True, 0, -1, 1.5, 10**30, float("nan"), "", " ", "a\0b", "\ud800", "q", "é" * 300, TIME]
ODD += ["0001-01-01T00:00:00+09:00", [], [None], ["a"], [[]], [{}], {}, {"type": "text"}, {"a": {"b": []}}]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def damaged(records, rng):
    records = copy.deepcopy(records)
    holder, key = rng.choice(list(places(records)))
    if rng.random() < 0.15:
        del holder[key]
    else:
        holder[key] = rng.choice(ODD)
    data = "\n".join(map(json.dumps, records)).encode()
    at = rng.randrange(len(data) + 1)
    return rng.choices([data, data[:at], data[:at] + rng.randbytes(1) + data[at + 1 :]], [18, 1, 1])[0]


@pytest.mark.parametrize("form", FILES)
def test_any_damage_is_refused_or_gives_threads_that_export(form, monkeypatch):
    rng, taken, tries = random.Random(SEED), 0, 30 * SCALE
    for n in range(10 * tries):
        if n >= tries and taken:  # our own format refuses nearly all damage
            break
        monkeypatch.setenv("AXON_PROJECT", f"try-{n}")
        Path("in.jsonl").write_bytes(damaged(FILES[form], rng))
        try:
            report = import_file("in.jsonl")
        except UsageError:
            assert sql(f"SELECT name FROM projects WHERE name = 'try-{n}'") == []
            continue
        if report.turns:
            taken += 1
            for suffix in ("md", "jsonl"):
                export(report.first, f"out.{suffix}")
            assert import_file("out.jsonl").unchanged_threads == len(axon.threads()) == 1
    assert 0 < taken < tries
