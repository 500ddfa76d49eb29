"""Each kind of tool, with real DuckDB, kernels and MCP servers."""

import asyncio
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import ddgs
import duckdb
import pandas as pd
import polars as pl
import pytest
from pydantic_ai import _ssrf

from axon_nb.agent.tools import MCP
from tests.support.local import until
from tests.support.servers import KEY, Reply

FRAME = pd.DataFrame({"x": [1, 2]})
SERVER = """
import sys
from mcp.server.mcpserver import MCPServer
server = MCPServer("sums")
@server.tool()
def add(a: int, b: int) -> int:
    return a + b
server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
"""


def test_an_exception_is_a_result_without_keys(use):
    def leak():
        raise ValueError(KEY)

    result = use(leak, {})
    assert (result.text, result.data["error"]) == ("ValueError: ***", True)


def test_time_steps_and_interrupts(chat, model, use):
    async def slow():
        await asyncio.sleep(60)

    assert "stopped after" in use(slow, {}, tool_timeout=0.01).text
    model.default = Reply(tools=[("slow", {})])
    assert "max_steps" in chat.fail(tools=[slow], tool_timeout=0.01, max_steps=1)
    with pytest.raises(TimeoutError):
        chat.run(asyncio.wait_for(chat.send(tools=[slow]), 1))
    assert [kind for kind, _ in chat.entries] == ["tool_call", "tool_result"]


def test_sql_reads_only_the_named_tables(use, tmp_path):
    tables = {"a": FRAME, "b": pl.DataFrame({"x": [3]}), "c": duckdb.sql("SELECT 4 x")}
    query = "SELECT sum(x) s FROM (FROM a UNION FROM b UNION FROM c)"
    assert use("sql", {"query": query}, variables=tables).text == "s\n10\n"
    (tmp_path / "own.csv").write_text("x\n1\n")
    for query in ('FROM "table"', "DROP VIEW a", f"FROM read_csv('{tmp_path / 'own.csv'}')"):
        assert use("sql", {"query": query}, variables=tables).data["error"]


def test_a_workspace_follows_its_line(chat, use):
    code = f"import os; y = int(df.x.sum()); print(y, {KEY!r} in os.environ.values()); _ = df.plot()"
    result = use("python", {"code": code}, variables={"df": FRAME})
    assert result.text == "3 False\n" and result.data["files"][0]["media_type"] == "image/png"
    assert chat.asked == [("python", code)]
    result = use("shell", {"command": "cp df.csv new.csv"}, variables={"df": FRAME})
    assert [chat.blobs[hash] for hash in result.data["blobs"]] == [b"x\n1\n2\n"]
    assert use("python", {"code": "y"}).text == "3\n"
    chat.history.clear()
    assert "NameError" in use("python", {"code": "y"}).text
    assert "stopped after" in use("python", {"code": "while True: pass"}, tool_timeout=0.3).text
    chat.allow = False
    assert use("python", {"code": "1"}).data["refused"]


def test_fetch_refuses_a_private_address(use, model):
    assert "private" in use("fetch", {"url": model.root}).text


def test_mcp_over_both_transports(chat, use, tmp_path):
    (script := tmp_path / "server.py").write_text(SERVER)
    assert use(MCP([sys.executable, script]), {"a": 1, "b": 2}, "add").text == "3"
    assert chat.asked[0][0] == "mcp"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([sys.executable, script, str(port)]) as process:
        try:
            until(listening, 15)
            assert use(MCP(f"http://127.0.0.1:{port}/mcp"), {"a": 2, "b": 2}, "add").text == "4"
        finally:
            process.kill()


def test_fetch_checks_the_address_after_a_redirect(use, monkeypatch):
    """Every name leads to this test's server, which passes for a public one on the first hop only."""
    seen, first, private = [], [False], _ssrf.is_private_ip

    class Redirect(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.path)
            self.send_response(302)
            self.send_header("Location", f"http://inner.test:{server.server_port}/inner")
            self.end_headers()

    async def resolver(name):
        return ["127.0.0.1"]

    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(_ssrf, "resolve_hostname", resolver)
    monkeypatch.setattr(_ssrf, "is_private_ip", lambda ip: first.pop() if first else private(ip))
    with HTTPServer(("127.0.0.1", 0), Redirect) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        result = use("fetch", {"url": f"http://outer.test:{server.server_port}/outer"})
        server.shutdown()
    assert "private" in result.text and seen == ["/outer"]


def test_search_lists_pages(use, monkeypatch):
    class Engine:
        def text(self, query, max_results):
            return [{"title": query, "href": "https://a.test", "body": "words"}]

    monkeypatch.setattr(ddgs, "DDGS", Engine)
    assert use("search", {"query": "tea"}).text == "tea\nhttps://a.test\nwords"


def test_the_starter_model_uses_a_tool(chat, starter_model):
    def get_weather(city: str):
        """Get the current weather in a city."""
        return "17 C and foggy"

    assert "17" in chat.ask("What is the weather in Paris?", model=starter_model, tools=[get_weather])
    assert chat.results[0].data["name"] == "get_weather"
