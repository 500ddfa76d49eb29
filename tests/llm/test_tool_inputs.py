"""What a function tool names beside its own source, and what it leaves out."""

import subprocess
import sys
from pathlib import Path

import pytest
from IPython.core.interactiveshell import InteractiveShell

from axon_nb.tools import resolve
from tests.support.servers import KEY

PRELUDE = """
import dataclasses, enum, functools, logging, os, re, sqlite3, threading, types, pathlib
import duckdb, numpy as np, pandas as pd, polars as pl, pyarrow as pa, pydantic
"""
READS = "def tool(): return x"


@pytest.fixture
def inputs():
    """Run cells as a notebook would, and return the inputs of the one called `tool`."""
    main = sys.modules["__main__"]
    shell = InteractiveShell()

    def inputs(*cells):
        for cell in cells:
            shell.run_cell(cell, silent=True).raise_error()
        return resolve(shell.user_ns["tool"]).inputs()

    inputs(PRELUDE, READS)
    yield inputs
    shell.restore_sys_module_state()
    sys.modules["__main__"] = main


@pytest.mark.parametrize(
    "code",
    [
        "x = VALUE",
        "secret = VALUE\ndef tool(): return secret",
        "x = {'a': [VALUE, sqlite3.connect(':memory:')]}",
        "x = {VALUE, 1}",
        "x = [{'a': 1}, {'a': VALUE}]",
        "x = re.compile(VALUE)",
        "x = pathlib.Path(VALUE)",
        "x = np.array([VALUE])",
        "x = pd.DataFrame({'a': ['a'] * 70_000 + [VALUE], 'lock': threading.Lock()})",
        "x = pl.DataFrame({'a': [None, len(VALUE)]})",
        "x = pl.DataFrame({'a': [VALUE]})",
        "x = pa.table({'a': [len(VALUE)]})",
        "x = types.SimpleNamespace(a=VALUE)",
        "x = {'a': VALUE}.get",
        "x = lambda: VALUE",
        "x = [VALUE]; x.append(x)",
        "y = VALUE\ndef tool(): return [(lambda: y)() for _ in 'a']",
        "y = VALUE\ndef x(): return x() + y",
        "@functools.cache\ndef x(): return VALUE",
        "y = VALUE\ndef x(a=y): return a",
        "y = [VALUE]\ndef tool(a=y): return a",
        "def make(y):\n def tool(): return y\n return tool\ntool = make(VALUE)",
        "def f(a, b): return b\nx = functools.partial(f, b=VALUE)",
        "def f(a): return a\ntool = functools.update_wrapper(functools.partial(f, VALUE), f)",
        "y = VALUE\n@functools.lru_cache\ndef tool(): return y",
        "def d(f):\n @functools.wraps(f)\n def g(): return f() + VALUE\n return g\n@d\ndef tool(): return ''",
        "class A:\n def f(self): return self.g\n @property\n def g(self): return self.y\n"
        "a = A(); a.y = VALUE; tool = a.f",
        "class A:\n def f(self): return self.y\nclass B(A):\n def f(self): return super().f()\n"
        "a = B(); a.y = VALUE; tool = a.f",
        "class x:\n def f(self): return VALUE",
        "class x:\n _y = VALUE",
        "@dataclasses.dataclass(slots=True)\nclass A:\n y: str\nx = A(VALUE)",
        "class A(pydantic.BaseModel):\n y: str\nx = A(y=VALUE)",
        "class A(enum.Enum):\n y = VALUE\ndef tool(a: A): return a",
        "y = [VALUE]\ndef tool():\n y.append(1)\n return y[0]",
        "y = [VALUE]\ndef tool(): return y.pop()",
        "y, log = VALUE, []\ndef tool(): log.append(y)",
    ],
)
def test_a_change_to_what_a_tool_names_is_seen(inputs, code):
    acme, globex, again = (inputs(code.replace("VALUE", repr(name))) for name in ("Acme", "Globex", "Acme"))
    assert acme == again != globex


@pytest.mark.parametrize(
    "value",
    [
        "sqlite3.connect(':memory:')",
        "duckdb.connect()",
        "duckdb.sql('FROM range(3)')",
        "pl.LazyFrame({'a': [1]})",
        "threading.Lock()",
        "logging.getLogger()",
        "os.environ",
        "np",
        "pd.read_csv",
        "pd.DataFrame",
        "__import__('httpx2').Client()",
        "__import__('axon_nb').MCP('server')",
    ],
)
def test_clients_and_installed_code_do_not_count(inputs, value):
    assert inputs(f"x = {value}") == ""


def test_a_tool_that_names_nothing_has_no_inputs(inputs):
    assert inputs("def tool(n: int = 2): return n and tool(len(undefined))") == ""
    assert resolve("sql").inputs() == ""


def test_nothing_is_run_or_used_up(inputs):
    inputs(
        "ran = []\nclass A:\n def __getattr__(self, name): ran.append(name)\n"
        " @property\n def p(self): ran.append('p')\na, rows = A(), iter([1])",
        "def tool(): return a.p, a.other, a, rows",
    )
    inputs("assert ran == [] and list(rows) == [1]")


@pytest.mark.parametrize(
    "statement",
    [
        "log.append(len(log))",
        "n += 1",
        "n = n + 1",
        "seen['a'] = seen.get('a', 0) + 1",
        "seen.setdefault('b', []).append(1)",
        "stats.calls += 1",
        "stats.count()",
        "note(1)",
    ],
)
def test_what_a_tool_only_writes_to_does_not_count(inputs, statement):
    before = inputs(
        "class Stats:\n def count(self): self.calls += 1",
        "log, n, seen, stats = [], 0, {}, Stats(); stats.calls, stats.rate = 0, 1; note = log.append",
        f"def tool():\n global n\n {statement}\n return stats.rate",
    )
    assert before == inputs("tool()") != inputs("stats.rate = 2")


def test_a_reader_with_another_key_or_none_has_the_same_inputs(inputs, monkeypatch):
    cell = "x = os.getenv('CRM_TOKEN'); y = {'auth': x, 'id': 1}\ndef tool(): return x, y"
    without = inputs(cell)
    for key in (KEY, "the-readers-own"):
        monkeypatch.setenv("CRM_TOKEN", key)
        assert inputs(cell) == without


def test_only_the_attributes_that_are_read_of_a_users_module_count(inputs, monkeypatch):
    Path("crm_settings.py").write_text("client, other = 'Acme', 1\ndef greet(): return client\n")
    monkeypatch.syspath_prepend(Path.cwd())
    before = inputs("import crm_settings\ndef tool(): return crm_settings.greet()")
    assert before == inputs("crm_settings.other = 2") != inputs("crm_settings.client = 'Globex'")
    del sys.modules["crm_settings"]


PORTABLE = """
import dataclasses, enum, functools, pathlib, re, typing
from axon_nb.tools import resolve

class Size(enum.Enum):
    SMALL = 1

class Point(typing.NamedTuple):
    x: float = 0.5

@dataclasses.dataclass
class Shop:
    names: set = dataclasses.field(default_factory=lambda: {"a", "b", "c"})

    @functools.cached_property
    def first(self):
        return min(name for name in self.names if re.match(PATTERN, name))

DATA, PATTERN, shop = pathlib.Path.cwd() / "data.csv", re.compile("a"), Shop()

def tool(size: Size):
    return [shop.first for _ in "a"], shop, DATA, Point()

print(resolve(tool).inputs())
"""


@pytest.mark.parametrize("folder", ["author", "reader/copy"])
def test_inputs_are_the_same_in_any_folder_process_and_python(folder):
    Path(folder).mkdir(parents=True)
    Path(folder, "job.py").write_text(PORTABLE)
    assert (
        subprocess.check_output([sys.executable, "job.py"], cwd=folder, text=True)
        == "01c997986f5c8b3f9274557cc01faba5\n"
    )
