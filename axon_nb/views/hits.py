"""Search hits: their words, and the form that needs no script."""

from axon_nb.core.items import LIBRARY
from axon_nb.core.turns import Json
from axon_nb.views import page, parts, words
from axon_nb.views.log import brief, marked, when
from axon_nb.views.page import small


def title(hit: Json) -> str:
    return str(hit["name"] or hit["thread"])


def facts(hit: Json) -> list[str]:
    """What and where it is."""
    what = hit.get("type", "").capitalize() or parts.LABELS.get(hit["kind"]) or hit["kind"].capitalize()
    holder = hit["thread"] if hit["kind"] == "item" and hit["thread"] != LIBRARY else ""
    return [what, brief(hit["project"]), brief(holder), (hit["turn"] or "")[:8], when(hit["time"])]


def bundle(found: list[Json], query: str, limit: int) -> page.Bundle:
    text, html = [], []
    for hit in found:
        about, said = words.line(*facts(hit)), hit["snippet"]
        text.append(words.line(title(hit), about) + (said and f"\n  {said}"))
        html.append(f"<p><b>{marked(title(hit), query)}</b> {small(about)}<br>{marked(said, query)}</p>")
    end = "" if found else "Nothing was found."
    if len(found) == limit:
        end = "There may be more: raise --limit."
    return page.bundle("\n".join([*text, end]).rstrip(), "".join(html) + small(end))
