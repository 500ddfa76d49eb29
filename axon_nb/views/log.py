"""Timeline rows: their words, and the form that needs no script."""

import re
from datetime import datetime

from axon_nb.core.graph import Row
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


def _as_turn(row: Json) -> Turn:
    """It has no entries."""
    return Turn(
        (),
        status=row["status"],
        model=row["model"] and brief(row["model"]),
        usage=Usage(row["input_tokens"], row["output_tokens"], row["cached_tokens"], row["cost"]),
        seconds=row["seconds"],
        meta={"cut": row["cut"]},
        id=row["public_id"],
        time=datetime.fromisoformat(row["time"]),
    )


def marks(row: Json) -> list[str]:
    unfinished = row["map"] and row["map"]["unfinished"]
    return [f"{unfinished:,} unfinished"] if unfinished else words.marks(_as_turn(row))


def details(row: Json) -> list[str]:
    """The turn's id first, and its time last."""
    turn = _as_turn(row)
    call = words.call(turn)
    if row["map"] and call:
        call.remove(words.seconds(turn.seconds))  # which is that of one row
    return list(filter(None, [words.short(turn), brief(row["author"]), *call, words.when(turn.time)]))


def folded(row: Json) -> list[str]:
    if row["map"] or row["aside"]:
        return []
    kinds = row["kinds"]
    counts = ["thinking"] if "thinking" in kinds else []
    counts += [words.count(kinds[kind], noun) for kind, noun in _FOLDED.items() if kind in kinds]
    if used := row["memories"]:
        counts.append(f"{used:,} {'memory' if used == 1 else 'memories'}")
    if given := row["ratings"]:
        raters = f" ({len(given):,})" if len(given) > 1 else ""
        counts.append(f"★ {sum(given) / len(given):.2g}{raters}")
    return counts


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
    if not title:
        return said or ("Saved to the library" if "artifact" in row["kinds"] else ""), ""
    return title if row["position"] is None else f"Row {row['position']}: {title}", said


def labels(found: Json, row: Json) -> list[str]:
    names = [brief(name) for name, tip in found["thread"]["branches"].items() if tip == row["id"]]
    more = len(names) - MAX_LABELS
    return [*names[:MAX_LABELS], f"+{more:,}"] if more > 0 else names


def totals(thread: Json) -> list[str]:
    count = thread["branches"] if isinstance(thread["branches"], int) else len(thread["branches"])
    branches = f"{count:,} branches" if count > 1 else ""
    return [words.count(thread["turns"], "turn"), branches, words.total(thread["cost"], thread["unpriced"])]


def graph(row: Json) -> Row:
    """A filtered page has no graph, only dots."""
    return Row(*row["graph"]) if row["graph"] else Row(0, [], [], None)


def width(found: Json) -> int:
    """How many lanes the page uses."""
    graphs = map(graph, found["rows"])
    return min(MAX_LANES, 1 + max((max(g.lane, 0, *g.above, *g.through) for g in graphs), default=0))


def _dot(row: Json) -> str:
    if row["map"]:
        return "▪"
    if row["aside"]:
        return "◆"
    return "○" if marks(row) else "●"


def _glyphs(row: Json, lanes: int) -> tuple[str, str]:
    """The graph in characters: on the row's first line, and on the others."""
    lane, above, through, below = graph(row)
    ends = {at: "╯" if at > lane else "╰" for at in above}
    if below is not None and below != lane:
        ends[below] = "┤" if below > lane else "├"
    low, high = min([lane, *ends]), max([lane, *ends])
    cells = dict.fromkeys(through, "│") | ends | {min(lane, lanes - 1): _dot(row)}
    first = "".join(
        cells.get(at, "─" if low < at < high else " ") + ("─" if low <= at < high else " ")
        for at in range(lanes)
    )
    return first, "".join("│ " if at in (*through, below) else "  " for at in range(lanes))


def bundle(found: Json, more: str = "Older turns are not shown.") -> page.Bundle:
    thread, lanes = found["thread"], width(found)
    total = words.line(*totals(thread))
    text = [words.line(thread["name"], total), ""]
    html = [f"<p><b>{escape(thread['name'])}</b> {small(total)}</p>"]
    for row in found["rows"]:
        first, rest = _glyphs(row, lanes)
        title, said = lines(row)
        branches = labels(found, row)
        names = f"({', '.join(branches)}) " if branches else ""
        about = words.line(*details(row), *folded(row))
        text.append(f"{first}{names}{words.flags(marks(row))}{about}")
        text += [f"{rest}{brief(line, 110)}" for line in (title and f"> {title}", said) if line]
        html.append(
            '<div style="display:flex;margin-bottom:6px">'
            f'<div style="white-space:pre;font-family:monospace">{first}\n{rest}\n{rest}</div>'
            f'<div style="min-width:0">{badges(marks(row))}{escape(names)}<b>{escape(brief(title, 110))}</b>'
            f"<div>{escape(brief(said, 160))}</div>{small(about)}</div></div>"
        )
    end = "" if found["rows"] else "No turns."
    if found["older"]:
        end = more
    return page.bundle("\n".join([*text, end]).rstrip(), "".join(html) + small(end))


def when(time: str | None) -> str:
    return words.when(datetime.fromisoformat(time)) if time else ""
