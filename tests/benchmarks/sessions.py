"""The memory of a process that serves very many sessions."""

import gc

import psutil

from axon_nb import Agent, axon
from tests.benchmarks import prose, stores
from tests.benchmarks.timing import Row

FEW, MANY = 1_000, 10_000


def rows():
    stores.use("sessions")
    agent = Agent("support", "Help.")

    def megabytes_after(keys):
        for key in keys:
            axon.session(agent, key=str(key)).send_sync(prose.passage())
        gc.collect()
        return psutil.Process().memory_info().rss / 1e6

    few, many = megabytes_after(range(FEW)), megabytes_after(range(FEW, MANY))
    yield Row(f"memory after {MANY:,} finished sessions", many, few, f"after {FEW:,}", 1.05, "MB")
