"""The Context Document and summaries, which are `note` entries, so that each branch has its own.

A `document` note replaces the Context Document, and an `addition` extends it. A summary turn hangs beside
the line, under the last turn that it covers, and holds the document at that point and a `summary` note.
"""

from collections.abc import Iterable
from typing import Literal

from axon_nb.core.turns import Entry, Turn

SUMMARY = "summary"
"""What a summary turn has in place of a request hash."""
TOOL = "add_note"
MAX_NOTE = 200_000

NoteType = Literal["document", "addition", "summary"]


def note(kind: NoteType, text: str, author: str, by_user: bool = False) -> Entry:
    """What a user wrote is a participant's message. What a model wrote is derived from the thread."""
    return Entry("note", text, author, {"type": kind, **({"participant": "user"} if by_user else {})})


def edits(turns: Iterable[Turn]) -> list[Entry]:
    kept = (entry for turn in turns if turn.status == "complete" for entry in turn.entries)
    return [
        entry for entry in kept if entry.kind == "note" and entry.data.get("type") in ("document", "addition")
    ]


def document(changes: Iterable[Entry]) -> str:
    lines: list[str] = []
    for change in changes:
        lines = [*(lines if change.data["type"] == "addition" else ()), change.text.strip()]
    return "\n".join(filter(None, lines))


def summary(turn: Turn | None) -> str:
    return (
        "".join(entry.text for entry in turn.entries if entry.data.get("type") == "summary") if turn else ""
    )
