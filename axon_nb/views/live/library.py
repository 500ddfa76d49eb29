"""The library, as a page of cards.

Its state has `project` (a locator; by default the one with the latest work), `text`, `kind` and `start`.
"""

from axon_nb.api import library_browser
from axon_nb.core.items import Item
from axon_nb.core.turns import Json
from axon_nb.views import artifacts, log, words
from axon_nb.views.live import controls, item
from axon_nb.views.live.controls import Context, attributes, bar, button, empty, number, picker, text
from axon_nb.views.live.previews import preview
from axon_nb.views.page import escape, small, wrapped

PAGE = 24
NO_ITEMS = "Nothing here yet. Ask with tools=artifacts, or use %axon library save."


def view(context: Context, state: Json) -> str:
    projects = library_browser.projects(context.browser)
    project = state["project"] = text(state, "project") or next(iter(projects), "")
    query, kind, start = text(state, "text"), text(state, "kind"), number(state, "start")
    found = library_browser.page(context.browser, project, query, kind, PAGE + 1, start)
    brief = library_browser.brief(context.browser, project)
    cards = "".join(_card(each, project, query, brief) for each in found[:PAGE])
    nothing = "No item matches." if query or kind or start else NO_ITEMS
    body = f'<div class="ax-cards">{cards}</div>' if cards else empty(nothing)
    body += controls.pager("Newer", "Older", start, PAGE, len(found) > PAGE)
    if state.get("edit") == "instructions":
        label = "Instructions for every thread of this project"
        body = (
            controls.text_form({"action": "instruct", "project": project}, label, brief["instructions"])
            + body
        )
    elif not (query or kind or start):
        body = _project_brief(brief) + body
    kinds = {"": "Every kind"} | {each: each for each in library_browser.LISTED}
    names = {locator: each.name for locator, each in projects.items()}
    filters = controls.field(state, "text", "Search the library")
    filters += picker("kind", "Kind", kinds, kind, data_set={"start": 0})
    if project in names and len(names) > 1:
        filters += picker("project", "Project", names, project, data_set={"start": 0})
    corner = button(
        "Instructions", "instructions", data_set={"edit": "instructions"}, disabled=project not in names
    )
    return controls.frame("Library", names.get(project, ""), bar(filters), body, corner)


def _project_brief(brief: Json) -> str:
    """Render what every request of the project is sent: its instructions and pinned items."""
    markup = wrapped(escape(words.clip(brief["instructions"], 400))) if brief["instructions"] else ""
    if brief["pinned"]:
        markup += f"<div>{small('Pinned: ' + ', '.join(brief['pinned']))}</div>"
    return controls.padded(small("In every request of this project") + markup) if markup else ""


def _card(each: Item, project: str, query: str, brief: Json) -> str:
    """Render one item's card: a preview, its name, and buttons."""
    key = f"{each.thread_id}/{each.name}"
    go = {"view": "item", "thread": each.thread_id, "name": each.name, "project": project}
    about = words.line(artifacts.facts(each), "pinned" if item.pinned_names(each, brief) else "")
    approve = ""
    if each.entry.data.get("state") == "proposed":
        approve = item.action_button(each, "Approve", f"approve {key}", "approve", class_="ax-primary")
    return (
        f'<div class="ax-card">'
        f'<button type="button" class="ax-item" data-nav{attributes(data_key=key, data_go=go)}>'
        f'<span class="ax-preview" dir="auto">{preview(each)}</span>'
        f'<span class="ax-asked">{log.marked(each.name, query)}</span>{small(about)}</button>'
        f"{bar(approve, item.thread_button(each, f'thread {key}'))}</div>"
    )
