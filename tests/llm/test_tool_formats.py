"""Tools, schemas, files and caching, on a compatible server and each provider's wire format."""

import base64
import json
from dataclasses import dataclass

import pytest

from axon_nb.core.turns import Entry, Turn
from axon_nb.llm import schemas
from axon_nb.llm.ask import preview
from axon_nb.tools import ToolOutput
from tests.support.servers import MODELS, Reply

NAMES = {"compatible": "test-model", **MODELS}
PNG, PDF = b"\x89PNG pixels 123", b"%PDF-1.7 pages1"


@pytest.fixture(params=NAMES, autouse=True)
def format(request, chat):
    chat.model = NAMES[request.param]
    return request.param


def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


def sent(model):
    return json.dumps(model.requests[-1])


def encoded(content):
    return base64.b64encode(content).decode()


def test_calls_are_run_and_answered(chat, model):
    model.script(Reply("Adding.", tools=[("add", {"a": 4000, "b": 321}), ("add", {"a": 8764})]), "Done.")
    chat.ask(tools=[add])
    kinds = [kind for kind, _ in chat.entries]
    assert kinds == ["assistant", "tool_call", "tool_call", "tool_result", "tool_result", "assistant"]
    assert json.loads(chat.entries[1][1]) == {"a": 4000, "b": 321}
    assert [result.text for result in chat.results] == ["4321", "8765"]
    assert "Add two numbers." in json.dumps(model.requests[0]["tools"])
    assert [call[1:] for call in model.requests[-1].exchanges] == [("add", "4321"), ("add", "8765")]
    assert chat.draft.usage.input_tokens == 20


def test_any_provider_continues_a_thread_with_calls_and_thinking(chat, model, format):
    signature = encoded(b"a signature!")
    model.script(Reply(thinking="I muse", signature=signature, tools=[("add", {"a": 4320})]), "Done.")
    chat.ask(tools=[add])
    assert (signature in sent(model)) == (format in ("responses", "anthropic", "google"))
    for name in NAMES.values():
        del chat.history[1:]
        chat.ask("more", model=name, tools=[add])
        assert [call[1:] for call in model.requests[-1].exchanges] == [("add", "4321")]
        if name.split(":")[0].removesuffix("-chat") != chat.model.split(":")[0].removesuffix("-chat"):
            assert signature not in sent(model) and "I muse" not in sent(model)
        chat.ask("and with no tools", model=name)
        assert model.requests[-1].exchanges == [] and "tools" not in model.requests[-1]
        assert ("user", "[Result of add]\n4321") in model.said()


def test_imported_calls_are_made_acceptable(chat, model):
    def entry(kind, text, id):
        return Entry(kind, text, data={"name": "web.run", "call_id": id})

    whole = (Entry("user", "a"), entry("tool_call", "not json", "x/1"), entry("tool_result", "found", "x/1"))
    chat.history += [Turn(whole), Turn((Entry("user", "b"), entry("tool_call", "{}", "lone")))]
    chat.ask(tools=[add])
    [(id, name, text)] = model.requests[-1].exchanges
    assert id.isalnum() and (name, text) == ("web_run", "found")
    assert ("assistant", "[Called web.run with {}]") in model.said()


def test_files_go_as_they_are_or_as_text(chat, model, format):
    files = [("a.png", "image/png", PNG, None), ("b.pdf", "application/pdf", PDF, b"its words")]
    chat.ask(files=[*files, ("c.csv", "text/csv", b"raw", b"x,y")])
    chat.ask("later")
    assert encoded(PNG) in sent(model) and "[File: c.csv]\\nx,y" in sent(model)
    assert (encoded(PDF) in sent(model)) == ("its words" not in sent(model)) == (format != "compatible")


def test_only_a_tools_images_reach_the_model(chat, model):
    def draw():
        return ToolOutput("drawn", [("a.png", "image/png", PNG), ("b.pdf", "application/pdf", PDF)], {"n": 1})

    model.script(Reply(tools=[("draw", {}), ("add", {"a": 1})]), "Done.")
    chat.ask(tools=[draw, add])
    assert encoded(PNG) in sent(model) and encoded(PDF) not in sent(model)
    assert len(model.requests[-1].exchanges) == 2
    data = chat.results[0].data
    assert [chat.draft.blobs[hash] for hash in data["blobs"]] == [PNG, PDF] and data["n"] == 1


@dataclass
class Point:
    x: int


def test_a_schema_is_enforced_natively_and_retried(chat, model):
    model.script(Reply('{"answer": [{"x": "no"}]}', thinking="hm"), '```json\n{"answer": [{"x": 1}]}\n```')
    assert schemas.parse(list[Point], chat.ask(schema=list[Point])) == [Point(1)]
    assert "0.x: Input should be a valid integer" in model.said()[-1][1]
    assert "json_schema" in sent(model) or "responseJsonSchema" in sent(model)
    chat.ask("later")
    assert model.said()[1] == ("assistant", '[{"x": 1}]') and '"hm"' not in sent(model)


def test_the_prefix_is_stable_and_marked_for_caching(chat, model, format):
    def other():
        return 0

    model.script(Reply(tools=[("add", {"a": 1})]))
    chat.ask("one", system="Be brief.", tools=[add, other])
    chat.ask("two", system="Be brief.", tools=[other, add])
    before, after = model.requests[-2:]
    assert after.turns[: len(before.turns)] == before.turns and after["tools"] == before["tools"]
    assert ("cache_control" in after) == (format == "anthropic")
    chat.ask(cache=False)
    assert "cache_control" not in sent(model)


def test_a_preview_is_what_is_sent_and_needs_no_key(chat, model, monkeypatch):
    chat.ask("one", files=[("a.txt", "text/plain", None, b"words")])
    options = {"system": "Be brief.", "tools": [add], "schema": Point}
    with monkeypatch.context() as patch:
        for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"):
            patch.delenv(name)
        shown = chat.run(preview(chat.request("two", **options)))
    assert model.count == 1
    model.script('{"x": 1}')
    chat.ask("two", **options)
    assert [pair for pair in shown if pair[0] != "tool"] == model.said()
    assert json.loads(dict(shown)["tool"])["description"] == "Add two numbers."
