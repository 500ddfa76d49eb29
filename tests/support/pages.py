"""The page as the Lab extension sends it, made from a notebook's cells."""

import json
import re
import uuid

from axon_nb.core.recordings import MIME
from axon_nb.notebook.saved_file import cell_of

_LOADS = re.compile(r"^\s*(%%?axon|%load_ext axon_nb|(import|from) axon_nb)", re.MULTILINE)


def recordings_of(cell):
    return [
        call
        for output in cell.get("outputs", ())
        for call in output.get("data", {}).get(MIME, {}).get("calls", ())
    ]


def _is_row(call):
    return call.get("reply", {}).get("row") is not None


def described(cell):
    text = cell_of(cell.source)
    is_cleared = not cell.outputs and cell.execution_count is None
    calls = [
        {k: v for k, v in call.items() if k != "reply"} for call in recordings_of(cell) if not _is_row(call)
    ]
    optional = {key: value for key, value in {"asks": text.asks, "calls": calls}.items() if value}
    state = "cleared" if is_cleared else "shown"
    return json.dumps(
        {"id": cell.id, "source": text.source, "state": state, **optional}, separators=(",", ":")
    )


class Page:
    """What one gesture, such as Run All, sees before any output is cleared."""

    def __init__(self, path, cells):
        self.place = {"path": path.name, "root": str(path.parent), "page": uuid.uuid4().hex}
        self.cells = [described(cell) for cell in cells if cell.cell_type == "code"]
        self.is_loaded, self.last = False, None

    def sent_with(self, cell):
        rows = [call["turn"] for call in recordings_of(cell) if _is_row(call)]
        sent = (
            self.place | ({} if self.is_loaded else {"cells": self.cells}) | ({"rows": rows} if rows else {})
        )
        sent |= {"follows": self.last} if self.last else {}
        self.last = cell.id
        self.is_loaded |= bool(_LOADS.search(cell.source) or recordings_of(cell))
        return sent
