"""This process's running total, and the AXON_BUDGET guard."""

import asyncio
import contextlib
import os
import sys
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace

from axon_nb import settings
from axon_nb.core.errors import BudgetError
from axon_nb.core.turns import Usage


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


class Hold:
    """Dollars set aside for a call in flight."""

    def __init__(self, amount: float) -> None:
        self.amount = amount
        self.outgrown = False
        self.done = asyncio.Event()

    def grow(self, amount: float) -> None:
        """Set aside more for a reply that has outgrown its estimate, or stop it."""
        self.amount, self.outgrown = amount, True
        _check(sum(held.amount for held in _in_flight if held.outgrown))


_spent = Spent()
_in_flight: dict[Hold, None] = {}  # oldest first
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_in_flight.clear)  # a child would wait for them for ever


def spent() -> Spent:
    return _spent


def record(usage: Usage, assumed: float = 0.0) -> None:
    global _spent
    _spent = replace(
        _spent,
        input_tokens=_spent.input_tokens + (usage.input_tokens or 0),
        output_tokens=_spent.output_tokens + (usage.output_tokens or 0),
        cached_tokens=_spent.cached_tokens + (usage.cached_tokens or 0),
        cost=_spent.cost + (usage.cost or 0),
        calls=_spent.calls + 1,
        unpriced=_spent.unpriced + (usage.cost is None),
        assumed=_spent.assumed + assumed,
    )


@contextlib.asynccontextmanager
async def hold(estimate: float | None, say: Callable[[str], None]) -> AsyncIterator[Hold]:
    """Set aside what a call may cost (None if it has no price) while it runs.

    A call that only the others' estimates crowd out waits for them: most cost far less than was set aside.
    """
    held = Hold(estimate or 0.0)
    while estimate != 0:
        if _check(held.amount) >= sum(other.amount for other in _in_flight) or estimate is None:
            break
        say("Waiting for other calls to finish, to stay within the budget")
        await next(iter(_in_flight)).done.wait()
    if estimate:
        _in_flight[held] = None
    try:
        yield held
    finally:
        _in_flight.pop(held, None)
        held.done.set()


def _check(amount: float) -> float:
    """What would be left after spending `amount`."""
    limit, used = settings.budget(), _spent.cost + _spent.assumed
    if used < limit and used + amount <= limit:
        return limit - used - amount
    cause = f"${used:,.4f} of the ${limit:g} budget is spent"
    remedy = f"Raise it with `%axon config budget={int(2 * (used + amount)) + 5}` or AXON_BUDGET"
    if used >= limit:
        raise BudgetError(f"{cause}.\n{remedy}.")
    raise BudgetError(f"{cause}, and this may cost ${amount:,.4f}.\n{remedy}, or set a lower max_tokens.")
