"""A diff for the terminal and as HTML. Changes are marked by more than colour in both."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

from axon_nb.core.diff import Diff, Line, Pair, Span
from axon_nb.core.turns import Kind, Turn
from axon_nb.views import changes, page, parts, timeline, words
from axon_nb.views.changes import BOLD, CYAN, DIM, GREEN, RED
from axon_nb.views.page import badges, columns, escape, fold, small, wrapped

# Of a run of turns that did not change, only the last are listed.
MAX_UNCHANGED = 20

_SIGNS = {"changed": "~", "added": "+", "removed": "-"}
_FOLDED = ("thinking", "tool_call", "tool_result", "artifact")


def bundle(diff: Diff, scores: changes.Scores = ()) -> page.Bundle:
    return {"text/plain": text(diff, False, scores), "text/html": html(diff, False, scores)}


def text(diff: Diff, color: bool, scores: changes.Scores = ()) -> str:
    """Render a diff for a terminal, with colour codes if `color`."""
    paint = partial(changes.paint, color)
    out = [
        paint(RED, f"--- {_name(diff.left)}  {words.totals(diff.left.turns)}"),
        paint(GREEN, f"+++ {_name(diff.right)}  {words.totals(diff.right.turns)}"),
        paint(DIM, words.line(_shared_history(diff), counts(diff))),
    ]
    for pair in _changes_and_same_runs(diff):
        if not isinstance(pair, Pair):
            out += ["", paint(DIM, f"= {words.count(len(pair), 'identical turn')}")]
            continue
        head = f"{_SIGNS[pair.status]} {pair.status} {words.flags(_marks(pair))}{_ids(pair)}"
        out += ["", paint(CYAN, head)]
        out += [paint(DIM, f"  {fact}") for fact in _field_changes(pair)]
        for kind, spans in pair.texts.items():
            marked = changes.marked_text(_shortened(kind, spans), color)
            out.append(f"  {paint(BOLD, parts.LABELS[kind] + ':')} " + marked.replace("\n", "\n    "))
    return "\n".join([*out, *changes.text(diff, color, scores)])


def html(diff: Diff, inline: bool = False, scores: changes.Scores = ()) -> str:
    """Render a whole diff, side by side or `inline`."""
    everything = range(len(diff.pairs) + 1)
    return page.page(f"<p>{small(counts(diff))}</p>{body(diff, inline, everything, scores)}")


def body(diff: Diff, inline: bool, shown: range, scores: changes.Scores = ()) -> str:
    """Render the changes whose numbers are in `shown`, for use inside `page.page`.

    Each is a focusable `.ax-pair` whose `data-change` counts from 0, as in `diff.changes`. The first page
    also has the lines' artifacts, and their `scores`, which come from `api.library_browser.scores`.
    """
    left, right = (
        f"<b>{sign} {escape(_name(line))}</b><br>{small(words.totals(line.turns))}"
        for sign, line in (("−", diff.left), ("+", diff.right))
    )
    out = [f"<p>{left}</p><p>{right}</p>" if inline else columns(left, right)]
    out.append(changes.html(diff, inline, scores) if 0 in shown else "")
    out.append(
        _unchanged(_shared_history(diff), diff.shared) if diff.shared else small(_shared_history(diff))
    )
    number = 0
    for pair in _changes_and_same_runs(diff):
        if isinstance(pair, Pair):
            out.append(_change(pair, number, inline) if number in shown else "")
            number += 1
        elif number in shown:
            out.append(_unchanged(words.count(len(pair), "identical turn"), pair))
    return "".join(out)


def counts(diff: Diff) -> str:
    """Count the changes, as in `2 turns changed, 1 turn added`."""
    tally = Counter(pair.status for pair in diff.changes)
    said = (f"{words.count(amount, 'turn')} {status}" for status, amount in tally.items())
    return ", ".join(said) or "No differences"


def _change(pair: Pair, number: int, inline: bool) -> str:
    head = f"<b>{pair.status.capitalize()}</b> {badges(_marks(pair))}"
    head += small(words.line(_ids(pair), *_field_changes(pair)))
    sections = "".join(_section(pair, kind, inline) for kind in pair.texts)
    # A whole turn struck out is hard to read, and its heading already says what became of it.
    lone = "" if pair.status == "changed" else " ax-lone"
    return (
        f'<section class="ax-pair{lone}" style="{page.FRAME}" data-change="{number}" tabindex="-1">'
        f"<header>{head}</header>{sections}</section>"
    )


def _changes_and_same_runs(diff: Diff) -> Iterator[Pair | list[Turn]]:
    """Each change, and each run of identical turns between them."""
    for same, run in groupby(diff.pairs, lambda pair: pair.status == "same"):
        if same:
            yield [pair.right for pair in run if pair.right]
        else:
            yield from run


def _section(pair: Pair, kind: Kind, inline: bool) -> str:
    """Render the changed text of one kind of entry in a pair."""
    body = changes.marked_html(
        _shortened(kind, pair.texts[kind]), inline, page.prompt if kind == "user" else wrapped
    )
    if kind in ("user", "assistant"):
        return body
    label = small(words.line(parts.LABELS[kind], "changed" if _is_edited(pair.texts[kind]) else "same"))
    return fold(label, body) if kind in _FOLDED else label + body


def _is_edited(spans: Sequence[Span]) -> bool:
    return any(op != "same" for op, _ in spans)


def _unchanged(summary: str, turns: Sequence[Turn]) -> str:
    earlier = len(turns) - MAX_UNCHANGED
    note = f"<p>{small(words.count(earlier, 'earlier turn') + ' not shown')}</p>" if earlier > 0 else ""
    return fold(small(summary), note + "".join(map(timeline.turn_html, turns[-MAX_UNCHANGED:])))


def _shortened(kind: Kind, spans: Sequence[Span]) -> Sequence[Span]:
    """Shorten the text of tools and artifacts, to the same limit as in other views."""
    return (
        changes.shortened(spans, parts.TOOL_TEXT_LIMIT) if kind in _FOLDED and kind != "thinking" else spans
    )


def _name(line: Line) -> str:
    return f"{line.thread} / {line.label}"


def _shared_history(diff: Diff) -> str:
    if diff.ancestor is None:
        return "No shared history"
    return f"{words.count(len(diff.shared), 'shared turn')}, up to {words.short(diff.ancestor)}"


def _ids(pair: Pair) -> str:
    return " → ".join(words.short(turn) for turn in (pair.left, pair.right) if turn)


def _marks(pair: Pair) -> list[str]:
    sides = (("left", pair.left), ("right", pair.right))
    return [f"{side}: {mark}" for side, turn in sides if turn for mark in words.marks(turn)]


def _field_changes(pair: Pair) -> list[str]:
    """List what differs beside the text, as in "model a → b". A lone turn gives its model and usage."""
    turns = [turn for turn in (pair.left, pair.right) if turn]
    if len(turns) == 1:
        return words.call(turns[0])
    fields = dict(pair.fields)
    # What the provider had cached is chance, so it is named only where nothing else differs.
    if len(fields) > 1 or any(map(_is_edited, pair.texts.values())):
        fields.pop("cached_tokens", None)
    return [
        f"{name.removeprefix('settings.').replace('_', ' ')} {_value(name, old)} → {_value(name, new)}"
        for name, (old, new) in fields.items()
    ]


def _value(name: str, value: Any) -> str:
    if name.startswith("settings."):
        return "unset" if value is None else json.dumps(value, ensure_ascii=False)
    if name == "attachments":
        return ", ".join(str(blob)[:8] for blob in value) or "none"
    if name == "cost":
        return words.cost(value)
    return words.number(value) if name.endswith("_tokens") else str(value or "none")
