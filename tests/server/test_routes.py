import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from axon_nb import axon
from axon_nb.server import routes
from tests.support.stores import owner_of


def test_every_route_needs_a_token_and_permission(api):
    reads = [("GET", route, "read") for route in routes.READS if route != "view"] + [("POST", "view", "read")]
    for method, route, action in reads + [("POST", route, "write") for route in routes.WRITES]:
        for headers in ({"Authorization": ""}, {"Authorization": "token no"}, {"Deny": f"{action}:axon"}):
            assert api.send(method, route, {}, headers).status_code == 403, (route, headers)
    reader = {"Deny": "write:axon"}
    assert api.send("POST", "view", {"state": {"view": "projects"}}, reader).status_code == 200
    assert {api.send("GET", route).status_code for route in routes.WRITES} == {404}


def test_reading_acting_and_bad_input(api):
    thread = axon.thread("notes")
    first = thread.append("one").turn.id
    thread.append("old words")
    api.post("action", action="fork", thread=thread.id, at=first, name="side")
    thread.on("side").append("new words")

    [project] = api.get("projects")
    assert api.get("project", path="")["locator"] == project["locator"]
    assert [each["name"] for each in api.get("threads", path="")] == ["notes"]
    assert api.get("threads", project="name:other") == []
    page = api.get("timeline", thread=thread.id, limit=2)
    assert [row["id"] for row in api.get("timeline", thread=thread.id, start=page["older"])["rows"]] == [
        first
    ]
    assert api.get("diff", thread=thread.id, a="main", b="side") == thread.diff("main", "side").to_json()
    assert [hit["snippet"] for hit in api.get("search", text="WORDS")] == ["new words", "old words"]
    assert "side" in api.post("view", state={"view": "timeline", "thread": thread.id})["html"]

    Path("../outside.ipynb").write_text("{}")
    for method, route, given, said in [
        ("GET", "project", {"path": "../outside.ipynb"}, "no such path"),
        ("GET", "project", {"path": "a" * 5000}, "no such path"),
        ("POST", "opened", {"path": "a\x00"}, "no such path"),
        ("GET", "timeline", {"thread": thread.id, "limit": "-1"}, "whole number"),
        ("GET", "timeline", {"thread": thread.id, "kind": "reply"}, "not a kind"),
        ("GET", "timeline", {}, "`thread` is missing"),
        ("GET", "diff", {"thread": thread.id, "a": "nope"}, "nope"),
        ("GET", "search", {"text": "x" * 201}, "over 200"),
        ("POST", "view", [], "JSON object"),
        ("POST", "view", {"state": {"view": "timeline", "thread": [1]}}, "must be text"),
        ("POST", "action", {"action": "drop"}, "no action"),
        ("POST", "action", {"action": "fork", "thread": thread.id, "at": "main", "name": "side"}, "already"),
    ]:
        reply = api.send(method, route, given)
        assert reply.status_code == 400 and said in reply.json()["message"], (route, reply.text)
    thread.delete(confirm=False)
    assert api.send("GET", "timeline", {"thread": thread.id}).status_code == 410


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot stop a process by a signal")
def test_a_store_that_hangs_does_not_hold_up_the_server(api):
    thread = axon.thread("notes")
    thread.append("one")
    api.get("projects")
    owner = owner_of(thread.location)
    owner.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor(6) as pool:
        try:
            waiting = [pool.submit(api.get, "projects") for _ in range(6)]
            for _ in range(20):
                listed = api.client.get(f"{api.url}api/contents?token={api.token}")
                assert listed.status_code == 200
            assert not any(request.done() for request in waiting)
        finally:
            owner.send_signal(signal.SIGCONT)
        assert all(request.result() for request in waiting)
