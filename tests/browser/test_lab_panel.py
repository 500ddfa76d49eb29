"""The side panel and the search dialog."""

from pathlib import Path

from playwright.sync_api import expect

from axon_nb import axon
from tests.support.kernels import LOAD, ask, cli, write_notebook

MARKUP = "<img src=/loaded onerror=window.ran=1><script>window.ran=1</script>"


def active(page):
    """The current notebook's path and the text of its selected cell, once that is an axon cell."""
    return page.wait_for_function(
        """() => {
            const panel = window.jupyterapp?.shell.currentWidget;
            const text = panel?.content?.activeCell?.model.sharedModel.source;
            return text?.startsWith('%%axon') && [panel.context.path, text];
        }"""
    ).json_value()


def search(page, text):
    page.keyboard.press("ControlOrMeta+k")
    page.keyboard.type(text)
    expect(page.locator(".axon-dialog mark").first).to_have_text(text)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator(".axon-dialog")).to_have_count(0)
    expect(page.locator("#axon-panel .ax-open [data-nav]")).to_be_focused()


def test_panel_search_jump_and_continue(model, lab):
    name, page, loaded = f"x {MARKUP}", lab.page, []
    page.on("request", lambda request: request.url.endswith("/loaded") and loaded.append(request.url))
    model.script(f"zebra {MARKUP} ![](/loaded)", "second")
    book = lab.open([LOAD, ask("A", f'thread="{name}"'), ask("B", f'thread="{name}"')], "a b/é.ipynb")
    book.run_all()
    expect(page.locator(".axon-bar bdi").first).to_have_text(name)
    book.save()
    book.js("await panel.sessionContext.shutdown(); panel.dispose()")

    # With no notebook and no kernel.
    panel = page.locator("#axon-panel")
    page.locator(".lm-TabBar-tab[data-id=axon-panel]").click()
    panel.locator(".ax-item", has_text=name).click()
    expect(panel.locator(".ax-row")).to_have_count(2)
    expect(panel.locator(".ax-row").first.get_by_text("test-model")).to_be_hidden()  # for lack of room
    search(page, "zebra")
    expect(panel.locator(".ax-open").get_by_text("test-model")).to_be_visible()
    expect(panel.locator(".ax-whole")).to_contain_text("<script>")
    panel.get_by_text("Continue in a new cell").click()
    expect(panel.get_by_role("alert")).to_contain_text("Open a notebook")
    assert page.evaluate("window.ran") is None

    with page.expect_response(
        lambda r: "/workspaces/" in r.url and "notebook:a b/" in (r.request.post_data or "")
    ):
        panel.get_by_text("Go to cell").click()
    assert active(page) == ["a b/é.ipynb", ask("A", f'thread="{name}"')]
    lab.open(path="a b/é.ipynb")
    lab.visit("lab")
    expect(panel.locator(".ax-open")).to_contain_text("zebra")

    book = lab.open(path="a b/é.ipynb")
    panel.get_by_text("Continue in a new cell").click()
    expect(book.cell(3).locator(".cm-content")).to_be_focused()
    page.keyboard.type("Instead?")
    book.run(0)
    book.run(3)
    assert [text for role, text in model.said() if role == "user"] == ["A", "Instead?"]
    expect(panel.locator(".ax-row")).to_have_count(3)

    # The panel follows the notebook into another project.
    Path("other/.git").mkdir(parents=True)
    book = lab.open(["1"], "other/b.ipynb")
    expect(panel.locator(".ax-title b")).to_have_text("other")
    book.command("axon-nb:insert", 0)
    assert [cell.source for cell in book.save().cells] == ["1", "%load_ext axon_nb", "%%axon\n"]
    assert page.evaluate("window.ran") is None and not loaded


def test_notebook_7_under_a_base_url(model, lab, monkeypatch, tmp_path):
    # The notebook comes from another machine.
    model.script("published")
    with monkeypatch.context() as patch:
        patch.setenv("AXON_HOME", str(tmp_path / "elsewhere"))
        cli("run", write_notebook("made.ipynb", ask("A")), "-o", "a.ipynb")
    Path("made.ipynb").unlink()
    page = lab.page
    lab.start(app="notebook", base_url="/user/a/")
    with page.expect_response("**/user/a/axon/api/opened*") as opened:
        book = lab.open(path="a.ipynb")
    assert opened.value.json()["recordings"] == 1
    book.command("notebook:clear-all-cell-outputs")
    book.save()
    assert "published" in book.run_all()[1] and len(model.requests) == 1

    model.script("walrus")
    page.get_by_role("button", name="Ask again").focus()
    page.keyboard.press("Enter")
    expect(page.locator(".axon-count")).to_have_text("2/2")
    expect(page.locator("[data-action=previous]")).to_have_attribute("aria-disabled", "false")
    book.command("axon-nb:previous", 1)
    assert book.text(1).startswith("published") and axon.thread("t").turns[0].text == "published"
    book.save()
    search(page, "walrus")

    lab.open(["1"], "b.ipynb")
    expect(page.locator("#axon-panel .ax-open")).to_contain_text("walrus")
    with page.expect_popup() as popup:
        page.locator("#axon-panel").get_by_text("Go to cell").click()
    assert active(popup.value) == ["a.ipynb", ask("A")]
