"""Looking back on a thread: learning from it, rating it and scoring it.

Each is a turn that hangs beside the line, like a row of `map`, so it replays and is never context.
"""

import json
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from axon_nb import settings
from axon_nb.api.library import Library
from axon_nb.api.sender import Sender
from axon_nb.core.errors import AxonError, UsageError
from axon_nb.core.items import MAX_DESCRIPTION, Item
from axon_nb.core.results import Result
from axon_nb.core.tree import kept_from
from axon_nb.core.turns import Entry, Json, Turn, new_id
from axon_nb.engine import loop, map_rows, setups
from axon_nb.engine.questions import Question
from axon_nb.library import finding
from axon_nb.library.texts import criteria_of
from axon_nb.store.mirror import ThreadCache

if TYPE_CHECKING:
    from axon_nb.api.thread import Thread

LEARN = (
    "Look back on the conversation above. List up to 8 things that are worth remembering in other"
    " conversations: lasting facts about the user and their work, preferences and corrections. Write each as"
    " one sentence that stands alone. List only what was really said."
)
DRAFT = (
    "Turn the method used in the conversation above into a reusable skill. Give it a short name, a"
    " description that says what it does and when to use it, and numbered instructions in Markdown. "
    "Leave out the particular data of this conversation."
)
SCORE = (
    "You are now a strict grader. Score the assistant's last reply above on each criterion, from 1 (poor) to"
    " 5 (excellent). Give a short reason first.\n\n"
)


@dataclass
class Memories:
    memories: list[str]


@dataclass
class Skill:
    name: str
    description: str
    instructions: str


@dataclass
class Score:
    reason: str
    score: Literal[1, 2, 3, 4, 5]


@dataclass(frozen=True, repr=False)
class Evaluation:
    """A model's scores for the turn `turn_id`, by criterion. They are model-scored, not a person's."""

    line: str
    turn_id: str | None
    rubric: str
    model: str | None
    scores: dict[str, Score]

    @property
    def mean(self) -> float:
        return sum(each.score for each in self.scores.values()) / len(self.scores)

    def __repr__(self) -> str:
        scores = ", ".join(f"{name} {each.score}" for name, each in self.scores.items())
        return f"<{self.rubric} of {self.line}, model-scored by {self.model}: {scores}>"


def _library(thread: "Thread") -> Library:
    return Library(
        lambda where, activity: replace(
            Sender().site(where, activity), location=thread.location, project=thread.project
        )
    )


def _aside(thread: "Thread", prompt: str, schema: Any, about: Json, options: dict[str, Any]) -> Result:
    site = thread.site(options)
    _, tip = finding.standing_at(site)
    if not tip and site.mode not in ("replay", "frozen"):
        raise UsageError(f"Thread {thread.name!r} has no turns here to look back on. Ask something first.")
    setup, *others = setups.stated(options, None)
    if others:
        raise UsageError("This takes one model and one sample.")
    question = Question(Entry("user", prompt, settings.author()), replace(setup, schema=schema), about=about)
    (outcome,) = loop.run(map_rows.run(site, [question], 1))
    if isinstance(outcome, AxonError):
        raise outcome
    return outcome


def learn(thread: "Thread", options: dict[str, Any]) -> list[Item]:
    result = _aside(thread, LEARN, Memories, {"purpose": "learn"}, options)
    facts = {"agent": thread.mirror.meta.get("agent", ""), "origin": result.turn.id}
    texts = dict.fromkeys(
        text[:MAX_DESCRIPTION] for text in map(str.strip, result.value.memories[:20]) if text
    )
    return [_library(thread).propose("memory", text, **facts) for text in texts]


def draft_skill(thread: "Thread", name: str | None, options: dict[str, Any]) -> Item:
    from axon_nb.library import skills

    result = _aside(thread, DRAFT, Skill, {"purpose": "skill"}, options)
    text = skills.composed(name or result.value.name, result.value.description, result.value.instructions)
    return _library(thread).propose("skill", text, bool(options.get("fresh")), origin=result.turn.id)


def evaluate(thread: "Thread", name: str, line: str, options: dict[str, Any]) -> Evaluation:
    """`line` is a branch, whose last turn is scored, or a turn."""
    if (rubric := _library(thread).get(name)).kind != "rubric":
        raise UsageError(f"{rubric.name} is a {rubric.kind}, not a rubric. Make one with `axon rubric`.")
    import typing_extensions  # before Python 3.12, Pydantic takes only its TypedDict

    typed_dict: Any = typing_extensions.TypedDict
    schema = typed_dict("Scores", dict.fromkeys(criteria_of(rubric.text), Score))
    tips = thread.branches
    where = {"branch": line} if line in tips and not kept_from(line) else {"after": tips.get(line) or line}
    result = _aside(
        thread, SCORE + rubric.text, schema, {"purpose": "eval", "rubric": rubric.name}, options | where
    )
    return Evaluation(line, result.turn.parent_id, rubric.name, result.model, dict(result.value))


def rate(thread: ThreadCache, turn: Turn, rating: int, comment: str) -> None:
    if type(rating) is not int or not 1 <= rating <= 5:
        raise UsageError("A rating is a whole number from 1 to 5.")
    mine = {"author": settings.author(), "rating": rating, "comment": comment}
    if mine not in reviews(thread, turn.id)["ratings"]:
        said = Entry("note", comment, settings.author(), {"type": "rating", "participant": "user"})
        meta = {"purpose": "rating", "rating": rating}
        thread.commit(
            Turn((said,), turn.id, author=said.author, meta=meta, batch=new_id()), "", landing="aside"
        )


class Reviews(TypedDict):
    ratings: list[Json]
    evaluations: list[Evaluation]


def reviews(thread: ThreadCache, turn_id: str, line: str = "") -> Reviews:
    """Each person's latest rating of a turn, and its latest evaluation by each rubric and model."""
    with thread.lock:
        tree = thread.refresh()
        beside = (tree.nodes[child] for child in tree.children.get(turn_id, ()))
        turns = thread.turns([n.id for n in beside if n.batch and not n.position and n.status == "complete"])
    ratings, evaluations = {}, {}
    for turn in turns:
        if turn.meta.get("purpose") == "rating":
            ratings[turn.author] = {
                "author": turn.author,
                "rating": turn.meta["rating"],
                "comment": turn.entries[0].text,
            }
        elif turn.meta.get("purpose") == "eval" and (scores := _scores(turn.text)):
            rubric = turn.meta["rubric"]
            evaluations[rubric, turn.model] = Evaluation(
                line or turn_id[:8], turn_id, rubric, turn.model, scores
            )
    return {"ratings": list(ratings.values()), "evaluations": list(evaluations.values())}


def _scores(text: str) -> dict[str, Score]:
    """A restored recording may hold anything."""
    try:
        return {
            name: Score(str(each["reason"]), each["score"])
            for name, each in json.loads(text).items()
            if each["score"] in range(1, 6)
        }
    except (ValueError, KeyError, TypeError, AttributeError):
        return {}
