"""Whole rows of the tables in `schema`, for the code that writes or moves them.

A row is a plain sequence, since it travels as JSON. The classes here give the place of each column.
"""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from axon_nb.core.tree import Node
from axon_nb.core.turns import Json

Row = Sequence[Any]


class TURN:
    SEQ, ID, THREAD, PARENT, STATUS, REQUEST, RECORDED, BATCH, POSITION, NOTEBOOK, CELL, AUTHOR = range(12)
    MODEL, SETTINGS, META, INPUT, OUTPUT, CACHED, COST, SECONDS, TIME, COMMITTED, LANDED, HEAD = range(12, 24)


class ENTRY:
    SEQ, POSITION, ID, KIND, TEXT, AUTHOR, DATA, TIME = range(8)


class CALL:
    SEQ, NOTEBOOK, THREAD, LABEL, KIND, CELL, POSITION, BRANCH = range(8)
    SOURCE, ANCHOR, PARENT, TURN, PINNED, HEADLESS, TIME, ERASED = range(8, 16)


class RECORDING:
    SEQ, NOTEBOOK, LABEL, TURN, BODY = range(5)


def turn_row(
    seq: int,
    thread_id: str,
    turn: Json,
    committed: str,
    landed: str | None = None,
    head: str | None = None,
    origin: Json | None = None,
) -> Row:
    usage = turn["usage"]
    return (
        seq,
        turn["id"],
        thread_id,
        turn["parent_id"],
        turn["status"],
        turn["request_hash"],
        turn["recorded_id"],
        turn["batch"],
        turn["position"],
        origin and origin["notebook"],
        origin and origin["cell"],
        turn["author"],
        turn["model"],
        _dumps(turn["settings"]),
        _dumps(turn["meta"]),
        usage["input_tokens"],
        usage["output_tokens"],
        usage["cached_tokens"],
        usage["cost"],
        turn["seconds"],
        turn["time"],
        committed,
        landed,
        head,
    )


def entry_rows(seq: int, turn: Json) -> list[Row]:
    return [
        (seq, at, e["id"], e["kind"], e["text"], e["author"], _dumps(e["data"]), e["time"])
        for at, e in enumerate(turn["entries"])
    ]


def _dumps(data: Json) -> str:
    """Most are empty, and an import writes very many."""
    return json.dumps(data) if data else "{}"


def blobs_of(turn: Json) -> list[str]:
    """The hashes of the stored bytes that a turn uses."""
    return [name for entry in turn["entries"] for name in entry["data"].get("blobs", ())]


def node_of(turn: Row) -> Node:
    return Node._make([turn[TURN.ID], *turn[TURN.PARENT : TURN.CELL], turn[TURN.COMMITTED]])


def public_id(turn: Row) -> str:
    return str(turn[TURN.RECORDED] or turn[TURN.ID])


class Totals(NamedTuple):
    """What turns add to the last columns of their thread's row."""

    turns: int
    cost: float
    unpriced: int


def totals(turns: Sequence[Row]) -> Totals:
    """A turn that was restored from a recording costs nothing here."""
    costs = [turn[TURN.COST] for turn in turns if not turn[TURN.RECORDED]]
    return Totals(len(turns), float(sum(filter(None, costs))), costs.count(None))
