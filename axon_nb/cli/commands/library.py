"""The library of artifacts, memories, skills and rubrics."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from axon_nb.cli import output
from axon_nb.core.errors import UsageError

if TYPE_CHECKING:
    from axon_nb.api.library import Library
    from axon_nb.core.items import Item

PAGE = 50
_name = click.argument("name")
_SCOPE = click.Choice(("thread", "project", "global"))


def shelves() -> "Library":
    from axon_nb.api.root import axon

    return axon.library


def saved(item: "Item") -> None:
    state = f", {item.entry.data['state']}" if "state" in item.entry.data else ""
    output.say(f"{item.name}:{item.version} ({item.kind}, {item.scope} scope{state})")


@click.group(invoke_without_command=True)
@click.option("-s", "--search", default="", help="Only items that hold this text.")
@click.option("--kind", help="Only this kind, such as table, memory or skill.")
@click.option("--page", default=1, type=click.IntRange(1, 10**9), help=f"Each page has {PAGE} items.")
@output.json_option
@click.pass_context
def library(context: click.Context, search: str, kind: str | None, page: int, as_json: bool) -> None:
    """List and change artifacts, memories and skills."""
    if context.invoked_subcommand:
        return None
    start = PAGE * (page - 1)
    if as_json:
        return output.show_json(shelves().list(search, kind=kind, limit=PAGE, offset=start))
    from axon_nb import settings
    from axon_nb.api import library_browser
    from axon_nb.api.browser import Browser
    from axon_nb.engine.host import current_project
    from axon_nb.views import artifacts

    browser, here = Browser(settings.store()), current_project().locator
    found = library_browser.page(browser, here, search, kind or "", PAGE + 1, start)
    still = artifacts.listing(found[:PAGE], f"Older items: --page {page + 1}" if found[PAGE:] else "")
    state = {"view": "library", "project": here, "text": search, "kind": kind, "start": start}
    return output.show_view(browser, state, still)


@library.command()
@_name
def show(name: str) -> None:
    """Show an item, or NAME:VERSION."""
    from axon_nb.notebook import formatters

    item = shelves().get(name)
    return output.show(formatters.item(item)) if output.in_kernel() else output.say(item)


@library.command()
@_name
@output.json_option
def versions(name: str, as_json: bool) -> None:
    """List an item's versions."""
    from axon_nb.views import words

    found = [
        {
            "version": i.version,
            "author": i.entry.author,
            "time": words.when(i.time),
            "thread": i.thread,
            "turn": i.turn_id[:8],
        }
        for i in shelves().versions(name)
    ]
    output.listing(found, as_json, ("version", "author", "time", "thread", "turn"))


@library.command("diff")
@_name
@click.argument("a", type=int, required=False)
@click.argument("b", type=int, required=False)
def compare(name: str, a: int | None, b: int | None) -> None:
    """Compare two versions: by default, the last two."""
    from axon_nb.notebook import formatters
    from axon_nb.views.changes import Change

    old, new = shelves().pair(name, a, b)
    if output.in_kernel():
        return output.show(formatters.item(new, old))
    return click.echo(Change(old.entry, new.entry).text(color=sys.stdout.isatty()))


@library.command()
@_name
@click.argument("source")
@click.option("--kind", help="Save text as a document, page, map, slides or table.")
@click.option("--description")
@click.option("--scope", type=_SCOPE)
@click.option("--thread", help="Keep it on this thread. SOURCE may then be one of its turns or branches.")
def save(name: str, source: str, thread: str | None, **facts: Any) -> None:
    """Save a variable, a file or an answer."""
    from axon_nb.engine.host import host

    if Path(source).expanduser().is_file():
        value: Any = Path(source).expanduser()
    elif source in host().names():
        value = host().names()[source]
    elif thread:
        value = output.thread_named(thread).turn_for_command(source)
    else:
        raise UsageError(f"{source!r} is no file or variable. For an answer, give its turn and --thread.")
    if thread:
        facts["thread"] = thread
    saved(shelves().save(name, value, **facts))


@library.command("export")
@_name
@click.option(
    "-o", "path", required=True, type=click.Path(path_type=Path), help="A file, or a skill's folder."
)
def write(name: str, path: Path) -> None:
    """Write an item to a file. A table goes as .csv or .json."""
    from axon_nb.library import skills
    from axon_nb.notebook.saved_file import write_whole

    item = shelves().get(name)
    files = {path: item.data}
    if item.kind == "table":
        if path.suffix not in (".csv", ".json"):
            raise UsageError("A table is written as .csv or .json. Give such a name.")
        files[path] = (item.to_csv() if path.suffix == ".csv" else item.to_json()).encode()
    elif item.kind == "skill":
        files = {(path / inside).resolve(): data for inside, data in skills.files(item).items()}
        if not all(file.is_relative_to(path.resolve()) for file in files):
            raise UsageError(f"{name} names a file outside its folder, so nothing was written.")
    for file, data in files.items():
        with suppress(OSError):  # the write then fails, and says why
            file.parent.mkdir(parents=True, exist_ok=True)
        write_whole(file, data)
    output.say(f"Wrote {path}")


@library.command("edit")
@_name
@click.argument("text", required=False)
def revise(name: str, text: str | None) -> None:
    """Replace an item's text, or open it in your editor."""
    if text is None and output.in_kernel():
        code = f"from axon_nb import axon\n\naxon.library.edit({name!r}, {shelves().get(name).text!r})"
        output.shell().set_next_input(code)
    elif (text := text or click.edit(shelves().get(name).text, extension=".md")) is not None:
        saved(shelves().edit(name, text))


@library.command()
@_name
@click.argument("version", type=int)
def rollback(name: str, version: int) -> None:
    """Make an old version the latest."""
    saved(shelves().rollback(name, version))


@library.command()
@_name
@click.argument("scope", type=_SCOPE)
def scope(name: str, scope: str) -> None:
    """Say who may mention an item."""
    saved(shelves().set_scope(name, scope))


@library.command()
@click.argument("names", nargs=-1, required=True)
@click.option("--important", is_flag=True, help="Load these memories in every request.")
def approve(names: tuple[str, ...], important: bool) -> None:
    """Let memories or skills be used."""
    for name in names:
        saved(shelves().approve(name, important=important))


@library.command()
@click.argument("names", nargs=-1, required=True)
def archive(names: tuple[str, ...]) -> None:
    """Stop items from being used."""
    for name in names:
        saved(shelves().archive(name))


@click.command()
@click.option("--instructions", help="Instructions for every thread of the project.")
@click.option("--pin", multiple=True, metavar="NAME", help="Send this item with every request.")
@click.option("--unpin", multiple=True, metavar="NAME")
@output.json_option
def project(as_json: bool, **changes: Any) -> None:
    """Show or change the project's instructions and pinned items."""
    from axon_nb.engine.host import current_project

    here = current_project()
    found = {"project": here.name, "folder": here.folder, **shelves().project(**changes)}
    if as_json:
        return output.show_json(found)
    found["pinned"] = ", ".join(found["pinned"])
    return output.say("\n".join(f"{key}: {value or '(none)'}" for key, value in found.items()))


@click.command()
@click.argument("old", type=click.Path(path_type=Path), metavar="OLD_FOLDER")
def relink(old: Path) -> None:
    """Bring a moved folder's threads and items to this one."""
    from axon_nb import settings
    from axon_nb.engine.host import current_project
    from axon_nb.store import connect, projects
    from axon_nb.store.ops import items

    was, here = projects.at_folder(old.expanduser().resolve()), current_project()
    renamed = connect(settings.store()).run(items.relink, was.locator, here._asdict())
    output.say(
        f"{here.folder or here.name} now has the threads of {was.folder}. Restart any kernel that uses them."
    )
    if renamed:
        output.say(f"Threads begun here under the same names are now {', '.join(renamed)}.")
