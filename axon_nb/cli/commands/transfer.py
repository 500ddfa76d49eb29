"""Import, export, backup and copy."""

import sys
from contextlib import suppress

import click

from axon_nb.cli import output
from axon_nb.core.errors import UsageError

_restore = click.option("--restore", is_flag=True, help="Also bring back threads that were deleted there.")


def _is_watched(as_json: bool) -> bool:
    return not as_json and (output.in_kernel() or sys.stderr.isatty())


def _show(report: object, as_json: bool) -> None:
    if as_json:
        output.show_json(vars(report))
    else:
        output.say(report)


@click.command("import")
@click.argument("path", metavar="FILE")
@_restore
@click.option("--trust", is_flag=True, help="Also take its memories, skills, instructions and global items.")
@output.json_option
def import_(path: str, restore: bool, trust: bool, as_json: bool) -> None:
    """Bring in conversations.

    FILE is an export from ChatGPT or Claude (zip, folder or JSON), OpenAI-format JSONL, ShareGPT, OASST
    trees, or a lossless export. A repeat adds only what is new, and a bad file changes nothing.
    """
    from axon_nb.interop.importing import import_file

    report = import_file(path, restore=restore, trust=trust, progress=_is_watched(as_json))
    _show(report, as_json)


@click.command()
@click.argument("threads", metavar="[THREAD]...", nargs=-1)
@click.option(
    "-o", "out", metavar="FILE", required=True, help="Ends in .jsonl, .md, .html, .ipynb or .parquet."
)
@click.option(
    "--format", "form", metavar="NAME", help="jsonl (lossless), md, html, ipynb, parquet or openai."
)
@click.option("--branch", "branches", multiple=True, help="Only this branch; may be repeated.")
@click.option("--all", "everything", is_flag=True, help="Every thread of the project.")
def export(
    threads: tuple[str, ...], out: str, form: str | None, branches: tuple[str, ...], everything: bool
) -> None:
    """Write threads to a file.

    With no THREAD, it is the project's latest.
    """
    from axon_nb.api.root import axon
    from axon_nb.core.items import LIBRARY
    from axon_nb.interop import exporting

    if everything and threads:
        raise UsageError("Name threads or give --all, not both.")
    if everything:
        threads = tuple(thread["id"] for thread in reversed(axon.threads()))
        if (form or out.rpartition(".")[2]) == "jsonl":  # only the lossless format can hold the library
            with suppress(UsageError):
                threads += (axon.find(LIBRARY).id,)
    output.say(exporting.export(threads or [axon.find()], out, format=form, branches=branches))


@click.command()
@click.argument("path", metavar="FILE")
def backup(path: str) -> None:
    """Take a snapshot of the whole store, while kernels go on writing."""
    from axon_nb.interop import copying

    output.say(f"Wrote {copying.backup(path)}. It is a store: set AXON_STORE to it to use it.")


@click.command()
@click.argument("stores", metavar="[SOURCE] TARGET", nargs=-1)
@click.option("--as", "name", metavar="PROJECT", help="Make it this named project, which a team can share.")
@_restore
@output.json_option
def copy(stores: tuple[str, ...], name: str | None, restore: bool, as_json: bool) -> None:
    """Copy this project to another store.

    A store is a file's path or a postgresql:// URL. SOURCE is the store in use, unless given.
    """
    from axon_nb.interop.copying import copy_project

    if len(stores) not in (1, 2):  # click's own message would repeat an argument, and its password
        raise UsageError("Name the store to copy to, or the source and then the target.")
    source = stores[0] if len(stores) == 2 else None
    report = copy_project(
        stores[-1], source=source, name=name, restore=restore, progress=_is_watched(as_json)
    )
    _show(report, as_json)
