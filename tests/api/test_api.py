import asyncio
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from axon_nb import axon, settings
from axon_nb.core.errors import ModelError, StoreError, UsageError
from axon_nb.core.turns import Entry, Turn
from axon_nb.store.cache import ThreadCache
from tests.support.servers import Reply
from tests.support.stores import wait_until


def users(model, index=-1):
    return [text for role, text in model.said(index) if role == "user"]


def prompts(thread):
    return [turn.prompt for turn in thread.turns]


def script(code, name="job.py"):
    Path(name).write_text(f"from axon_nb import axon\n{code}")
    return subprocess.run([sys.executable, name], capture_output=True, text=True, check=True).stdout


def test_a_result_and_its_receipt(model, store):
    first = axon.request_sync("hello", thread="t")
    second = asyncio.run(axon.request("again", thread="t"))
    thread = axon.thread("t")
    assert (str(first), first.model, first.usage.input_tokens) == ("answer 1 to hello", "test-model", 10)
    assert first.usage.cost is None
    assert second.thread_id == thread.id
    receipt = second.commit
    assert (receipt.parent_id, receipt.head) == (first.commit.turn_id, receipt.turn_id)
    assert (receipt.status, receipt.replayed) == ("committed", False)
    assert list(receipt.entry_ids) == [entry.id for entry in thread.entries[2:]]
    frame = thread.entries.to_dataframe()
    assert list(frame.kind) == ["user", "assistant"] * 2
    assert frame.text[3] == second.text


def test_named_threads_resume_and_execution_threads_do_not(model):
    job = "axon.request_sync('mine'); axon.request_sync('ours', thread='t'); print(len(axon.entries))"
    assert script(job) == script(job) == "2\n"
    assert [users(model, at) for at in range(4)] == [["mine"], ["ours"], ["mine"], ["ours", "ours"]]


def test_threads_and_projects_share_nothing(model, tmp_path, monkeypatch):
    axon.request_sync("secret", thread="a")
    axon.request_sync("other", thread="b")
    assert users(model) == ["other"]
    (elsewhere := tmp_path / "elsewhere" / "project").mkdir(parents=True)
    monkeypatch.chdir(elsewhere)
    axon.request_sync("same names", thread="a")
    assert users(model) == ["same names"]


def test_threads_run_at_once_and_one_branch_queues(model):
    together = threading.Barrier(3, timeout=30)
    model.script(*[Reply(gate=together)] * 3)

    async def main():
        calls = [("1", "a"), ("2", "a"), ("3", "a"), ("x", "b"), ("y", "c")]
        await asyncio.gather(*(axon.request(prompt, thread=name) for prompt, name in calls))
        return axon.request_sync("4", thread="a")

    assert asyncio.run(main()).commit.status == "committed"
    assert prompts(axon.thread("a")) == ["1", "2", "3", "4"]


def test_a_head_that_moved_keeps_both_turns(model, store):
    thread, gate, results = axon.thread("t"), threading.Event(), []
    model.script(Reply(gate=gate))
    slow = threading.Thread(target=lambda: results.append(thread.request_sync("slow")))
    slow.start()
    wait_until(lambda: model.requests)
    script("axon.append('quick', thread='t')")
    gate.set()
    slow.join()
    receipt = results[0].commit
    assert (receipt.status, receipt.branch, receipt.parent_id) == ("alternative", "main.1", None)
    assert (prompts(thread), prompts(thread.on("main.1"))) == (["quick"], ["slow"])


def test_a_commit_sent_twice(store):
    mirror, turn = axon.thread("t").cache, Turn((Entry("user", "once"),))
    assert mirror.commit(turn, "main") == mirror.commit(turn, "main")
    with pytest.raises(StoreError, match="other content"):
        mirror.commit(Turn((Entry("user", "other"),), id=turn.id), "main")
    assert prompts(axon.thread("t")) == ["once"]


def test_stream_gives_deltas_of_the_stored_entries(model):
    model.script(Reply(["a", "b", "c"], thinking="hm"))

    async def main():
        return [entry async for entry in axon.stream("go", thread="t")]

    deltas, stored = asyncio.run(main()), axon.thread("t").entries
    assert [(d.kind, d.text) for d in deltas] == [("thinking", "hm"), *[("assistant", c) for c in "abc"]]
    assert {delta.id for delta in deltas} == {entry.id for entry in stored[1:]}


def test_unfinished_turns_are_kept_off_the_branch(model):
    thread = axon.thread("t")
    model.script(Reply("part", fault="end"), Reply("half", fault="hang"))
    with pytest.raises(ModelError):
        thread.request_sync("fails")

    async def leave_early():
        deltas = thread.stream("stopped")
        await anext(deltas)
        await deltas.aclose()

    asyncio.run(leave_early())
    thread.request_sync("next")
    assert users(model) == ["next"]
    turns = thread.cache.turns(list(thread.cache.refresh().nodes))
    assert [(t.status, t.text) for t in turns[:2]] == [("failed", "part"), ("interrupted", "half")]
    with pytest.raises(UsageError, match="unfinished"):
        thread.select(turns[0])


def test_a_failed_commit_still_gives_the_answer(model, monkeypatch):
    def full(*args):
        raise StoreError("The disk is full.")

    monkeypatch.setattr(ThreadCache, "commit", full)
    with pytest.raises(StoreError, match="answer 1 to costly"):
        axon.request_sync("costly")


def test_append_speaks_for_anyone_without_a_model(model):
    thread = axon.thread("t")
    assert thread.append("The lab is closed.", author="facilities").commit.status == "committed"
    thread.append("Noted.", kind="assistant")
    assert not model.requests
    thread.request_sync("So?")
    assert model.said() == [
        ("user", "facilities: The lab is closed."),
        ("assistant", "Noted."),
        ("user", "So?"),
    ]


def test_unstorable_characters_are_sent_and_saved(model, store):
    axon.request_sync("a\x00b\ud800c", thread="t")
    assert script("print(ascii(axon.thread('t').entries[0].text))") == "'a\\ufffdb\\ufffdc'\n"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"thred": "x"}, "Did you mean 'thread'"),
        ({"thread": ""}, "cannot name a thread"),
        ({"n": 0}, "n must be"),
        ({"temperature": "hot"}, "must be a number"),
        ({"after": "nowhere"}, "no branch or turn"),
        ({"model": "a,"}, "model takes"),
    ],
)
def test_bad_options(model, options, said):
    with pytest.raises(UsageError, match=said):
        axon.request_sync("hello", **options)
    assert not model.requests


def test_the_precedence_of_models(model, monkeypatch):
    settings.save({"model": "saved"})
    monkeypatch.delenv("AXON_MODEL")
    axon.request_sync("x")
    monkeypatch.setenv("AXON_MODEL", "environment")
    axon.request_sync("x")
    settings.stated["model"] = "stated"
    axon.request_sync("x")
    axon.request_sync("x", model="named")
    monkeypatch.setenv("AXON_MODEL_OVERRIDE", "mine")
    axon.request_sync("x", model="named")
    assert [request.model for request in model.requests] == [
        "saved",
        "environment",
        "stated",
        "named",
        "mine",
    ]
