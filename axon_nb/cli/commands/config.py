"""Settings, spending and SQL."""

from typing import Any

import click

from axon_nb.cli import output
from axon_nb.core.errors import UsageError, suggest


@click.command()
@click.argument("changes", nargs=-1, metavar="[NAME=VALUE]...")
@click.option("--save", is_flag=True, help="Keep the change in your config file. The program always does.")
@output.json_option
def config(changes: tuple[str, ...], save: bool, as_json: bool) -> None:
    """Show or change settings.

    `NAME=` removes one. In a notebook a change lasts for the kernel, and `system` and model settings such
    as `temperature` can be given too, as defaults for the cells that follow.
    """
    from axon_nb import settings

    if bad := [change for change in changes if "=" not in change]:
        raise UsageError(f"{bad[0]!r:.20} is not a change. Write NAME=VALUE, as in model=local.")
    save = save or output.shell() is None
    given = {name: _checked(name, text, save) for name, _, text in (c.partition("=") for c in changes)}
    if given and save:
        output.say(f"Saved in {settings.save(given)}")
    for name, value in given.items():
        settings.stated().pop(name, None)
        if value is not None and not save:
            settings.stated()[name] = value
    rows = [_row(name) for name in given or {**settings.KNOWN, **settings.stated()}]
    output.listing(
        rows, as_json, ("setting", "value", "from"), lambda r: [r["setting"], r["value"] or "", r["from"]]
    )


def _checked(name: str, text: str, save: bool) -> Any:
    from axon_nb import settings

    if name in settings.KNOWN:
        if text:
            settings.check(name, text, "as given")
        return text or None
    # A name with an underscore may be a model setting, which the check below knows.
    if (save or "_" not in name) and (hint := suggest(name, settings.KNOWN)):
        raise UsageError(f"{name!r} is not a setting.{hint}")
    if save:
        raise UsageError(
            f"{name!r} cannot be saved: it would change answers unseen. Give it in the notebook."
        )
    from axon_nb.engine import setups
    from axon_nb.notebook.lines import typed

    if text:
        setups.check(named := typed({name: text}))
        return named[name]
    return None


def _row(name: str) -> dict[str, Any]:
    from axon_nb import settings
    from axon_nb.store import shown

    value, origin = settings.lookup(name)
    if name == "store":
        value = settings.store()
    elif name == "author":
        value = settings.author()
    if value and name in settings.SECRETS:
        value = "(set)"
    elif value and name == "store":
        value = shown(value)
    elif value and name == "base_url":
        value, _, _ = shown(value).partition("?")  # a query may hold a key
    return {"setting": name, "value": value, "from": origin}


@click.command()
@output.json_option
def cost(as_json: bool) -> None:
    """Show what this project's threads have cost."""
    from axon_nb import settings
    from axon_nb.api.root import axon
    from axon_nb.views import words
    from axon_nb.views.table import table

    sums = ("turns", "cost", "unpriced")
    found = [{key: thread[key] for key in ("name", *sums)} for thread in axon.threads()]
    if as_json:
        output.show_json(found)
        return
    found.append({"name": "all threads"} | {key: sum(t[key] for t in found) for key in sums})
    rows = [(t["name"], t["turns"], words.total(t["cost"], t["unpriced"])) for t in found]
    output.show(table(("thread", "turns", "cost"), rows))
    if output.shell():
        spent = words.total(axon.spent.cost, axon.spent.unpriced)
        output.say(f"This kernel has spent {spent}, of a budget of {words.cost(settings.budget())}.")


@click.command()
@click.argument("query")
@output.json_option
def sql(query: str, as_json: bool) -> None:
    """Run a read-only query on the store.

    The views are projects, threads, branches, turns and entries, and @name is a table of the library.
    """
    from axon_nb import settings
    from axon_nb.store import connect
    from axon_nb.views.table import table

    if "@" in query:
        from axon_nb.api.root import axon

        query = axon.library.with_tables(query)
    columns, rows = connect(settings.store()).query(query)
    if as_json:
        output.show_json([dict(zip(columns, row, strict=True)) for row in rows])
    else:
        output.show(table(columns, rows))
