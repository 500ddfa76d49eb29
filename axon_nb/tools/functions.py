"""Makes a tool from a Python function."""

import contextlib
import functools
import inspect
import re
import textwrap
from collections.abc import AsyncIterator, Callable
from typing import Any, cast

from axon_nb.core.errors import UsageError
from axon_nb.core.turns import Json
from axon_nb.tools.base import NAME_LENGTH, Action, Tool, ToolContext, TurnRequest, in_thread
from axon_nb.tools.introspection import is_installed

Function = Callable[..., Any]


def from_function(function: Function) -> Tool:
    """Return a function as a Tool, whose identity is its name, parameters, docstring and source."""
    name = getattr(function, "__name__", "")
    if not re.fullmatch(rf"[A-Za-z_][\w-]{{0,{NAME_LENGTH - 1}}}", name, re.ASCII):
        raise UsageError(
            f"{name or type(function).__name__} cannot be a tool's name. "
            f"Define it with `def`, and name it with up to {NAME_LENGTH} ASCII letters, digits and `_`."
        )

    @contextlib.asynccontextmanager
    async def open(request: TurnRequest) -> AsyncIterator[list[Action]]:
        yield [action(function)]

    signature, _ = _signature(function)
    identity = {
        "name": name,
        "parameters": [_parameter(each) for each in signature.parameters.values()],
        "doc": inspect.getdoc(function),
        "source": _source(function),
    }

    def inputs() -> str:
        from axon_nb.tools.inputs import digest  # only a call that has such a tool needs it

        return digest(function)

    return Tool(name, identity, open, inputs=inputs)


def action(function: Function, about: str = "", shows: Callable[[Json], str] | None = None) -> Action:
    """Return a function as the model sees it, from its signature and docstring, followed by `about`."""
    import pydantic_ai

    signature, takes_context = _signature(function)

    # It stands in for the function, to get the checked arguments as the function would.
    @functools.wraps(function)
    async def spread(*args: Any, **kwargs: Any) -> Any:
        return args, kwargs

    cast(Any, spread).__signature__ = signature
    spread.__annotations__ = {
        name: each.annotation
        for name, each in signature.parameters.items()
        if each.annotation is not each.empty
    }
    try:
        schema = pydantic_ai.Tool(spread, takes_ctx=False).function_schema
    except Exception as error:  # an annotation can raise anything
        raise UsageError(
            f"{function.__name__} cannot be a tool: {str(error).splitlines()[0].partition('. ')[0]}.\n"
            "Give its parameters types that JSON can hold."
        ) from None

    async def run(context: ToolContext, arguments: Json) -> Any:
        args, kwargs = await schema.call(arguments, cast(Any, None))
        if takes_context:
            args = (context, *args)
        call = functools.partial(function, *args, **kwargs)
        value = call() if inspect.iscoroutinefunction(function) else await in_thread(call)
        return await value if inspect.isawaitable(value) else value

    description = f"{schema.description or ''}\n{about}".strip() or None
    check = schema.validator.validate_json
    return Action(function.__name__, description, schema.json_schema, check, run, shows)


def _signature(function: Function) -> tuple[inspect.Signature, bool]:
    """Return the parameters that the model fills in, and whether a ToolContext goes before them."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        raise UsageError(f"{function.__name__} has no signature. Call it from a function of yours.") from None
    if parameters and _type_name(parameters[0]).split(".")[-1] == "ToolContext":
        return inspect.Signature(parameters[1:]), True
    return inspect.Signature(parameters), False


def _type_name(parameter: inspect.Parameter) -> str:
    annotation = parameter.annotation
    return annotation if isinstance(annotation, str) else getattr(annotation, "__name__", "")


def _parameter(parameter: inspect.Parameter) -> list[str | None]:
    """Return a parameter's name and plain default, but not its type, whose text varies with Python."""
    plain = isinstance(parameter.default, str | int | float | None)  # other reprs may hold an address
    return [parameter.name, ascii(parameter.default) if plain else None]


def _source(function: Function) -> str | None:
    """Return a function's source, or None for installed code, which differs between machines."""
    function = inspect.unwrap(function)
    try:
        if is_installed(inspect.getfile(function)):
            return None
        lines = textwrap.dedent(inspect.getsource(function)).splitlines()
    except (OSError, TypeError):
        return None
    return "\n".join(line.rstrip() for line in lines)
