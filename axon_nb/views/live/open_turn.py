"""An expanded turn in the interactive timeline: its entries, memories, ratings, scores and buttons."""

from dataclasses import replace

from axon_nb import settings
from axon_nb.api.browser import MAX_COMMENT
from axon_nb.core import items
from axon_nb.core.turns import Entry, Json, Turn
from axon_nb.store.projects import Project
from axon_nb.views import log, parts, timeline, words
from axon_nb.views.live.controls import Context, attributes, bar, button, form, name_form, text
from axon_nb.views.page import escape, fold, small

FIRST_TEXT = 6_000
"""The characters of a turn that are shown until the rest is asked for."""
MAX_TEXT = 1_000_000
MAX_NOTES = 20
_ENTRY_OVERHEAD = 100  # what an entry counts for, beside its text
_CLIPPED = ("tool_call", "tool_result", "artifact")  # wherever they are shown


def render(context: Context, state: Json, thread: Json, row: Json) -> str:
    """Render the turn of one timeline row in full."""
    found = context.browser.turn(thread["id"], row["id"])
    entries = [entry for entry in found.entries if text(state, "kind") in ("", entry.kind)]
    is_whole = state.get("whole") == found.id
    shown = _entries_that_fit(entries, MAX_TEXT if is_whole else FIRST_TEXT)
    body = timeline.body(replace(found, entries=tuple(shown)), lambda entry: _link(thread, entry))
    if shown != entries and not is_whole:
        body += bar(button("Show the rest", "rest", data_set={"whole": found.id}))
    feedback = context.browser.feedback(thread["id"], found.id)
    notes = _memories(context, thread, found) if row["memories"] else ""
    for each in feedback["evaluations"][-MAX_NOTES:]:
        scores = ", ".join(f"{log.brief(name)} {score.score}" for name, score in each.scores.items())
        notes += f"<div>{escape(scores)} {small(f'{each.rubric}, model-scored by {each.model}')}</div>"
    for rating in feedback["ratings"][-MAX_NOTES:]:
        comment_html = escape(log.brief(rating["comment"], MAX_COMMENT))
        notes += f"<div>{_stars(rating['rating'])} <bdi>{comment_html}</bdi> {small(rating['author'])}</div>"
    if state.get("edit") == f"fork {found.id}":
        tools = name_form({"action": "fork", "thread": thread["id"], "at": found.id}, "Fork")
    elif state.get("edit") == f"rate {found.id}":
        tools = _rating_form(thread, found, feedback["ratings"])
    else:
        tools = bar(*_buttons(context, thread, found))
    notes = notes and f'<div class="ax-notes">{notes}</div>'
    return f'<div class="ax-whole">{tools}{body}{notes}</div>'


def _entries_that_fit(entries: list[Entry], room: int) -> list[Entry]:
    """Cut entries to about `room` characters. A long prompt or thought leaves some for the reply."""

    def size(entry: Entry) -> int:
        return _ENTRY_OVERHEAD + min(
            len(entry.text), parts.TOOL_TEXT_LIMIT if entry.kind in _CLIPPED else MAX_TEXT
        )

    if sum(map(size, entries)) <= room:
        return entries
    shown: list[Entry] = []
    for entry in entries:
        if room > 0:
            limit = room if entry is entries[-1] else room // 3 + _ENTRY_OVERHEAD
            shown.append(
                entry if entry.kind in _CLIPPED else replace(entry, text=words.clip(entry.text, limit))
            )
            room -= size(shown[-1])
    return shown


def _link(thread: Json, entry: Entry) -> str:
    """Render a button to the thread or item that an entry made, if it made one."""
    data = entry.data
    if entry.kind == "tool_result" and isinstance(data.get("thread_id"), str):
        label = f"Open the thread {log.brief(str(data.get('thread', '')))}"
        go: Json = {"view": "timeline", "thread": data["thread_id"]}
    elif items.is_version(entry):
        label = f"Open {data['name']}:{data['version']}"
        go = {"view": "item", "thread": thread["id"], "name": data["name"], "version": int(data["version"])}
    else:
        return ""
    return bar(button(label, entry.id, data_go=go, class_="ax-link"))


def _memories(context: Context, thread: Json, turn: Turn) -> str:
    """Render the memories that were sent with a turn."""
    used, lines = context.browser.memories(thread["id"], turn), ""
    for memory in used[:MAX_NOTES]:
        if "thread" in memory:
            go = {"view": "item"} | {key: memory[key] for key in ("thread", "name", "version")}
            lines += bar(
                button(log.brief(memory["text"], 200), memory["label"], data_go=go, class_="ax-link")
            )
        else:
            lines += bar(small(f"{log.brief(memory['label'])} is not in this store"))
    more = small(f"and {len(used) - MAX_NOTES:,} more") if used[MAX_NOTES:] else ""
    return fold(small(f"Memories used: {len(used):,}"), lines + more)


def _stars(rating: int) -> str:
    stars = "".join("★" if at < rating else "☆" for at in range(5))
    return f'<span class="ax-stars" role="img"{attributes(aria_label=f"{rating} of 5")}>{stars}</span>'


def _buttons(context: Context, thread: Json, turn: Turn) -> list[str]:
    buttons = []
    places = ((context.reach(path), cell) for path, cell in context.browser.cells(turn.id))
    if place := next(({"path": path, "cell": cell} for path, cell in places if path), None):
        buttons.append(button("Go to cell", "jump", data_hook="jump", data_arg=place))
    if not turn.batch and turn.status not in ("failed", "interrupted"):
        source = f"%%axon thread={words.quoted(thread['name'])} after={turn.public_id}\n"
        follow = {"source": source, "project": Project(*thread["project"]).locator}
        buttons.append(button("Continue in a new cell", "continue", data_hook="continue", data_arg=follow))
        buttons.append(button("Fork here", f"fork {turn.id}", data_set={"edit": f"fork {turn.id}"}))
    if not turn.batch and turn.status == "complete":
        buttons.append(button("Rate", f"rate {turn.id}", data_set={"edit": f"rate {turn.id}"}))
    return buttons


def _rating_form(thread: Json, turn: Turn, ratings: list[Json]) -> str:
    mine = next((each for each in ratings if each["author"] == settings.author()), {})
    options = "".join(
        f"<option{attributes(value=n, selected=n == mine.get('rating'))}>{'★' * n} {n}</option>"
        for n in range(5, 0, -1)
    )
    comment = attributes(value=mine.get("comment"), maxlength=MAX_COMMENT, aria_label="Comment")
    fields = (
        '<select name="rating" data-key="rating" data-first required aria-label="Rating">'
        f'<option value="">Rating</option>{options}</select>'
        f'<input name="comment" data-key="comment" autocomplete="off" placeholder="Comment"{comment}>'
    )
    # The rating is a new row, which may push the turn on to the next page.
    return form(
        {"action": "rate", "thread": thread["id"], "turn": turn.id}, fields, "Rate", start=0, turn=turn.id
    )
