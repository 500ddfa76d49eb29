"""Reads a function's source to find which outside names it reads, and which it only writes to."""

import ast
import dis
import functools
import linecache
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType

Reference = tuple[str, ...]
"""A name and the attributes taken from it: `config.rates` is `("config", "rates")`."""

WRITING_METHODS = frozenset(
    {"append", "appendleft", "extend", "extendleft", "insert", "add", "update", "setdefault", "subtract"}
    | {"clear", "remove", "discard", "pop", "popleft", "put", "put_nowait", "write"}
)
_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_IN_QUERY = re.compile(r"(?:(?<!\w)@|\b(?:from|join)\s+)([^\W\d]\w*)", re.IGNORECASE)
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@dataclass(frozen=True)
class Usage:
    """What one function's code says. `source` is None if Python did not keep it.

    `reads` has every reference whose value may reach the result, and `globals` the names that are global.
    """

    source: str | None
    reads: frozenset[Reference]
    globals: frozenset[str]


def of(code: CodeType) -> Usage:
    """Return the usage of a function, nested functions included. Without source, every name is read."""
    names = set(_global_names(code))
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename))
    found = _definitions(text).get((code.co_name, code.co_firstlineno))
    if not found:
        every = (*names, *code.co_freevars, *code.co_varnames)
        return Usage(None, frozenset((name,) for name in every), frozenset(names))
    reads: set[Reference] = set()
    for node in found:
        for statement in node.body if isinstance(node.body, list) else [node.body]:
            reads.update(_reads(statement))
        # The model is shown the parameters' types, and gives values of them.
        for parameter in (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs):
            types = set(_reads(parameter.annotation)) if parameter.annotation else set()
            reads |= types
            names.update(reference[0] for reference in types)
    # A query may name variables in its text, as in `df.query("c == @client")` or `FROM sales`.
    nodes = (each for node in found for statement in _without_docstring(node) for each in ast.walk(statement))
    texts = (each.value for each in nodes if isinstance(each, ast.Constant) and isinstance(each.value, str))
    quoted = {name for text in texts for name in _IN_QUERY.findall(text)} - {*code.co_varnames}
    reads |= {(name,) for name in quoted}
    names |= quoted
    source = "\n".join(_source(node, text, code.co_firstlineno) for node in found)
    return Usage(source, frozenset(reads), frozenset(names))


def _without_docstring(node: _Definition) -> list[ast.stmt] | list[ast.expr]:
    return [node.body] if isinstance(node, ast.Lambda) else node.body[bool(ast.get_docstring(node)) :]


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname in _GLOBAL_LOADS)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


@functools.lru_cache(maxsize=16)
def _definitions(text: str) -> dict[tuple[str, int], list[_Definition]]:
    """Return the functions in a file or cell by name and first line, which lambdas can share."""
    found: dict[tuple[str, int], list[_Definition]] = {}
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return found
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            found[node.name, min(each.lineno for each in (node, *node.decorator_list))] = [node]
    return found


def _source(node: _Definition, text: str, first_line: int) -> str:
    if isinstance(node, ast.Lambda):
        return ast.get_source_segment(text, node) or ""
    lines = text.split("\n")[first_line - 1 : node.end_lineno]
    return textwrap.dedent("\n".join(line.rstrip() for line in lines))


def _reads(node: ast.AST) -> Iterator[Reference]:
    """Yield what a statement or expression reads. `n = n + 1` and `log.append(len(log))` read nothing."""
    if reference := _reference(node):
        yield reference
    elif isinstance(node, ast.AnnAssign) and not node.value:
        return
    else:
        written = [_written_to(target) for target in _targets(node)]
        for child in ast.iter_child_nodes(node):
            for read in _reads(child):
                if not (written and all(name and read[: len(name)] == name for name in written)):
                    yield read


def _targets(node: ast.AST) -> list[ast.expr]:
    """Return what a statement changes, if that is all it does."""
    if any(isinstance(each, ast.NamedExpr) for each in _walk_statement(node)):
        return []
    match node:
        case ast.Assign(targets=targets) | ast.Delete(targets=targets):
            return targets
        case ast.AugAssign(target=target) | ast.AnnAssign(target=target):
            return [target]
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner, attr=method))):
            return [owner] if method in WRITING_METHODS else []
    return []


def _walk_statement(node: ast.AST) -> Iterator[ast.AST]:
    return ast.walk(node) if isinstance(node, ast.stmt) and not hasattr(node, "body") else iter(())


def _written_to(target: ast.expr) -> Reference:
    """Return the reference that holds a target: `stats.seen` for `stats.seen[name].count`."""
    if reference := _reference(target):
        return reference
    match target:
        case ast.Subscript(value=inner) | ast.Attribute(value=inner):
            return _written_to(inner)
        case ast.Call(func=ast.Attribute(value=inner, attr="setdefault")):
            return _written_to(inner)
    return ()


def _reference(node: ast.AST) -> Reference:
    """Return the reference that `node` is, or an empty one."""
    if isinstance(node, ast.Attribute) and (owner := _reference(node.value)):
        return (*owner, node.attr)
    return (node.id,) if isinstance(node, ast.Name) else ()
