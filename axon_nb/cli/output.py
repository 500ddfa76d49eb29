"""A command's output: rich in a kernel, and text elsewhere."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from axon_nb.api.browser import Browser
    from axon_nb.api.thread import Thread

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask first.")


def shell() -> Any:
    """The IPython shell, under `%axon`."""
    return click.get_current_context().find_root().obj


def in_kernel() -> bool:
    return hasattr(shell(), "kernel")


def thread_named(name: str | None) -> "Thread":
    from axon_nb.api.root import axon

    return axon.find(name)


def say(text: object) -> None:
    from axon_nb.views.words import plain

    print(plain(str(text)))


def show(bundle: Mapping[str, Any]) -> None:
    if in_kernel():
        from IPython.display import display

        display(bundle, raw=True)
    else:
        print(bundle["text/plain"])


def show_json(data: object) -> None:
    import json

    print(json.dumps(data, indent=2, default=str))


def show_view(browser: "Browser", state: dict[str, Any], still: dict[str, str]) -> None:
    """A live view in a kernel, and its `still` form elsewhere."""
    if in_kernel():
        from axon_nb.notebook import formatters

        show(formatters.live(browser, lambda: state, still))
    else:
        show(still)


def listing(
    items: Iterable[Mapping[str, Any]],
    as_json: bool,
    columns: Sequence[str],
    row: Callable[[Any], Sequence[object]] | None = None,
    empty: str = "Nothing was found.",
) -> None:
    """All of each item as JSON, or a table of `columns`. `row` gives an item's values for the table."""
    from axon_nb.views.table import table

    items = list(items)
    if as_json:
        show_json(items)
    elif items:
        show(table(columns, [row(item) if row else [item[name] for name in columns] for item in items]))
    else:
        say(empty)
