"""Child processes of a real kernel, which inherit its connections, locks and queues."""

import threading

import pytest

from axon_nb import axon
from tests.support.kernels import ask
from tests.support.servers import MODELS, Reply
from tests.support.stores import wait_until

WORK = """
from axon_nb import axon

def work(thread):
    return axon.request_sync("child", thread=thread).text
"""
POOL = """
import multiprocessing, work
with multiprocessing.get_context({method!r}).Pool(2) as pool:
    print(pool.map_async(work.work, ["t", "other"], 1).get(40))
"""
START = "import asyncio, sys; call = asyncio.create_task(axon.request('during', thread='t'))"
CHILD = """
import multiprocessing
child = multiprocessing.get_context("fork").Process(target=axon.request_sync, args=["child"])
child.start(); child.join(40); print("exit", child.exitcode); child.kill()
"""


def prompts(thread):
    return sorted(turn.entries[0].text for turn in axon.thread(thread).turns)


@pytest.fixture
def book(book):
    book.path.with_name("work.py").write_text(WORK)
    book.add(ask("before"))
    return book


def test_children_call_after_the_kernel_has(book):
    book.add("import os\nif not (pid := os.fork()): os._exit(0)\nos.waitpid(pid, 0)")
    for method in ("fork", "spawn"):
        assert book.add(POOL.format(method=method)).count("to child") == 2
    book.add(ask("after"))
    assert prompts("t") == ["after", "before", "child", "child"]
    assert prompts("other") == ["child", "child"]


def test_children_call_while_the_kernel_is_in_a_call(book, model):
    model.script(Reply(["slow ", "reply"], gate=(gate := threading.Event())))
    book.add("import asyncio; call = asyncio.create_task(axon.request('during', thread='t'))")
    wait_until(lambda: model.count == 2)
    assert book.add(POOL.format(method="fork")).count("to child") == 2
    gate.set()
    assert "slow reply" in book.add("print((await call).text)")
    assert model.count == 4
    assert len(axon.thread("t").branches) == 2


def test_a_child_forked_while_the_first_call_imports(path, model, notebook):
    book = notebook()
    book.add(f"{START}\nwhile 'pydantic_ai' not in sys.modules: await asyncio.sleep(0.01)")
    assert "exit 0" in book.add(CHILD)


def test_a_child_does_not_wait_for_its_parents_share_of_the_budget(path, providers, notebook, monkeypatch):
    monkeypatch.setenv("AXON_MODEL", MODELS["chat"])
    monkeypatch.delenv("AXON_BASE_URL")
    providers.script(Reply("partial", fault="hang"))
    (book := notebook()).add(START)
    wait_until(lambda: providers.count, 60)
    book.add("from axon_nb.llm.budget import Spending, runtime; (held,) = runtime[Spending].in_flight")
    book.add("import os; os.environ['AXON_BUDGET'] = str(1.5 * held.amount)")
    assert "exit 0" in book.add(CHILD)
