"""The Context Document and summaries, which are `note` entries, so that each branch has its own.

A `document` note replaces the Context Document, and an `addition` extends it. A summary turn hangs beside
the line, under the last turn that it covers, and holds the notes that stand there, and a `summary` note.
"""

from collections.abc import Iterable
from typing import Literal

from axon_nb.core.turns import Entry, Turn

SUMMARY = "summary"
"""What a summary turn has in place of a request hash."""
TOOL = "add_note"
MAX_NOTE = 200_000

NoteType = Literal["document", "addition", "summary"]


def note(kind: NoteType, text: str, author: str, users: bool = False) -> Entry:
    """What a user wrote is a participant's message. What a model wrote is derived from the thread."""
    return Entry("note", text, author, {"type": kind, **({"participant": "user"} if users else {})})


def edits(turns: Iterable[Turn]) -> list[Entry]:
    kept = (entry for turn in turns if turn.status == "complete" for entry in turn.entries)
    return [
        entry for entry in kept if entry.kind == "note" and entry.data.get("type") in ("document", "addition")
    ]


def by_user(entry: Entry) -> bool:
    return "participant" in entry.data


def standing(changes: Iterable[Entry]) -> list[Entry]:
    """A new document replaces what its author could see, and not facts drawn later from earlier turns."""
    kept: list[Entry] = []
    for change in changes:
        if change.data["type"] == "document":
            kept = [old for old in kept if old.time > change.time and not by_user(old)]
        kept.append(change)
    return kept


def document(changes: Iterable[Entry]) -> str:
    return "\n".join(filter(None, (change.text.strip() for change in standing(changes))))


def summary(turn: Turn | None) -> str:
    return (
        "".join(entry.text for entry in turn.entries if entry.data.get("type") == "summary") if turn else ""
    )
