"""What an output says about a call: above all, whatever was sent that the page does not show."""

from collections.abc import Iterator

from axon_nb.core import refusals
from axon_nb.core.calls import Continues
from axon_nb.core.draft import Draft
from axon_nb.core.placement import announcement
from axon_nb.core.plan import Stale
from axon_nb.core.recordings import is_clipped
from axon_nb.core.results import Result
from axon_nb.engine.planned import PlannedCall
from axon_nb.engine.prepare import Prepared
from axon_nb.engine.requests import Request
from axon_nb.llm import local, names
from axon_nb.runtime import Part, runtime

LONG_CHAIN = 10
USE_MAP = (
    "Each call in this loop sends all the earlier ones as context. For independent rows, map(prompt, rows)"
    " is quicker, costs less and resumes."
)


class _SaidOnce(Part):
    starter_note = False


def stale(planned: PlannedCall, step: Stale) -> str:
    cause = planned.placement.above.stale
    if planned.page and cause and not step.other_data:
        return f"Stale context: {refusals.why_stale(planned.page, cause)}. Run the cells from there to here."
    return "Stale: this is the recorded answer, and the cell's data or context has changed since."


def of_answer(request: Request, result: Result) -> Iterator[str]:
    """Yield what holds for one answer, asked or replayed."""
    turn, chosen = result.turn, request.question.model
    yield from request.notices
    if not result.stale:
        yield from request.cuts(bool(turn.meta.get("whole")))
    if result.replayed and not result.stale and chosen and turn.model and turn.model != chosen:
        yield f"Replayed from {turn.model}, not from your model, {chosen}. --fresh asks yours."


def of_call(planned: PlannedCall, result: Result) -> Iterator[str]:
    """Yield how a cell's call stands to the page."""
    page, placement, run = planned.page, planned.placement, planned.to.run
    if not (page and run):
        return
    if run.notice:
        yield run.notice
    shown = [r.call for r in planned.to.activity.recordings[:1] if result.stale]
    if continues := shown[0].continues if shown else placement.continues:
        yield continues.sentence()
    if result.replayed:
        return
    for at, call in placement.above.cleared:
        name = page.name(at)
        if call.kind == "turn":
            yield f"Includes the stored answer of {name[0].lower()}{name[1:]}, whose output was cleared."
        if call.parent is not None and (call.pinned or call.parent != call.anchor):
            with planned.cache.lock:
                taken: Continues = announcement(planned.thread, call, (call,))
            yield taken.sentence(f"{name} continues")
    yield from (f"{page.name(at)} has no answer, and was left out." for at in placement.left_out)
    if placement.passed_over:
        yield (
            f"This starts afresh: the turns that thread {planned.thread.name!r} has already"
            f" ({placement.passed_over:,}) were not sent. To continue them, add after={planned.to.branch}."
        )
    if (
        planned.slot.position == LONG_CHAIN - 1
        and result.model
        and not (placement.pinned or result.turn.batch)
    ):
        yield USE_MAP


def of_sending(prepared: Prepared, draft: Draft, summarised: int) -> list[str]:
    """Return how a live request differed from the turns above it, and what its tools were refused or cost."""
    notices, recent = [], prepared.memory.recent
    if any(turn.status == "placeholder" for turn in recent):
        notices.append(
            "Part of this thread is not in this store, so the model answered without that context."
        )
    if any(turn.status == "redacted" for turn in recent):
        notices.append("What was erased from this thread was left out.")
    if any(turn.recorded_id and any(map(is_clipped, turn.entries)) for turn in recent):
        notices.append(
            "A tool's text above was restored from the notebook, which holds only its start, so the rest was"
            " not sent. To send it all, run that cell with --fresh."
        )
    if prepared.memories:
        notices.append(f"Memories sent: {', '.join(row['name'] for row in prepared.memories)}.")
    if prepared.limit and prepared.beside > prepared.limit:  # some servers cut such a request without a word
        notices.append(
            f"The prompt alone may be over the model's limit of {prepared.limit:,} tokens. Send less."
        )
    if refused := sorted({entry.data["name"] for entry in draft.entries if entry.data.get("refused")}):
        notices.append(
            f"{', '.join(refused)} was not approved, and did not run. allow= lets a tool run unasked."
        )
    if costs := draft.meta.get("delegated"):
        spent = "an unknown amount" if None in costs else f"${sum(costs):,.4f}"
        notices.append(f"The agents that this turn called cost {spent} more, on their own threads.")
    if summarised:
        notices.append(
            f"To fit the model's limit, earlier turns ({summarised:,}) now go as a summary and the Context"
            " Document. They are still stored. `%axon context` shows what is sent."
        )
    elif prepared.memory.summary:
        notices.append("The oldest turns went as a summary and the Context Document.")
    if draft.model == names.canonical("local") and not runtime[_SaidOnce].starter_note:
        runtime[_SaidOnce].starter_note = True
        notices.append(local.STARTER_NOTE)
    return notices
