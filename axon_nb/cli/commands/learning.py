"""Memories, skills, ratings and rubrics."""

from pathlib import Path
from typing import Any

import click

from axon_nb.cli import output
from axon_nb.cli.commands.library import saved, shelves
from axon_nb.core.errors import UsageError

_model = click.option("-m", "--model", help="The model to ask.")
_fresh = click.option("--fresh", is_flag=True, help="Ask again, though an answer is stored.")


@click.command()
@click.argument("thread", required=False)
@_model
@_fresh
@output.json_option
def learn(thread: str | None, as_json: bool, **options: Any) -> None:
    """Have a model propose memories from a thread.

    None is used until you approve it.
    """
    found = output.thread_named(thread).learn(**options)
    rows = [{"name": item.name, "state": item.entry.data["state"], "memory": item.text} for item in found]
    output.listing(rows, as_json, ("name", "state", "memory"), empty="The model found nothing to remember.")
    if rows and not as_json:
        output.say("Approve one with `axon library approve NAME`, or in the library's view.")


@click.command()
@click.argument("text", nargs=-1, required=True)
@click.option(
    "--agent", default="", help="Whose memory it is. Without it, threads that have no agent get it."
)
@click.option("--important", is_flag=True, help="Load it in every request.")
def remember(text: tuple[str, ...], agent: str, important: bool) -> None:
    """Add a memory of your own."""
    saved(shelves().remember(" ".join(text), agent=agent, important=important))


@click.group()
def skill() -> None:
    """Add a skill, or draft one from a thread."""


@skill.command()
@click.argument("path", type=click.Path(exists=True, path_type=Path))
def add(path: Path) -> None:
    """Add or update a skill from its folder."""
    saved(shelves().add_skill(path))


@skill.command()
@click.argument("thread", required=False)
@click.option("--name", help="The skill's name.")
@_model
@_fresh
def draft(thread: str | None, name: str | None, **options: Any) -> None:
    """Have a model draft a skill from a thread."""
    item = output.thread_named(thread).draft_skill(name, **options)
    output.say(f"{item.text}\nIt is used once you approve it: `axon library approve {item.name}`.")


@click.command()
@click.argument("name")
@click.argument("criteria", nargs=-1, required=True, metavar='CRITERION="WHAT A GOOD ANSWER DOES"...')
def rubric(name: str, criteria: tuple[str, ...]) -> None:
    """Name some criteria for `eval`."""
    if not all("=" in criterion for criterion in criteria):
        raise UsageError('Write each criterion as name="what a good answer does".')
    saved(shelves().rubric(name, dict(criterion.split("=", 1) for criterion in criteria)))


@click.command()
@click.argument("thread")
@click.argument("turn")
@click.argument("rating", type=click.IntRange(1, 5))
@click.argument("comment", nargs=-1)
def rate(thread: str, turn: str, rating: int, comment: tuple[str, ...]) -> None:
    """Rate a turn from 1 to 5, with a comment."""
    output.thread_named(thread).rate(turn, rating, " ".join(comment))
    output.say(f"Rated {rating} of 5.")


@click.command("eval")
@click.argument("rubric")
@click.argument("thread", required=False)
@click.argument("lines", nargs=-1, metavar="[BRANCH_OR_TURN]...")
@_model
@_fresh
@output.json_option
def evaluate(rubric: str, thread: str | None, lines: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Have a model score turns or branches by a rubric."""
    rows = [
        {
            "line": each.line,
            "criterion": name,
            "score": score.score,
            "reason": score.reason,
            "model-scored by": each.model,
        }
        for each in output.thread_named(thread).evaluate(rubric, *lines, **options)
        for name, score in each.scores.items()
    ]
    output.listing(rows, as_json, ("line", "criterion", "score", "reason", "model-scored by"))
