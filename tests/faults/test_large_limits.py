"""The limits that are costly to reach, each in a process with capped memory and time. Set FAULT_SCALE=2."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from axon_nb import axon, settings
from axon_nb.core.errors import NoRecordedAnswer, UsageError
from axon_nb.core.turns import Entry, Turn
from axon_nb.interop.importing import import_file
from axon_nb.store import connect
from axon_nb.store.ops import turns
from tests.support.writers import SCALE

GIGABYTES, SECONDS = 12, 120


def rows_of_map(count):
    with pytest.raises(NoRecordedAnswer):  # every row has been prepared and looked up
        axon.map_sync("{{row}}", range(count), thread="t")


def characters_of_an_import(count):
    Path("big.json").write_text(json.dumps({"messages": [{"role": "user", "content": "a" * count}]}))
    import_file("big.json")


def bytes_of_a_call(count):
    turn = Turn(tuple(Entry("user", "a" * (count // 100)) for _ in range(100)))
    connect(settings.store()).run(turns.commit, axon.thread("t").id, [{"turn": turn.to_json()}])


def rows_of_a_query(count):
    connect(settings.store()).query(f"FROM range({count})")


def characters_of_a_query(count):
    connect(settings.store()).query(f"SELECT repeat('a', {count // 1_000}) FROM range(1000)")


# A size that is taken, one that is refused, and what the refusal says.
LIMITS = {
    rows_of_map: (1_000_000, 1_000_001, "1,000,000"),
    characters_of_an_import: (2**28 - 100, 2**28 + 1, "268,435,456"),
    bytes_of_a_call: (10**9, 2**30, "1 GB"),
    rows_of_a_query: (100_000, 100_001, "100,000"),
    characters_of_a_query: (200_000_000, 200_001_000, "200,000,000"),
}


@pytest.mark.skipif(SCALE == 1, reason="takes gigabytes")
@pytest.mark.timeout(0)
@pytest.mark.parametrize("use", LIMITS)
def test_it_is_reached_within_the_caps(use, path, monkeypatch):
    monkeypatch.setenv("AXON_MODE", "replay")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    subprocess.run([sys.executable, __file__, use.__name__], check=True, timeout=SECONDS)


if __name__ == "__main__":
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (GIGABYTES << 30,) * 2)  # the owner inherits it
    use = globals()[sys.argv[1]]
    taken, refused, named = LIMITS[use]
    start = time.monotonic()
    with pytest.raises(UsageError, match=named):
        use(refused)
    middle = time.monotonic()
    use(taken)
    print(f"{use.__name__}: refused in {middle - start:.1f} s, taken in {time.monotonic() - middle:.1f} s")
