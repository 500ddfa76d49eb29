"""`%axon COMMAND`, and tab completion for both magics."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from IPython.core.magic import no_var_expand

from axon_nb.core.errors import AxonError, UsageError
from axon_nb.notebook import lines, magic

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


def register(shell: "InteractiveShell") -> None:
    @no_var_expand
    def axon(line: str) -> None:
        """Manage threads: `%axon` lists the commands. To ask a model, begin a cell with `%%axon`."""
        run(shell, line)

    shell.register_magic_function(axon, "line")
    shell.set_hook("complete_command", lambda shell, event: completions(shell, event), re_key=r"\s*%%?axon\s")


def run(shell: "InteractiveShell", line: str) -> None:
    import click

    from axon_nb.cli.main import group

    args = lines.words(line)
    if args[:1] == ["fix"] and {"-h", "--help"}.isdisjoint(args):
        args = ["fix", "--", line.strip().removeprefix("fix")]  # its options are a cell's
    elif args[:1] == ["config"] and {"-h", "--help"}.isdisjoint(args):
        given = lines.options(line.strip().removeprefix("config"), ("save", "json")).items()
        args = ["config", *(f"--{name}" if value is True else f"{name}={value}" for name, value in given)]
    elif (
        query := re.fullmatch(r"\s*sql\s+(--json\s+)?([^-\"'].*?)(\s+--json)?\s*", line, re.DOTALL)
    ) is not None:
        args = ["sql", *["--json"] * bool(query[1] or query[3]), query[2]]  # its quotes are SQL's own
    elif args[:1] == ["help"] or not args:
        args = [*args[1:], "--help"]
        if args == ["--help"]:
            print(magic.HELP.rpartition("\n\n")[0], end="\n\n")
    try:
        group.main(args, "%axon", standalone_mode=False, obj=shell)
    except click.Abort:
        raise magic.Interrupted("The command was stopped.") from None
    except click.ClickException as error:
        raise UsageError(f"{error.format_message()}\n`%axon {args[0]} --help` explains it.") from None


def completions(shell: "InteractiveShell", event: Any) -> list[str]:
    import click

    from axon_nb import settings
    from axon_nb.agent.request import SETTINGS
    from axon_nb.cli.main import group
    from axon_nb.threads.api import axon
    from axon_nb.threads.setups import OPTIONS

    line = event.text_until_cursor.rpartition("\n")[2].lstrip()
    *before, word = re.split(r"\s+", line)
    found: list[str] = []
    with suppress(AxonError):
        if word.startswith("thread=") or (
            before[0] == "%axon" and len(before) == 2 and before[1] != "config"
        ):
            found = [thread["name"] for thread in axon.threads()]
        elif word.startswith(("branch=", "after=")) and (thread := re.search(r"thread=(\S+)", line)):
            found = list(axon.find(thread[1]).branches)
        elif word.startswith("mode="):
            found = list(settings.MODES)
        elif before[0] == "%%axon":
            names = {*OPTIONS, *lines.TEXT, *SETTINGS} - set(lines.FLAGS)
            found = [*(f"{name}=" for name in names), *(f"--{flag}" for flag in lines.FLAGS)]
        elif before[1:2] == ["config"]:
            found = [f"{name}=" for name in (*settings.KNOWN, "system", *SETTINGS)]
        elif len(before) == 1:
            found = group.list_commands(click.Context(group, obj=shell))
    return sorted(found)
