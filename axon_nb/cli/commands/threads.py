"""Listing, branching and erasing."""

from pathlib import Path
from typing import Any

import click

from axon_nb.cli import output
from axon_nb.cli.output import thread_named
from axon_nb.core.errors import UsageError


@click.command()
@click.option("--all", "everywhere", is_flag=True, help="List every project's threads.")
@output.json_option
def threads(everywhere: bool, as_json: bool) -> None:
    """List this project's threads."""
    from datetime import datetime

    from axon_nb import settings
    from axon_nb.store import connect
    from axon_nb.store.ops.threads import listing
    from axon_nb.views import words

    def row(thread: dict[str, Any]) -> list[object]:
        cost = words.total(thread["cost"], thread["unpriced"])
        updated = words.when(datetime.fromisoformat(thread["updated"]))
        values = [thread["name"], thread["turns"], thread["branches"], cost, updated]
        return [thread["project"], *values] if everywhere else values

    found = connect(settings.store()).run(listing, None if everywhere else _project_locator())
    columns = ["thread", "turns", "branches", "cost", "updated"]
    empty = "No threads yet. Ask something with %%axon or `axon ask`."
    output.listing(found, as_json, ["project", *columns] if everywhere else columns, row, empty)


def _project_locator() -> str:
    """The program has no notebook to ask for its folder, and starts sooner without that code."""
    from axon_nb.store import projects

    if output.shell() is None:
        return projects.containing(Path.cwd()).locator
    from axon_nb.engine.host import current_project

    return current_project().locator


@click.command()
@click.argument("thread", required=False)
@output.json_option
def branches(thread: str | None, as_json: bool) -> None:
    """List a thread's branches."""
    handle = thread_named(thread)
    tips = handle.branches
    last = {turn.id: turn for turn in handle.cache.turns([tip for tip in tips.values() if tip])}
    found = [
        {
            "branch": name,
            "tip": tip and last[tip].public_id,
            "turns": len(handle.cache.tree.path(tip)),
            "last prompt": " ".join(last[tip].prompt[:200].split())[:60] if tip else "",
        }
        for name, tip in tips.items()
    ]
    columns = ("branch", "tip", "turns", "last prompt")
    output.listing(
        found, as_json, columns, lambda b: [b["branch"], (b["tip"] or "")[:8], b["turns"], b["last prompt"]]
    )


@click.command()
@click.argument("thread", required=False)
@click.option("--at", metavar="TURN", help="End at this turn or branch.")
@click.option("--limit", default=20, type=click.IntRange(1), help="How many turns to show.")
@output.json_option
def read(thread: str | None, at: str | None, limit: int, as_json: bool) -> None:
    """Show a thread's turns, a page at a time."""
    from axon_nb.views import timeline

    handle = thread_named(thread)
    page = handle.read(at, limit)
    if as_json:
        turns = [turn.to_json() for turn in page.turns]
        for entry in (entry for turn in turns for entry in turn["entries"]):
            entry["data"] = {key: value for key, value in entry["data"].items() if key != "provider"}
        return output.show_json({"turns": turns, "earlier": page.earlier})
    output.show(timeline.entries(page.turns, f"{handle.name} / {at or handle.branch}"))
    return output.say(f"Earlier turns: --at {page.earlier[:8]}") if page.earlier else None


@click.command()
@click.argument("thread")
@click.argument("name")
@click.option("--at", metavar="TURN", help="Fork at this turn or branch, and not where main stands.")
def fork(thread: str, name: str, at: str | None) -> None:
    """Start a named branch."""
    output.say(f"{thread_named(thread).fork(name, at).branch} is a branch of {thread}.")


@click.command()
@click.argument("thread")
@click.argument("line", metavar="BRANCH_OR_TURN")
def select(thread: str, line: str) -> None:
    """Move main to another line."""
    _say_tip(thread_named(thread).select(line).find())


@click.command()
@click.argument("thread")
@click.option("--by", default=1, type=click.IntRange(0), help="How many turns to go back.")
@click.option("--to", metavar="TURN", help="Go back to this turn.")
def rewind(thread: str, by: int, to: str | None) -> None:
    """Move main back, and keep the turns after it as a branch."""
    _say_tip(thread_named(thread).rewind(to or by).find())


def _say_tip(turn_id: str | None) -> None:
    output.say(f"main is at {(turn_id or 'root')[:8]}.")


@click.command()
@click.argument("thread")
@click.argument("branch")
@click.argument("name")
def rename(thread: str, branch: str, name: str) -> None:
    """Give a branch another name."""
    thread_named(thread).rename(branch, name)
    output.say(f"{branch} is now {name}.")


@click.command()
@click.argument("thread")
@click.argument("turn")
@click.argument("prompt", nargs=-1, required=True)
def edit(thread: str, turn: str, prompt: tuple[str, ...]) -> None:
    """Ask another prompt in a turn's place."""
    from axon_nb.views.turn import answer

    output.show(answer(thread_named(thread).edit_sync(turn, " ".join(prompt), mentions=True)))


@click.command()
@click.argument("thread")
@click.argument("turn")
@output.yes_option
def redact(thread: str, turn: str, yes: bool) -> None:
    """Erase a turn's content for good."""
    output.say(thread_named(thread).redact(turn, confirm=not yes))


@click.command()
@click.argument("thread")
@output.yes_option
def delete(thread: str, yes: bool) -> None:
    """Erase a thread for good."""
    try:
        handle = thread_named(thread)
    except UsageError as missing:  # deleting twice is no error
        return output.say(f"Nothing was deleted. {missing}")
    return output.say(handle.delete(confirm=not yes))
