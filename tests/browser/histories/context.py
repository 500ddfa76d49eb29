"""Compares what the model was sent for one call with what the page shows above that call."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.browser.histories.page import is_magic

SCRIPT = "outside any notebook"
CONTINUES = r"{} (\d+) turns? from (.+)\."
INCLUDED = "Includes the stored answer of code cell {},"
LEFT_OUT = "Code cell {} has no answer, and was left out."


class Fault(NamedTuple):
    kind: (
        str  # "context", "marks", "replay", "error", or "unannounced" if only an output's words are at fault
    )
    message: str


@dataclass
class Slot:
    """A place for one turn in a request, with the faults that follow if a turn fills it, or if none does."""

    number: int
    prompt: str
    reply: str | None  # None takes any reply to the prompt
    continues: list | None  # the (count, source) of turns announced ahead of it; None if no output can say
    if_sent: list[Fault] = field(default_factory=list)
    if_absent: list[Fault] = field(default_factory=list)


def announced(output, subject="Continues"):
    return [(int(count), source) for count, source in re.findall(CONTINUES.format(subject), output)]


class Comparison:
    """One request against one page. `notes` is the output of the run that asked, if that is on the page."""

    def __init__(self, log, writer, request, thread, notes):
        self.log, self.writer, self.request, self.thread, self.notes = log, writer, request, thread, notes
        self.slots = []
        self.faults = []

    def add_shown(self, cell, answers):
        """Add a cell's answers, each with the call that it was given to."""
        mine = [(at, call, reply) for at, (call, reply) in enumerate(answers) if call.thread == self.thread]
        for at, call, reply in mine:
            if cell.calls[at : at + 1] != [call]:
                self.faults.append(Fault("context", f"cell {cell.number} was edited since it answered"))
            absent = Fault("context", f"it lacks {reply}, which cell {cell.number} shows")
            self.slots.append(Slot(cell.number, call.prompt, reply, announced(cell.output), [], [absent]))
        if not mine and is_magic(cell.text) and any(call.thread == self.thread for call in cell.calls):
            self.faults += self._unless_noted(LEFT_OUT, cell)

    def add_cleared(self, cell, was_answered):
        """Add a cell that stands for its stored answers. It `was_answered` if it surely has some that fit."""
        continues = self.notes and announced(self.notes, f"Code cell {cell.number} continues")
        prompts = [call.prompt for call in cell.calls if call.thread == self.thread]
        for at, prompt in enumerate(prompts):
            absent = self._unless_noted(LEFT_OUT, cell) if is_magic(cell.text) else []
            if not at and (was_answered or INCLUDED.format(cell.number) in (self.notes or "")):
                absent = [Fault("context", f"it lacks the stored answer of cell {cell.number}")]
            sent = self._unless_noted(INCLUDED, cell)
            self.slots.append(Slot(cell.number, prompt, None, continues, sent, absent))

    def finish(self, cell, has_output):
        """Add the call itself, and give every fault."""
        own = Slot(cell.number, self.request.prompt, "", announced(cell.output) if has_output else None)
        history = self.request.history
        for at, (prompt, reply) in enumerate(history):
            made = self.log.by_reply.get(reply)
            if not made or made.prompt != prompt:
                return [Fault("context", f"the model never gave {reply!r} to {prompt!r}")]
            if made.history != history[:at]:
                self.faults.append(Fault("context", f"{reply} was given under another context"))
        return self.faults + self._fit([*history, (own.prompt, "")], 0, [*self.slots, own])

    def _unless_noted(self, note, cell):
        note = note.format(cell.number)
        return [] if self.notes is None or note in self.notes else [Fault("unannounced", f"no {note!r}")]

    def _fit(self, turns, start, slots):
        """The faults of the best way to fill the slots with `turns[start:]`. The last turn is the call's."""
        slot, *later = slots
        if not later:
            return self._check_gap(turns, start, len(turns) - 1, slot, is_new=self.notes is not None)
        ways = [slot.if_absent + self._fit(turns, start, later)]
        for at in range(start, len(turns) - 1):
            if turns[at][0] == slot.prompt and slot.reply in (None, turns[at][1]):
                gap = self._check_gap(turns, start, at, slot, is_new=False)
                ways.append(slot.if_sent + gap + self._fit(turns, at + 1, later))
        return min(ways, key=lambda faults: (sum(f.kind != "unannounced" for f in faults), len(faults)))

    def _names_exactly(self, source, writers):
        """Whether an announced source names all of these writers, and no other."""
        named = {str(self.writer) if name == "this notebook" else name for name in source.split(" and ")}
        return len(named) == len(writers) and all(named & set(writer.names) for writer in writers)

    def _check_gap(self, turns, start, end, slot, is_new):
        """Check the turns that were sent right before a slot's own, and that no cell shows."""
        gap = turns[start:end]
        writers = {self.log.by_reply[reply].writer for _, reply in gap}
        if not gap:
            is_false = is_new and slot.continues and is_magic(self.writer.page[slot.number - 1].text)
            return (
                [Fault("context", f"it announces {slot.continues}, which were not sent")] if is_false else []
            )
        is_announced = any(
            count == len(gap) and self._names_exactly(source, writers)
            for count, source in slot.continues or ()
        )
        # A notebook goes on from its own turns only through a cell that was pasted from another, which did.
        shown = (self.log.by_reply[reply] for reply in self.writer.has_shown)
        was_pasted = any(each.writer is not self.writer and each.history == turns[:end] for each in shown)
        is_own = self.writer in writers and not was_pasted
        what = f"{gap} of {sorted(map(str, writers))} before cell {slot.number}"
        if is_own or (start and set(map(str, writers)) != {SCRIPT}):
            return [Fault("context", f"it has {what}, which the page does not show")]
        if is_announced or slot.continues is None:
            return []
        kind = "context" if slot.continues else "unannounced"
        return [Fault(kind, f"it has {what}, and the output announces {slot.continues}")]
