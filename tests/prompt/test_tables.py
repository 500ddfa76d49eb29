import csv
import io
import json
import os
import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from axon_nb.core.errors import UsageError
from axon_nb.prompt import describe, digest, read_value
from tests.prompt.portable import LIBRARIES, columns, report, values

every_library = pytest.mark.parametrize("make", LIBRARIES.values(), ids=LIBRARIES)


def text(value, *budget):
    return describe("v", value, *budget).text


@every_library
def test_a_small_table_is_whole(make):
    assert text(make(columns(4))).splitlines() == [
        "Table of 4 rows and 5 columns.",
        "Types: integer, float, text, datetime, boolean",
        "id,spend,plan,joined,paid",
        "0,0.0,,2024-01-01,True",
        "1,4.625,free,2024-01-01 01:00:00,False",
        '2,9.25,"team, big",2024-01-01 02:00:00,True',
        "3,,,2024-01-01 03:00:00,False",
    ]


@every_library
def test_values_are_exact(make):
    data = {"n": [2**63 - 1], "x": [1234567.8901234567], "single": np.array([0.1], "f4"), "note": ["a" * 900]}
    assert text(make(data)).endswith(f"9223372036854775807,1234567.8901234567,0.1,{'a' * 900}")


@every_library
def test_a_large_table_has_true_statistics_and_rows_in_every_library(make):
    data = columns(70_000)
    frame = pd.DataFrame(data)
    shown = text(make(data))
    assert shown == text(frame)
    spend = frame.spend
    assert f"min 0.0, max 124.875, mean {spend.mean():.5g}, sd {spend.std():.5g}, 10,000 missing" in shown
    assert "in a sample of 10,000 rows, 2 distinct" in shown
    rows = list(csv.DictReader(io.StringIO(shown.partition("20 sample rows; 69,980 left out.\n")[2])))
    assert (len(rows), rows[0]["id"], rows[-1]["id"]) == (20, "0", "69999")
    assert all(row["plan"] == (data["plan"][int(row["row"])] or "") for row in rows)


@every_library
def test_infinities_gaps_and_empty_tables(make):
    data = {"inf": [np.inf, 1.0] * 2_000, "nan": [np.nan] * 4_000, "same": [0.1] * 4_000}
    assert text(make(data)).splitlines()[1:4] == [
        "- inf (float): min 1.0, max inf, 0 missing",
        "- nan (float): 4,000 missing",
        "- same (float): min 0.1, max 0.1, 0 missing",
    ]
    assert text(make({"a": np.array([], float)})) == "Table of 0 rows and 1 column.\nTypes: float\na"


@every_library
def test_a_column_of_vectors_is_sampled_and_not_counted(make):
    shown = text(make({"embedding": [[0.5] * 100] * 500}))
    assert "nested values, not counted" in shown and '0,"[0.5, 0.5, ' in shown


def test_an_index_and_repeated_names_are_kept():
    frame = pd.DataFrame([[1, 2], [3, 4]], columns=["a", "a"], index=pd.Index(["x", "y"], name="key"))
    assert text(frame).endswith("key,a,a\nx,1,2\ny,3,4")
    assert text(pd.Series([5, 6, 7])[1:]).endswith("index,value\n1,6\n2,7")
    assert text(frame.style) == text(frame)
    assert text(pd.MultiIndex.from_tuples([(1, "x")], names=["n", "key"])).endswith("n,key\n1,x")
    assert text(pd.DataFrame()).startswith("Table of 0 rows and 0 columns.")


@settings(max_examples=40)
@given(st.integers(0, 300), st.integers(1, 150), st.integers(1, 400), st.integers(500, 8_000))
def test_the_budget_holds_and_omissions_are_stated(rows, width, length, budget):
    frame = pd.DataFrame(
        {f"{at}{'n' * length}": [at if at % 2 else "v" * length] * rows for at in range(width)}
    )
    shown = text(frame, budget)
    assert len(shown) <= budget
    assert "left out" in shown or len(shown.splitlines()) == rows + 3
    assert len(text(np.ones((rows, width, 3)) / 3, budget)) <= budget


def test_statistics_do_not_depend_on_the_order_of_summation():
    random = np.random.default_rng(0)
    numbers = random.normal(size=200_000)
    for column in (numbers - numbers.mean(), numbers + 1e9, np.tile([0.1, 0.2, 0.3, 0.40002], 50_000)):
        shuffled = (make({"x": random.permutation(column)}) for make in LIBRARIES.values())
        assert len({text(frame).splitlines()[1] for frame in shuffled}) == 1


def test_a_query_without_an_order_is_sorted_and_one_with_an_order_is_not():
    grouped = pl.LazyFrame({"k": [3, 1, 2, 1]}).group_by("k").agg(n=pl.len())
    counted = duckdb.sql("SELECT k, count(*) AS n FROM (VALUES (3), (1), (2), (1)) t(k) GROUP BY k")
    for query in (grouped, counted):
        assert text(query).endswith("1,2\n2,1\n3,1") and "sorted here" in text(query)
    for query in (grouped.sort("k", descending=True), counted.order("k DESC")):
        assert text(query).endswith("3,1\n2,1\n1,2")
    for make in LIBRARIES.values():
        assert text(make({"JOIN": [2, 1]})).endswith("2\n1")


def test_a_connection_lists_its_tables():
    with duckdb.connect() as connection:
        connection.execute("CREATE TABLE sales (day DATE, total DOUBLE)")
        assert "main.sales: day DATE, total DOUBLE" in text(connection)


def test_arrays():
    assert text(np.array([[1.5, np.nan]])) == "Array of shape (1, 2), float.\n[[1.5, None]]"
    assert text(np.ma.array([1, 2], mask=[0, 1])).endswith("[1, None]")
    assert text(np.array([(1, "a")], dtype=[("n", "i4"), ("s", "U1")])).endswith("n,s\n1,a")
    large = text(np.arange(1_000_000).reshape(1_000, 1_000).T)
    assert "min 0, max 999999" in large and "left out" in large and large.endswith("999999]]")
    assert text(pa.array([1, None])).endswith('value\n1\n""')


def test_describing_copies_no_column():
    rows = 2_000_000
    frame = pd.DataFrame({"x": np.ones(rows), "when": np.zeros(rows, "M8[s]"), "kind": "a"})[1:]
    tracemalloc.start()
    text(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows * 8 / 4


def test_another_process_with_other_settings_agrees():
    code = (
        "import json, matplotlib, numpy, pandas, polars; from tests.prompt.portable import report, values;"
        "numpy.set_printoptions(precision=1, legacy='1.13'); polars.Config.set_float_precision(1);"
        "pandas.set_option('display.precision', 1); matplotlib.rc('font', size=6, family='serif');"
        "print(json.dumps(report(values())))"
    )
    environment = {**os.environ, "PYTHONHASHSEED": "7", "TZ": "America/Denver", "POLARS_MAX_THREADS": "3"}
    printed = subprocess.check_output(
        [sys.executable, "-c", code], env=environment, cwd=Path(__file__).parents[2]
    )
    assert json.loads(printed) == report(values())


def test_the_types_of_pandas_2_and_3_agree():
    new = pd.DataFrame(columns(900))
    old = new.astype({"plan": object, "joined": "M8[ns]", "id": "int32"})
    assert (text(old), digest(old)) == (text(new), digest(new))


@every_library
def test_one_unsampled_value_changes_the_digest(make):
    data = columns(3_000)
    assert not re.search("^1234,", text(make(data)), re.MULTILINE)
    digests = [digest(make(data))]
    for name, column in data.items():
        digests.append(digest(make({**data, name: [*column[:1234], column[1235], *column[1235:]]})))
    digests.append(digest(make({name: column[::-1] for name, column in data.items()})))
    digests.append(digest(make({name.upper(): column for name, column in data.items()})))
    assert len(set(digests)) == len(digests)
    assert digest(make(data)) == digests[0]


@every_library
def test_an_attached_frame_is_whole(make):
    file = read_value("df", make(columns(3_000)))
    assert (file.name, file.media_type) == ("df.csv", "text/csv")
    back = pd.read_csv(io.BytesIO(file.data), parse_dates=["joined"], date_format="ISO8601")
    pd.testing.assert_frame_equal(back, pd.DataFrame(columns(3_000)))


def test_an_attached_frame_has_a_limit():
    with pytest.raises(UsageError, match="over 2,000,000 values"):
        read_value("df", pd.DataFrame({"x": np.zeros(2_000_001)}))


@every_library
def test_a_sampled_table_is_also_given_whole(make):
    frame = make(columns(200))
    shown = describe("v", frame)
    assert shown.cuts == ((20, 200),) and "180 left out" in shown.text
    assert shown.whole == text(frame, 10**6) and len(shown.whole.splitlines()) == 203
    small = describe("v", make(columns(4)))
    assert (small.whole, small.cuts) == (None, ())


def test_every_table_and_array_in_a_structure_is_given_whole():
    value = {"a": pd.DataFrame({"x": range(3000)}), "note": "hi", "b": [np.arange(4000).reshape(2000, 2)]}
    shown = describe("v", value)
    assert shown.cuts == ((20, 3000), (20, 2000)) and shown.whole == text(value, 10**6)


def test_the_whole_text_has_a_cap():
    def whole(last):
        return describe("v", pd.DataFrame({"x": ["a" * 19] * 19_000 + ["b" * last]})).whole

    room = 400_000 - len(whole(1))
    assert len(whole(room)) == 399_999 and whole(room + 2) is None
    half = pd.DataFrame({"x": ["a" * 19] * 11_000})
    assert describe("v", half).whole and describe("v", [half, half]).whole is None


def test_a_row_that_cannot_be_shown_leaves_the_summary():
    shown = describe("v", pd.DataFrame({"x": [[0]] * 3000 + [[iter("a")]] + [[0]] * 3000}))
    assert shown.whole is None and shown.cuts == ((20, 6001),)
