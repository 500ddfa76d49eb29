"""The difference between two lines of turns, as data that every view draws from."""

import re
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Literal, NamedTuple, get_args

from axon_nb.core.turns import Json, Kind, Turn, Usage

Op = Literal["same", "delete", "insert"]
Span = tuple[Op, str]
Match = tuple[int, int]

# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words, so each character stands alone.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
_UNSPACED += "\U00020000-\U0003ffff"
# Combining marks belong to their word, though \w leaves them out.
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
_WORD = re.compile(rf"((?:[^\W{_UNSPACED}]+|[{_MARKS}])+|\S[\ufe0f\U0001f3fb-\U0001f3ff]*)")
_ASCII_WORD = re.compile(r"(\w+|\S)", re.ASCII)  # The same on ASCII text, and faster.

_KINDS: tuple[Kind, ...] = ("user", "thinking", "tool_call", "tool_result", "assistant")
_KINDS += tuple(kind for kind in get_args(Kind) if kind not in _KINDS)

_MAX_AREA = 30_000**2  # Matching is quadratic, so texts whose lengths multiply to more are split first.
_MAX_CANDIDATES = 40_000  # The pairs of turns that are scored to align one run of edited turns.
_MIN_SIMILARITY = 0.4
_PASSAGE_LENGTH = 40


class Line(NamedTuple):
    """A thread's turns from the root to a tip, and what to call them, such as the name of a branch."""

    thread: str
    label: str
    turns: Sequence[Turn]

    @property
    def usage(self) -> Usage:
        return sum((turn.usage for turn in self.turns), Usage())


@dataclass(frozen=True)
class Pair:
    """Two turns that correspond, or one that the other side lacks.

    `texts` has the spans of each kind of entry: without the inserts they spell the left text, and without
    the deletes the right. `fields` has the left and right value of each fact that differs.
    """

    left: Turn | None
    right: Turn | None
    texts: dict[Kind, list[Span]]
    fields: dict[str, tuple[Any, Any]]

    @property
    def status(self) -> Literal["same", "changed", "added", "removed"]:
        if self.left is None or self.right is None:
            return "removed" if self.left else "added"
        edited = any(op != "same" for spans in self.texts.values() for op, _ in spans)
        return "changed" if edited or self.fields else "same"

    def to_json(self) -> Json:
        return {
            "status": self.status,
            "left": self.left and self.left.id,
            "right": self.right and self.right.id,
            "texts": {kind: list(map(list, spans)) for kind, spans in self.texts.items()},
            "fields": {name: list(values) for name, values in self.fields.items()},
        }


@dataclass(frozen=True)
class Diff:
    """The difference between two lines. `shared` is their common history; `pairs` aligns all that follows."""

    left: Line
    right: Line
    shared: Sequence[Turn]
    pairs: Sequence[Pair]

    @property
    def ancestor(self) -> Turn | None:
        return self.shared[-1] if self.shared else None

    @property
    def changes(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair.status != "same"]

    def to_json(self) -> Json:
        def side(line: Line) -> Json:
            return {"thread": line.thread, "label": line.label, "turns": len(line.turns), **vars(line.usage)}

        return {
            "left": side(self.left),
            "right": side(self.right),
            "ancestor": self.ancestor and self.ancestor.id,
            "shared": [turn.id for turn in self.shared],
            "pairs": [pair.to_json() for pair in self.pairs],
        }


def compare(left: Line, right: Line) -> Diff:
    """Align the turns of two lines, and find the changed words of each pair."""
    both = zip(left.turns, right.turns, strict=False)
    shared = [turn for turn, _ in takewhile(lambda pair: pair[0].id == pair[1].id, both)]
    old, new = left.turns[len(shared) :], right.turns[len(shared) :]
    aligned = _align(old, new, (_match_identical, _match_by_prompt, _match_similar, _match_by_position))
    return Diff(left, right, shared, [_compare_turns(a, b) for a, b in aligned])


def texts(turn: Turn | None) -> dict[Kind, str]:
    """Return the text to compare for each kind of entry in a turn. A tool's text begins with its name."""
    found: dict[Kind, list[str]] = {}
    for entry in turn.entries if turn and turn.status != "redacted" else ():
        name = entry.data.get("name")
        if text := f"{name} {entry.text}" if name else entry.text:
            found.setdefault(entry.kind, []).append(text)
    return {kind: "\n\n".join(parts) for kind, parts in found.items()}


def words(old: str, new: str) -> list[Span]:
    """Return the word-level changes from `old` to `new`, as runs of kept, deleted and inserted text."""
    spans: list[Span] = []
    for before, after in _aligned_pieces(old, new):
        if before != after:
            spans += [span for span in (("delete", before), ("insert", after)) if span[1]]
        elif spans and spans[-1][0] == "same":
            spans[-1] = ("same", spans[-1][1] + before)
        elif before:
            spans.append(("same", before))
    return spans


def _compare_turns(left: Turn | None, right: Turn | None) -> Pair:
    old, new = texts(left), texts(right)
    spans = {k: words(old.get(k, ""), new.get(k, "")) for k in _KINDS if k in old or k in new}
    a, b = (_compared_fields(left), _compared_fields(right)) if left and right else ({}, {})
    return Pair(left, right, spans, {k: (a.get(k), b.get(k)) for k in a | b if a.get(k) != b.get(k)})


def _compared_fields(turn: Turn) -> Json:
    settings = {f"settings.{name}": value for name, value in turn.settings.items()}
    blobs = [blob for entry in turn.entries for blob in entry.data.get("blobs", ())]
    facts = {"status": turn.status, "author": turn.author, "model": turn.model, "attachments": blobs}
    return facts | settings | vars(turn.usage)


def _align(
    old: Sequence[Turn],
    new: Sequence[Turn],
    matchers: Sequence[Callable[[Sequence[Turn], Sequence[Turn]], list[Match]]],
) -> Iterator[tuple[Turn | None, Turn | None]]:
    """Pair turns with the first and surest matcher, and leave the gaps between its pairs to the next."""
    if not (old and new and matchers):
        yield from ((turn, None) for turn in old)
        yield from ((None, turn) for turn in new)
        return
    i = j = 0
    for a, b in matchers[0](old, new):
        yield from _align(old[i:a], new[j:b], matchers[1:])
        yield old[a], new[b]
        i, j = a + 1, b + 1
    yield from _align(old[i:], new[j:], matchers[1:])


def _match_identical(old: Sequence[Turn], new: Sequence[Turn]) -> list[Match]:
    return _common_indexes(
        [(turn.prompt, turn.text) for turn in old], [(turn.prompt, turn.text) for turn in new]
    )


def _match_by_prompt(old: Sequence[Turn], new: Sequence[Turn]) -> list[Match]:
    return _common_indexes([turn.prompt or turn.id for turn in old], [turn.prompt or turn.id for turn in new])


def _common_indexes(old: Sequence[Any], new: Sequence[Any]) -> list[Match]:
    """Return the (old, new) indexes of each element of a longest common subsequence."""
    return [(a + step, b + step) for a, b, size in _matching_runs(old, new) for step in range(size)]


def _match_similar(old: Sequence[Turn], new: Sequence[Turn]) -> list[Match]:
    """Match the most alike turns first, then any that do not cross a pair that is already made."""
    from rapidfuzz.distance.Indel import normalized_similarity as alike

    def openings(turn: Turn) -> list[list[str]]:
        return [_split(text[:500].lower())[1::2] for text in (turn.prompt, turn.text)]

    others, scored = list(map(openings, new)), []
    reach = max(5, _MAX_CANDIDATES // len(old) // 2)
    for i, (prompt, reply) in enumerate(map(openings, old)):
        middle = i * len(new) // len(old)
        for j in range(max(0, middle - reach), min(len(new), middle + reach + 1)):
            asked = alike(prompt, others[j][0]) if prompt else 0
            said = alike(reply, others[j][1]) if reply else 0
            if max(asked, said) >= _MIN_SIMILARITY:
                scored.append((-2 * asked - said, abs(j - middle), i, j))
    chosen = [(-1, -1), (len(old), len(new))]
    for _, _, i, j in sorted(scored):
        at = bisect(chosen, (i, j))
        if chosen[at - 1][0] < i < chosen[at][0] and chosen[at - 1][1] < j < chosen[at][1]:
            chosen.insert(at, (i, j))
    return chosen[1:-1]


def _match_by_position(old: Sequence[Turn], new: Sequence[Turn]) -> list[Match]:
    """Match turns in order, as rewrites of each other, if both sides have as many."""
    return [(index, index) for index in range(len(old))] if len(old) == len(new) else []


def _matching_runs(old: Sequence[Any], new: Sequence[Any]) -> list[tuple[int, int, int]]:
    """Return the runs of a longest common subsequence, as (start in old, start in new, length)."""
    from rapidfuzz.distance import Indel

    return [(run.a, run.b, run.size) for run in Indel.editops(old, new).as_matching_blocks() if run.size]


def _split(text: str) -> list[str]:
    """Split text into space, word, space, ..., word, space. A space may be empty."""
    return (_ASCII_WORD if text.isascii() else _WORD).split(text)


def _aligned_pieces(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Cut both texts into (old, new) pieces that correspond. The two are equal where nothing changed."""
    if old == new or not old or not new:
        yield old, new
        return
    if len(old) * len(new) > _MAX_AREA:
        i, j = _split_point(old, new)
        yield from _aligned_pieces(old[:i], new[:j])
        yield from _aligned_pieces(old[i:], new[j:])
        return
    left, right = _split(old), _split(new)
    i = j = 0
    for a, b, size in _matching_runs(left[1::2], right[1::2]):
        a, b, size = 2 * a + 1, 2 * b + 1, 2 * size - 1
        # A lone "the" or comma in the midst of a rewrite is chance, and only breaks up the reading.
        if size == 1 and len(left[a]) < 4 and a - i > 3 and b - j > 3 and a + 2 < len(left):
            continue
        yield from _gap_pieces(left[i:a], right[j:b])
        i, j = a + size, b + size
        before, after = "".join(left[a:i]), "".join(right[b:j])
        yield from [(before, after)] if before == after else zip(left[a:i], right[b:j], strict=True)
    yield from _gap_pieces(left[i:], right[j:])


def _gap_pieces(old: list[str], new: list[str]) -> tuple[tuple[str, str], ...]:
    """Cut what lies between two matches into the shared space before it, the change, and that after it."""
    lead = trail = ""
    if old[0] == new[0]:
        lead, old, new = old[0], old[1:], new[1:]
    if old and new and old[-1] == new[-1]:
        trail, old, new = old[-1], old[:-1], new[:-1]
    return (lead, lead), ("".join(old), "".join(new)), (trail, trail)


def _split_point(old: str, new: str) -> Match:
    """Return where to split two long texts: at a passage that both have, or else in half."""
    for share in (0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8, 0.1, 0.9):
        if found := _shared_passage(old, new, share):
            return found
        if found := _shared_passage(new, old, share):
            return found[::-1]
    return len(old) // 2, len(new) // 2


def _shared_passage(text: str, other: str, share: float) -> Match | None:
    """Return where the passage `share` of the way through `text` starts, and its nearest copy in `other`."""
    i, guess = int(len(text) * share), int(len(other) * share)
    i = max(i, text.find(" ", i, i + _PASSAGE_LENGTH))
    passage = text[i : i + _PASSAGE_LENGTH]
    if i == 0 or len(passage) < _PASSAGE_LENGTH:
        return None
    found = [
        j for j in (other.find(passage, guess), other.rfind(passage, 0, guess + _PASSAGE_LENGTH)) if j >= 0
    ]
    return (i, min(found, key=lambda j: abs(j - guess))) if found else None
