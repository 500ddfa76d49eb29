"""Have a release make stores, notebooks, side files and exports, for later releases to be tested on.

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE python tests/released/make.py

It uses that checkout's package and test support, and writes VERSION/ENGINE.tar.xz beside this file:

    project/       the notebooks, a side file and an attachment, as their author left them
    exports/       the project as .jsonl, and one thread as .ipynb
    axon.duckdb    or store.sql, a dump that restores into any schema
    expected.json  what the release listed, and the answers that each notebook showed
"""

import json
import lzma
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import nbformat
from listing import answers, store_listing

import axon_nb
from axon_nb.store import connect
from tests.support.kernels import Notebook, ask, cli, write_notebook
from tests.support.servers import ModelServer, Reply
from tests.support.stores import Server

HERE = Path(__file__).resolve().parent
FOLDER = Path("/tmp/axon-released")  # a store holds its project's folder, so this one names nobody
CLIENTS = ("Acme", "Globex")

SET_UP = '''\
import pandas as pd
from pydantic import BaseModel
from axon_nb import Agent

topic = "tides – «señal» 潮"
df = pd.DataFrame({"id": range(200), "complaint": [f"Late {n} times" for n in range(200)]})
rates = {"USD": 0.9}


def exchange_rate(currency: str) -> float:
    """The price of one unit of a currency, in euros."""
    return rates[currency]


class Code(BaseModel):
    label: str
    score: int


critic = Agent("critic", "Find the flaw.")'''

SCRIPT = """\
from axon_nb import Agent, axon

axon.request_sync("A question from a script", thread="shared")

private = axon.thread("private")
private.request_sync("Before the secret")
secret = private.request_sync("The password is swordfish")
private.request_sync("After the secret")
private.redact(secret, confirm=False)

session = axon.session(Agent("desk", "Be brief."), key="ticket-7")
session.send_sync("Where is my order?")
session.send_sync("And my refund?")
"""


def opened(name):
    book = Notebook(write_notebook(name))
    book.run(0)
    return book


def finish(book):
    """Restart and Run All, as an author does before sharing."""
    book.save()
    book.stop()
    book.run_all()
    book.save()
    book.stop()


def branching():
    book = opened("branching.ipynb")
    book.add(ask("On the notebook's own thread", ""))
    book.add(ask("And again on it", 'system="Be brief." temperature=0'))
    for text in ("First", "Second", "Third"):
        book.add(ask(text, "thread=story"))
    book.cells[-2].source = ask("Second, reworded", "thread=story")
    book.run(-2)
    book.run(-1)
    for options in ("thread=story --fresh", "thread=story"):
        book.cells[-1].source = ask("Third", options)
        book.run(-1)
    book.add(ask("Two samples", "thread=story n=2"))
    book.add(ask("On a side line", "thread=story branch=side"))
    book.add(ask("Back on main", "thread=story"))

    book.add(ask("The trunk", "thread=tree"))
    book.add("%axon fork tree alt")
    book.add(ask("On the fork", "thread=tree branch=alt"))
    book.add(ask("To be rewound", "thread=tree"))
    book.add("%axon rewind tree --by 1")
    book.add(ask("After the rewind", "thread=tree"))
    book.add(ask("From the start", "thread=tree branch=anew after=root"))
    book.add(ask("After the fork's tip", "thread=tree branch=further after=alt"))
    finish(book)


def data(model):
    Path("brief.md").write_text("New customers leave first.\n")
    book = opened("data.ipynb")
    book.add(SET_UP)
    book.add(ask("Explain {{topic}}", "thread=data"))
    book.add(ask("List every complaint in {{df}}", "thread=data"))
    book.add(ask("Read the brief", "thread=data attach=brief.md"))
    model.script(Reply(tools=[("exchange_rate", {"currency": "USD"})]))
    book.add(ask("What is a dollar?", "thread=data tools=exchange_rate"))
    model.script(Reply(tools=[("sql", {"query": "SELECT count(*) AS n FROM df"})]))
    book.add(ask("Count the rows", "thread=data tools=sql variables=df"))

    book.add('for city in ("Lima", "Quito", "Lima"):\n    print(axon.request_sync(city, thread="loop").text)')
    book.add('loop = axon.thread("loop")\nloop.append("It closes on Friday.", author="office");')
    book.add('loop.add_note("- The valuation is $5.5B.");')
    book.add('print((await loop.request("When does it close?")).text)')
    book.add(ask("The survey has 200 answers.", "thread=coding --notes"))
    book.add(ask("We will code complaints", "thread=coding"))
    book.add(
        'coding = axon.thread("coding")\nprint(coding.map_sync("Sum up {{complaint}}", df[:3]).to_csv())'
    )
    model.script(*(json.dumps({"label": f"late-{n}", "score": n}) for n in range(3)))
    book.add('print(coding.map_sync("Code {{complaint}}", df[:3], schema=Code).to_csv())')

    book.add(ask("Review the plan", "thread=review agent=critic"))
    book.add(ask("And the budget", "thread=review"))
    finish(book)


def library(model):
    book = opened("library.ipynb")
    book.add("%axon remember Prices are in euros.")
    model.script(
        Reply(tools=[("write_artifact", {"name": "plan", "kind": "document", "content": "# Launch"})])
    )
    book.add(ask("Write a plan", "thread=launch tools=artifacts"))
    book.add(ask("Shorten @plan", "thread=launch"))
    book.add('import pandas as pd\ncosts = pd.DataFrame({"item": ["tea", "cups"], "euros": [3, 12]})')
    book.add("%axon library save costs costs")
    book.add(ask("Add up @costs", "thread=launch"))
    book.add("%axon rate launch main 4 Clear, but long")
    finish(book)


def shared():
    book = opened("first.ipynb")
    book.add(ask("The first notebook begins", "thread=shared"))
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
    book.add(ask("A new last cell", "thread=shared"))
    finish(book)
    book = opened("second.ipynb")
    book.add(ask("The second notebook goes on", "thread=shared"))
    book.add(ask("And on", "thread=shared"))
    finish(book)


def report():
    """A notebook without outputs, and its side file. Returns the answers for each client."""
    calls = ask("Greet {{client}}", "thread=letter"), ask("Sign it", "thread=letter")
    path = write_notebook(
        "report.ipynb", 'client = "Nobody"', *calls, "print(axon.request_sync(client).text)"
    )
    document = nbformat.read(path, 4)
    document.cells[1].metadata.tags = ["parameters"]
    nbformat.write(document, path)
    shown = {}
    for client in CLIENTS:
        cli("record", path, "-p", "client", client)
        cli("run", path, "-p", "client", client, "--mode", "replay", "-o", "out.ipynb")
        shown[client] = answers(nbformat.read("out.ipynb", 4).cells)
    Path("out.ipynb").unlink()
    return shown


def dump(server):
    """Plain statements with no schema's name, which any client can run."""
    command = [server.programs / "pg_dump", "--no-owner", "--no-privileges", "--inserts", server.url()]
    text = subprocess.check_output(command, encoding="utf-8")
    text = re.sub(r"(?m)^(--|SET |SELECT pg_catalog.set_config|\\(un)?restrict ).*\n", "", text)
    return text.replace("public.", "")


def make(engine, server):
    (FOLDER / "project" / ".git").mkdir(parents=True)
    (FOLDER / "exports").mkdir()
    os.chdir(FOLDER / "project")
    os.environ["AXON_PROJECT"] = str(FOLDER / "project")  # or this script would belong to its own folder's
    location = os.environ["AXON_STORE"] = server.url() if server else str(FOLDER / "axon.duckdb")
    with ModelServer() as model:
        model.default = lambda request: f"Reply{1 + [r is request for r in model.requests].index(True)}."
        os.environ["AXON_BASE_URL"] = model.url
        branching()
        data(model)
        library(model)
        shared()
        expected = {"folder": str(Path.cwd()), "report": report()}
    cli("export", "--all", "-o", "../exports/project.jsonl")
    cli("export", "story", "-o", "../exports/story.ipynb")
    books = [path for path in sorted(FOLDER.glob("*/*.ipynb")) if path.name != "report.ipynb"]
    expected["answers"] = {path.name: answers(nbformat.read(path, 4).cells) for path in books}
    expected["store"] = store_listing()
    (FOLDER / "expected.json").write_text(json.dumps(expected, indent=1))
    connect(location).close()
    if server:
        (FOLDER / "store.sql").write_text(dump(server), encoding="utf-8")
    for ending in ("lock", "owner"):
        (FOLDER / f"axon.duckdb.{ending}").unlink(missing_ok=True)

    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    (HERE / axon_nb.__version__).mkdir(exist_ok=True)
    target = HERE / axon_nb.__version__ / f"{engine}.tar.xz"
    with tarfile.open(target, "w:xz", preset=9 | lzma.PRESET_EXTREME) as archive:
        archive.add(FOLDER, ".", filter=anonymous)


def main():
    if Path(axon_nb.__file__).resolve().is_relative_to(HERE.parents[1]):
        sys.exit("Set PYTHONPATH to a checkout of the release.")
    for name in [name for name in os.environ if name.startswith("AXON_")]:
        del os.environ[name]
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    server = Server(Path(initdb).resolve().parent)
    try:
        for engine in ("duckdb", "postgres"):
            FOLDER.mkdir()
            with tempfile.TemporaryDirectory() as home:
                os.environ.update(AXON_HOME=home, IPYTHONDIR=home, AXON_AUTHOR="ada", AXON_MODEL="test-model")
                try:
                    make(engine, server if engine == "postgres" else None)
                finally:
                    shutil.rmtree(FOLDER)
    finally:
        server.control("stop")
        shutil.rmtree(server.folder)


if __name__ == "__main__":
    main()
