"""The model's side of a history: it gives each request a reply of its own, and logs who asked what."""

import threading
from dataclasses import dataclass, field

from tests.support.servers import Reply


@dataclass(eq=False)
class Writer:
    """A notebook, with every name that it has had, or the script."""

    names: list[str]
    notebook: object = None
    page: list = field(default_factory=list)  # as it was last read
    has_shown: set = field(default_factory=set)  # every reply that has been on its page

    def __str__(self):
        return self.names[-1]


@dataclass
class Request:
    writer: Writer
    history: list[tuple[str, str]]  # the (prompt, reply) pairs that were sent ahead of the prompt
    prompt: str
    reply: str | None  # None if the request failed or was interrupted


class ModelLog:
    """Answers for a `ModelServer`. `mode` is "answer", "fail", or "stall" until `released` is set."""

    def __init__(self):
        self.requests = []
        self.by_reply = {}
        self.writer = None
        self.mode = "answer"
        self.stalled = threading.Event()
        self.released = threading.Event()

    def __call__(self, received):
        *earlier, prompt = [text for role, text in received.said if role != "system"]
        history = list(zip(earlier[::2], [*earlier[1::2], None], strict=False))
        reply = f"reply-{len(self.requests) + 1}" if self.mode == "answer" else None
        self.requests.append(request := Request(self.writer, history, prompt, reply))
        if self.mode == "fail":
            return Reply(status=400)
        if self.mode == "stall":
            self.stalled.set()
            return Reply(["half of ", "an answer"], gate=self.released)
        self.by_reply[reply] = request
        return reply
