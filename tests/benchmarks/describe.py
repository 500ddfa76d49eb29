"""Describing a 10-million-row frame.

Each frame is measured in a new process. Memory is the peak of that process's resident size during the first
call, above its size before, so it counts what polars, Arrow and DuckDB allocate too. Linux only.
"""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from axon_nb.prompt import describe
from tests.benchmarks.timing import Row, interleaved, timed

ROWS = 10_000_000
KINDS = ("pandas", "pandas-filtered", "pandas-objects", "polars", "polars-lazy", "duckdb")


def make(kind, rows):
    import pandas as pd

    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "id": np.arange(rows),
            "spend": np.where(random.random(rows) < 0.01, np.nan, random.normal(50, 9, rows)),
            "visits": random.integers(0, 40, rows),
            "joined": random.integers(0, 10**9, rows).astype("M8[s]").astype("M8[us]"),
            "plan": pd.Series(["free", "team", "business"]).take(random.integers(0, 3, rows)).array,
        }
    )
    if kind == "pandas-filtered":
        return frame[frame.id != 5]
    if kind == "pandas-objects":
        return frame.astype({"plan": object})
    if kind.startswith("polars"):
        import polars as pl

        return pl.from_pandas(frame).lazy() if kind == "polars-lazy" else pl.from_pandas(frame)
    if kind == "duckdb":
        import duckdb

        duckdb.from_df(frame).create(f"t{rows}")
        return duckdb.table(f"t{rows}")
    return frame


def resident(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def measure(kind):
    describe("warm", make(kind, 20_000))
    frame = make(kind, ROWS)
    # Allocators keep freed pages for a while, and a copy could hide in them.
    sys.modules["pyarrow"].default_memory_pool().release_unused()
    time.sleep(2)
    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS")
    describe("frame", frame)
    extra = resident("VmHWM") - before
    works = (
        lambda: describe("frame", frame),
        lambda: frame.describe().fetchall() if kind == "duckdb" else frame.describe(),
    )
    return *interleaved(timed, works, 3, warm=0), extra / 1e6


def rows():
    extras = []
    for kind in KINDS:
        ours, own, extra = json.loads(subprocess.check_output([sys.executable, "-m", __name__, kind]))
        extras.append(extra)
        yield Row(f"describe 10 million rows, {kind}", ours, own, "its own `describe()`", 1.5)
    yield Row("the most extra memory of these", max(extras), ROWS * 8 / 1e6, "one column", 0.5, "MB")


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1])))
