"""How results, handles and diffs look as a cell's last line."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


def _result(result: Any) -> Any:
    from axon_nb.views import turn

    return turn.answer(result)


def _thread(thread: Any) -> Any:
    from axon_nb.views import timeline

    return timeline.entries(thread.read().turns, f"{thread.name} / {thread.branch}")


def _diff(found: Any) -> Any:
    from axon_nb.views import diff

    return diff.bundle(found)


def register(shell: "InteractiveShell") -> None:
    formatter = shell.display_formatter.mimebundle_formatter  # type: ignore[union-attr]
    formatter.for_type_by_name("axon_nb.core.results", "Result", _result)
    formatter.for_type_by_name("axon_nb.threads.handles", "Thread", _thread)
    formatter.for_type_by_name("axon_nb.core.diff", "Diff", _diff)
