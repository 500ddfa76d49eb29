import json
import re

from axon_nb import axon
from tests.support.browsing import grow, research
from tests.support.kernels import cli

WIDGET = "application/vnd.jupyter.widget-view+json"


def test_timeline_diff_and_search_in_a_terminal():
    _, ids = research()
    first = cli("timeline", "research", "--limit", "6").stdout
    assert "● " in first and "(main)" in first and "[failed]" in first and "(cheaper)" not in first
    rest = cli("timeline", "research", *re.search(r"--start \d+", first)[0].split()).stdout
    assert "(cheaper)" in rest and "[redacted]" in rest and "Sum up" not in rest
    [row] = json.loads(cli("timeline", "research", "--kind", "tool_call", "--json").stdout)["rows"]
    assert row["id"] == ids["first"]

    changes = cli("diff", "research", "cheaper", "main").stdout
    assert "[-monthly-]{+yearly+}" in changes and "\x1b" not in changes
    assert "No shared history" in cli("diff", "research", "--thread", "research/critic").stdout

    grow(axon.thread("shell"), ("rm -rf \x1b[2J", ""))
    assert "rm -rf \\x1b[2J" in cli("search", "rm", "-rf").stdout
    kinds = [hit["kind"] for hit in json.loads(cli("search", "critic", "--json").stdout)]
    assert kinds == ["thread", "agent"]
    for args, said in {
        ("timeline", "research", "--branch", "nope"): "no branch 'nope'",
        ("search", "x", "--limit", "0"): "from 1 to",
    }.items():
        failed = cli(*args, check=False)
        assert failed.returncode == 1 and said in failed.stderr


def test_other_front_ends_get_a_widget_and_headless_runs_do_not(notebook):
    research()
    sources = ("%axon timeline research", "axon.thread('research').diff('cheaper')", "%axon search why?")
    book = notebook(*sources, front="vscode")
    for front, is_live in (("vscode", True), ("plain", False)):
        book.front = front
        texts = book.run_all()[1:]
        assert "Sum up" in texts[0] and "{+yearly+}" in texts[1] and "Why?" in texts[2]
        assert [WIDGET in cell.outputs[0].data for cell in book.cells[1:]] == [is_live] * 3
        assert all(cell.outputs[0].data["text/html"] for cell in book.cells[1:])
