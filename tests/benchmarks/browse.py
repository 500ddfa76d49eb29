"""The timeline of a long thread, and search in a large store."""

import json
import os
import shutil
import statistics
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import duckdb
from playwright.sync_api import sync_playwright

from axon_nb import axon
from axon_nb.api.browser import PAGE, Browser
from axon_nb.views import live, log
from tests.benchmarks import prose, stores
from tests.benchmarks.timing import Row, interleaved, timed

STATIC = Path(log.__file__).with_name("static")
PAINT = """async (thread) => {
    const start = performance.now(), state = {view: "timeline", thread};
    const view = mount(document.body, {state, transport: (_, body) => render(body)});
    await view.ready;
    document.body.offsetHeight;  // lay it out
    const took = performance.now() - start, rows = document.querySelectorAll(".ax-row").length;
    view.dispose();
    return [took, rows];
}"""


def paints(browser, threads):
    """In Chromium, from mounting the view until its rows are laid out."""

    def paint(thread):
        took, rows = page.evaluate(PAINT, thread.id)
        assert rows == PAGE, rows
        return took

    with sync_playwright() as playwright:
        path = os.environ.get("CHROMIUM") or shutil.which("chromium")
        page = playwright.chromium.launch(executable_path=path).new_page()
        page.expose_function("render", lambda body: live.render(live.Context(browser), body))
        page.add_style_tag(path=STATIC / "view.css")
        page.add_script_tag(content=(STATIC / "view.js").read_text("utf-8").replace("export ", "", 1))
        return interleaved(paint, threads, 21)


def sent(browser, thread, **state):
    """The kilobytes of a widget's script, style, static form and first page."""
    state |= {"view": "timeline", "thread": thread.id}
    code = [(STATIC / name).read_text("utf-8") for name in ("view.js", "widget.js", "view.css")]
    parts = [
        code,
        log.bundle(browser.timeline(thread.id, {})),
        live.render(live.Context(browser), {"state": state}),
    ]
    return len(json.dumps(parts, ensure_ascii=False).encode()) / 1000


def scan(connection, text):
    return connection.execute(
        "SELECT count(*) FROM axon_entries WHERE contains(lower(text), ?)", [text]
    ).fetchall()


def commits(thread):
    """The 95th percentile of a commit's time."""
    return statistics.quantiles([timed(thread.append, prose.passage()) for _ in range(100)], n=20)[-1]


def commits_while_searching(browser, thread):
    stop = threading.Event()

    def search():
        while not stop.is_set():
            browser.search("no such text")

    with ThreadPoolExecutor(1) as pool:
        searching = pool.submit(search)
        took = commits(thread)
        stop.set()
        searching.result()
    return took


def rows():
    browser = Browser(location := stores.use("browse"))
    stores.fill(location, ["long"], 10_000)
    stores.fill(location, ["short"], 100)
    stores.fill(location, [f"thread {n}" for n in range(899)], 100, 400)
    shutil.copy(location, "bare.duckdb")
    axon.library.remember("Search has items to look through too.")
    long, short, huge = map(axon.thread, ("long", "short", "huge"))
    yield Row("first paint of a timeline of 10,000 turns", *paints(browser, (long, short)), "100 turns", 2)
    yield Row("sent for it", sent(browser, long), 200, "the limit", 1, "KB")

    with duckdb.connect("bare.duckdb", read_only=True) as bare:
        for name, text in (("absent", "no such text"), ("common", "object"), ("non-ASCII", "größe")):
            sides = partial(browser.search, text), partial(scan, bare, text)
            pair = interleaved(timed, sides, 5)
            yield Row(f"search of 100,000 turns, {name} text", *pair, "a bare scan", 2)
    one = timed(browser.search, "no such text")
    busy = commits_while_searching(browser, short)
    yield Row("commit during constant searches, 95th percentile", busy, one, "one search", 0.5)
    yield Row("the same", busy, commits(short), "with no search")

    last, costly = None, '"<語' * 70_000  # each takes several bytes as markup
    for _ in range(PAGE + 1):
        last = huge.cache.add(stores.turn(costly, costly, last), "main")[0].turn_id
    yield Row(
        "sent for turns of 420,000 characters, one open",
        sent(browser, huge, open=last),
        200,
        "the limit",
        1,
        "KB",
    )
