"""When a call has no answer to replay: whether the model may be asked, and what to say if not."""

from axon_nb import settings
from axon_nb.core.errors import ErasedError, ReplayMiss
from axon_nb.core.placement import Place
from axon_nb.engine.questions import Question
from axon_nb.engine.seats import CellSeat, Seat
from axon_nb.llm import names

NEVER_ASK = ("replay", "frozen")


def erased(seat: Seat, place: Place) -> ErasedError:
    deleted = place.erased not in seat.mirror.tree.nodes
    cause = f"Thread {seat.mirror.name!r} was deleted" if deleted else "This cell's turn was redacted"
    remedy = "To ask again, change the prompt, or add --fresh (in Python, fresh=True)."
    return ErasedError(f"{cause}, so nothing was restored or sent. {remedy}")


def check_above(seat: Seat, place: Place) -> None:
    if place.blocked and seat.site.cell:
        raise ReplayMiss(
            f"{seat.site.cell.name} follows a cell whose turn on thread {seat.mirror.name!r} is not in this"
            " store yet: run the cells above."
        )


def check(seat: Seat, place: Place, question: Question) -> None:
    """Raise unless the model may be asked."""
    mode = seat.site.mode
    if not isinstance(seat, CellSeat):
        if mode in NEVER_ASK and not question.told:
            raise ReplayMiss(f"This call has no recorded answer, and the mode is {mode}. {_to_ask()}")
        return
    cell = seat.cell
    check_above(seat, place)
    if question.told:
        return
    if not question.setup.fresh and (damage := cell.book.damage.get(cell.id) or cell.book.damage.get("")):
        raise ReplayMiss(damage)
    change = _change(seat, place, question)
    if mode in NEVER_ASK:
        raise ReplayMiss(
            f"{cell.name} has no recorded answer on thread {seat.mirror.name!r}: {change}."
            f"\nThe mode is {mode}, so no model was asked. {_to_ask()}"
        )
    if question.setup.chosen_model is None:
        before = seat.earlier_turn(place) or next(iter(seat.ledger.recorded.values()), None)
        if before and before.model and before.model != names.canonical("local"):
            raise ReplayMiss(
                f"{cell.name} was answered by {before.model}, and {change}. You have chosen no model.\n"
                f"Use `%axon config model_override={before.model}` (or another, or local for the starter"
                " model), or `%axon config mode=frozen` to keep the recorded answers."
            )


def _to_ask() -> str:
    """The mode must be changed where it was set, which may overrule the other places."""
    ways = {"axon run": "--mode auto", "%axon config": "`%axon config mode=auto`"}
    return f"To ask, run it with {ways.get(settings.lookup('mode')[1], 'AXON_MODE=auto')}."


def _change(seat: CellSeat, place: Place, question: Question) -> str:
    previous = place.previous
    if question.setup.fresh or seat.site.mode == "fresh":
        return "a fresh answer was asked for"
    if previous is None:
        return "it is new, or its text or a cell above has changed"
    if not previous.made_by(seat.cell.source):
        return "its text has changed"
    if previous.anchor_id != place.anchor:
        return "a cell above it has changed"
    return "its data or `%axon config` settings have changed"
