"""Timelines and diffs."""

import sys

import click

from axon_nb.cli import output


@click.command()
@click.argument("thread", required=False)
@click.argument("a", required=False)
@click.argument("b", required=False)
@click.option("--thread", "other", metavar="OTHER", help="Compare with this thread; B is then a line of it.")
@output.json_option
def diff(thread: str | None, a: str | None, b: str | None, other: str | None, as_json: bool) -> None:
    """Compare two branches or turns.

    With neither, main is compared with the line that it last left.
    """
    from axon_nb.views import diff as view

    handle = output.thread_named(thread)
    if other:
        found = handle.diff(a or handle.branch, output.thread_named(other).on(b or "main"))
    else:
        found = handle.diff(a, b)
    if as_json:
        output.show_json(found.to_json())
    elif output.in_kernel():
        output.show(view.bundle(found))
    else:
        click.echo(view.text(found, color=sys.stdout.isatty()))
