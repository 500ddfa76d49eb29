"""Keeps this process's running total, and enforces AXON_BUDGET."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Self

from axon_nb import settings
from axon_nb.core.errors import BudgetError
from axon_nb.core.turns import Usage
from axon_nb.runtime import Part, runtime


@dataclass(frozen=True)
class Spent:
    """Sums of what is known. `cost` leaves out the `unpriced` calls.

    `assumed` is an estimate for those of them that had a price but reported no usage, as an interrupted
    call does. It counts against the budget.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost: float = 0.0
    calls: int = 0
    unpriced: int = 0
    assumed: float = 0.0


class Reservation:
    """Dollars set aside for a call in flight."""

    def __init__(self, amount: float) -> None:
        self.amount = amount
        self.outgrown = False
        self.done = asyncio.Event()

    def grow(self, amount: float) -> None:
        """Set aside more for a reply that has outgrown its estimate, or raise a BudgetError."""
        self.amount, self.outgrown = amount, True
        _check(sum(other.amount for other in runtime[Spending].in_flight if other.outgrown))


class Spending(Part):
    """What this process has spent, and the reservations of its calls in flight, oldest first."""

    def __init__(self) -> None:
        self.spent = Spent()
        self.in_flight: dict[Reservation, None] = {}

    def after_fork(self) -> Self:
        """Keep the total. The parent's calls never finish in a child, so it must not wait for them."""
        self.in_flight = {}
        return self


def spent() -> Spent:
    """Return what this process has spent so far."""
    return runtime[Spending].spent


def record(usage: Usage, assumed: float = 0.0) -> None:
    """Add one call to the total. `assumed` is the dollars to count for what it did not report."""
    before = spent()
    runtime[Spending].spent = Spent(
        input_tokens=before.input_tokens + (usage.input_tokens or 0),
        output_tokens=before.output_tokens + (usage.output_tokens or 0),
        cached_tokens=before.cached_tokens + (usage.cached_tokens or 0),
        cost=before.cost + (usage.cost or 0),
        calls=before.calls + 1,
        unpriced=before.unpriced + (usage.cost is None),
        assumed=before.assumed + assumed,
    )


@contextlib.asynccontextmanager
async def reserve(estimate: float | None, say: Callable[[str], None]) -> AsyncIterator[Reservation]:
    """Set aside what a call may cost (None if it has no price) while it runs.

    A call that only the others' estimates crowd out waits for them: most cost far less than was set aside.
    """
    reservation, in_flight = Reservation(estimate or 0.0), runtime[Spending].in_flight
    while estimate != 0:
        if _check(reservation.amount) >= sum(other.amount for other in in_flight) or estimate is None:
            break
        say("Waiting for other calls to finish, to stay within the budget")
        await next(iter(in_flight)).done.wait()
    if estimate:
        in_flight[reservation] = None
    try:
        yield reservation
    finally:
        in_flight.pop(reservation, None)
        reservation.done.set()


def _check(amount: float) -> float:
    """Return the dollars that would be left after spending `amount`, or raise a BudgetError."""
    limit, used = settings.budget(), spent().cost + spent().assumed
    if used < limit and used + amount <= limit:
        return limit - used - amount
    cause = f"${used:,.4f} of the ${limit:g} budget is spent"
    remedy = f"Raise it with `%axon config budget={int(2 * (used + amount)) + 5}` or AXON_BUDGET"
    if used >= limit:
        raise BudgetError(f"{cause}.\n{remedy}.")
    raise BudgetError(f"{cause}, and this may cost ${amount:,.4f}.\n{remedy}, or set a lower max_tokens.")
