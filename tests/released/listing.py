"""What a store and a notebook hold, read through documented interfaces, so any release can run this."""

import json
import re

from axon_nb import axon
from tests.support.kernels import cli

QUERIES = {
    "threads": "SELECT name, turns FROM threads ORDER BY name",
    "branches": "SELECT thread, name, tip FROM branches ORDER BY thread, name",
    "turns": "SELECT thread, id, parent_id, status, author, model, settings, input_tokens, output_tokens,"
    " cost, batch, created_at FROM turns ORDER BY id",
    "entries": "SELECT turn_id, pos, id, kind, author, text FROM entries ORDER BY turn_id, pos",
}


def select(sql):
    return json.loads(cli("sql", "--json", sql).stdout)


def store_listing():
    """Everything in the current project, as JSON."""
    listing = {view: select(sql) for view, sql in QUERIES.items()}
    names = [item["name"] for item in json.loads(cli("library", "--json").stdout)]
    versions = (version for name in names for version in axon.library.versions(name))
    listing["items"] = sorted([v.name, v.version, v.kind, v.scope, v.text] for v in versions)
    listing["notes"] = {name: axon.find(name).notes for name in ("loop", "coding")}
    return listing


def answers(cells):
    """For each cell that gives any: the answers that a `%%axon` cell shows, or what Python code printed."""
    found = []
    for cell in cells:
        outputs = cell.get("outputs", ())
        if cell.source.startswith("%%axon"):
            shown = "".join(output.get("data", {}).get("text/plain", "") for output in outputs)
            found.append([cell.source, sorted(set(re.findall(r"Reply\d+", shown)))])
        elif "print(" in cell.source:
            found.append([cell.source, "".join(out.text for out in outputs if out.get("name") == "stdout")])
    return found
