"""A shown answer belongs to the inputs beside it, and the output says what was sent."""

import shutil
from pathlib import Path

import nbformat
import pytest

from axon_nb import Agent, axon
from tests.support.kernels import ask, cli, text_of, write_notebook
from tests.support.servers import Reply

LOOKUP = 'def lookup():\n    "The client."\n    return client'
FRAME = """import pandas as pd
df = pd.DataFrame({'complaint': [f'complaint number {n} was made on a weekday' for n in range(200)]})"""


def uses_its_tool(request):
    role, text = request.said[-1]
    return f"The tool said {text}" if role == "tool" else Reply(tools=[("lookup", {})])


def test_a_tool_that_reads_a_changed_variable_is_asked_again(model, notebook):
    model.default = uses_its_tool
    book = notebook("client = 'Acme'", LOOKUP, ask("Report", "thread=t tools=lookup"))
    for client, requests in (("Acme", 2), ("Globex", 4), ("Acme", 4)):
        book.cells[1].source = f"client = {client!r}"
        assert f"The tool said {client}" in book.run_all()[3] and len(model.requests) == requests


def test_each_run_with_tools_has_its_own_parameters(model):
    model.default = uses_its_tool
    tool = LOOKUP.replace("return client", "return open('client').read()")
    cells = (
        "client = ''",
        "# Parameters\nopen('client', 'w').write(client);",
        tool,
        ask("Report", "thread=t tools=lookup"),
    )
    notebook = nbformat.read(write_notebook("report.ipynb", *cells), 4)
    notebook.cells[1].metadata.tags = ["parameters"]
    nbformat.write(notebook, "report.ipynb")
    for client in ("Acme", "Globex", "Acme"):
        cli("run", "report.ipynb", "-p", "client", client, "-o", "out.ipynb")
        assert f"The tool said {client}" in text_of(nbformat.read("out.ipynb", 4).cells[-1])
    assert len(model.requests) == 4 and "0 asked" in cli("run", "out.ipynb", "--check").stdout


def test_an_agent_holds_from_its_first_turn_down(model, notebook):
    define = "from axon_nb import Agent\ncritic = Agent('critic', 'Find faults.')"
    book = notebook(define, ask("A"), ask("B", "thread=t agent=critic"), ask("C"))
    book.run_all()
    book.run_all()
    assert [request.said[0] == ("system", "Find faults.") for request in model.requests] == [
        False,
        True,
        True,
    ]
    book.cells[2].source = ask("A edited")
    book.run(2)
    assert model.said() == [("user", "A edited")]


def test_sessions_whose_agents_share_a_name_each_run_their_own(model):
    sessions = [axon.session(Agent("support", f"Serve {who}."), key=who) for who in ("Acme", "Globex")]
    for session in sessions:
        session.send_sync("Hello")
    assert [request.said[0][1] for request in model.requests] == ["Serve Acme.", "Serve Globex."]


def test_a_python_call_takes_mentions_only_when_told_to(model):
    axon.append("private", thread="support")
    axon.request_sync("Reply to @support", thread="a")
    assert model.said() == [("user", "Reply to @support")]
    result = axon.request_sync("Sum up @support", thread="b", mentions=True)
    assert "private" in model.said()[0][1] and "@support brought the turns" in result.notices[0]


def test_attached_text_is_never_a_path(model, notebook):
    Path("notes.txt").write_text("PRIVATE")
    axon.request_sync("Code it", attach={"review": "notes.txt"}, thread="a")
    notebook("review = 'notes.txt'", ask("Code it", "attach=review")).run_all()
    assert "PRIVATE" not in str(model.requests) and "notes.txt" in model.said()[0][1]
    axon.request_sync("Code it", attach={"review": Path("notes.txt")}, thread="b")
    assert "PRIVATE" in model.said()[0][1]


def test_names_in_code(model, notebook):
    said = notebook("code = 'x = 1'", ask("Explain `{{code}}`:\n```\n{{code}}\n```")).run_all()[2]
    assert (
        model.said() == [("user", "Explain `{{code}}`:\n```\nx = 1\n```")] and "{{code}} is in code" in said
    )
    out = axon.map_sync("Explain\n```py\nprint({{n}})\n```", [{"n": 1}, {"n": 2}], concurrency=1)
    assert "print(1)" in out.reply[0] and "print(2)" in out.reply[1]


def test_a_frame_that_fits_is_sent_whole_and_every_value_counts(model, notebook):
    book = notebook(FRAME, ask("List every complaint: {{df}}"))
    assert "shortened" not in book.run_all()[2] and model.said()[0][1].count("complaint number") == 200
    book.add("df.loc[101, 'complaint'] = 'complaint number 101 was made on a weekend'", at=2)
    book.run_all()
    book.run_all()
    assert len(model.requests) == 2 and "weekend" in model.said()[0][1]
    assert "0 asked" in cli("run", book.save(), "--check").stdout


@pytest.mark.parametrize("window", ["known", "unknown"])
def test_a_frame_that_does_not_fit_says_how_many_rows_went(model, notebook, window):
    book = notebook(FRAME, "%axon config context_window=3000" * (window == "known"), ask("{{df}}"))
    if window == "unknown":
        model.script(Reply(status=400, error="This model's maximum context length is 3000 tokens"))
    for _ in range(2):
        assert "with 20 of its 200 rows" in book.run_all()[3]
    assert model.said()[0][1].count("complaint number") == 20


@pytest.mark.parametrize("store", ["same", "empty"])
def test_a_long_tool_result_in_a_copied_folder(model, notebook, tmp_path, monkeypatch, store):
    model.script(Reply(tools=[("lookup", {})]))
    book = notebook("client = 'x' * 14_000", LOOKUP, ask("Report", "thread=t tools=lookup"))
    book.run_all()
    book.save()
    monkeypatch.chdir(shutil.copytree(Path.cwd(), tmp_path / "copy"))
    if store == "empty":
        monkeypatch.setenv("AXON_HOME", str(tmp_path / "readers-home"))
    copy = notebook(path="notebook.ipynb")
    copy.run_all()
    said = copy.add(ask("And then?"))
    assert ("x" * 14_000 in str(model.said()), "holds only its start" in said) == (
        store == "same",
        store == "empty",
    )


def test_what_follows_a_frozen_answer_is_stale_too(model, notebook):
    book = notebook("n = 1", ask("A {{n}}"), ask("B"))
    book.run_all()
    book.cells[1].source = "n = 2\n%axon config mode=frozen"
    assert ["Stale" in said for said in book.run_all()[2:]] == [True, True]
    book.add("%axon config mode=auto")
    assert "Code cell 3 shows an answer that was recorded for other data" in book.fails(ask("C"))
    assert len(model.requests) == 2


def test_a_variable_in_a_tools_query_counts(model, notebook):
    model.default = uses_its_tool
    frame = "import pandas as pd\ndf = pd.DataFrame({'c': ['Acme', 'Globex']})"
    tool = LOOKUP.replace("return client", "return df.query('c == @client').c.item()")
    book = notebook("", frame, tool, ask("Report", "thread=t tools=lookup"))
    for client in ("Acme", "Globex"):
        book.cells[1].source = f"client = {client!r}"
        assert f"The tool said {client}" in book.run_all()[4]
