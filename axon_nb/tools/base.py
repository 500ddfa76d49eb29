"""What a tool is, what it is given, and what it gives back."""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from axon_nb.core.draft import Draft
from axon_nb.core.errors import UsageError
from axon_nb.core.turns import Json, Turn

T = TypeVar("T")
NAME_LENGTH = 64
"""With letters, digits, `_` and `-` only, this is the name that every provider accepts."""
IMAGE = "image"
"""The one tool that the provider runs. It has no actions here."""
MOST_FILES = 20
MOST_BYTES = 20_000_000  # of all the files in one result


class TurnRequest(Protocol):
    """What a tool may read of the turn that offers it. `llm.request.Request` describes each field."""

    @property
    def variables(self) -> Mapping[str, Any]: ...

    @property
    def workspace(self) -> str: ...

    @property
    def history(self) -> Sequence[Turn]: ...

    @property
    def summarised(self) -> Sequence[Turn]: ...

    def limit(self, name: str) -> float: ...


@dataclass(frozen=True)
class ToolContext:
    """The turn and call that a function runs in. The model does not see it.

    A function gets one if its first parameter is annotated with this class.
    """

    draft: Draft
    request: TurnRequest
    call_id: str


@dataclass(frozen=True)
class ToolOutput:
    """A tool's result, for when text alone is not enough.

    `files` are (name, media type, bytes): they are stored, and the model sees the images. `data` joins the
    data of the result's entry.
    """

    text: str
    files: Sequence[tuple[str, str, bytes]] = ()
    data: Json = field(default_factory=dict)


@dataclass(frozen=True)
class Action:
    """One function as a model sees it.

    `check` turns its JSON into arguments, or raises. With `shows`, each call needs approval of that text.
    """

    name: str
    description: str | None
    parameters: Json
    check: Callable[[str], Json]
    run: Callable[[ToolContext, Json], Awaitable[Any]]
    shows: Callable[[Json], str] | None = None


@dataclass(frozen=True)
class Tool:
    """Something that `tools=` can name. `open` gives its actions, which work until the block ends.

    `identity` goes into the request hash. `inputs` returns a digest of the data and helpers that the tool
    names at that moment, or "" if there are none. It never raises.
    """

    name: str
    identity: Json
    open: Callable[[TurnRequest], AbstractAsyncContextManager[Sequence[Action]]] = field(repr=False)
    uses_variables: bool = False
    timed: bool = True
    native: bool = False
    inputs: Callable[[], str] = field(default=lambda: "", repr=False, compare=False)


async def in_thread(work: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but work that never ends fills no pool and does not hold up the exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            # Raised in a task, the others would stop the event loop or leave it waiting for ever.
            plain = isinstance(error, Exception) and not isinstance(error, StopIteration)
            future.set_exception(error if plain else RuntimeError(repr(error)))

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return await asyncio.wrap_future(future)


@contextlib.contextmanager
def needs(extra: str) -> Iterator[None]:
    """Turn an ImportError into advice to install this extra of axon-nb."""
    try:
        yield
    except ImportError:
        raise UsageError(f"This tool needs an extra: pip install 'axon-nb[{extra}]'.") from None
