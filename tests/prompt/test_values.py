import dataclasses
import datetime as dt
import io
import subprocess
import sys
import threading
from decimal import Decimal

import numpy as np
import pandas as pd
import pydantic
import pytest
from IPython.display import Image as DisplayImage
from PIL import Image

from axon_nb.core.errors import UsageError
from axon_nb.core.results import Result
from axon_nb.core.turns import Entry, Turn
from axon_nb.prompt import describe, digest, read_value
from axon_nb.prompt.digests import image_identity as identity
from tests.prompt.portable import PLOTS, plot

ANSWER = Result(Turn((Entry("user", "Capital?"), Entry("assistant", "Paris"))), "geo", "id", "main")


@dataclasses.dataclass
class Job:
    tags: set
    token: str = dataclasses.field(default="secret", repr=False)


class Code(pydantic.BaseModel):
    label: str
    key: pydantic.SecretStr


@dataclasses.dataclass
class Login:
    password: str

    def __repr__(self):
        return "Login(***)"


class Plain:
    def __init__(self):
        self.key = "secret"


def double(x):
    return 2 * x


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("a {{b}}\n" * 5_000, "a {{b}}\n" * 5_000),
        (2**80, str(2**80)),
        (0.1 + 0.2, "0.30000000000000004"),
        (Decimal("1.10"), "1.10"),
        ([np.float32(0.1), np.int8(3), np.True_, np.str_("a")], "[0.1, 3, True, 'a']"),
        *((missing, "None") for missing in (None, float("nan"), pd.NA, pd.NaT, np.datetime64("NaT"))),
        ({"b": {10, 9, 100}, "a": {"y", "x"}}, "{'b': {9, 10, 100}, 'a': {'x', 'y'}}"),
        ({"day": dt.date(2024, 1, 2)}.items(), "[('day', 2024-01-02)]"),
        (list(range(50_000)), str(list(range(50_000)))),
        (Job({"b", "a"}), "Job(tags={'a', 'b'})"),
        (Code(label="x", key="secret"), "Code(label='x', key=**********)"),
        (Login("secret"), "Login(***)"),
        (Plain(), "<Plain object>"),
        (double, "def double(x):\n    return 2 * x"),
        (len, "def len(obj, /)"),
        (ANSWER, "Paris"),
        ({"r": [ANSWER]}, "{'r': ['Paris']}"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_values(value, expected):
    assert describe("v", value).text == expected


def test_a_list_that_holds_itself():
    loop = [1]
    loop.append(loop)
    assert describe("v", loop).text == "[1, ...]"
    with pytest.raises(UsageError, match="holds itself"):
        digest(loop)


def test_what_cannot_be_shown_is_refused():
    class Broken:
        def __repr__(self):
            raise RuntimeError("no")

    deep, wide = [], ["x" * 100]
    for _ in range(5_000):
        deep = [deep]
    for _ in range(60):
        wide = [wide, wide]
    numbers = iter([1])
    for value, cause in [
        (deep, "nested"),
        (wide, "2,000,000"),
        (numbers, "uses up"),
        (Broken(), "RuntimeError"),
    ]:
        with pytest.raises(UsageError, match=cause):
            describe("v", value)
    assert next(numbers) == 1


def test_a_structure_may_fill_its_limit():
    assert len(describe("v", ["a" * 1_999_996]).text) == 2_000_000
    for value in (["a" * 1_999_997], set(range(1_000_001))):
        with pytest.raises(UsageError, match="2,000,000 characters"):
            describe("v", value)


def test_digests_tell_values_apart():
    when = np.array([0, 1], "M8[ns]")
    different = [
        *(1, 1.0, True, "1", b"1", None, [1], [[1]], {1}, {1: 1}, Decimal(1), ["ab", "c"], ["a", "bc"]),
        *(Job({1}), Job({1}, "other"), double, ANSWER, when[0], when[1], when, when[::-1]),
        *(
            np.zeros((2, 3)),
            np.zeros((3, 2)),
            np.ma.array([1, 1], mask=[0, 1]),
            np.ma.array([1, 1], mask=[1, 0]),
        ),
        *(pd.Series([1], index=[at]) for at in (0, 1)),
        *(pd.Categorical(["a"], order) for order in (["a", "b"], ["b", "a"])),
    ]
    assert len({digest(value) for value in different}) == len(different)


def test_a_digest_ignores_layout_in_memory():
    grid = np.arange(90_000.0).reshape(300, 300)
    assert digest(grid) == digest(np.asfortranarray(grid)) == digest(grid.astype(">f8"))
    assert digest(np.array([np.nan])) == digest(-np.array([np.nan]))
    assert digest(["ab"] * 2) == digest(["ab", "".join("ab")])


def test_digests_in_saved_notebooks_stay_valid():
    assert (
        digest({"a": [1, 2.5, "é", None], "b": pd.DataFrame({"x": [1.5], "y": ["z"]})})
        == "5923cd9880b7816aa5f7b87d20075a31"
    )


def test_hidden_state_cannot_be_digested():
    with pytest.raises(UsageError, match="whether a lock has changed"):
        digest({"a": threading.Lock()})


@pytest.mark.parametrize("name", PLOTS)
def test_a_figure_is_known_by_what_it_plots(name):
    figure = plot(name)
    shown = describe("ax", figure.axes[0])
    (file,) = shown.files
    assert (shown.text, file.text, Image.open(io.BytesIO(file.data)).format) == ("[image: ax]", None, "PNG")
    figure.set_size_inches(7, 5)
    assert file.identity == identity(figure) == identity(plot(name, 9.0 + 1e-14)) != identity(plot(name, 8.0))


def test_titles_limits_and_scales_are_part_of_a_figure():
    changes = [{}, {"title": "other"}, {"xlabel": "x"}, {"ylim": (0, 1)}, {"yscale": "log"}]
    figures = [plot("line") for _ in changes]
    for figure, change in zip(figures, changes, strict=True):
        figure.axes[0].set(**change)
    assert len(set(map(digest, figures))) == len(changes)


def test_images_alone_and_in_lists():
    red, blue = (Image.new("RGB", (3_000, 30), colour) for colour in ("red", "blue"))
    shown = describe("pair", [red, blue])
    assert shown.text == "[[image: pair 1], [image: pair 2]]"
    assert shown.files[0].identity != shown.files[1].identity
    assert (Image.open(io.BytesIO(shown.files[0].data)).size, red.size) == ((2_000, 20), (3_000, 30))
    png = read_value("red", red).data
    assert describe("v", DisplayImage(png)).files[0].data == png


def test_plain_values_load_no_library():
    code = (
        "import sys; from pathlib import Path; from axon_nb.prompt import *;"
        "describe('v', {'a': [1, object()]}); digest({'a': [1]}); Path('a.pdf').write_bytes(b'%PDF-');"
        "read('a.pdf', Path()).identity; print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    heavy = "pandas polars numpy matplotlib duckdb pyarrow pydantic PIL pypdf openpyxl httpx2 turbohtml"
    assert not loaded & set(heavy.split())
