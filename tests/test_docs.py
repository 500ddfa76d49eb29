"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from tests.support.kernels import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", ["README.md", "docs/cells.md", "docs/python.md", "docs/agents.md"])
def test_examples_run(page, model, notebook):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    notebook("import pandas as pd; df = pd.DataFrame({'churn': [0, 1]})", *examples).run_all()
    assert model.requests


def test_links_lead_somewhere():
    for page in PAGES:
        text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
        for target, section in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            path = page.parent / (target or page.name)
            assert path.exists(), (page.name, target)
            titles = (
                re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE) if section else []
            )
            anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            assert section in ("", *anchors), (page.name, section)


def test_every_command_is_in_the_manual():
    listed = re.findall(r"^  (\w+) ", cli("--help").stdout.partition("Commands:")[2], re.MULTILINE)
    manual = (ROOT / "docs" / "cells.md").read_text(encoding="utf-8")
    assert listed and [name for name in listed if f"`{name}`" not in manual] == []
