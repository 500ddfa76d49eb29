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
    row = keyed.get(text(state, "at")) or _find_version(rows, number(state, "version"))
    other, inline = keyed.get(text(state, "against")), bool(state.get("inline"))
    load = partial(finding.load, context.browser.location)
    shown = load(row)
    # Content goes over the wire again with each redraw, so a large one waits to be asked for.
    size = artifacts.size(shown)
    is_deferred = size > MAX_ARTIFACT and not state.get("whole")
    if state.get("edit") == "edit":
        revise = {"action": "revise", "thread": shown.thread_id, "name": shown.name}
        body = controls.text_form(revise, shown.name, shown.text)
    elif other:
        old, new = sorted((other, row), key=rows.index)
        body = padded(Change(load(old).entry, load(new).entry).html(inline))
    elif is_deferred:
        body = bar(button(f"Load all {size / 1e6:.1f} MB", "whole", data_set={"whole": True}))
    else:
        body = padded(artifacts.description_html(shown) + artifacts.html(shown))

    is_latest = row is _find_version(rows, 0)
    history = _version_pickers(rows, row["key"], other["key"] if other else "")
    if other:
        history += toggle("Inline", inline, data_set={"inline": not inline})
    if row["on_main"] and not is_latest:
        history += action_button(
            shown, "Roll back to this", "rollback", "rollback", {"version": shown.version}
        )
    history += small(words.line(shown.entry.author, log.when(row["created_at"])))
    bars = bar(history, "" if is_deferred else _downloads(shown))
    if is_latest:
        bars += _edit_controls(context, state, shown, is_deferred)
    return controls.frame(shown.name, artifacts.facts(shown), bars, body, thread_button(shown, "source"))


def _find_version(rows: list[Json], version: int) -> Json:
    """Return the row of that version, or the latest for 0. Each branch counts its own; main's win."""
    ranked = sorted(rows, key=lambda row: row["on_main"])[::-1]
    for row in ranked:
        if version in (0, row["version"]):
            return row
    raise UsageError(f"{ranked[0]['name']} has no version {version}. Its latest is {ranked[0]['version']}.")


def _version_pickers(rows: list[Json], at: str, against: str) -> str:
    labels = {
        row["key"]: words.line(f"Version {row['version']}", "" if row["on_main"] else "not on main")
        for row in reversed(rows)
    }
    others = {"": "Compare…"} | {key: label for key, label in labels.items() if key != at}
    version = picker("at", "Version", labels, at, data_set={"against": None, "edit": None, "whole": None})
    return version + picker("against", "Compare with", others, against, disabled=len(rows) < 2)


def _downloads(item: Item) -> str:
    try:
        if item.kind != "table":
            return artifacts.download_link(_file_name(item), item.data, "Download")
        as_csv = artifacts.download_link(f"{item.name}.csv", item.to_csv().encode(), "CSV")
        return as_csv + artifacts.download_link(f"{item.name}.json", item.to_json().encode(), "JSON")
    except artifacts.CONTENT_ERRORS:
        return ""


def _file_name(item: Item) -> str:
    if item.kind == "skill":
        return "SKILL.md"
    named_type, _ = mimetypes.guess_type(item.name)
    if named_type == item.media_type or item.kind == "file":
        return item.name
    if "blob" in item.entry.data:
        suffix = mimetypes.guess_extension(item.media_type) or ""
    else:
        suffix = _SUFFIXES.get(item.kind, ".md")
    return item.name.removesuffix(suffix) + suffix


def thread_button(item: Item, key: str) -> str:
    """Render a button that opens the turn which made the item, unless it is in the library's thread."""
    if item.thread == LIBRARY:
        return ""
    go = {"view": "timeline", "thread": item.thread_id, "turn": item.turn_id, "open": item.turn_id}
    return button(f"{item.thread} ›", key, data_go=go, title="Open its thread")


def pinned_names(item: Item, brief: Json) -> list[str]:
    """Return the names under which the project has pinned this item."""
    refs = {name: mentions.ref(name) for name in brief["pinned"]}
    return [name for name, ref in refs.items() if ref.name == item.name and ref.thread in (None, item.thread)]


def action_button(
    item: Item, label: str, key: str, action: str, given: Json | None = None, **more: object
) -> str:
    """Render a button that performs `action` on the item, and then shows its latest version."""
    act = {"action": action, "thread": item.thread_id, "name": item.name, **(given or {})}
    return button(label, key, data_act=act, data_set={"version": None, "at": None, "against": None}, **more)


def _edit_controls(context: Context, state: Json, item: Item, is_deferred: bool) -> str:
    """Render the buttons that change an item's scope, state, pin or text."""

    def choice(label: str, pressed: bool, action: str, **given: object) -> str:
        return action_button(item, label, label, action, given, aria_pressed=str(pressed).lower())

    scopes = [scope for scope in SCOPES if scope != "thread" or item.thread != LIBRARY]
    group = "".join(choice(scope.capitalize(), scope == item.scope, "scope", scope=scope) for scope in scopes)
    out = [small("Scope"), f'<span class="ax-group">{group}</span>']
    if item.kind in ("memory", "skill"):
        now = item.entry.data.get("state")
        out.append(choice("Approve", now == "approved", "approve"))
        if item.kind == "memory":
            out.append(choice("Important", now == "important", "approve", important=now != "important"))
        out.append(choice("Archive", now == "archived", "archive"))
    else:
        project = text(state, "project") or context.browser.thread(item.thread_id).project.locator
        pinned = pinned_names(item, library_browser.brief(context.browser, project))
        out.append(choice("Pin", bool(pinned), "pin", project=project, unpin=pinned))
    if "blob" not in item.entry.data and not is_deferred:
        out.append(button("Edit", "edit", data_set={"edit": "edit", "against": None}))
    return bar(*out)
