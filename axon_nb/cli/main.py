"""The command group, and the `axon` program."""

import io
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

import click

from axon_nb.core.errors import AxonError, UsageError, suggest
from axon_nb.core.version import __version__

PROGRAM_ONLY = ("ask", "run", "record", "demo")


@cache
def _commands() -> dict[str, click.Command]:
    commands: list[click.Command] = []
    for path in Path(__file__).with_name("commands").glob("[a-z]*.py"):
        module = import_module(f"axon_nb.cli.commands.{path.stem}")
        commands += [value for value in vars(module).values() if isinstance(value, click.Command)]
    nested = {sub for group in commands if isinstance(group, click.Group) for sub in group.commands.values()}
    return {str(command.name): command for command in commands if command not in nested}


class Commands(click.Group):
    """A context's `obj` is the IPython shell under `%axon`, and None in the program."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(name for name in _commands() if ctx.obj is None or name not in PROGRAM_ONLY)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name in (names := self.list_commands(ctx)):
            return _commands()[cmd_name]
        if cmd_name in PROGRAM_ONLY:
            remedy = "To ask from a cell, begin it with %%axon" if cmd_name == "ask" else "Open one for it"
            raise UsageError(f"`axon {cmd_name}` runs in a terminal. {remedy}.")
        listed = f" `{ctx.find_root().info_name} --help` lists them."
        raise UsageError(f"{cmd_name!r} is not a command.{suggest(cmd_name, names) or listed}")


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="axon_nb")
def group() -> None:
    """Conversations with a model that re-run, branch and reproduce like the rest of a notebook."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        group.main(prog_name="axon", windows_expand_args=False)
    except AxonError as error:
        from axon_nb.views.words import plain

        sys.exit(f"Error: {plain(str(error))}")
