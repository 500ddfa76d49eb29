"""The library's first page, drawn with its previews, in a large library and a small one."""

from pathlib import Path

from axon_nb import settings
from axon_nb.api.browser import Browser
from axon_nb.core import items
from axon_nb.core.turns import Turn
from axon_nb.store import cache, connect, projects
from axon_nb.store.ops import threads
from axon_nb.views import live
from tests.benchmarks import prose, stores
from tests.benchmarks.timing import Row, interleaved, timed


def filled(count):
    """Threads of 100 documents, ten to a turn."""
    location, project = stores.use(f"items{count}"), projects.containing(Path.cwd())._asdict()
    for name in map(str, range(count // 100)):
        thread = cache.thread_cache(location, connect(location).run(threads.open_thread, project, name), name)
        tip = None
        for start in range(0, 100, 10):
            names = (f"doc-{name}-{start + n}" for n in range(10))
            made = tuple(items.written(each, "document", prose.passage(), "test-model")[0] for each in names)
            tip = thread.add(Turn(made, tip, author=settings.author()), "main", tip)[0].turn_id
    return live.Context(Browser(location))


def first_page(context):
    assert live.render(context, {"state": {"view": "library"}})["html"].count('class="ax-card"') == 24


def rows():
    pair = interleaved(lambda context: timed(first_page, context), [filled(10_000), filled(100)], 21)
    yield Row("library's first page at 10,000 items", *pair, "100 items", 2)
