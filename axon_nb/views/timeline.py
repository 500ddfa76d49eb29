"""A transcript of turns, prompts included."""

from collections.abc import Sequence

from axon_nb.core.turns import Turn
from axon_nb.views import parts, words
from axon_nb.views.page import Bundle, badges, bundle, escape, small


def entries(turns: Sequence[Turn], title: str) -> Bundle:
    total = words.totals(turns)
    texts = [f"{words.flags(words.marks(t))}{heading(t)}\n{parts.text(parts.visible(t))}" for t in turns]
    head = f"<p><b>{escape(title)}</b> {small(total)}</p>"
    return bundle("\n\n".join([words.line(title, total), *texts]), head + "".join(map(card, turns)))


def card(turn: Turn) -> str:
    """One turn, for use inside `page.page`. Scripts find it by `data-turn`, and entries by `data-kind`."""
    marks, render = words.marks(turn), parts.renderer(turn)
    body = []
    for entry in parts.visible(turn):
        speaks = entry.kind in ("user", "assistant") and entry.author not in ("", turn.author, turn.model)
        author = f"<div>{small(entry.author)}</div>" if speaks else ""
        body.append(f'<div data-kind="{escape(entry.kind)}">{author}{parts.html(entry, render)}</div>')
    return (
        f'<section class="ax-turn{" ax-off" if marks else ""}" data-turn="{escape(turn.id)}">'
        f"<header>{badges(marks)}{small(heading(turn))}</header>{''.join(body)}</section>"
    )


def heading(turn: Turn) -> str:
    return words.line(words.short(turn), turn.author, *words.call(turn), words.when(turn.time))
