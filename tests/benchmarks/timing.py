"""Timing, and a row of the table. The peers' environments import this too, so it needs no package."""

import asyncio
import inspect
import json
import statistics
import sys
import time
from typing import NamedTuple


class Row(NamedTuple):
    """`target` is the most that `ours / other` may be. A row without one is only reported."""

    work: str
    ours: float
    other: float
    against: str
    target: float | None = None
    unit: str = "ms"

    def cells(self):
        ratio = self.ours / self.other
        sides = [f"{_figure(value)} {self.unit}" for value in (self.ours, self.other)]
        verdict = ("", "")
        if self.target is not None:
            verdict = (f"≤ {self.target:g}", "met" if ratio <= self.target else "**missed**")
        return [self.work, sides[0], f"{sides[1]}, {self.against}", _figure(ratio), *verdict]


def _figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def timed(work, *args, clock=time.perf_counter):
    """Milliseconds."""
    start = clock()
    work(*args)
    return (clock() - start) * 1000


def interleaved(measure, sides, runs, warm=1):
    """Each side's median of `measure(side)`. The sides take turns, so a busy moment falls on them all."""
    rounds = [[measure(side) for side in sides] for _ in range(warm + runs)][warm:]
    return [median(samples) for samples in zip(*rounds, strict=True)]


def median(samples):
    """Of numbers, or of each field of dicts."""
    if isinstance(samples[0], dict):
        return {key: statistics.median(sample[key] for sample in samples) for key in samples[0]}
    return statistics.median(samples)


def serve(*functions):
    """Run the calls that a `Side` sends, and time them here, so that the pipe is not counted."""
    replies, sys.stdout = sys.stdout, sys.stderr
    named = {function.__name__: function for function in functions}
    with asyncio.Runner() as runner:
        for name, *args in map(json.loads, sys.stdin):
            start = time.perf_counter()
            result = named[name](*args)
            result = runner.run(result) if inspect.iscoroutine(result) else result
            print(json.dumps([(time.perf_counter() - start) * 1000, result]), file=replies, flush=True)
