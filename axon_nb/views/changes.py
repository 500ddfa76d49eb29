"""Parts of a diff's view: changed words, changed artifacts, and a model's scores for the two lines."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from axon_nb.core import diff, items
from axon_nb.core.diff import Diff, Span
from axon_nb.core.turns import Entry
from axon_nb.views import page, words
from axon_nb.views.page import badges, columns, escape, small, wrapped

if TYPE_CHECKING:
    from axon_nb.api.reviews import Evaluation

Scores = Sequence[Sequence["Evaluation"]]
"""The left line's evaluations and the right's, or nothing."""

MAX_ARTIFACTS = 50
MAX_COMPARED = 500_000  # Characters. Longer versions are only said to differ.
BRANCH_LIMIT = 4_000  # The characters shown of each artifact when branches are compared,
VERSION_LIMIT = 100_000  # and when two of its versions are.

BOLD, DIM, RED, GREEN, CYAN = 1, 2, 31, 32, 36  # a terminal's codes
_CODES = {"same": 0, "delete": RED, "insert": GREEN}
_SIGNS = {"same": "{}", "delete": "[-{}-]", "insert": "{{+{}+}}"}
_TAGS = {"same": "{}", "delete": "<del>{}</del>", "insert": "<ins>{}</ins>"}


def paint(color: bool, code: int, content: str) -> str:
    """Make text safe for a terminal, and give it the colour or style `code` if `color` is on."""
    # Line by line, since pagers reset the colour at each.
    lines = words.plain(content).split("\n")
    return "\n".join(f"\x1b[{code}m{line}\x1b[0m" if color and code and line else line for line in lines)


def marked_text(spans: Sequence[Span], color: bool) -> str:
    """Render spans for a terminal. Removed words are shown as [-so-] and added ones as {+so+}, as in git."""
    return "".join(paint(color, _CODES[op], _SIGNS[op].format(content)) for op, content in spans)


def marked_html(spans: Sequence[Span], inline: bool, block: Callable[[str], str] = wrapped) -> str:
    """Render spans with <del> and <ins>, in two columns or `inline`. `block` wraps each side."""

    def side(hidden: str) -> str:
        markup = "".join(_TAGS[op].format(escape(content)) for op, content in spans if op != hidden)
        return markup and block(markup)

    return side("") if inline else columns(side("insert"), side("delete"))


def shortened(spans: Sequence[Span], limit: int) -> Sequence[Span]:
    """Cut spans to about `limit` characters. Long unchanged text goes first, so that the changes show."""
    if sum(len(content) for _, content in spans) <= limit:
        return spans
    shown: list[Span] = []
    for op, content in spans:
        if limit <= 0:
            return [*shown, ("same", "\n… more not shown")]
        long = op == "same" and len(content) > 200
        content = f"{content[:80]} … {content[-80:]}" if long else words.clip(content, limit)
        shown.append((op, content))
        limit -= len(content)
    return shown


class Change(NamedTuple):
    """Two versions of an item, to compare. One is None if its line lacks the item."""

    old: Entry | None
    new: Entry | None
    limit: int = VERSION_LIMIT

    @property
    def title(self) -> str:
        versions = (f"{e.data['name']}:{e.data['version']}" for e in (self.old, self.new) if e)
        return " → ".join(versions)

    @property
    def facts(self) -> str:
        if not (self.old and self.new):
            return "added" if self.new else "removed"
        old, new = self.old.data, self.new.data
        facts = ["same content" if _content(self.old) == _content(self.new) else "changed"]
        for key, default in {"type": "", "scope": "project", "state": "none"}.items():
            before, after = old.get(key, default), new.get(key, default)
            if before != after:
                facts.append(f"{key} {before} → {after}")
        return words.line(*facts)

    def spans(self) -> Sequence[Span]:
        old, new = _content(self.old), _content(self.new)
        if old and new and max(len(old), len(new)) > MAX_COMPARED:
            return [("same", f"Over {MAX_COMPARED:,} characters: export the versions to compare them.")]
        return shortened(diff.words(old, new), self.limit)

    def text(self, color: bool) -> str:
        head = paint(color, CYAN, f"{self.title} ({self.facts})")
        return f"{head}\n{marked_text(self.spans(), color)}"

    def html(self, inline: bool) -> str:
        head = f"<b>{escape(self.title)}</b> {small(self.facts)}"
        return _section(head, marked_html(self.spans(), inline), lone=not (self.old and self.new))


def _content(entry: Entry | None) -> str:
    if entry and (key := entry.data.get("blob")):
        return f"{entry.data.get('media_type', 'bytes')}, SHA-256 {key!s:.16}"
    return entry.text if entry else ""


def _changed_artifacts(found: Diff) -> tuple[list[Change], str]:
    """Return the artifacts that differ at the lines' ends, and a note if some are left out."""
    old, new = (
        items.latest(t for t in side.turns if t.status == "complete") for side in (found.left, found.right)
    )
    pairs = ((old.get(name), new.get(name)) for name in old | new)
    changes = [Change(a, b, BRANCH_LIMIT) for a, b in pairs if not (a and b) or _content(a) != _content(b)]
    more = len(changes) - MAX_ARTIFACTS
    return changes[:MAX_ARTIFACTS], f"{words.count(more, 'more artifact')} not shown" if more > 0 else ""


def _scores_by_rubric(scores: Scores) -> Iterator[tuple[str, list["Evaluation | None"]]]:
    """Each rubric and grading model, with each side's evaluation."""
    sides = [{(evaluation.rubric, evaluation.model): evaluation for evaluation in side} for side in scores]
    for rubric, model in dict.fromkeys(key for side in sides for key in side):
        yield f"{rubric}, by {model}", [side.get((rubric, model)) for side in sides]


def text(found: Diff, color: bool, scores: Scores) -> list[str]:
    """Render a diff's artifacts and scores, as lines for a terminal."""
    changes, more = _changed_artifacts(found)
    out = [f"\nArtifact {change.text(color)}" for change in changes]
    if more:
        out.append(more)
    for title, sides in _scores_by_rubric(scores):
        out.append("\n" + paint(color, CYAN, f"[model-scored] {title}"))
        for sign, line, evaluation in zip("-+", (found.left, found.right), sides, strict=True):
            out.append(words.plain(f"{sign} {line.label}: {_mean(evaluation)}"))
            for name, score in evaluation.scores.items() if evaluation else ():
                out.append(words.plain(f"    {name} {score.score}: {score.reason}"))
    return out


def html(found: Diff, inline: bool, scores: Scores) -> str:
    """Render a diff's scores and artifacts, for use inside `page.page`."""
    out = [
        _section(f"{badges(['model-scored'])}<b>{escape(title)}</b>", columns(*map(_evaluation_html, sides)))
        for title, sides in _scores_by_rubric(scores)
    ]
    changes, more = _changed_artifacts(found)
    if changes:
        body = "".join(change.html(inline) for change in changes) + (more and small(more))
        out.append(f"<div>{small('Artifacts, as each line leaves them')}</div>{body}")
    return "".join(out)


def _mean(evaluation: "Evaluation | None") -> str:
    return f"{evaluation.mean:.2g} of 5" if evaluation else "not scored"


def _evaluation_html(evaluation: "Evaluation | None") -> str:
    reasons = (
        f"<div><b>{score.score}</b> {escape(name)} {small(score.reason)}</div>"
        for name, score in (evaluation.scores.items() if evaluation else ())
    )
    return f"<div><b>{_mean(evaluation)}</b></div>{''.join(reasons)}"


def _section(head: str, body: str, lone: bool = False) -> str:
    classes = "ax-pair ax-lone" if lone else "ax-pair"
    return f'<section class="{classes}" style="{page.FRAME}"><header>{head}</header>{body}</section>'
