"""A transcript of turns, prompts included."""

from collections.abc import Callable, Sequence

from axon_nb.core.turns import Entry, Turn
from axon_nb.views import parts, words
from axon_nb.views.page import Bundle, badges, bundle, escape, small


def entries(turns: Sequence[Turn], title: str) -> Bundle:
    total = words.totals(turns)
    head = f"<p><b>{escape(title)}</b> {small(total)}</p>"
    return bundle(
        "\n\n".join([words.line(title, total), *map(_text, turns)]), head + "".join(map(card, turns))
    )


def card(turn: Turn) -> str:
    """One turn, for use inside `page.page`. Scripts find it by `data-turn`, and entries by `data-kind`."""
    marks = words.marks(turn)
    return (
        f'<section class="ax-turn{" ax-off" if marks else ""}" data-turn="{escape(turn.id)}">'
        f"<header>{badges(marks)}{small(heading(turn))}</header>{body(turn)}</section>"
    )


def body(turn: Turn, after: Callable[[Entry], str] = lambda entry: "") -> str:
    """`after` gives markup to follow an entry."""
    render, out = parts.renderer(turn), []
    for entry in parts.visible(turn):
        author = f"<div>{small(entry.author)}</div>" if _is_guest(entry, turn) else ""
        out.append(
            f'<div data-kind="{escape(entry.kind)}">{author}{parts.html(entry, render)}{after(entry)}</div>'
        )
    return "".join(out)


def heading(turn: Turn) -> str:
    return words.line(words.short(turn), turn.author, *words.call(turn), words.when(turn.time))


def _text(turn: Turn) -> str:
    lines = [words.flags(words.marks(turn)) + heading(turn)]
    for entry in parts.visible(turn):
        lines += [f"{entry.author}:" if _is_guest(entry, turn) else "", parts.text([entry])]
    return "\n".join(filter(None, lines))


def _is_guest(entry: Entry, turn: Turn) -> bool:
    """Whether a message is from someone whom the heading does not name."""
    return entry.kind in ("user", "assistant") and entry.author not in ("", turn.author, turn.model)
