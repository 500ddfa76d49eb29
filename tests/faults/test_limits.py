"""The stated limits that are cheap to reach: each takes its size, and refuses one more."""

import pytest

from axon_nb import axon
from axon_nb.core import mentions
from axon_nb.core.errors import UsageError
from axon_nb.notebook import lines
from axon_nb.prompt import describe
from axon_nb.prompt.file_types import from_bytes


def nested(depth):
    return [nested(depth - 1)] if depth else 0


LIMITS = {
    "prompt": (10_000_000, lambda n: axon.append("a" * n, thread="t")),
    "notes": (200_000, lambda n: axon.thread("t").set_notes("a" * n)),
    "name": (200, lambda n: axon.append("a", thread="a" * n)),
    "memory": (2_000, lambda n: axon.library.remember("a" * n)),
    "criteria": (30, lambda n: axon.library.rubric("r", {f"c{i}": "good" for i in range(n)})),
    "mentions": (100, lambda n: mentions.find(" ".join(f"@a{i}" for i in range(n)))),
    "first line": (100_000, lambda n: lines.options("system=".ljust(n, "a"))),
    "nesting": (100, lambda n: describe("x", nested(n))),
    "attached text": (10_000_000, lambda n: from_bytes("a.txt", b"a" * n)),
}


def test_each_limit_is_exact_and_named():
    for limit, use in LIMITS.values():
        assert use(limit)
        with pytest.raises(UsageError, match=f"{limit:,}"):
            use(limit + 1)


def test_a_prompt_stops_being_filled_at_the_limit():
    with pytest.raises(UsageError, match="10,000,000"):
        axon.map_sync("{{x}}" * 11 + "{{never_reached}}", [{"x": "a" * 10**6}])


def test_a_huge_value_is_refused_by_its_length():
    with pytest.raises(UsageError, match="2,000,000 items"):
        describe("x", bytes(2_000_001))
