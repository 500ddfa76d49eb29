"""A transcript of turns, prompts included.

For the list with a branch graph, see `log` and `live.turn_list`.
"""

from collections.abc import Callable, Sequence

from axon_nb.core.turns import Entry, Turn
from axon_nb.views import parts, words
from axon_nb.views.page import Bundle, badges, bundle, escape, small


def entries(turns: Sequence[Turn], title: str) -> Bundle:
    """Render these turns in full, under a title and their totals."""
    total = words.totals(turns)
    head = f"<p><b>{escape(title)}</b> {small(total)}</p>"
    return bundle(
        "\n\n".join([words.line(title, total), *map(_text, turns)]), head + "".join(map(turn_html, turns))
    )


def turn_html(turn: Turn) -> str:
    """Render one turn for `page.page`. Scripts find it by `data-turn`, and its entries by `data-kind`."""
    marks = words.marks(turn)
    return (
        f'<section class="ax-turn{" ax-off" if marks else ""}" data-turn="{escape(turn.id)}">'
        f"<header>{badges(marks)}{small(heading(turn))}</header>{body(turn)}</section>"
    )


def body(turn: Turn, after: Callable[[Entry], str] = lambda entry: "") -> str:
    """Render a turn's entries. `after` returns markup to put after each."""
    render, out = parts.renderer(turn), []
    for entry in parts.visible(turn):
        author = f"<div>{small(entry.author)}</div>" if _needs_author(entry, turn) else ""
        out.append(
            f'<div data-kind="{escape(entry.kind)}">{author}{parts.html(entry, render)}{after(entry)}</div>'
        )
    return "".join(out)


def heading(turn: Turn) -> str:
    return words.line(words.short(turn), turn.author, *words.call(turn), words.when(turn.time))


def _text(turn: Turn) -> str:
    lines = [words.flags(words.marks(turn)) + heading(turn)]
    for entry in parts.visible(turn):
        lines += [f"{entry.author}:" if _needs_author(entry, turn) else "", parts.text([entry])]
    return "\n".join(filter(None, lines))


def _needs_author(entry: Entry, turn: Turn) -> bool:
    """Whether a message is from someone whom the heading does not name."""
    return entry.kind in ("user", "assistant") and entry.author not in ("", turn.author, turn.model)
