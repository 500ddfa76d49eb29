"""What the library puts in a request: mentioned and pinned items, project instructions and memories."""

import re
from typing import TYPE_CHECKING, NamedTuple

from axon_nb import settings
from axon_nb.core import mentions, tables
from axon_nb.core.items import LIBRARY, Item
from axon_nb.core.mentions import Ref
from axon_nb.core.turns import Json, Turn
from axon_nb.library import finding
from axon_nb.library.finding import SeenLine, Viewpoint
from axon_nb.store import connect
from axon_nb.store.ops import items

if TYPE_CHECKING:
    from axon_nb.prompt import File

RELEVANT = 5


class Brought(NamedTuple):
    """What mentions add to a request: files, sentences that say so, and the turns they came from.

    `threads` are the ids of the conversations among them. `stopped` is as in a SeenLine.
    """

    files: tuple["File", ...] = ()
    notices: tuple[str, ...] = ()
    turns: tuple[str, ...] = ()
    threads: tuple[str, ...] = ()
    stopped: str = ""


def mentioned(viewpoint: Viewpoint, refs: list[Ref]) -> Brought:
    """Return a file for each name that is an item or a thread. Other names stay plain text."""
    from axon_nb.prompt import read_value

    known = finding.candidates(viewpoint, [ref.name for ref in refs])
    files, notices, turn_ids, threads, stopped = [], [], [], [], ""
    for ref in refs:
        thread_id = known["threads"].get(ref.name) if ref == Ref(ref.name) and ref.name != LIBRARY else None
        if found := finding.versions(viewpoint, ref, known["items"], for_request=True):
            item = finding.pick(found, ref)
            files.append(read_value(ref.name, _content(item)))
            turn_ids.append(item.turn_id)
            if any(row["near"] and row["thread_id"] == item.thread_id for row in known["items"]):
                stopped = stopped or viewpoint.line_of(item.thread_id, item.thread).stopped
            notices.append(f"@{ref} brought the {item.kind} {item.name}:{item.version}.")
        elif thread_id and (turns := _conversation(line := viewpoint.line_of(thread_id, ref.name))):
            threads.append(thread_id)
            stopped = stopped or line.stopped
            files.append(read_value(ref.name, "\n\n".join(map(_transcript, turns))))
            turn_ids += (turn.id for turn in turns)
            notices.append(f"@{ref} brought the turns of thread {ref.name!r} ({len(turns):,}).")
        elif any(row["name"] == ref.name for row in known["items"]):
            notices.append(
                f"@{ref} was sent as plain text: it is private to its thread, unapproved, or made below this"
                " cell or on another line."
            )
    return Brought(tuple(files), tuple(notices), tuple(turn_ids), tuple(threads), stopped)


def _conversation(line: SeenLine) -> list[Turn]:
    return [turn for turn in line.thread.line(line.tip) if _transcript(turn)]


def _transcript(turn: Turn) -> str:
    said = (entry for entry in turn.entries if entry.text and entry.kind in ("user", "assistant"))
    return "\n\n".join(f"{entry.data.get('participant', entry.kind)}: {entry.text}" for entry in said)


def _content(item: Item) -> str | bytes:
    if item.kind == "table":
        return tables.parse(item.text).to_csv(guarded=False)
    return item.data if "blob" in item.entry.data else item.text or "(empty)"


def latest_standing(viewpoint: Viewpoint) -> list[Json]:
    """Return the index rows of the project's brief and the approved memories and skills, newest first."""
    return connect(viewpoint.location).run(items.standing, viewpoint.project.locator, settings.author())


def standing(viewpoint: Viewpoint, rows: list[Json]) -> list[Json]:
    """Return the rows of `latest_standing` as the cells above have left them."""
    own = next((row for row in rows if row["near"]), None)
    line = viewpoint.line_of(own["thread_id"], own["thread"]) if own else None
    if not (line and (line.above or line.below)):
        return rows
    seen = {row["name"]: row for row in finding.rows_on_line(line)}.values()
    used = [row for row in seen if row["kind"] == "project" or row["state"] in ("approved", "important")]
    used = [row for row in used if row["kind"] in ("project", "memory", "skill")]
    return sorted([*used, *(row for row in rows if not row["near"])], key=lambda row: -row["seq"])


def brief(viewpoint: Viewpoint, row: Json) -> tuple[str, Brought]:
    """Return the project's instructions and pinned items. Another thread's private item is left out."""
    item = finding.load(viewpoint.location, row)
    homes = item.entry.data.get("homes", {})
    pinned = [
        mentions.ref(name)._replace(thread=homes[name])
        for name in item.entry.data.get("pinned", ())
        if homes.get(name)
    ]
    return item.text, mentioned(viewpoint, pinned) if pinned else Brought()


def memories(standing: list[Json], agent: str, prompt: str) -> tuple[list[Json], list[Json]]:
    """An agent's important memories, oldest first, and the others that bear most on the prompt, by BM25."""
    own = [row for row in reversed(standing) if row["kind"] == "memory" and row["agent"] == agent]
    others = [row for row in own if row["state"] != "important"]
    words, texts = _words(prompt[-20_000:]), [_words(row["description"]) or [""] for row in others]
    shared = list(set(words) & {word for text in texts for word in text})
    relevant = []
    if shared:
        from rank_bm25 import BM25Plus

        scores = BM25Plus(texts, delta=0).get_scores(shared)
        best_first = sorted(range(len(others)), key=lambda at: -scores[at])
        relevant = [others[at] for at in best_first if scores[at] > 0]
    return [row for row in own if row["state"] == "important"], relevant[:RELEVANT]


def _words(text: str) -> list[str]:
    """Words of three letters or more, cut so that endings do not count, and single CJK characters."""
    return [word[:6] for word in re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]{3,}", text.casefold())]
