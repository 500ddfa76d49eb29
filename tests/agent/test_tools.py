"""Each kind of tool, with real DuckDB, kernels and MCP servers."""

import asyncio
import socket
import subprocess
import sys

import duckdb
import pandas as pd
import polars as pl
import pytest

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
    code = f"import os; y = int(df.x.sum()); print(y, {KEY!r} in os.environ.values()); df.plot();"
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
