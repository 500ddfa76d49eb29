"""Another tool's tree of messages, as a tree of turns."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, NamedTuple

from axon_nb.core.tree import MAIN, MAX_NAME
from axon_nb.core.turns import UNKNOWN_USAGE, Json, Turn, clean, stamp
from axon_nb.interop import loading
from axon_nb.interop.readers.json_records import BadInput
from axon_nb.store.ops.transfer import PROMPT_DIGITS

MAX_REPEATS = 100
"""Replies that fork each take a copy of what they share. This bounds the copies of an average message."""

NO_RESULT = "(The export holds no result.)"
ROLES = {
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bing", "bard", "model"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "observation", "function_response"), "tool"),
    "function_call": "function_call",
}
_BLANK_TURN = Turn((), usage=UNKNOWN_USAGE).to_json()
_CONTROL = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")


class Part(NamedTuple):
    """One piece of a message, which becomes an entry.

    `name` is a tool's or a participant's, and `call` ties a result to its call.
    """

    kind: str
    text: str
    name: str = ""
    call: str = ""


@dataclass(slots=True, eq=False)
class Message:
    """One message of the source, where `key` is its id and `parent` its parent's.

    One with no parts makes no entry, and only passes its place and its `system` text on to its children.
    `_TurnBuilder` fills in `above` (the nearest ancestor with parts), `turn` and `leaf`.
    """

    key: str
    parent: str | None
    parts: list[Part]
    time: str = ""
    model: str | None = None
    system: str = ""
    above: "Message | None" = None
    turn: str | None = None
    leaf: bool = True


@dataclass
class Conversation:
    """What each format's reader returns. `selected` is the key of the message that `main` ends at."""

    key: str
    title: str
    messages: list[Message]
    selected: str | None = None
    created: str = ""


@dataclass
class ImportContext:
    """What the readers share during one import.

    `name` is the file's, and `number` the current record's. `openings` counts the conversations with no id by
    their first messages.
    """

    name: str
    author: str
    time: str
    skipped: Counter[str] = field(default_factory=Counter)
    openings: Counter[int] = field(default_factory=Counter)
    number: int = 0

    def missing(self, what: str, name: object = None) -> str:
        """Count a part that has no text, such as an image, and return a placeholder for it."""
        self.skipped[f"{what} parts, which are marked in the text"] += 1
        return f"[{what}: {name}]" if name else f"[{what}]"

    def unknown(self, kind: object) -> None:
        """Count content of a type that no reader knows."""
        named = f" {kind!r:.40}" if len(self.skipped) < 30 else ""
        self.skipped[f"content of the unknown type{named}"] += 1

    def speaker(self, named: str) -> tuple[str, str]:
        """Map a source's role to ours. Returns it, and a participant's name if the role is unknown."""
        if role := ROLES.get(named) or ROLES.get(named.strip().lower()):
            return role, ""
        self.skipped["unknown roles, whose messages are kept as a participant's"] += 1
        return "user", named


def spoken_by(name: str, parts: list[Part]) -> list[Part]:
    """Mark the prompts and replies among these parts as the participant `name`'s, if there is one."""
    return [p._replace(name=name) if p.kind in ("user", "assistant") else p for p in parts] if name else parts


def hashed(*texts: str) -> str:
    """Return an id that depends only on these texts."""
    return sha256("\0".join(texts).encode(errors="surrogatepass")).hexdigest()[:24]


def stored_time(value: Any) -> str:
    """Convert ISO text, or seconds or milliseconds since 1970, to a stored time. No zone means UTC."""
    if not value:
        return ""
    if isinstance(value, str):
        time = datetime.fromisoformat(value)
        return stamp(time if time.tzinfo else time.replace(tzinfo=UTC))
    return stamp(datetime.fromtimestamp(value / 1000 if value > 1e11 else value, UTC))


def text(value: Any) -> str:
    """Return a string as it is, None as "", and any other value as JSON."""
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


def pack_conversation(conversation: Conversation, context: ImportContext) -> Json | None:
    """Turn a conversation into a packed thread with a branch for each leaf, or None if it is empty."""
    builder = _TurnBuilder(conversation, context)
    places, spoken = builder.link()
    if not spoken:
        context.skipped["conversations with no text"] += 1
        return None
    leaves = [message for message in spoken if message.leaf]
    selected = places.get(conversation.selected) or max(reversed(leaves), key=lambda leaf: leaf.time)
    others = [builder.end_turn(leaf) for leaf in leaves if leaf is not selected]
    branches = {MAIN: builder.end_turn(selected)} | {f"{MAIN}.{n}": tip for n, tip in enumerate(others, 1)}
    times = [turn["time"] for turn in builder.turns]
    title = _CONTROL.sub(" ", unicodedata.normalize("NFC", clean(conversation.title))).strip()
    facts = {
        "id": builder.id,
        "name": (title or f"{context.name}-{context.number}")[:MAX_NAME].strip(),
        "meta": {},
        "created": conversation.created or min(times),
        "updated": max(times),
        "branches": branches,
    }
    return loading.pack_thread(facts, builder.turns)


class _TurnBuilder:
    """Groups one conversation's messages into turns, each from a prompt to the last reply to it."""

    def __init__(self, conversation: Conversation, context: ImportContext) -> None:
        self.messages, self.context = conversation.messages, context
        self.id, self.time = hashed(conversation.key), conversation.created or context.time
        self.turns: list[Json] = []
        self.copies_left = MAX_REPEATS * len(self.messages)

    def link(self) -> tuple[dict[str | None, Message | None], list[Message]]:
        """Link the messages into a tree, and make the turns that a later prompt follows.

        Returns the nearest message with parts at or above each key, and all those messages, parents first.
        """
        keys = {message.key for message in self.messages}
        if len(keys) < len(self.messages):
            raise BadInput("has two messages with one id")
        children = defaultdict(list)
        for message in reversed(self.messages):
            children[message.parent if message.parent in keys else None].append(message)
        places: dict[str | None, Message | None] = {}
        spoken = []
        stack: list[tuple[Message, Message | None, str]] = [(first, None, "") for first in children[None]]
        while stack:
            message, above, system = stack.pop()
            if message.system:  # instructions add up until something is said, and later ones replace them
                fresh = not system or (above is not None and system is above.system)
                system = message.system if fresh else f"{system}\n\n{message.system}"
            if message.parts:
                message.above, message.system = above, system
                message.time = message.time or (above.time if above else self.time)
                if above:
                    above.leaf = False
                    if message.parts[0].kind == "user":
                        self.end_turn(above)
                spoken.append(above := message)
            places[message.key] = above
            for child in children.get(message.key, ()):
                stack.append((child, above, system))
        if len(places) < len(keys):
            raise BadInput("has messages that are their own ancestors")
        return places, spoken

    def end_turn(self, last: Message) -> str:
        """Make the turn from the nearest prompt down to this message, once, and return its id."""
        if last.turn:
            return last.turn
        line = [first := last]
        while first.above and first.parts[0].kind != "user":
            line.append(first := first.above)
        line.reverse()
        self.copies_left -= len(line)
        if self.copies_left < 0:
            raise BadInput("has a reply that forks too often")
        parent = first.above.turn if first.above else None
        prompt = hashed(parent or self.id, first.key)
        last.turn = turn_id = hashed(prompt, last.key)[:-PROMPT_DIGITS] + prompt[:PROMPT_DIGITS]
        model, author, timed, tools = None, self.context.author, [], False
        for message in line:
            model = message.model or model
            for part in message.parts:
                timed.append((part, message.time))
                tools |= part.kind.startswith("tool")
        model = model and clean(model)
        entries = []
        for at, ((kind, body, name, call), time) in enumerate(
            _pair_tool_calls(timed, turn_id) if tools else timed
        ):
            data, by = {}, author if kind == "user" else model or ""
            if call:
                data = {"name": name, "call_id": call}
            elif name:
                data, by = {"participant": name}, clean(name)
            entries.append(
                {
                    "id": f"{turn_id[:19]}{at:05x}",
                    "kind": kind,
                    "text": clean(body),
                    "author": by,
                    "data": data,
                    "time": time,
                }
            )
        self.turns.append(
            {
                **_BLANK_TURN,
                "id": turn_id,
                "parent_id": parent,
                "author": author,
                "model": model,
                "settings": {"system": clean(last.system)} if last.system else {},
                "entries": entries,
                "time": first.time,
                "committed": self.context.time,
            }
        )
        return turn_id


def _pair_tool_calls(timed: list[tuple[Part, str]], turn_id: str) -> list[tuple[Part, str]]:
    """Follow each run of calls with their results, under ids and names that every provider accepts."""
    runs: list[list[tuple[Part, str]]] = []
    results: dict[int, tuple[Part, str]] = {}
    waiting: list[Part] = []
    previous = ""
    for part, time in timed:
        if part.kind == "tool_result":
            call = next((call for call in waiting if _answers(part, call)), None)
            if call is None:
                runs.append([(call := Part("tool_call", "{}", part.name), time)])
            waiting = [other for other in waiting if other is not call]
            results[id(call)] = part, time
        elif part.kind == previous == "tool_call":
            runs[-1].append((part, time))
            waiting.append(part)
        else:
            runs.append([(part, time)])
            if part.kind == "tool_call":  # only an id can tie a result to a call of an earlier run
                waiting = [*(other for other in waiting if other.call), part]
        previous = part.kind
    paired: list[tuple[Part, str]] = []
    for run in runs:
        answers = []
        for part, time in run:
            if part.kind == "tool_call":
                name = re.sub(r"[^a-zA-Z0-9_-]", "_", part.name)[:64] or "tool"
                call_id = f"call_{turn_id[:12]}_{len(paired)}"
                result, ended = results.get(id(part), (Part("", NO_RESULT), time))
                answers.append((Part("tool_result", result.text, name, call_id), ended))
                part = Part("tool_call", _arguments(part.text), name, call_id)
            paired.append((part, time))
        paired += answers
    return paired


def _answers(result: Part, call: Part) -> bool:
    return result.call == call.call if result.call and call.call else result.name in ("", call.name)


def _arguments(given: str) -> str:
    """Return a call's arguments as a JSON object, which is all that providers accept."""
    try:
        if isinstance(json.loads(given), dict):
            return given
    except ValueError:
        pass
    return text({"input": given} if given.strip() else {})
