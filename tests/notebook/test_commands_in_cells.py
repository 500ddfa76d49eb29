"""A command in a cell takes effect once, on what its cell sees, and a later click stands."""

import pytest

from axon_nb import axon
from tests.support.kernels import ask, cli
from tests.support.servers import Reply


def sent(model):
    return "\n".join(text for _, text in model.said())


@pytest.fixture(params=["with outputs", "cleared"])
def run_again(request):
    def run(book):
        for cell in book.cells * (request.param == "cleared"):
            cell.outputs, cell.execution_count = [], None
        return book.run_all()

    return run


def test_a_rating_stays_on_its_turn(model, notebook, run_again):
    book = notebook(ask("A"), "%axon rate t main 4", ask("B"))
    book.run_all()
    thread = axon.thread("t")

    def ratings():
        return [[each["rating"] for each in thread.feedback(turn)["ratings"]] for turn in thread.turns]

    run_again(book)
    assert ratings() == [[4], []]
    thread.rate(thread.turns[0], 2)
    run_again(book)
    assert ratings() == [[2], []]
    book.cells[2].source = "%axon rate t main 5"
    run_again(book)
    assert ratings() == [[5], []]


def test_redacting_a_branchs_last_turn_happens_once(model, notebook, run_again):
    book = notebook(ask("A"), ask("B"), "%axon redact t main --yes", ask("C"))
    book.run_all()
    run_again(book)
    assert [turn.status for turn in axon.thread("t").turns] == ["complete", "redacted", "complete"]


def test_an_artifact_that_was_edited_by_a_click_is_what_a_later_cell_gets(model, notebook, run_again):
    model.script(Reply(tools=[("write_artifact", {"name": "plan", "content": "FIRST"})]))
    book = notebook(ask("Write", "thread=t tools=artifacts"), ask("Check @plan"), "%axon library show plan")
    book.run_all()
    for text in ("SECOND", "THIRD"):
        axon.library.edit("plan", text)
        asked = len(model.requests)
        said = run_again(book)
        assert (
            text in model.said()[-1][1] and "@plan brought the document plan:" in said[2] and text in said[3]
        )
        run_again(book)
        assert len(model.requests) == asked + 1 and axon.library["plan"].text == text
    assert [item.text for item in axon.library.versions("plan")] == ["FIRST", "SECOND", "THIRD"]


@pytest.mark.parametrize("where", ["", ", thread='t'"])
def test_save_and_edit_add_no_version_when_they_run_again(model, notebook, run_again, where):
    save = f"axon.library.save('doc', 'ONE'{where});"
    book = notebook(save, ask("Read @doc"), "%axon library edit doc TWO", ask("Again @doc"))
    book.run_all()
    run_again(book)
    assert [item.text for item in axon.library.versions("doc")] == ["ONE", "TWO"] and len(model.requests) == 2
    assert "0 asked" in cli("run", book.save(), "--check").stdout
    axon.library.edit("doc", "THREE")
    run_again(book)
    run_again(book)
    assert [item.text for item in axon.library.versions("doc")] == ["ONE", "TWO", "THREE"]
    assert len(model.requests) == 3 and "THREE" in model.said()[-1][1]


def test_a_changed_save_is_followed_by_the_edit_below_it(notebook, run_again):
    book = notebook("axon.library.save('doc', 'ONE');", "%axon library edit doc TWO")
    book.run_all()
    book.cells[1].source = "axon.library.save('doc', 'NEW');"
    run_again(book)
    assert [item.text for item in axon.library.versions("doc")] == ["ONE", "TWO", "NEW", "TWO"]


def test_an_archived_memory_stays_archived(model, notebook, run_again):
    memory = axon.library.propose("memory", "Prices are in euros.")
    book = notebook("%axon remember Use metres.", f"%axon library approve {memory.name}")
    book.run_all()
    archived = [axon.library.archive(row["name"]) for row in axon.library.list()]
    run_again(book)
    assert [axon.library[item.name] for item in archived] == archived and len(archived) == 2


def test_project_instructions_hold_for_the_cells_below(model, notebook, run_again):
    book = notebook(ask("A"), '%axon project --instructions "Use metres."', ask("B"))
    book.run_all()
    run_again(book)
    assert ["Use metres." in str(request) for request in model.requests] == [False, True]


def test_an_item_from_a_cell_that_was_deleted_is_still_there(model, notebook):
    book = notebook("axon.library.save('doc', 'KEPT');")
    book.run_all()
    book.cells[1].source = ask("Read @doc")
    book.run_all()
    assert "KEPT" in sent(model)


def test_another_notebooks_command_does_not_replace_this_ones(model, notebook, run_again):
    cells = "axon.library.save('brief', f'Secrets of {client}'); axon.library.project(f'Serve {client}.');"
    books = [notebook(f"client = {c!r}", cells, ask("Sum up @brief", ""), path=f"{c}.ipynb") for c in "AG"]
    for book in books:
        book.run_all()
    run_again(books[0])
    books[0].add(ask("Again @brief", ""))
    assert len(model.requests) == 3 and "Serve A." in sent(model) and " G" not in sent(model)


def test_equal_commands_each_take_effect_once(notebook, run_again):
    edits = (f"%axon library edit doc {text}" for text in ("ONE", "TWO", "ONE"))
    book = notebook("axon.library.save('doc', 'START');", *edits, "%axon library rollback doc 1")
    book.run_all()
    run_again(book)
    assert [item.text for item in axon.library.versions("doc")] == ["START", "ONE", "TWO", "ONE", "START"]


def test_redact_in_a_cell_means_the_turn_above_it(model, notebook):
    book = notebook(*map(ask, "ABCD"))
    book.run_all()
    for at in (4, 2):
        book.add("%axon redact t main --yes", at=at)
    assert [turn.prompt for turn in axon.thread("t").turns] == ["", "B", "", "D"]
