"""The timeline: a branch graph beside the turns, newest first."""

from axon_nb.core.errors import UsageError
from axon_nb.core.graph import Row
from axon_nb.core.tree import MAIN
from axon_nb.core.turns import Json
from axon_nb.store.projects import Project
from axon_nb.views import log, parts, words
from axon_nb.views.live import controls, opened
from axon_nb.views.live.controls import Context, attributes, bar, button, empty, name_form, picker, text
from axon_nb.views.page import badges, escape, small

_TOP = {"start": 0, "turn": None}
_DOT, _BEND = 15, 36  # pixels from the top of a row


def view(context: Context, state: Json) -> str:
    thread_id, picks = text(state, "thread"), state.get("picks") or []
    if not isinstance(picks, list) or not all(isinstance(pick, str) for pick in picks):
        raise UsageError("`picks` must be a list of branches or turns.")
    state["picks"] = picks = picks[-2:]
    if state.get("branch") and text(state, "branch") not in context.browser.about(thread_id)["branches"]:
        state["branch"] = ""
    asked: Json = {key: text(state, key) for key in ("branch", "kind", "text", "batch", "turn")}
    found = context.browser.timeline(thread_id, asked | {"start": controls.number(state, "start")})
    thread, state["batch"] = found["thread"], found["batch"]
    branches = {"": "All branches"} | {name: name for name in thread["branches"]}
    bars = bar(
        controls.field(state, "text", "Filter turns"),
        picker("branch", "Branch", branches, asked["branch"], data_set=_TOP | {"batch": None}),
        picker("kind", "Kind of entry", {"": "All kinds"} | parts.LABELS, asked["kind"], data_set=_TOP),
    )
    if state.get("branches"):
        bars += _branches(state, thread)
    if found["batch"]:
        bars += bar(button("‹ All turns", "turns", data_set=_TOP | {"batch": None}), small("Rows of one map"))
    if picks:
        bars += _picked(state, thread)
    lanes = log.width(found)
    body = "".join(_row(context, state, found, row, lanes) for row in found["rows"])
    body = body or empty("No turn matches." if asked["text"] or asked["kind"] else "No turns yet.")
    if found["newer"] is not None or found["older"]:
        body += bar(
            _turn_to("Newest", None if found["newer"] is None else 0),
            _turn_to("Newer", found["newer"]),
            _turn_to("Older", found["older"]),
        )
    shown = bool(state.get("branches"))
    corner = controls.toggle("Branches", shown, data_set={"branches": not shown})
    project = Project(*thread["project"]).locator
    corner += button("Library", "library", data_go={"view": "library", "project": project})
    return controls.frame(thread["name"], words.line(*log.totals(thread)), bars, body, corner)


def _turn_to(label: str, start: int | None) -> str:
    return button(label, label, data_set=_TOP | {"start": start}, disabled=start is None)


def _pick(state: Json, ref: str, name: str) -> str:
    picks = state["picks"]
    after = [pick for pick in picks if pick != ref] if ref in picks else [*picks[-1:], ref]
    hint = f"Pick {name} to compare"
    given = attributes(
        data_key=f"pick {ref}", data_set={"picks": after}, checked=ref in picks, aria_label=hint
    )
    return f'<input type="checkbox" title="Pick to compare"{given}>'


def _picked(state: Json, thread: Json) -> str:
    """One pick alone is compared with main."""
    a, b = [*state["picks"], MAIN][:2]
    left, right = (log.brief(ref) if ref in thread["branches"] else ref[:8] for ref in (a, b))
    go = {"view": "diff", "thread": thread["id"], "a": a, "b": b}
    return bar(
        button(f"Compare {left} with {right}", "compare", data_go=go, class_="ax-primary"),
        button("Clear", "clear", data_set={"picks": []}),
    )


def _label(name: str, lane: int) -> str:
    main = " ax-main" if name == MAIN else ""
    return f'<span class="ax-ref ax-l{_colour(lane)}{main}">{escape(name)}</span>'


def _branches(state: Json, thread: Json) -> str:
    query = text(state, "find").lower()
    names = [name for name in thread["branches"] if query in name.lower()]
    items = "".join(_branch(state, thread, name) for name in names[: controls.MAX_CHOICES])
    find = bar(controls.field(state, "find", "Find a branch")) if len(thread["branches"]) > 8 else ""
    return f'{find}<div class="ax-branches" role="group" aria-label="Branches">{items}</div>'


def _branch(state: Json, thread: Json, name: str) -> str:
    which, tips = {"thread": thread["id"], "branch": name}, thread["branches"]
    if state.get("edit") == f"rename {name}":
        return name_form(which | {"action": "rename"}, "Rename", name)
    if state.get("edit") == f"fork {name}":
        return name_form({"action": "fork", "thread": thread["id"], "at": name}, "Fork")
    verbs = ""
    if name != MAIN:
        verbs += button(
            "Switch",
            f"use {name}",
            title="Move main here",
            disabled=tips[name] == tips[MAIN],
            data_act=which | {"action": "select"},
            data_set={"picks": []},
        )
        verbs += button("Rename", f"rename {name}", data_set={"edit": f"rename {name}"})
    verbs += button("Fork", f"fork {name}", data_set={"edit": f"fork {name}"})
    title = f'<span class="ax-title"{attributes(title=name)}>{escape(name)}</span>'
    return bar(_pick(state, name, name), title, verbs)


def _row(context: Context, state: Json, found: Json, row: Json, lanes: int) -> str:
    graph, query, marks = log.graph(row), text(state, "text"), log.marks(row)
    title, said = log.lines(row)
    title = log.marked(log.brief(title, 150), query)
    is_open = not row["map"] and state.get("open") in (row["id"], row["public_id"])
    change = _TOP | {"batch": row["map"]["batch"]} if row["map"] else {"open": None if is_open else row["id"]}
    expanded = None if row["map"] else str(is_open).lower()
    labels = "".join(_label(name, graph.lane) for name in log.labels(found, row))
    classes = "ax-row" + (" ax-open" if is_open else "") + (" ax-aside" if row["aside"] else "")
    pick = "" if row["map"] or row["aside"] else _pick(state, row["id"], f"turn {row['public_id'][:8]}")
    return (
        f'<div class="{classes}"{attributes(data_turn=row["id"])}>'
        f'{_graph(graph, lanes, row, bool(marks))}<div class="ax-cell">'
        f'<button type="button" class="ax-item" data-nav'
        f"{attributes(data_key=row['id'], data_set=change, aria_expanded=expanded)}>"
        f'<span class="ax-asked">{labels}{badges(marks)}<bdi>{title}</bdi></span>'
        f'<span class="ax-said" dir="auto">{log.marked(said, query)}</span>'
        f"{controls.facts(log.details(row), log.folded(row))}</button>{pick}"
        f"{opened.turn(context, state, found['thread'], row) if is_open else ''}</div></div>"
    )


def _colour(lane: int) -> int:
    """The first lane has a colour of its own, and the others take turns with four."""
    return (lane - 1) % 4 + 1 if lane else 0


def _graph(row: Row, lanes: int, of: Json, is_marked: bool) -> str:
    step = 13 if lanes < 6 else 65 // lanes

    def x(lane: int) -> int:
        return 12 + step * min(lane, lanes - 1)

    def shape(tag: str, lane: int, geometry: str) -> str:
        return f'<{tag} class="ax-l{_colour(lane)}" {geometry}/>'

    def down(lane: int, top: int) -> str:
        return shape("line", lane, f'x1="{x(lane)}" x2="{x(lane)}" y1="{top}" y2="100%"')

    at = x(row.lane)
    shapes = [down(lane, 0) for lane in row.through if lane < lanes]
    shapes += [shape("path", up, f'd="M{x(up)} 0Q{x(up)} {_DOT} {at} {_DOT}"') for up in row.above[:lanes]]
    if row.below == row.lane:
        shapes.append(down(row.lane, _DOT))
    elif row.below is not None:
        bend = f'd="M{at} {_DOT}C{at} {_BEND - 6} {x(row.below)} {_BEND - 12} {x(row.below)} {_BEND}"'
        shapes.append(shape("path", row.lane, bend))
    hollow = " data-hollow" if is_marked else ""
    if of["aside"]:
        corners = f"{at},{_DOT - 4} {at + 4},{_DOT} {at},{_DOT + 4} {at - 4},{_DOT}"
        shapes.append(shape("polygon", row.lane, f'points="{corners}"{hollow}'))
    elif of["map"]:
        shapes.append(shape("rect", row.lane, f'x="{at - 4}" y="{_DOT - 4}" width="8" height="8"{hollow}'))
    else:
        shapes.append(shape("circle", row.lane, f'cx="{at}" cy="{_DOT}" r="3.5"{hollow}'))
    svg = f'<svg aria-hidden="true">{"".join(shapes)}</svg>'
    return f'<div class="ax-graph" style="width:{x(lanes) + 7}px">{svg}</div>'
