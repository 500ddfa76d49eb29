import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pytest

from tests.support.local import until
from tests.support.servers import KEY, Reply

FRAME = pd.DataFrame({"x": [1, 2]})


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_workspace_follows_its_line(chat, use):
    code = f"import os; y = int(df.x.sum()); print(y, {KEY!r} in os.environ.values()); _ = df.plot()"
    result = use("python", {"code": code}, variables={"df": FRAME, "con": duckdb.connect()})
    assert result.text == "3 False\n" and result.data["files"][0]["media_type"] == "image/png"
    assert chat.asked == [("python", code)]
    variables = {"df": FRAME, "t": pa.table({"x": [1, None]}), "a": np.arange(2000)}
    result = use(
        "shell", {"command": "cat df.csv t.csv a.txt > new; touch .hidden; env"}, variables=variables
    )
    assert "PATH=" in result.text and "API_KEY" not in result.text and "AXON_" not in result.text
    assert [chat.blobs[hash].decode() for hash in result.data["blobs"]] == [
        f'x\n1\n2\nx\n1\n""\n{list(range(2000))}'
    ]
    assert use("python", {"code": "y"}).text == "3\n"
    chat.history.clear()
    assert "NameError" in use("python", {"code": "y"}).text
    pid = int(use("python", {"code": "import os; os.getpid()"}).text)
    assert "stopped after" in use("python", {"code": "while True: pass"}, tool_timeout=0.3).text
    assert has_ended(pid)
    assert "process ended" in use("python", {"code": "import os; os._exit(1)"}).text
    chat.allow = False
    assert use("python", {"code": "1"}).data["refused"]


def test_the_four_most_recently_used_workspaces_stay_open(chat, use):
    pids = {}
    for chat.workspace in "abcdae":
        pids[chat.workspace] = int(use("python", {"code": "import os; os.getpid()"}).text.split()[-1])
    assert [name for name, pid in pids.items() if has_ended(pid)] == ["b"]


@pytest.mark.skipif(sys.platform == "win32", reason="There, ipykernel ends only itself.")
def test_a_busy_workspace_and_its_commands_end_with_the_parent(model, tmp_path):
    report = tmp_path / "report"
    code = f"""
import os, pathlib, subprocess
child = subprocess.Popen(["sleep", "60"])
pathlib.Path({str(report)!r}).write_text(f"{{os.getpid()}} {{child.pid}} {{os.getcwd()}}")
sum(range(10**10))  # this holds the GIL
"""
    model.script(Reply(tools=[("python", {"code": code})]))
    job = "from axon_nb import axon; axon.request_sync('Go', tools='python', allow='python')"
    with subprocess.Popen([sys.executable, "-c", job]) as parent:
        try:
            until(lambda: report.exists() and report.read_text())
        finally:
            parent.kill()
    kernel, child, folder = report.read_text().split(maxsplit=2)
    until(lambda: has_ended(int(kernel)) and has_ended(int(child)) and not Path(folder).exists(), 10)
