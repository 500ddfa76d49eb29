"""Tables in and out: the rows that `map` takes, and entries as a DataFrame."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

from axon_nb.core.errors import AxonError, UsageError
from axon_nb.core.results import Result
from axon_nb.core.turns import Entry, Turn

if TYPE_CHECKING:
    import pandas as pd

MAX_ROWS = 1_000_000


class Entries(list[Entry]):
    """The entries of some turns, in order."""

    def __init__(self, turns: Sequence[Turn]) -> None:
        super().__init__(entry for turn in turns for entry in turn.entries)
        self.turns = turns

    def to_dataframe(self) -> "pd.DataFrame":
        import pandas as pd

        rows = [(e.id, t.id, e.kind, e.author, e.text, e.time) for t in self.turns for e in t.entries]
        return pd.DataFrame(rows, columns=["id", "turn_id", "kind", "author", "text", "time"])


def rows_of(rows: Any) -> tuple["pd.DataFrame", list[dict[str, Any]]]:
    """The table to add answers to, and each row's names: its columns, and `row` for the whole of it."""
    import pandas as pd

    if isinstance(rows, pd.Series):
        rows = rows.to_frame("row" if rows.name is None else rows.name)
    if hasattr(rows, "iter_rows"):  # polars
        rows = rows.iter_rows(named=True)
    if isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Iterable):
        raise UsageError(f"map takes a DataFrame or a list of rows, not {type(rows).__name__}.")
    items = rows if isinstance(rows, pd.DataFrame) else list(islice(rows, MAX_ROWS + 1))
    if len(items) > MAX_ROWS:
        raise UsageError(f"map takes at most {MAX_ROWS:,} rows. Map them in parts.")
    if isinstance(items, pd.DataFrame):
        if not items.columns.is_unique:
            raise UsageError("The rows have two columns of one name. Rename one.")
        records: list[Any] = items.to_dict("records")
        frame = items
    else:
        records = [dict(item) if isinstance(item, Mapping) else {"row": item} for item in items]
        frame = pd.DataFrame(records)
    return frame, [{"row": record, **record} for record in records]


def with_answers(frame: "pd.DataFrame", outcomes: Sequence[Result | AxonError]) -> "pd.DataFrame":
    """Adds `reply`, or the fields of a schema, and `error`. A name that the input has gains `_`."""
    records = [_fields(o.value) if isinstance(o, Result) else {} for o in outcomes]
    names = dict.fromkeys(name for record in records for name in record)
    added: list[tuple[str, Any]] = [
        (name, _typed([record.get(name) for record in records])) for name in names
    ]
    if not names:
        added.append(("reply", [o.text if isinstance(o, Result) else None for o in outcomes]))
    added.append(("error", [_error(outcome) for outcome in outcomes]))
    frame = frame.copy()
    for name, values in added:
        while name in frame.columns:
            name += "_"
        frame[name] = values
    return frame


def _fields(value: Any) -> Mapping[str, Any]:
    if value is None or isinstance(value, Mapping):
        return value or {}
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return dict(value) if hasattr(value, "model_dump") else {"reply": value}


def _typed(values: list[Any]) -> Any:
    """Return values as a typed column.

    A row that failed leaves a gap, which must not turn whole numbers into floats.
    """
    import pandas as pd

    return pd.Series(values, dtype=object).convert_dtypes().array


def _error(outcome: Result | AxonError) -> str | None:
    if isinstance(outcome, AxonError):
        return str(outcome)
    if outcome.stale:
        return "Stale: this reply was recorded for other data."
    return "The reply was cut by the token limit." if outcome.turn.meta.get("cut") else None
