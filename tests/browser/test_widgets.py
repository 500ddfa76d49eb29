from axon_nb import axon


def test_a_timeline_follows_another_process_and_is_saved_static(lab):
    thread = axon.thread("notes")
    first = thread.append("first <script>window.ran = 1</script>")
    thread.append("second")
    thread.fork("side", first.turn.id).append("aside")
    notebook = lab.open(["%load_ext axon_nb\n%axon timeline notes"])
    url = f"{lab.url}axon/api/projects"
    assert lab.page.request.get(f"{url}?token={lab.token}").json()[0]["threads"] == 1
    notebook.run_all()
    rows = lab.page.locator(".ax-row")
    rows.nth(2).wait_for()
    thread.append("from elsewhere")
    rows.filter(has_text="from elsewhere").wait_for()
    assert lab.page.evaluate("window.ran") is None
    assert set(notebook.save().cells[0].outputs[0].data) == {"text/plain", "text/html"}
