import json
import os
import stat
import sys
from pathlib import Path

import pytest

from axon_nb import axon, settings
from tests.support.kernels import cli, write_notebook


def test_ask_reads_a_pipe_and_keeps_stdout_clean(model):
    asked = cli("ask", "--thread", "t", "Sum", "up:", input="\ufeffnaïve text\r\n")
    assert asked.stdout == "answer 1 to Sum up:\n\nnaïve text\n"
    assert "t / main" in asked.stderr
    answer = json.loads(cli("ask", "-t", "t", "more", "-o", "seed=4", "--json").stdout)
    assert (answer["text"], answer["commit"]["status"]) == ("answer 2 to more", "committed")
    assert (len(model.said()), model.requests[-1]["seed"]) == (3, 4)


@pytest.mark.parametrize(
    ("command", "unneeded"),
    [
        ("--help", {"axon_nb.settings", "axon_nb.store", "axon_nb.engine", "axon_nb.views"}),
        ("threads", {"axon_nb.engine.host", "axon_nb.llm", "axon_nb.notebook", "duckdb", "asyncio"}),
    ],
)
def test_quick_commands_import_little(command, unneeded):
    log = cli(command, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in imported and not imported & unneeded


def test_errors_are_short_and_fail(model):
    write_notebook("fine.ipynb", "x = region = 1")
    axon.library.save("plan", "text")
    Path("broken.ipynb").write_text("{")
    for args, said in {
        ("ask",): "prompt is empty",
        ("diff",): "no threads yet",
        ("branches", "nope"): "no thread 'nope'",
        ("run", "broken.ipynb"): "cannot be read as a notebook",
        ("run", "fine.ipynb", "-p", "class", "1"): "not a variable's name",
        ("run", "fine.ipynb", "-p", "x", "1e999"): "sets the parameters failed",
        ("run", "fine.ipynb", "-p", "regoin", "1"): "parameter 'regoin'. Did you mean 'region'",
        ("library", "export", "plan", "-o", "fine.ipynb/plan.md"): "Cannot write",
        ("config", "bugdet=1"): "Did you mean 'budget'",
    }.items():
        failed = cli(*args, check=False)
        assert failed.returncode == 1 and said in failed.stderr and failed.stderr.count("\n") <= 2


def test_branch_commands(model):
    thread = axon.thread("t")
    first, second = (thread.request_sync(text).turn.id[:8] for text in ("A", "the old words"))
    cli("edit", "t", second, "the new words")
    assert "old" in cli("diff", "t").stdout
    cli("rename", "t", "main.1", "old")
    cli("fork", "t", "early", "--at", first)
    cli("select", "t", "old")
    cli("rewind", "t")
    listed = {b["branch"]: b["turns"] for b in json.loads(cli("branches", "t", "--json").stdout)}
    assert listed == {"main": 1, "old": 2, "early": 1, "main.1": 2, "main.2": 2}
    assert "Earlier turns" in cli("read", "t", "--at", "old", "--limit", "1").stdout
    assert "cost unknown" in cli("cost").stdout


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no permission bits")
def test_config_is_saved_privately_and_secrets_are_not_shown(monkeypatch):
    saved = cli("config", "api_key=sk-hidden", "store=postgresql://me:hidden@127.0.0.1/db", "budget=20")
    assert "hidden" not in saved.stdout + cli("config").stdout
    assert stat.S_IMODE(settings.config_file().stat().st_mode) == 0o600
    cli("config", "budget=")
    assert (settings.get("api_key"), settings.budget()) == ("sk-hidden", 5)
