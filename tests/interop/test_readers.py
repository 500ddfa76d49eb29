import gzip
import json
import zipfile
from pathlib import Path

import pytest

from axon_nb import axon
from axon_nb.core.errors import UsageError
from axon_nb.interop.importing import import_file
from axon_nb.interop.readers import json_records
from axon_nb.interop.readers.messages import NO_RESULT
from tests.support.servers import MODELS
from tests.support.transfer import chat, chatgpt, imported, lines, node, saved

OPENING = ["Why tides?", "The Moon.", "How often?"]


def said(thread):
    return [(entry.kind, entry.text) for entry in thread.entries]


def with_tools():
    attached = {"attachments": [{"name": "gauge.csv"}]}
    cited = {"content_references": [{"matched_text": "\ue200cite\ue202s0\ue201", "alt": "(NOAA)"}]}
    picture = {"content_type": "multimodal_text", "parts": [{"content_type": "image_asset_pointer"}, "Mean?"]}
    mapping = {
        "s": node(None, "user", {"content_type": "user_editable_context", "user_instructions": "Be brief."}),
        "q": node("s", "user", picture, metadata=attached),
        "t": node("q", "assistant", {"content_type": "thoughts", "thoughts": [{"content": "Add up."}]}),
        "c": node("t", "assistant", {"content_type": "code", "text": "mean(x)"}, recipient="python.run"),
        "r": node("c", "tool", {"content_type": "execution_output", "text": "4"}, name="python.run"),
        "o": node("r", "tool", "uncalled", name="file_search"),
        "x": node("o", "assistant", {"content_type": "hologram", "frames": []}),
        "a": node("x", "assistant", "It is 4 \ue200cite\ue202s0\ue201", metadata=cited),
    }
    return {"id": "tools", "mapping": mapping}


def test_chatgpt_keeps_branches_the_selected_line_times_and_models():
    thread = imported(chatgpt(current="a2-old"))
    assert lines(thread) == {"main": [*OPENING, "Daily."], "main.1": [*OPENING, "Twice a day."]}
    first = thread.turns[0]
    assert (thread.name, first.model, first.time.timestamp()) == ("Tides", "gpt-4o", 1700000000.5)
    assert first.usage.cost is None
    assert [(pair.left.text, pair.right.text) for pair in thread.diff().changes] == [
        ("Twice a day.", "Daily.")
    ]


def test_chatgpt_tools_thinking_and_what_is_left_out():
    report = import_file(saved(with_tools(), {"id": "empty", "mapping": {}}))
    thread = axon.find(report.first)
    assert said(thread) == [
        ("user", "[image]\n\nMean?\n\n[file: gauge.csv]"),
        ("thinking", "Add up."),
        ("tool_call", '{"input": "mean(x)"}'),
        ("tool_result", "4"),
        ("tool_call", "{}"),
        ("tool_result", "uncalled"),
        ("assistant", "It is 4 (NOAA)"),
    ]
    assert thread.turns[0].settings == {"system": "Be brief."}
    for reason in ("image parts", "file parts", "unknown type 'hologram': 1", "no text: 1"):
        assert reason in repr(report)


@pytest.mark.parametrize("wire", MODELS)
def test_an_imported_thread_goes_on_with_each_provider(providers, wire):
    thread = imported(with_tools())
    result = thread.request_sync("And the median?", model=MODELS[wire])
    sent = json.dumps(providers.requests[-1])
    assert all(text in sent for text in ("Mean?", "It is 4", "And the median?", "uncalled", "python_run"))
    assert "Add up." not in sent and "python.run" not in sent
    assert result.commit.parent_id == thread.turns[0].id


def test_claude_messages_are_put_in_order():
    def message(key, sender, second, **fields):
        return {
            "uuid": key,
            "sender": sender,
            "text": key,
            "created_at": f"2024-01-01T00:00:0{second}Z",
            **fields,
        }

    blocks = [
        {"type": "thinking", "thinking": "hm"},
        {"type": "tool_use", "name": "repl", "input": {"code": "1"}},
        {"type": "tool_result", "name": "repl", "content": [{"type": "text", "text": "one"}]},
        {"type": "text", "text": "a2"},
    ]
    pasted = [{"file_name": "n.txt", "extracted_content": "notes"}]
    old = [
        message("a2", "assistant", 2, content=blocks),
        message("a1", "assistant", 1),
        message("q2", "human", 2, attachments=pasted, files=[{"file_name": "n.txt"}]),
        message("q1", "human", 1),
    ]
    texts = ["q1", "a1", "q2\n\n[file: n.txt]\nnotes", "hm", '{"code": "1"}', "one", "a2"]
    assert lines(imported({"uuid": "old", "name": "", "chat_messages": old})) == {"main": texts}
    new = [
        message("q", "human", 1, parent_message_uuid="00000000-0000-4000-8000-000000000000"),
        message("late", "assistant", 3, parent_message_uuid="q"),
        message("early", "assistant", 2, parent_message_uuid="q"),
    ]
    assert lines(imported({"uuid": "new", "chat_messages": new})) == {
        "main": ["q", "late"],
        "main.1": ["q", "early"],
    }


def test_oasst_selects_the_best_ranked_line():
    def message(text, role, *replies, **fields):
        return {"message_id": text, "text": text, "role": role, "replies": replies, **fields}

    replies = (
        message("poor", "assistant", rank=1),
        message("spam", "assistant", deleted=True),
        message("good", "assistant", message("more?", "prompter"), rank=0),
    )
    thread = imported({"message_tree_id": "t", "prompt": message("q", "prompter", *replies)}, name="t.jsonl")
    assert lines(thread) == {"main": ["q", "good", "more?"], "main.1": ["q", "poor"]}


def test_openai_results_find_their_calls():
    calls = [
        {"id": n, "type": "function", "function": {"name": "f", "arguments": f'{{"{n}": 1}}'}} for n in "abc"
    ]
    messages = [
        {"role": "developer", "content": "Rules."},
        {"role": "user", "name": "lab_1", "content": [{"type": "text", "text": "Go"}, {"type": "image_url"}]},
        {"role": "assistant", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "b", "content": "B"},
        {"role": "tool", "tool_call_id": "a", "content": "A"},
        {"role": "system", "content": "New rules."},
        {"role": "user", "content": "nul \x00, half \ud83d"},
    ]
    thread = imported({"messages": messages}, name="train.jsonl")
    first, second = thread.turns
    made = {e.data["call_id"]: e.text for e in first.entries if e.kind == "tool_call"}
    results = {made[e.data["call_id"]]: e.text for e in first.entries if e.kind == "tool_result"}
    assert results == {'{"a": 1}': "A", '{"b": 1}': "B", '{"c": 1}': NO_RESULT}
    assert (thread.name, first.prompt, first.entries[0].data) == (
        "train-1",
        "Go\n\n[image]",
        {"participant": "lab_1"},
    )
    assert [turn.settings["system"] for turn in thread.turns] == ["Rules.", "New rules."]
    assert second.prompt == "nul \ufffd, half \ufffd"


def test_sharegpt_calls_are_json_in_strings():
    turns = {
        "human": "Add",
        "function_call": '{"name": "add", "arguments": {"x": 1}}',
        "observation": "2",
        "gpt": "Two",
    }
    thread = imported({"conversations": [{"from": k, "value": v} for k, v in turns.items()], "system": "S"})
    assert said(thread) == [
        ("user", "Add"),
        ("tool_call", '{"x": 1}'),
        ("tool_result", "2"),
        ("assistant", "Two"),
    ]
    assert thread.turns[0].entries[2].data["name"] == "add"
    assert thread.turns[0].settings == {"system": "S"}


def test_roles_are_read_loosely_and_an_unknown_one_is_a_participant():
    roles = {" Human": "Hi", "GPT": "Hello", "narrator": "Later..."}
    thread = imported({"conversations": [{"from": role, "value": text} for role, text in roles.items()]})
    assert said(thread) == [("user", "Hi"), ("assistant", "Hello"), ("user", "Later...")]
    assert thread.turns[-1].entries[0].data == {"participant": "narrator"}


def test_archives_folders_and_split_files():
    Path("export/sub").mkdir(parents=True)
    parts = [
        saved(chatgpt(f"c{n}", "Same\ntitle"), name=f"export/sub/conversations-00{n}.json") for n in (0, 1)
    ]
    Path("export/user.json").write_text("{}")
    with zipfile.ZipFile("conversations-000.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in (*parts, "export/user.json"):
            archive.write(path)
    with zipfile.ZipFile("outer.ZIP", "w") as archive:
        archive.write("conversations-000.zip")
    Path("one.json.gz").write_bytes(gzip.compress(b"\xef\xbb\xbf" + json.dumps(chatgpt("c0")).encode()))
    assert import_file("outer.ZIP").new_threads == 2
    assert [import_file(p).unchanged_threads for p in ("conversations-000.zip", "export", "one.json.gz")] == [
        2,
        2,
        1,
    ]
    assert sorted(thread["name"][:11] for thread in axon.threads()) == ["Same title", "Same title-"]


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_a_record_may_be_split_anywhere_between_reads(monkeypatch, name):
    records = [chatgpt(), chat("é😀\\", "x"), {"n": [-1.5e-10, float("-inf"), None, False]}]
    path = saved(*records, name=name)
    for size in range(1, 60):
        monkeypatch.setattr(json_records, "_CHUNK", size)
        assert list(json_records.Records(path)) == records


GOOD = json.dumps(chat("q", "a"))
LOOP = {"id": "x", "mapping": {"a": node("b", "user", "?"), "b": node("a", "assistant", "!")}}
CHAIN = {f"a{n}": node(f"a{n - 1}", "assistant", "on") for n in range(500)}
FORKS = {"id": "x", "mapping": CHAIN | {f"b{n}": node("a499", "assistant", "or") for n in range(500)}}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", "", "holds no conversations"),
        ("a.json", f"[{GOOD},\n{GOOD}", "line 2 is cut short"),
        ("a.json", f"[{GOOD} {GOOD}]", "comma"),
        ("a.jsonl", f"{GOOD}\n\n{GOOD[:-9]}", "line 3 is not JSON"),
        ("a.jsonl", f'{GOOD}\n{{"messages": [{{"role": "user"}}]}}', "line 2 .* lacks 'content'"),
        ("a.jsonl", '{"messages": "hello"}', "wrong kind"),
        ("a.jsonl", '{"prompt": "x"}', "not a conversation from ChatGPT"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.json", json.dumps(LOOP), "own ancestors"),
        ("a.json", json.dumps(FORKS), "forks too often"),
        ("a.json", GOOD.encode("utf-16"), "not UTF-8"),
        ("a.zip", GOOD, "Cannot read"),
        ("a.json.gz", gzip.compress(GOOD.encode())[:-4], "Cannot read"),
        ("missing.json", None, "No such file"),
        (".", None, "no conversations.json"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_a_bad_file_is_refused_by_cause_before_the_store_is_opened(home, name, text, message):
    if text is not None:
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(UsageError, match=message):
        import_file(name)
    assert not list(home.rglob("*.duckdb"))
