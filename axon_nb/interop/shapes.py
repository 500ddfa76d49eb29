"""What a lossless file's records must look like, so that nothing that reads them later can fail.

Only the fields that axon_nb itself goes by are listed. Others pass unchecked.
"""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, with_config
from typing_extensions import TypedDict

from axon_nb.core import items, mentions
from axon_nb.core.errors import UsageError
from axon_nb.core.turns import Status


def _mention(name: str) -> str:
    try:
        return mentions.ref(name).name
    except UsageError:
        raise ValueError("it names no item") from None


Id = Annotated[str, Field(pattern=r"^[0-9A-Za-z_-]{1,80}$")]
Count = Annotated[int, Field(ge=0, lt=2**53)]
Amount = Annotated[float, Field(ge=0, lt=2**53)]
Storable = Annotated[str, Field(pattern=r"^[^\x00]*$")]


class File(TypedDict):
    name: str
    media_type: str
    blob: NotRequired[Id | None]
    text: NotRequired[Id | None]
    size: NotRequired[Count]


@with_config(ConfigDict(extra="forbid"))
class Part(TypedDict, total=False):
    id: str
    signature: str
    provider_name: str
    provider_details: dict[Any, Any]


@with_config(ConfigDict(extra="forbid"))
class Response(TypedDict, total=False):
    provider_name: str
    canonical_system: str
    model_name: str
    provider_response_id: str


class Native(TypedDict, total=False):
    message: dict[Any, Any]
    part: dict[Any, Any]


class Provider(TypedDict, total=False):
    part: Part
    response: Response
    semantic_kernel: Native
    openai_agents: Native
    pydantic_ai: Native


class Waiting(TypedDict):
    name: str
    call_id: str
    arguments: str


class Data(TypedDict, total=False):
    participant: str
    name: str
    call_id: str
    type: str
    provider: Provider
    waiting: Waiting
    blob: Id
    blobs: list[Id]
    files: list[File]


class ItemData(Data, total=False):
    scope: Literal[items.SCOPES]  # type: ignore[valid-type]
    state: Storable
    agent: Storable
    description: Storable
    media_type: str
    origin: Id
    resources: dict[Storable, Id]
    pinned: list[Annotated[str, AfterValidator(_mention)]]


class EntryFields(TypedDict):
    id: Id
    text: str
    author: str
    time: str


class Message(EntryFields):
    kind: Literal["user", "thinking", "assistant", "tool_call", "tool_result", "note", "error"]
    data: Data


class Version(EntryFields):
    kind: Literal["artifact"]
    data: ItemData


class Usage(TypedDict):
    input_tokens: Count | None
    output_tokens: Count | None
    cached_tokens: Count | None
    cost: Amount | None


class Settings(TypedDict, total=False):
    system: str
    agent: str
    instructions: str
    tools: list[str]


class Meta(TypedDict, total=False):
    named_model: str
    source: str
    purpose: str
    rubric: str
    rating: Annotated[int, Field(ge=1, le=5)]
    window: Count
    origin: Id
    inputs: Id
    server: Id
    cell: Id
    repeat: Count
    continues: Count


class Turn(TypedDict):
    id: Id
    parent_id: Id | None
    status: Status
    entries: Annotated[
        list[Annotated[Message | Version, Field(discriminator="kind")]], Field(max_length=99_999)
    ]
    author: str
    model: str | None
    settings: Settings
    usage: Usage
    seconds: Amount
    meta: Meta
    request_hash: Id | None
    recorded_id: Id | None
    batch: Id | None
    position: Annotated[int, Field(ge=0, lt=2**31)] | None
    time: str
    committed: str


class ThreadMeta(TypedDict, total=False):
    agent: Storable
    session: str


class Thread(TypedDict):
    id: Id
    name: str
    meta: ThreadMeta
    created: str
    updated: str
    branches: dict[str, Id | None]


THREAD, TURN = TypeAdapter(Thread).validator, TypeAdapter(Turn).validator
