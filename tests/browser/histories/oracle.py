"""Judges each step of a history from the pages and the model's log, never from the store or recordings."""

from collections import defaultdict

from tests.browser.histories.context import Comparison, Fault
from tests.browser.histories.page import calls_in, is_broken


class Oracle:
    def __init__(self, log):
        self.log = log
        self._judged = 0  # requests
        self._text_of = {}  # an output -> the text that its cell had when it appeared
        self._texts = defaultdict(set)  # replies -> every text that has shown them
        self._answered = defaultdict(set)  # (writer, text) -> the replies that running it has given
        self._threads = defaultdict(set)  # a cell's id -> the threads that it has had answers on

    def judge(self, writer, before, ran, asks_again=False):
        """The faults of a step that turned the page `before` into `writer.page`, and `ran` these cell ids."""
        requests, self._judged = self.log.requests[self._judged :], len(self.log.requests)
        page = writer.page
        run = [cell for cell in page if cell.id in ran and not cell.cleared]
        self._remember(writer, run)
        faults = [fault for request in requests for fault in self._check_request(writer, run, request)]
        for cell in page:
            if cell.text.strip() and not cell.marked:
                faults += self._check_unmarked(writer, cell, {request.reply for request in requests})
        for cell in run:
            faults += self._check_outcome(writer, cell)
        if not asks_again:
            faults += self._check_marks_held(before, run)
        return faults

    def skip_requests(self):
        """The script has no page to compare its requests with."""
        self._judged = len(self.log.requests)

    def _remember(self, writer, run):
        for cell in writer.page:
            if cell.replies and (cell in run or cell.output not in self._text_of):
                self._text_of[cell.output] = cell.text
                self._texts[tuple(cell.replies)].add(cell.text)
                self._answered[writer, cell.text].update(cell.replies if cell in run else ())
            writer.has_shown.update(cell.replies)
            self._threads[cell.id].update(call.thread for call, _ in self._answers(cell))

    def _answers(self, cell):
        """Each reply that a cell shows, with the call that the cell made then."""
        return list(zip(calls_in(self._text_of.get(cell.output, "")), cell.replies, strict=False))

    def _is_only_on(self, cell, thread):
        """Whether a mark on this cell can only be about this thread."""
        if cell.cleared:
            return {call.thread for call in cell.calls} == {thread}
        threads = {call.thread for call, _ in self._answers(cell)}
        is_whole = cell.replies and not (cell.error or is_broken(self._text_of[cell.output]))
        return threads == {thread} if is_whole else self._threads[cell.id] == {thread}

    def _compare(self, writer, cell, position, request, is_live):
        """Compare a request with the page above the call at `position` in a cell."""
        thread = cell.calls[position].thread
        notes = cell.output if is_live and request.reply else None
        comparison = Comparison(self.log, writer, request, thread, notes)
        for above in writer.page[: cell.number - 1]:
            if above.marked and self._is_only_on(above, thread):
                comparison.faults.append(Fault("marks", f"cell {above.number} above it is marked stale"))
            if above.cleared:
                so_far = [slot.reply for slot in comparison.slots]
                stored = [self.log.by_reply[reply] for reply in self._answered[writer, above.text]]
                fits = any([reply for _, reply in each.history] == so_far for each in stored)
                comparison.add_cleared(above, was_answered=is_live and fits and len(above.calls) == 1)
            elif above.text.strip():
                comparison.add_shown(above, self._answers(above))
        if position:
            comparison.add_shown(cell, self._answers(cell)[:position])
        return comparison.finish(cell, has_output=bool(request.reply))

    def _check_request(self, writer, run, request):
        """A request holds what the page shows above its cell, and what outputs announce."""
        for cell in run:
            # A request that got no reply is the one at which its cell stopped.
            replies = [*cell.replies, None] if cell.error else cell.replies
            for position, (call, reply) in enumerate(zip(cell.calls, replies, strict=False)):
                if (call.prompt, reply) == (request.prompt, request.reply):
                    faults = self._compare(writer, cell, position, request, is_live=True)
                    about = f"cell {cell.number} sent {request.history}"
                    return [Fault(kind, f"{about}, but {message}") for kind, message in faults]
        return [Fault("context", f"no cell that ran shows {request.prompt!r} with {request.reply}")]

    def _check_unmarked(self, writer, cell, new_replies):
        """An answer with no mark belongs to the text beside it, and to the cells above."""
        faults = []
        for position, (call, reply) in enumerate(self._answers(cell)):
            request = self.log.by_reply[reply]
            if cell.calls[position : position + 1] != [call] or call.prompt != request.prompt:
                faults.append(
                    Fault("marks", f"cell {cell.number} is unmarked, but {reply} is for other text")
                )
            elif reply not in new_replies:
                about = f"cell {cell.number} is unmarked and {reply} followed {request.history}"
                for kind, message in self._compare(writer, cell, position, request, is_live=False):
                    faults.append(
                        Fault(kind if kind == "unannounced" else "marks", f"{about}, but {message}")
                    )
        return faults

    def _check_outcome(self, writer, cell):
        """A cell that ran has its answers, or a reason not to."""
        above = writer.page[: cell.number - 1]
        if cell.error == "StaleContext":
            # An answer from another notebook may have to run here once, to be stored on this thread.
            made = [self.log.by_reply[reply] for each in above for reply in each.replies]
            if not any(each.marked for each in above) and all(each.writer is writer for each in made):
                return [Fault("marks", f"cell {cell.number} was stopped, but no cell above is marked")]
        elif cell.error or len(cell.replies) != len(cell.calls):
            if self.log.mode == "answer" and not is_broken(cell.text):
                return [Fault("error", f"cell {cell.number} gave {cell.output!r}")]
        elif cell.calls and not is_broken(cell.text) and cell.says_stale != cell.marked:
            return [Fault("marks", f"the output of cell {cell.number} and its mark disagree")]
        return []

    def _check_marks_held(self, before, run):
        """The marks said what the run would do, down to the first cell whose answers it changed."""
        earlier = {cell.id: cell for cell in before}
        for cell in run:
            old = earlier[cell.id]
            is_same = cell.replies == old.replies
            if old.replies and len(old.replies) == len(old.calls) and not old.marked and not is_same:
                return [Fault("replay", f"cell {cell.number} was unmarked, but did not replay {old.replies}")]
            # Another text may make the same call, and then an edited cell rightly replays.
            is_fresh = cell.replies and not (cell.says_stale or cell.error or old.error)
            if old.marked and is_same and is_fresh and self._texts[tuple(cell.replies)] == {cell.text}:
                return [Fault("replay", f"cell {cell.number} was marked, but replayed as if it were not")]
            if not is_same or old.marked != cell.marked:
                break
        return []
