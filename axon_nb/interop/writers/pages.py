"""A thread for people to read: Markdown, and one HTML page. Nothing in either runs or loads."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from markdown_it import MarkdownIt

from axon_nb.core import items
from axon_nb.core.diff import Line, compare
from axon_nb.core.turns import Entry, Turn
from axon_nb.interop.snapshots import Snapshot
from axon_nb.views import artifacts, code, diff, page, timeline, words
from axon_nb.views.page import escape, small

MAX_DIFFS = 50
OFF_BRANCH = "On no branch"
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; media-src data:"
_STYLE = (
    ":root{color-scheme:light dark}body{font:15px/1.5 system-ui,sans-serif;max-width:60em;margin:2em auto;"
    "padding:0 1em}nav a{margin-right:1em}h2{margin:1.5em 0 .3em}"
)
_SAFE_LINK = re.compile(r"https?:|mailto:|sandbox:|[^:]*$", re.IGNORECASE)  # ChatGPT has sandbox:
_END = "end of the text"  # It stays a paragraph of its own, unless the text before it leaves a block open.


def html(thread: Snapshot) -> str:
    """Render a thread as a whole HTML page: each branch, its diff with the first, and the other turns."""
    branches = list(thread.by_branch())
    body = [f"<h1>{escape(thread.name)}</h1><p>{small(words.totals(list(thread.turns.values())))}</p>"]
    if len(branches) > 1:
        links = (f'<a href="#branch-{at}">{escape(name)}</a>' for at, name in enumerate(thread.branches))
        body.append(f"<nav>{' '.join(links)}</nav>")
    for at, branch in enumerate(branches):
        body.append(f'<h2 id="branch-{at}">{escape(branch.name)}</h2>')
        if at > 0:
            body.append(f"<p>{small(thread.origin(branch))}</p>")
        body += (_turn_html(thread, turn) for turn in branch.turns)
        if branch.turns and 0 < at <= MAX_DIFFS:
            body.append(_comparison(thread, branch.name, branches[0].name))
    if off_branch := thread.off_branch():
        body += [f"<h2>{OFF_BRANCH}</h2>", *(_turn_html(thread, turn) for turn in off_branch)]
    return (
        f'<!doctype html>\n<html><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f"<title>{escape(thread.name)}</title><style>{_STYLE}</style></head>\n"
        f"<body>{page.page(''.join(body))}</body></html>\n"
    )


def _comparison(thread: Snapshot, branch: str, other: str) -> str:
    left, right = (Line(thread.name, name, thread.line(name)) for name in (branch, other))
    return page.fold(f"Compare with {escape(other)}", diff.html(compare(left, right)))


def _turn_html(thread: Snapshot, turn: Turn) -> str:
    """Render a turn, then its artifacts in full. A web page could run, so it is shown as its source."""
    without_items = replace(
        turn, entries=tuple(entry for entry in turn.entries if not items.is_version(entry))
    )
    purpose = thread.purpose(turn)
    out = [f"<p>{small(purpose)}</p>" if purpose else "", timeline.turn_html(without_items)]
    if turn.settings:
        out.append(page.fold(small("Settings"), code.block(_json(turn.settings), "json")))
    for item in (thread.item(turn, entry) for entry in turn.entries if items.is_version(entry)):
        shown = code.block(item.text, "html") if item.kind == "page" else artifacts.html(item)
        out.append(page.fold(f"<b>{escape(item.name)}</b> {small(artifacts.facts(item))}", shown))
    return "".join(out)


def _json(value: object) -> str:
    return words.plain(json.dumps(value, ensure_ascii=False))


def markdown(thread: Snapshot) -> str:
    """Render a thread as Markdown, with a section for each branch."""
    blocks = [f"# {literal(thread.name)}"]
    for at, branch in enumerate(thread.by_branch()):
        blocks += [f"## {literal(branch.name)}", thread.origin(branch) if at else ""]
        blocks += (block for turn in branch.turns for block in _turn_markdown(thread, turn))
    if off_branch := thread.off_branch():
        blocks += [
            f"## {OFF_BRANCH}",
            *(block for turn in off_branch for block in _turn_markdown(thread, turn)),
        ]
    return words.plain("\n\n".join(filter(None, blocks))) + "\n"


def literal(text: str) -> str:
    """Put text on one line, escaped so that Markdown shows it as it is."""
    return re.sub(r"[\\`*_\[\]<>&#!$~|]", r"\\\g<0>", " ".join(text.split()))


def _turn_markdown(thread: Snapshot, turn: Turn) -> Iterator[str]:
    yield "### " + literal(words.line(turn.public_id[:8], *words.marks(turn), words.when(turn.time)))
    yield literal(thread.purpose(turn))
    named = dict(turn.settings)
    for key in ("instructions", "system"):
        if text := named.pop(key, None):
            yield from (f"**{key.capitalize()}**", _prose(text))
    if named:
        yield f"Settings: {literal(_json(named))}"
    for entry in turn.entries:
        if entry.text.strip() or entry.kind != "thinking":
            yield f"**{literal(_label(entry))}**"
            yield _content(entry)
        if names := [str(file.get("name")) for file in entry.data.get("files", ())]:
            yield f"Attached: {literal(', '.join(names))}"


def _label(entry: Entry) -> str:
    kind = entry.kind.replace("_", " ").capitalize()
    who = entry.author if entry.kind in ("user", "assistant") else entry.data.get("name")
    if items.is_version(entry):
        who = f"{who}:{entry.data['version']}"
    elif entry.kind == "note":
        who = entry.data.get("type")
    return f"{kind} ({who})" if who else kind


def _content(entry: Entry) -> str:
    if "blob" in entry.data:
        return literal(f"({entry.data.get('media_type', 'bytes')}, not in this file)")
    is_prose = entry.kind in ("user", "assistant", "thinking", "note")
    return _prose(entry.text) if is_prose else _fenced(entry.text)


class _LenientMarkdown(MarkdownIt):
    """Reads Markdown as the least careful viewer would, which takes any link."""

    def validateLink(self, url: str) -> bool:
        return True


_LENIENT = _LenientMarkdown("commonmark").enable("table")


def _prose(text: str) -> str:
    """Return text as Markdown if that is safe, and otherwise in a code block.

    It is unsafe if a viewer could run or load part of it, or if it would swallow what follows.
    """
    text = words.plain(text)
    found: dict[str, object] = {}
    blocks = _LENIENT.parse(f"{text}\n\n{_END}", found)
    tokens = [*blocks, *(child for block in blocks for child in block.children or ())]
    is_active = any(
        token.type in ("html_block", "html_inline", "image")
        or token.level > 15  # the parser gives up on deeper nesting
        or not _SAFE_LINK.match(str(token.attrs.get("href", "")))
        for token in tokens
    )
    is_closed = len(blocks) > 1 and blocks[-2].content == _END
    return text if is_closed and not is_active and not found.get("references") else _fenced(text)


def _fenced(text: str) -> str:
    text = words.plain(text)
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}\n{text}\n{fence}"
