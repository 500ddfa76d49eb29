"""What a thread's next request holds."""

from typing import Any

import click

from axon_nb.cli import output
from axon_nb.core.errors import UsageError


@click.command()
@click.argument("words", nargs=-1, metavar="[THREAD] [NAME=VALUE]...")
@click.option("--prompt", default="(your next prompt)", help="The prompt to count.")
@output.json_option
def context(words: tuple[str, ...], prompt: str, as_json: bool) -> None:
    """Show what the next request would send.

    It takes a cell's options, such as tools=sql or attach=report.pdf. Nothing is sent.
    """
    from axon_nb.api.root import axon
    from axon_nb.core.templates import Template
    from axon_nb.notebook import lines
    from axon_nb.views import page

    options = lines.typed(
        {name: value for name, equals, value in (w.partition("=") for w in words) if equals}
    )
    name = options.pop("thread", None) or next((word for word in words if "=" not in word), None)
    found = (axon.thread(name) if name else axon.find()).context(
        Template(prompt), **{"mentions": True} | options
    )
    if as_json:
        return output.show_json(vars(found))
    messages = (
        page.fold(page.small(f"{role} · about {n:,} tokens"), page.prompt(page.escape(text)))
        for role, text, n in found.messages
    )
    return output.show(page.bundle(repr(found), f"<p>{page.escape(found.total)}</p>{''.join(messages)}"))


@click.command()
@click.argument("thread", required=False)
@click.option("--branch", default="main", help="Each branch has its own document.")
@click.option("--add", metavar="TEXT", help="Add a line.")
@click.option("--set", "whole", metavar="TEXT", help="Replace the document.")
@click.option("--edit", is_flag=True, help="Edit it in a new cell, or in your editor.")
@click.option("--history", is_flag=True, help="List its versions.")
@output.json_option
def notes(thread: str | None, branch: str, history: bool, as_json: bool, **change: Any) -> None:
    """Read or edit a thread's Context Document."""
    from axon_nb.views import markdown, page, words

    handle = output.thread_named(thread).on(branch)
    if sum(value not in (None, False) for value in change.values()) > 1:
        raise UsageError("Give one of --add, --set and --edit.")
    if change["edit"] and output.in_kernel():
        on = "" if branch == "main" else f" branch={words.quoted(branch)}"
        output.shell().set_next_input(
            f"%%axon thread={words.quoted(handle.name)}{on} --notes\n{handle.notes}"
        )
        return None
    if change["edit"]:
        change["whole"] = click.edit(handle.notes, extension=".md")
    if change["add"] is not None:
        handle.add_note(change["add"])
    elif change["whole"] is not None:
        handle.set_notes(change["whole"])
    if history:
        versions = [
            {"version": n, "author": e.author, "time": e.time, "text": e.text}
            for n, e in enumerate(handle.note_versions, 1)
        ]
        return output.listing(
            versions,
            as_json,
            ("version", "author", "time", "text"),
            lambda v: [v["version"], v["author"], words.when(v["time"]), v["text"]],
        )
    if as_json:
        return output.show_json({"thread": handle.name, "branch": branch, "text": handle.notes})
    text = handle.notes or "The Context Document is empty. Add to it with --add or --edit."
    return output.show(page.bundle(text, markdown.render(text)))


@click.command()
@output.json_option
def agents(as_json: bool) -> None:
    """List the agents that are defined."""
    from axon_nb.engine import agents as defined
    from axon_nb.engine.host import current_folder, current_project

    found = [
        {
            "name": agent.name,
            "model": agent.model or "",
            "tools": ", ".join(getattr(t, "__name__", getattr(t, "name", str(t))) for t in agent.tools),
            "instructions": agent.instructions,
        }
        for agent in defined.known(current_project(), current_folder()).values()
    ]
    output.listing(
        found,
        as_json,
        ("name", "model", "tools", "instructions"),
        empty=f"No agents. Define one in {defined.FILE}.",
    )


@click.command()
@click.argument("options", default="", metavar="[NAME=VALUE]...")
def fix(options: str) -> None:
    """Ask how to fix the last cell that failed.

    It takes a cell's options. The corrected code goes in a new cell, and is not run.
    """
    from axon_nb.notebook import kernel, lines, magic

    if (shell := output.shell()) is None:
        raise UsageError("fix works on a notebook's last traceback. Run `%axon fix` there.")
    failure = f"This cell failed:\n\n{kernel.scrollback(shell).failure()}\n\n"
    line = options if "format" in lines.options(options, lines.FLAGS) else f"format=code {options}"
    magic.run(shell, line, "Say briefly what is wrong, and correct the cell.", failure)
