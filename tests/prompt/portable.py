"""Prints what goes in a request hash for many values, so that two processes or installs can be compared."""

import datetime as dt
import decimal
import json

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from matplotlib.figure import Figure

from axon_nb.prompt import describe, digest

X = np.arange(12) / 4
GRID = np.outer(X, X)
PLOTS = {
    "line": lambda ax, y: (ax.plot(X, y, label="a"), ax.legend(), ax.set_title("t")),
    "scatter": lambda ax, y: ax.figure.colorbar(ax.scatter(X, X, c=y)),
    "bar": lambda ax, y: ax.bar_label(ax.bar(list("abcdefghijkl"), y)),
    "hist": lambda ax, y: ax.hist(y),
    "image": lambda ax, y: ax.imshow(GRID + y),
    "mesh": lambda ax, y: ax.pcolormesh(GRID + y),
    "contour": lambda ax, y: ax.contourf(GRID + y),
    "band": lambda ax, y: ax.fill_between(X, y, y + 1),
    "errors": lambda ax, y: ax.errorbar(X, X, y),
    "box": lambda ax, y: ax.boxplot(y),
    "pie": lambda ax, y: ax.pie(y + 1),
    "arrows": lambda ax, y: ax.quiver(X, X, y, y),
    "note": lambda ax, y: ax.annotate("here", (1, y[-1]), (0, 0), arrowprops={}),
    "dates": lambda ax, y: ax.plot(np.arange(12).astype("M8[D]"), y),
    "date note": lambda ax, y: (
        ax.plot([dt.date(2024, 1, 1)], [1]),
        ax.text(dt.date(2024, 1, int(y[-1])), 1, "a"),
    ),
    "twin": lambda ax, y: (ax.twinx().plot(y), ax.secondary_xaxis("top"), ax.inset_axes((0, 0, 0.3, 0.3))),
    "3d scatter": lambda ax, y: ax.scatter(X, X, y),
    "3d line": lambda ax, y: ax.plot(X, X, y),
    "3d surface": lambda ax, y: ax.plot_surface(GRID, GRID.T, GRID + y),
}


def plot(name, last=9.0):
    figure = Figure(figsize=(3, 2), layout="constrained")
    PLOTS[name](
        figure.add_subplot(projection="3d" if name.startswith("3d") else None), np.append(X[:-1], last)
    )
    return figure


def columns(rows):
    return {
        "id": list(range(rows)),
        "spend": [None if at % 7 == 3 else at * 37 % 1000 / 8 for at in range(rows)],
        "plan": [(None, "free", "team, big")[at % 3] for at in range(rows)],
        "joined": [dt.datetime(2024, 1, 1) + dt.timedelta(hours=at) for at in range(rows)],
        "paid": [at % 2 == 0 for at in range(rows)],
    }


LIBRARIES = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "arrow": pa.table,
    "duckdb": lambda data: duckdb.from_arrow(pa.table(data)),
}


def values():
    for rows in (4, 900):
        yield from ((f"{name} {rows}", make(columns(rows))) for name, make in LIBRARIES.items())
        odd = pd.DataFrame(columns(rows)).assign(
            zoned=lambda f: f.joined.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
            wait=lambda f: f.joined - f.joined[0],
            kind=lambda f: f.plan.astype("category"),
            count=lambda f: (f.spend * 8).astype("Int64"),
            single=np.float32(0.1),
            price=decimal.Decimal("1.10"),
            tags=[{"b", "a", "c"}] * rows,
            month=lambda f: f.joined.dt.to_period("M"),
        )
        yield f"odd {rows}", odd.set_index(["plan", "id"])
    yield "grouped", pl.LazyFrame(columns(900)).group_by("plan").len()
    yield "zoned", duckdb.sql("SELECT TIMESTAMPTZ '2024-01-01 12:00:00+00' AS t")
    yield "array", np.arange(60_000).reshape(200, 100, 3) / 7
    yield "mixed", {"set": {"x", "y", "z", 10, 9}, "n": np.float64(2.5), "when": np.datetime64("2024-01-02")}
    yield from ((name, plot(name)) for name in ("line", "bar", "image"))


def report(named):
    shown = ((name, value, describe("v", value)) for name, value in named)
    return {name: [s.text, [file.identity for file in s.files], digest(value)] for name, value, s in shown}


if __name__ == "__main__":
    print(json.dumps(report(values())))
