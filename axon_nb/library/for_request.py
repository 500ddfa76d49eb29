"""What the library puts in a request: mentioned and pinned items, project instructions and memories."""

import re
from typing import TYPE_CHECKING

from axon_nb.core import mentions, tables
from axon_nb.core.items import LIBRARY, Item
from axon_nb.core.mentions import Ref
from axon_nb.core.turns import Json
from axon_nb.engine.sites import Destination
from axon_nb.library import finding

if TYPE_CHECKING:
    from axon_nb.prompt import File

RELEVANT = 5


def mentioned(site: Destination, refs: list[Ref]) -> tuple[list["File"], list[str]]:
    """A file for each name that is an item or a thread, and a notice for each that is out of reach."""
    from axon_nb.prompt import read_value

    known = finding.candidates(site, [ref.name for ref in refs])
    files, notices = [], []
    for ref in refs:
        if found := finding.versions(site, ref, known["items"], for_request=True):
            files.append(read_value(ref.name, _content(finding.pick(found, ref))))
        elif ref == Ref(ref.name) and (text := _transcript(site, known["threads"].get(ref.name), ref.name)):
            files.append(read_value(ref.name, text))
        elif any(row["name"] == ref.name for row in known["items"]):
            notices.append(
                f"@{ref} was sent as plain text: it is private to its thread, off this line, or unapproved."
            )
    return files, notices


def _transcript(site: Destination, thread_id: str | None, name: str) -> str:
    if thread_id is None or name == LIBRARY:
        return ""
    thread, tip = finding.standing_at(finding.site_on(site, thread_id, name))
    entries = (entry for turn in thread.line(tip) for entry in turn.entries if entry.text)
    said = (entry for entry in entries if entry.kind in ("user", "assistant"))
    return "\n\n".join(f"{entry.data.get('participant', entry.kind)}: {entry.text}" for entry in said)


def _content(item: Item) -> str | bytes:
    if item.kind == "table":
        return tables.parse(item.text).to_csv(guarded=False)
    return item.data if "blob" in item.entry.data else item.text or "(empty)"


def brief(site: Destination, row: Json) -> tuple[str, list["File"]]:
    """The project's instructions and pinned items. One that is private to another thread is left out."""
    item = finding.load(site.location, row)
    homes = item.entry.data.get("homes", {})
    pinned = [
        mentions.ref(name)._replace(thread=homes[name])
        for name in item.entry.data.get("pinned", ())
        if homes.get(name)
    ]
    files, _ = mentioned(site, pinned) if pinned else ([], [])
    return item.text, files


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
