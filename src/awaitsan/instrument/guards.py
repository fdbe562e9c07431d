"""The inline tests that keep code off its probes until something is watched."""

import ast

from awaitsan.analysis import flags
from awaitsan.analysis.facts import Access, Role
from awaitsan.instrument.catalog import Catalog, at, member

# A guard passes if all its flags are true. A flag is a field of `live`, or of the table of one name.
Flag = tuple[str, str]
Guard = tuple[Flag, ...]
Guards = frozenset[Guard]

NEVER: Guards = frozenset()
ALWAYS: Guards = frozenset({()})


def any_of(*guards: Guard) -> Guards:
    return frozenset(guards)


def live(field: str) -> Guard:
    return (("", field),)


def is_unconditional(guards: Guards) -> bool:
    return () in guards


def for_read(access: Access, role: Role, opens: bool, holds_windows: bool, ordered: bool) -> Guards:
    if role in ("attribute", "variable", "reflect"):
        alerts, mutable = ((access.name, "alerts"),), ((access.name, "mutable"),)
        if ordered or (opens and holds_windows):
            return any_of(alerts, mutable)
        return any_of(alerts, live("listening") + mutable) if opens else any_of(alerts)
    if ordered or role == "iterate" or (opens and holds_windows):
        return ALWAYS
    return any_of(live("alerts"), live("listening")) if opens else any_of(live("alerts"))


def for_write(access: Access, role: Role, holds_windows: bool, ordered: bool) -> Guards:
    if access.flags & flags.CONSTRUCTS:
        if ordered:
            return ALWAYS
        return any_of(live("listening")) if access.flags & flags.CARRIES else NEVER
    if ordered or (holds_windows and access.flags & (flags.BLIND | flags.CARRIES)):
        return ALWAYS
    guards = [((access.name, "cells"),) if role in ("attribute", "variable") else live("boxes")]
    if access.flags & flags.BLIND:
        guards.append(live("storing"))
    if access.flags & flags.CARRIES:
        guards.append(live("listening"))
    return any_of(*guards)


def as_test(guards: Guards, catalog: Catalog, place: ast.AST | None) -> ast.expr:
    def flag(name: str, field: str) -> ast.expr:
        return member(catalog.shared("name", name) if name else catalog.shared("live"), field, place)

    def joined(operator: ast.boolop, parts: list[ast.expr]) -> ast.expr:
        return parts[0] if len(parts) == 1 else at(place, ast.BoolOp(operator, parts))

    return joined(ast.Or(), [joined(ast.And(), [flag(*item) for item in guard]) for guard in sorted(guards)])
