"""The first page of a long thread's timeline, and search."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import duckdb
from jupyter_client.session import json_packer

from axon_nb import axon
from axon_nb.threads.browsing import Browser
from axon_nb.views import live
from tests.benchmarks import prose, stores
from tests.benchmarks.timing import Row, interleaved, median, timed
from tests.support.kernels import Notebook, write_notebook

ABSENT, COMMON = "zeppelin", "exception"


def first_page():
    """What a front end waits for: the cell's output, and then the page that its live view asks for."""
    for depth in (100, 10_000):
        stores.fill(location := stores.use("timeline"), [f"t{depth}"], depth)
    notebook, context = Notebook(write_notebook("timeline.ipynb")), live.Context(Browser(location))

    def measure(name):
        state, sent = {"view": "timeline", "thread": axon.find(name).id}, []
        time = timed(notebook.add, f"%axon timeline {name}")
        time += timed(lambda: sent.append(live.render(context, {"state": state})["html"]))
        sent += [message["content"] for message in notebook.messages]
        return {"time": time, "KB": len(json_packer(sent)) / 1000}

    try:
        notebook.run(0)
        long, short = interleaved(measure, ("t10000", "t100"), 9)
    finally:
        notebook.stop()
    yield Row("first page of a 10,000-turn timeline", long["time"], short["time"], "100 turns", 2)
    yield Row("the data sent for it", long["KB"], 200, "the allowance", 1, "KB")


def search():
    stores.fill(location := stores.use("search"), [f"thread {n}" for n in range(1_000)], 100)
    browser, scan = Browser(location), "SELECT count(*) FROM axon_entries WHERE contains(lower(text), ?)"
    with duckdb.connect(shutil.copy(location, "bare.duckdb"), read_only=True) as bare:
        works = (browser.search, lambda word: bare.execute(scan, [word]).fetchall())
        assert [len(browser.search(word)) for word in (COMMON, ABSENT)] == [50, 0]
        for kind, word in (("common", COMMON), ("absent", ABSENT)):
            pair = interleaved(lambda work, word=word: timed(work, word), works, 3)
            yield Row(f"search of 100,000 turns, {kind} word", *pair, "a bare DuckDB scan", 2)

    thread, commits = axon.thread("writer"), []
    with ThreadPoolExecutor(1) as pool:
        searches = pool.submit(lambda: median([timed(browser.search, ABSENT) for _ in range(3)]))
        while not searches.done():
            commits.append(timed(thread.append, prose.passage()))
    yield Row("a commit during that search", median(commits), searches.result(), "the search", 0.25)


def rows():
    yield from first_page()
    yield from search()
