"""Search hits as a static list, and the wording that the interactive search shares with it."""

from axon_nb.core.items import LIBRARY
from axon_nb.core.turns import Json
from axon_nb.views import page, parts, words
from axon_nb.views.log import brief, marked, when
from axon_nb.views.page import small


def title(hit: Json) -> str:
    return str(hit["name"] or hit["thread"])


def facts(hit: Json) -> list[str]:
    """Return a hit's small print: its kind, project, thread, turn and time."""
    what = hit.get("type", "").capitalize() or parts.LABELS.get(hit["kind"]) or hit["kind"].capitalize()
    holder = hit["thread"] if hit["kind"] == "item" and hit["thread"] != LIBRARY else ""
    return [what, brief(hit["project"]), brief(holder), (hit["turn"] or "")[:8], when(hit["time"])]


def bundle(found: list[Json], query: str, limit: int) -> page.Bundle:
    """Render the hits with the query marked. If there are `limit` of them, say that there may be more."""
    text, html = [], []
    for hit in found:
        about, excerpt = words.line(*facts(hit)), hit["snippet"]
        text.append(words.line(title(hit), about) + (excerpt and f"\n  {excerpt}"))
        html.append(f"<p><b>{marked(title(hit), query)}</b> {small(about)}<br>{marked(excerpt, query)}</p>")
    end = "" if found else "Nothing was found."
    if len(found) == limit:
        end = "There may be more: raise --limit."
    return page.bundle("\n".join([*text, end]).rstrip(), "".join(html) + small(end))
