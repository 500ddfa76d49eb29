"""The library and one of its items.

`library` takes `project` (a locator; by default the one with the latest work), `text`, `kind` and `start`.
`item` takes `thread` (an id), `name` and `version`; `at` and `against` name versions on any branch.
"""

from collections.abc import Callable
from datetime import datetime
from functools import partial

from axon_nb.core import mentions
from axon_nb.core.errors import UsageError
from axon_nb.core.items import LIBRARY, SCOPES, Item
from axon_nb.core.recordings import MAX_ARTIFACT
from axon_nb.core.turns import Json
from axon_nb.threads.library import browsing, finding
from axon_nb.threads.library.shelves import Library
from axon_nb.views import artifacts, log, words
from axon_nb.views.changes import Change
from axon_nb.views.live.controls import (
    Context,
    attributes,
    bar,
    button,
    empty,
    field,
    frame,
    number,
    picker,
    text,
)
from axon_nb.views.page import escape, small, wrapped

PAGE = 24
NO_ITEMS = "Nothing here yet. Ask with tools=artifacts, or use %axon library save."
_LEARNT = ("memory", "skill")


def library(context: Context, state: Json) -> str:
    projects = browsing.projects(context.browser)
    project = state["project"] = text(state, "project") or next(iter(projects), "")
    query, kind, start = text(state, "text"), text(state, "kind"), number(state, "start")
    found = browsing.page(context.browser, project, query, kind, PAGE + 1, start)
    brief = browsing.brief(context.browser, project)
    cards = "".join(_card(each, project, query, brief) for each in found[:PAGE])
    nothing = "No item matches." if query or kind or start else NO_ITEMS
    body = f'<div class="ax-cards">{cards}</div>' if cards else empty(nothing)
    if start or found[PAGE:]:
        body += bar(
            button("Newer", "newer", data_set={"start": max(0, start - PAGE)}, disabled=not start),
            button("Older", "older", data_set={"start": start + PAGE}, disabled=not found[PAGE:]),
        )
    pinned = words.line(*brief["pinned"]) and f"<div>{small('Pinned: ' + ', '.join(brief['pinned']))}</div>"
    if state.get("edit") == "instructions":
        action = {"action": "instruct", "project": project}
        body = _form(action, "Instructions for every thread of this project", brief["instructions"]) + body
    elif (brief["instructions"] or pinned) and not (query or kind or start):
        said = wrapped(escape(words.clip(brief["instructions"], 400)))
        body = f'<div class="ax-pad">{small("In every request of this project")}{said}{pinned}</div>{body}'
    kinds = {"": "Every kind"} | {each: each for each in browsing.LISTED}
    names = {locator: each.name for locator, each in projects.items()}
    filters = bar(
        field(state, "text", "Search the library"),
        picker("kind", "Kind", kinds, kind, data_set={"start": 0}),
        picker("project", "Project", names, project, data_set={"start": 0})
        if project in names and len(names) > 1
        else "",
    )
    corner = button(
        "Instructions", "instructions", data_set={"edit": "instructions"}, disabled=project not in names
    )
    return frame("Library", names.get(project, ""), filters, body, corner)


def _card(each: Item, project: str, query: str, brief: Json) -> str:
    key = f"{each.thread_id}/{each.name}"
    go = {"view": "item", "thread": each.thread_id, "name": each.name, "project": project}
    about = words.line(artifacts.facts(each), "pinned" if _pins(each, brief) else "")
    waiting = each.entry.data.get("state") == "proposed"
    approve = _action(each, "Approve", f"approve {key}", "approve", class_="ax-primary") if waiting else ""
    return (
        f'<div class="ax-card">'
        f'<button type="button" class="ax-item" data-nav{attributes(data_key=key, data_go=go)}>'
        f'<span class="ax-glimpse" dir="auto">{artifacts.glimpse(each)}</span>'
        f'<span class="ax-asked">{log.marked(each.name, query)}</span>{small(about)}</button>'
        f"{bar(approve, _source(each, f'thread {key}'))}</div>"
    )


def _source(each: Item, key: str) -> str:
    if each.thread == LIBRARY:
        return ""
    go = {"view": "timeline", "thread": each.thread_id, "turn": each.turn_id, "open": each.turn_id}
    return button(f"{each.thread} ›", key, data_go=go, title="Open its thread")


def _pins(each: Item, brief: Json) -> list[str]:
    refs = {name: mentions.ref(name) for name in brief["pinned"]}
    return [name for name, ref in refs.items() if ref.name == each.name and ref.thread in (None, each.thread)]


def _action(each: Item, label: str, key: str, action: str, given: Json | None = None, **more: object) -> str:
    act = {"action": action, "thread": each.thread_id, "name": each.name, **(given or {})}
    return button(label, key, data_act=act, data_set={"version": None, "at": None, "against": None}, **more)


def _form(action: Json, label: str, value: str) -> str:
    done = {"edit": None, "version": None, "at": None}
    save = '<button class="ax-primary">Save</button>'
    return (
        f'<form class="ax-pad"{attributes(data_act=action, data_set=done)}>{small(label)}'
        f'<textarea name="text" data-key="content" data-first rows="8" dir="auto"'
        f"{attributes(aria_label=label)}>"
        f"\n{escape(value)}</textarea>"
        f"{bar(save, button('Cancel', 'cancel', data_set={'edit': None}, data_escape=True))}</form>"
    )


def item(context: Context, state: Json) -> str:
    rows = browsing.versions(context.browser, text(state, "thread"), text(state, "name"))
    keyed, version = {row["key"]: row for row in rows}, number(state, "version")
    ranked = sorted(rows, key=lambda row: row["on_main"])
    latest = ranked[-1]
    row = keyed.get(text(state, "at")) or next(
        (r for r in ranked[::-1] if version in (0, r["version"])), None
    )
    if row is None:
        raise UsageError(f"{latest['name']} has no version {version}. Its latest is {latest['version']}.")
    load = partial(finding.load, context.browser.location)
    shown, other = load(row), keyed.get(text(state, "against"))
    # Content goes over the wire again with each redraw, so a large one waits to be asked for.
    size = artifacts.size(shown)
    held = size > MAX_ARTIFACT and not state.get("whole")
    if state.get("edit") == "edit":
        body = _form(
            {"action": "revise", "thread": shown.thread_id, "name": shown.name}, shown.name, shown.text
        )
    elif other:
        old, new = sorted((other, row), key=rows.index)
        body = _padded(Change(load(old).entry, load(new).entry).html(inline=bool(state.get("inline"))))
    elif held:
        body = bar(button(f"Load all {size / 1e6:.1f} MB", "whole", data_set={"whole": True}))
    else:
        body = _padded(artifacts.described(shown) + artifacts.html(shown))
    labels = {
        r["key"]: words.line(f"Version {r['version']}", "" if r["on_main"] else "not on main")
        for r in rows[::-1]
    }
    others = {"": "Compare with…"} | {key: label for key, label in labels.items() if key != row["key"]}
    can_return = row is not latest and row["on_main"]
    history = bar(
        picker("at", "Version", labels, row["key"], data_set={"against": None, "edit": None, "whole": None}),
        picker("against", "Compare with", others, other["key"] if other else "", disabled=len(rows) < 2),
        _toggle("Inline", bool(state.get("inline")), data_set={"inline": not state.get("inline")})
        if other
        else "",
        _action(shown, "Roll back to this", "rollback", "rollback", {"version": shown.version})
        if can_return
        else "",
        small(words.line(shown.entry.author, words.when(datetime.fromisoformat(row["created_at"])))),
        "" if held else artifacts.downloads(shown),
    )
    tools = _tools(context, state, shown, held) if row is latest else ""
    return frame(shown.name, artifacts.facts(shown), history + tools, body, _source(shown, "source"))


def _padded(markup: str) -> str:
    return f'<div class="ax-pad">{markup}</div>'


def _toggle(label: str, pressed: bool, **given: object) -> str:
    return button(label, label, aria_pressed=str(pressed).lower(), **given)


def _tools(context: Context, state: Json, each: Item, held: bool) -> str:
    """What changes an item, offered on its latest version."""

    def choice(label: str, pressed: bool, action: str, **given: object) -> str:
        return _action(each, label, label, action, given, aria_pressed=str(pressed).lower())

    scopes = [scope for scope in SCOPES if scope != "thread" or each.thread != LIBRARY]
    group = "".join(choice(scope.capitalize(), scope == each.scope, "scope", scope=scope) for scope in scopes)
    out, now = [small("Scope"), f'<span class="ax-group">{group}</span>'], each.entry.data.get("state")
    if each.kind in _LEARNT:
        out.append(choice("Approve", now == "approved", "approve"))
        if each.kind == "memory":
            out.append(choice("Important", now == "important", "approve", important=now != "important"))
        out.append(choice("Archive", now == "archived", "archive"))
    else:
        project = text(state, "project") or context.browser.thread(each.thread_id).project.locator
        pins = _pins(each, browsing.brief(context.browser, project))
        out.append(choice("Pin", bool(pins), "pin", project=project, unpin=pins))
    if "blob" not in each.entry.data and not held:
        out.append(button("Edit", "edit", data_set={"edit": "edit", "against": None}))
    return bar(*out)


def _on_item(change: Callable[[Library, str, Json], object]) -> Callable[[Context, Json], object]:
    def act(context: Context, action: Json) -> object:
        thread = context.browser.thread(text(action, "thread"))
        shelves = browsing.library(context.browser, thread.project)
        return change(shelves, f"{thread.name}/{text(action, 'name')}", action)

    return act


def _of_project(context: Context, action: Json) -> Library:
    if not (project := browsing.projects(context.browser).get(text(action, "project"))):
        raise UsageError("There is no such project in this store. Choose another.")
    return browsing.library(context.browser, project)


def _pin(context: Context, action: Json) -> object:
    if isinstance(unpin := action.get("unpin"), list) and unpin:
        return _of_project(context, action).project(unpin=unpin)
    thread = context.browser.thread(text(action, "thread"))
    return _of_project(context, action).project(pin=[f"{thread.name}/{text(action, 'name')}"])


def _typed(action: Json) -> str:
    return text(action, "text").replace("\r\n", "\n")


ACTIONS: dict[str, Callable[[Context, Json], object]] = {
    "rollback": _on_item(lambda shelves, name, a: shelves.rollback(name, number(a, "version"))),
    "scope": _on_item(lambda shelves, name, a: shelves.set_scope(name, text(a, "scope"))),
    "approve": _on_item(lambda shelves, name, a: shelves.approve(name, important=bool(a.get("important")))),
    "archive": _on_item(lambda shelves, name, a: shelves.archive(name)),
    "revise": _on_item(lambda shelves, name, a: shelves.edit(name, _typed(a))),
    "pin": _pin,
    "instruct": lambda context, a: _of_project(context, a).project(_typed(a)),
}
