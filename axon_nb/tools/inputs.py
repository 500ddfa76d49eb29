"""A digest of the data and helpers that a function names, so that a change to them asks again.

It calls none of the user's functions or properties, and is the same on every machine.
"""

import contextlib
import functools
import hashlib
import inspect
import marshal
import os
import re
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Callable, Collection, Mapping
from datetime import date, time, timedelta
from enum import Enum
from itertools import chain
from numbers import Number
from pathlib import Path, PurePath
from types import BuiltinMethodType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any
from uuid import UUID

from axon_nb import keys
from axon_nb.core.results import Result
from axon_nb.prompt import digest as digest_data
from axon_nb.prompt import frames
from axon_nb.prompt.content import is_a
from axon_nb.prompt.frames.arrays import flat
from axon_nb.tools import usage
from axon_nb.tools.introspection import (
    MISSING,
    functions_of,
    has_own_attributes,
    has_own_source,
    is_own,
    static_attribute,
    stored_attribute,
)

MAX_DEPTH = 100

Digest = bytes | None
"""None stands for a value that does not count, such as a client or a key."""

_SIMPLE = {str, int, float, bool, bytes, type(None)}
_SCALARS = (Number, date, time, timedelta, UUID, range, slice, bytearray, bytes, Result)
_MAPPINGS = (dict, MappingProxyType, ChainMap, UserDict)
_SEQUENCES = (list, tuple, deque, UserList)
_PLAIN_BASES = ("builtins", "abc", "typing", "collections", "types", "pydantic", "argparse")
# What Python and Pydantic add to a class, which depends on their versions.
_ADDED = re.compile(r"_.*_$|_abc_|_is_(runtime_)?protocol$|model_(config|fields|computed_fields)$")
_KEY_NAME = re.compile(
    r"(api_?key|password|secret_key|client_secret|(api|auth|access)_token)$", re.IGNORECASE
)


def digest(function: Callable[..., Any]) -> str:
    """Return the digest of what `function` names, directly or through helpers, or "" if that is nothing."""
    try:
        found = _Digester(inspect.unwrap(function)).value(function)
    except Exception:  # the settings cannot be read, or the function wraps itself
        return ""
    return found.hex() if found else ""


def _hash(*values: Any) -> bytes:
    """Hash plain values. Version 2 of marshal's format is frozen."""
    return hashlib.sha256(marshal.dumps(values, 2)).digest()[:16]


def _combined(facts: Mapping[str, Digest]) -> Digest:
    counted = sorted((name, fact) for name, fact in facts.items() if fact)
    return _hash(counted) if counted else None


class _Digester:
    """Walks from one tool to all that it names. Each object is read once, which also ends cycles."""

    def __init__(self, tool: object) -> None:
        self._tool = tool.__func__ if isinstance(tool, MethodType) else tool
        self._keys = keys.known()
        self._encoded_keys = [key.encode(errors="replace") for key in self._keys]
        self._seen: dict[tuple[int, ...], tuple[object, Digest]] = {}  # holding an object reserves its id
        self._depth = 0

    def value(self, value: Any) -> Digest:
        """Return the digest of any value."""
        if type(value) is str:
            return None if value in self._keys else _hash(keys.hide(value, self._keys))
        if type(value) in _SIMPLE:
            return None if value is None else _hash(value if value == value else "nan")
        return self._once((value,), lambda: self._compound(value))

    def _once(self, objects: tuple[object, ...], read: Callable[[], Digest]) -> Digest:
        key = tuple(map(id, objects))
        if key not in self._seen and self._depth < MAX_DEPTH:
            self._seen[key] = objects, None
            self._depth += 1
            with contextlib.suppress(Exception):  # what cannot be read does not count
                self._seen[key] = objects, read()
            self._depth -= 1
        return self._seen.get(key, (None, None))[1]

    def _variable(self, name: str, value: Any) -> Digest:
        """Like `value`, but a key counts for nothing whether it is set, empty or typed in."""
        if type(value) is str and (not value or _KEY_NAME.search(name)):
            return None
        return self.value(_portable(value) if type(value) is str else value)

    def _compound(self, value: Any) -> Digest:
        kind = type(value)  # `isinstance` would wake a lazy proxy
        if kind in (list, tuple, dict):
            return self._data(value)
        if issubclass(kind, ModuleType):
            public = {name: each for name, each in vars(value).items() if not name.startswith("_")}
            return self._attributes(public) if is_own(value) else None
        if issubclass(kind, type):
            return self._class(value)
        if kind in (FunctionType, MethodType, BuiltinMethodType, functools.partial):
            return self._call(value, (), {})
        if issubclass(kind, Enum):
            return _hash(value.name, self.value(value.value))
        facts = {"data": self._data(value), "class": self.value(kind), "state": self._state(value)}
        if (wrapped := static_attribute(value, "__wrapped__")) is not MISSING:
            facts["wraps"] = self.value(wrapped)
        return _combined(facts)

    def _data(self, value: Any) -> Digest:
        """Return the digest of a container, scalar, array or frame, and None for anything else."""
        kind = type(value)
        if issubclass(kind, _MAPPINGS):
            return _hash("mapping", self._items(list(value)), self._items(list(value.values())))
        if issubclass(kind, _SEQUENCES):
            return self._items(value)
        if issubclass(kind, set | frozenset):
            return _hash("set", sorted(self.value(item) or b"" for item in value))
        if issubclass(kind, str):
            return self.value(str.__str__(value))
        if issubclass(kind, PurePath):
            return self.value(_portable(value.as_posix()))
        if kind is re.Pattern:
            return _hash(value.pattern, value.flags)
        if issubclass(kind, _SCALARS):
            return _hash(digest_data(value))
        libraries = {base.__module__.partition(".")[0] for base in kind.__mro__}
        return self._table(value) if libraries & {"numpy", "pandas", "polars", "pyarrow", "PIL"} else None

    def _items(self, values: Collection[Any]) -> bytes:
        kinds = set(map(type, values))
        if kinds <= _SIMPLE:
            # The bits of a NaN differ between processors.
            packed = marshal.dumps(
                [v if v == v else None for v in values] if float in kinds else [*values], 2
            )
            if str not in kinds or not any(key in packed for key in self._encoded_keys):
                return _hash(packed)
            hidden = [self._without_keys(v) if v == v else None for v in values]
            return _hash(marshal.dumps(hidden, 2))
        if kinds in ({dict}, {list}, {tuple}):  # plain records are ten times quicker as one list
            parts = chain(values, map(dict.values, values) if dict in kinds else ())
            if set(map(type, cells := list(chain.from_iterable(parts)))) <= _SIMPLE:
                return _hash("records", dict in kinds, list(map(len, values)), self._items(cells))
        return _hash([self.value(item) for item in values])

    def _without_keys(self, value: object) -> object:
        if type(value) is not str:
            return value
        return None if value in self._keys else keys.hide(value, self._keys)

    def _table(self, value: Any) -> Digest:
        """Return the digest of a value from a data library. A lazy frame is a query, and is not run."""
        if is_a(value, "polars", "LazyFrame"):
            return None
        if is_a(value, "numpy", "ndarray"):
            head, chunks = _hash(value.shape), flat(value)
        elif table := frames.table(value):
            head, chunks = _hash(table.rows, list(table.names), table.types), table.quick_chunks()
        else:
            return _hash(digest_data(value))
        return _hash(head, [self._chunk(chunk) for chunk in chunks])

    def _chunk(self, chunk: Any) -> bytes:
        if isinstance(chunk, list):
            return self._items(chunk)
        return self._items(chunk.tolist()) if chunk.dtype.kind == "O" else _hash(digest_data(chunk))

    def _attributes(self, named: Mapping[str, Any]) -> Digest:
        return _combined({name: self._variable(name, named[name]) for name in sorted(named)})

    def _state(self, value: object) -> Digest:
        """Return the digest of an object's attributes, unless a library keeps its own among them."""
        kind = type(value)
        plain = all(
            is_own(base) or base.__module__.partition(".")[0] in _PLAIN_BASES for base in kind.__mro__
        )
        if not (plain and has_own_attributes(value)):
            return None
        names = [*getattr(value, "__dict__", ()), *(name for base in kind.__mro__ for name in vars(base))]
        stored = {name: stored_attribute(value, name) for name in names if not _ADDED.match(name)}
        return self._attributes({name: each for name, each in stored.items() if each is not MISSING})

    def _class(self, kind: type) -> Digest:
        """Return the digest of the methods, constants and fields of a class of the user's."""
        if not is_own(kind):
            return None
        facts: dict[str, Digest] = {"name": _hash(kind.__name__)}
        facts["bases"] = self._items(list(filter(is_own, kind.__bases__)))
        constants = {}
        for name, member in sorted(vars(kind).items()):
            if functions := functions_of(member):
                # Generated methods, such as a dataclass's, have no source and vary with Python's version.
                if written := [each for each in functions if has_own_source(each)]:
                    facts[f"def {name}"] = self._items(written)
            elif not _ADDED.match(name):
                constants[name] = member
        if issubclass(kind, Enum):
            constants = dict(kind.__members__)
        fields = static_attribute(kind, "__dataclass_fields__")
        if fields is MISSING:
            fields = vars(kind).get("__pydantic_fields__") or vars(kind).get("model_fields") or {}
        facts["fields"] = self.value({n: (f.default, f.default_factory) for n, f in fields.items()})
        return _combined(facts | {"constants": self._attributes(constants)})

    def _call(self, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Digest:
        """Return the digest of a function whose first `args` and some `keywords` are already given."""
        kind = type(function)
        if kind is functools.partial:
            return self._call(function.func, (*function.args, *args), function.keywords | keywords)
        if kind is MethodType:
            return self._method(function.__func__, function.__self__, args, keywords)
        if kind is BuiltinMethodType and function.__name__ not in usage.WRITING_METHODS:
            args = (function.__self__, *args)
        given = {f"argument {at}": each for at, each in enumerate(args)} | keywords
        facts: dict[str, Digest] = {}
        if (wrapped := static_attribute(function, "__wrapped__")) is not MISSING:
            facts["wraps"], given = self._call(wrapped, args, keywords), {}
        if kind is FunctionType and is_own(function):
            code = function.__code__
            positional = code.co_varnames[: code.co_argcount]
            parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
            bound = dict(zip(positional, args, strict=False))
            bound |= {name: each for name, each in keywords.items() if name in parameters}
            taken = {*bound, *(f"argument {at}" for at in range(len(positional)))}
            given = {name: each for name, each in given.items() if name not in taken}
            facts["code"] = self._function(function, bound)
        elif kind not in (FunctionType, BuiltinMethodType) and wrapped is MISSING:
            facts["callable"] = self.value(function)
        return _combined(facts | {"given": self._attributes(given)})

    def _method(
        self, function: Any, owner: object, args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Digest:
        identity = (function, owner, *args, *keywords.values())
        return self._once(identity, lambda: self._call(function, (owner, *args), keywords))

    def _function(self, function: FunctionType, bound: dict[str, Any]) -> Digest:
        """Return the digest of a function's source, and of each outside value that it reads."""
        code, used = function.__code__, usage.of(function.__code__)
        is_tool = function is self._tool  # whose source and plain defaults are in the request hash
        defaults = dict(zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1]))  # noqa: B905
        defaults |= function.__kwdefaults__ or {}
        values = {name: function.__globals__.get(name) for name in used.globals}
        values |= {n: v for n, v in defaults.items() if not (is_tool and isinstance(v, str | int | float))}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # it is not assigned yet
                values[name] = cell.cell_contents
        values |= bound
        reads = set(used.reads)
        if "super" in used.globals and code.co_argcount:  # it hands `self` to another method
            reads.add(code.co_varnames[:1])
        facts = {".".join(read): self._follow(values.get(read[0]), read) for read in sorted(reads)}
        return _combined(facts | {"": None if is_tool else _hash(used.source or function.__name__)})

    def _follow(self, value: Any, reference: usage.Reference) -> Digest:
        """Return the digest of just the attribute that is read, where that is known without running code."""
        name, *attributes = reference
        for attribute in attributes:
            if issubclass(type(value), ModuleType):
                found = vars(value).get(attribute)
                if not (is_own(value) or type(found) is ModuleType):
                    return None
            elif not has_own_attributes(value):
                break
            elif (found := stored_attribute(value, attribute)) is MISSING:
                found, is_class = static_attribute(value, attribute), issubclass(type(value), type)
                if functions := [each for each in functions_of(found) if has_own_source(each)]:
                    if type(found) is staticmethod or (is_class and type(found) is not classmethod):
                        return self.value(functions[0])
                    owner = type(value) if type(found) is classmethod and not is_class else value
                    return self._method(functions[0], owner, (), {})
                if found is MISSING or hasattr(type(found), "__get__"):
                    break
            name, value = attribute, found
        return self._variable(name, value)


def _portable(text: str) -> str:
    """Return an absolute path from the working folder, its parent or home, and other text as it is."""
    if len(text) > 4096 or not os.path.isabs(text):  # noqa: PTH117
        return text
    with contextlib.suppress(OSError, RuntimeError):  # there is no working folder, or no home
        path, here, home = Path(text), Path.cwd(), Path.home()
        for label, folder in ((".", here), ("..", here.parent), ("~", home)):
            if path.is_relative_to(folder) and folder != folder.parent and (label, folder) != ("..", home):
                return f"{label}/{path.relative_to(folder).as_posix()}"
    return text
