"""The manual's set-ups for JupyterHub, followed as they are written."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from axon_nb import AxonError, axon
from axon_nb.interop.copying import copy_project
from tests.support.transfer import sql

MANUAL = (Path(__file__).parents[2] / "docs/store.md").read_text("utf-8").partition("### JupyterHub")[2]


def test_a_shared_store_and_private_ones(postgres, tmp_path, monkeypatch):
    postgres.admin("CREATE DATABASE axon")
    for script in re.findall(r"```sql\n(.*?)```", MANUAL, re.DOTALL):
        postgres.admin(script, "axon")
    postgres.admin("ALTER ROLE alice PASSWORD 'a'; ALTER ROLE bob PASSWORD 'b'")
    (passwords := tmp_path / "pgpass").write_text("*:*:*:alice:a\n*:*:*:bob:b\n")
    passwords.chmod(0o600)
    monkeypatch.setenv("PGPASSFILE", str(passwords))
    monkeypatch.setenv("AXON_PROJECT", "churn")
    config = {"c": SimpleNamespace(Spawner=SimpleNamespace())}
    source = re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1]
    exec(source.replace("db.example.org", f"127.0.0.1:{postgres.port}"), config)
    for kind, authors in {"shared": ["alice", "bob"], "private": ["bob"]}.items():
        for user in ("alice", "bob"):
            monkeypatch.setenv("AXON_STORE", config[kind].format(user))
            monkeypatch.setenv("JUPYTERHUB_USER", user)
            (thread := axon.thread("t")).append("Hello")
        thread.redact(thread.turns[0], confirm=False)
        assert [turn.author for turn in thread.turns] == authors
        assert copy_project(tmp_path / f"{kind}.duckdb").turns == len(authors)
        with pytest.raises(AxonError, match="permission denied"):
            sql("SELECT * FROM alice.entries")
