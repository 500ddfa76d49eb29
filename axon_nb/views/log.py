"""Timeline rows and search hits: their words, and the forms that need no script."""

import re
from datetime import datetime

from axon_nb.core.graph import Row
from axon_nb.core.items import LIBRARY
from axon_nb.core.turns import Json, Turn, Usage
from axon_nb.views import page, parts, words
from axon_nb.views.page import badges, escape, small

MAX_LABELS = 3
MAX_LANES = 12
_FOLDED = {"tool_call": "tool call", "artifact": "artifact", "note": "note"}
_ASIDES = {
    "summary": "Summary of the turns up to here",
    "learn": "Memories proposed from this line",
    "skill": "Skill drafted from this line",
    "eval": "Model-scored by the rubric {}",
    "rating": "Rated {} of 5",
}


def brief(text: str, limit: int = 48) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def marked(text: str, query: str) -> str:
    """Escaped text, with the first few places that have the query marked."""
    if not (query := " ".join(query.split())):
        return escape(text)
    pieces = re.split(f"({re.escape(query)})", text, maxsplit=5, flags=re.IGNORECASE)
    return "".join(f"<mark>{escape(x)}</mark>" if at % 2 else escape(x) for at, x in enumerate(pieces))


def facts(row: Json) -> Turn:
    """A row as a turn without entries."""
    return Turn(
        (),
        status=row["status"],
        model=row["model"] and brief(row["model"]),
        usage=Usage(*(row[key] for key in vars(Usage()))),
        seconds=row["seconds"],
        meta={"cut": row["cut"]},
        id=row["public_id"],
        time=datetime.fromisoformat(row["time"]),
    )


def marks(row: Json) -> list[str]:
    unfinished = row["map"] and row["map"]["unfinished"]
    return [f"{unfinished:,} unfinished"] if unfinished else words.marks(facts(row))


def details(row: Json) -> list[str]:
    turn = facts(row)
    call = words.call(turn)[:3] if row["map"] else words.call(turn)
    return list(filter(None, [words.short(turn), brief(row["author"]), *call, words.when(turn.time)]))


def folded(row: Json) -> list[str]:
    if row["map"] or row["aside"]:
        return []
    counts = [words.count(row["kinds"][kind], noun) for kind, noun in _FOLDED.items() if kind in row["kinds"]]
    if used := row["memories"]:
        counts.append(f"{used:,} {'memory' if used == 1 else 'memories'}")
    if given := row["ratings"]:
        counts.append(f"★ {sum(given) / len(given):.2g}" + f" ({len(given):,})" * (len(given) > 1))
    return ["thinking"] * ("thinking" in row["kinds"]) + counts


def lines(row: Json) -> tuple[str, str]:
    """A row's title, and the start of what followed."""
    previews = dict(row["previews"])
    title = previews.pop("user", "")
    if row["map"]:
        return f"map of {words.count(row['map']['rows'], 'row')}", title
    if (aside := row["aside"]) and aside["purpose"] in _ASIDES:
        reply = re.sub(r'"(reason|memories)": ?|[][{}"]', "", previews.pop("assistant", ""))  # which is JSON
        return _ASIDES[aside["purpose"]].format(brief(aside["of"])), reply or "".join(previews.values())
    said = "".join(x if kind == "assistant" else f"{parts.LABELS[kind]}: {x}" for kind, x in previews.items())
    title = title if row["position"] is None or not title else f"Row {row['position']}: {title}"
    return (title, said) if title else (said, "")


def labels(found: Json, row: Json) -> list[str]:
    names = [brief(name) for name, tip in found["thread"]["branches"].items() if tip == row["id"]]
    return names[:MAX_LABELS] + [f"+{len(names) - MAX_LABELS:,}"] * (len(names) > MAX_LABELS)


def totals(thread: Json) -> str:
    count = thread["branches"] if isinstance(thread["branches"], int) else len(thread["branches"])
    branches = f"{count:,} branches" if count > 1 else ""
    return words.line(
        words.count(thread["turns"], "turn"), branches, words.total(thread["cost"], thread["unpriced"])
    )


def width(found: Json) -> int:
    """How many lanes the page uses."""
    graphs = [Row(*row["graph"]) for row in found["rows"] if row["graph"]]
    return min(MAX_LANES, 1 + max((max(g.lane, 0, *g.above, *g.through) for g in graphs), default=0))


def _glyphs(row: Json, lanes: int) -> tuple[str, str]:
    """The graph in characters: on the row's first line, and on the others."""
    lane, above, through, below = row["graph"] or (0, [], [], None)
    dot = "▪" if row["map"] else "◆" if row["aside"] else "○" if marks(row) else "●"
    ends = {at: "╯" if at > lane else "╰" for at in above}
    ends |= {} if below in (None, lane) else {below: "┤" if below > lane else "├"}
    low, high = min([lane, *ends]), max([lane, *ends])
    cells = dict.fromkeys(through, "│") | ends | {min(lane, lanes - 1): dot}
    first = "".join(
        cells.get(at, "─" if low < at < high else " ") + ("─" if low <= at < high else " ")
        for at in range(lanes)
    )
    return first, "".join("│ " if at in (*through, below) else "  " for at in range(lanes))


def bundle(found: Json, more: str = "Older turns are not shown.") -> page.Bundle:
    thread, lanes = found["thread"], width(found)
    text = [words.line(thread["name"], totals(thread)), ""]
    html = [f"<p><b>{escape(thread['name'])}</b> {small(totals(thread))}</p>"]
    for row in found["rows"]:
        (first, rest), (title, said) = _glyphs(row, lanes), lines(row)
        names = f"({', '.join(names)}) " if (names := labels(found, row)) else ""
        about = words.line(*details(row), *folded(row))
        text.append(f"{first}{names}{words.flags(marks(row))}{about}")
        text += [f"{rest}{brief(line, 110)}" for line in (title and f"> {title}", said) if line]
        html.append(
            '<div style="display:flex;margin-bottom:6px">'
            f'<div style="white-space:pre;font-family:monospace">{first}\n{rest}\n{rest}</div>'
            f'<div style="min-width:0">{badges(marks(row))}{escape(names)}<b>{escape(brief(title, 110))}</b>'
            f"<div>{escape(brief(said, 160))}</div>{small(about)}</div></div>"
        )
    end = more if found["older"] else "" if found["rows"] else "No turns."
    return page.bundle("\n".join([*text, end]).rstrip(), "".join(html) + small(end))


def hit_words(hit: Json) -> tuple[str, str]:
    """A search hit's title, and what and where it is."""
    what = hit.get("type", "").capitalize() or parts.LABELS.get(hit["kind"]) or hit["kind"].capitalize()
    holder = hit["thread"] if hit["kind"] == "item" and hit["thread"] != LIBRARY else ""
    about = words.line(what, brief(hit["project"]), brief(holder), (hit["turn"] or "")[:8], when(hit["time"]))
    return hit["name"] or hit["thread"], about


def when(time: str | None) -> str:
    return words.when(datetime.fromisoformat(time)) if time else ""


def hits(found: list[Json], query: str, limit: int) -> page.Bundle:
    text, html = [], []
    for hit in found:
        (title, about), said = hit_words(hit), hit["snippet"]
        text.append(words.line(title, about) + (said and f"\n  {said}"))
        html.append(f"<p><b>{marked(title, query)}</b> {small(about)}<br>{marked(said, query)}</p>")
    end = (
        "There may be more: raise --limit." if len(found) == limit else "" if found else "Nothing was found."
    )
    return page.bundle("\n".join([*text, end]).rstrip(), "".join(html) + small(end))
