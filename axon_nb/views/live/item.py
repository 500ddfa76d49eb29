"""One item of the library, with its versions.

Its state has `thread` (an id), `name` and `version`; `at` and `against` name versions on any branch.
"""

import mimetypes
from functools import partial

from axon_nb.api import library_browser
from axon_nb.core import mentions
from axon_nb.core.errors import UsageError
from axon_nb.core.items import LIBRARY, SCOPES, Item
from axon_nb.core.recordings import MAX_ARTIFACT
from axon_nb.core.turns import Json
from axon_nb.library import finding
from axon_nb.views import artifacts, log, words
from axon_nb.views.changes import Change
from axon_nb.views.live import controls
from axon_nb.views.live.controls import Context, bar, button, number, padded, picker, text, toggle
from axon_nb.views.page import small

_SUFFIXES = {"page": ".html", "map": ".geojson"}


def view(context: Context, state: Json) -> str:
    rows = library_browser.versions(context.browser, text(state, "thread"), text(state, "name"))
    keyed = {row["key"]: row for row in rows}
    row = keyed.get(text(state, "at")) or _numbered(rows, number(state, "version"))
    other, inline = keyed.get(text(state, "against")), bool(state.get("inline"))
    load = partial(finding.load, context.browser.location)
    shown = load(row)
    # Content goes over the wire again with each redraw, so a large one waits to be asked for.
    size = artifacts.size(shown)
    held = size > MAX_ARTIFACT and not state.get("whole")
    if state.get("edit") == "edit":
        revise = {"action": "revise", "thread": shown.thread_id, "name": shown.name}
        body = controls.text_form(revise, shown.name, shown.text)
    elif other:
        old, new = sorted((other, row), key=rows.index)
        body = padded(Change(load(old).entry, load(new).entry).html(inline))
    elif held:
        body = bar(button(f"Load all {size / 1e6:.1f} MB", "whole", data_set={"whole": True}))
    else:
        body = padded(artifacts.described(shown) + artifacts.html(shown))

    is_latest = row is _numbered(rows, 0)
    history = _pickers(rows, row["key"], other["key"] if other else "")
    if other:
        history += toggle("Inline", inline, data_set={"inline": not inline})
    if row["on_main"] and not is_latest:
        history += action_button(
            shown, "Roll back to this", "rollback", "rollback", {"version": shown.version}
        )
    history += small(words.line(shown.entry.author, log.when(row["created_at"])))
    bars = bar(history, "" if held else _downloads(shown))
    if is_latest:
        bars += _tools(context, state, shown, held)
    return controls.frame(shown.name, artifacts.facts(shown), bars, body, thread_button(shown, "source"))


def _numbered(rows: list[Json], version: int) -> Json:
    """That version, or for 0 the latest. Each branch counts its own, and main's come first."""
    ranked = sorted(rows, key=lambda row: row["on_main"])[::-1]
    for row in ranked:
        if version in (0, row["version"]):
            return row
    raise UsageError(f"{ranked[0]['name']} has no version {version}. Its latest is {ranked[0]['version']}.")


def _pickers(rows: list[Json], at: str, against: str) -> str:
    labels = {
        row["key"]: words.line(f"Version {row['version']}", "" if row["on_main"] else "not on main")
        for row in reversed(rows)
    }
    others = {"": "Compare…"} | {key: label for key, label in labels.items() if key != at}
    version = picker("at", "Version", labels, at, data_set={"against": None, "edit": None, "whole": None})
    return version + picker("against", "Compare with", others, against, disabled=len(rows) < 2)


def _downloads(each: Item) -> str:
    try:
        if each.kind != "table":
            return artifacts.download_link(_file_name(each), each.data, "Download")
        as_csv = artifacts.download_link(f"{each.name}.csv", each.to_csv().encode(), "CSV")
        return as_csv + artifacts.download_link(f"{each.name}.json", each.to_json().encode(), "JSON")
    except artifacts.DAMAGE:
        return ""


def _file_name(each: Item) -> str:
    if each.kind == "skill":
        return "SKILL.md"
    named_type, _ = mimetypes.guess_type(each.name)
    if named_type == each.media_type or each.kind == "file":
        return each.name
    if "blob" in each.entry.data:
        suffix = mimetypes.guess_extension(each.media_type) or ""
    else:
        suffix = _SUFFIXES.get(each.kind, ".md")
    return each.name.removesuffix(suffix) + suffix


def thread_button(each: Item, key: str) -> str:
    if each.thread == LIBRARY:
        return ""
    go = {"view": "timeline", "thread": each.thread_id, "turn": each.turn_id, "open": each.turn_id}
    return button(f"{each.thread} ›", key, data_go=go, title="Open its thread")


def pins(each: Item, brief: Json) -> list[str]:
    """The names under which the project has pinned it."""
    refs = {name: mentions.ref(name) for name in brief["pinned"]}
    return [name for name, ref in refs.items() if ref.name == each.name and ref.thread in (None, each.thread)]


def action_button(
    each: Item, label: str, key: str, action: str, given: Json | None = None, **more: object
) -> str:
    act = {"action": action, "thread": each.thread_id, "name": each.name, **(given or {})}
    return button(label, key, data_act=act, data_set={"version": None, "at": None, "against": None}, **more)


def _tools(context: Context, state: Json, each: Item, held: bool) -> str:
    """What changes an item, offered on its latest version."""

    def choice(label: str, pressed: bool, action: str, **given: object) -> str:
        return action_button(each, label, label, action, given, aria_pressed=str(pressed).lower())

    scopes = [scope for scope in SCOPES if scope != "thread" or each.thread != LIBRARY]
    group = "".join(choice(scope.capitalize(), scope == each.scope, "scope", scope=scope) for scope in scopes)
    out = [small("Scope"), f'<span class="ax-group">{group}</span>']
    if each.kind in ("memory", "skill"):
        now = each.entry.data.get("state")
        out.append(choice("Approve", now == "approved", "approve"))
        if each.kind == "memory":
            out.append(choice("Important", now == "important", "approve", important=now != "important"))
        out.append(choice("Archive", now == "archived", "archive"))
    else:
        project = text(state, "project") or context.browser.thread(each.thread_id).project.locator
        pinned = pins(each, library_browser.brief(context.browser, project))
        out.append(choice("Pin", bool(pinned), "pin", project=project, unpin=pinned))
    if "blob" not in each.entry.data and not held:
        out.append(button("Edit", "edit", data_set={"edit": "edit", "against": None}))
    return bar(*out)
