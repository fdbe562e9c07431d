"""The inline tests that keep code off its probes until something is watched."""

import ast

from awaitsan.analysis import flags
from awaitsan.analysis.facts import Access, Role
from awaitsan.instrument.catalog import Catalog, at, member

# A guard passes if all its flags are true. A flag is a field of `live`, of the table of one name, or of a site.
Flag = tuple[str, str]
Guard = tuple[Flag, ...]
Guards = frozenset[Guard]

_NAMED = ("attribute", "variable", "reflect")

NEVER: Guards = frozenset()
ALWAYS: Guards = frozenset({()})


def any_of(*guards: Guard) -> Guards:
    return frozenset(guards)


def live(field: str) -> Guard:
    return (("", field),)


def is_unconditional(guards: Guards) -> bool:
    return () in guards


def awake(site: int) -> Guard:
    return ((f"#{site}", "awake"),)


def has_windows(function_or_gate: int) -> Guard:
    return ((f"#{function_or_gate}", "frames"),)


def for_read(access: Access, role: Role, site: int, opens: Guard | None, ordered: bool) -> Guards:
    """`opens` says when a window is wanted here, if ever."""
    reasons = [opens, _traced(site) if ordered else None]
    if role in _NAMED:
        mutable = ((access.name, "mutable"),)
        return any_of(((access.name, "alerts"),), *(reason + mutable for reason in reasons if reason))
    minds = _minds(site)
    return any_of(minds) if role == "iterate" else any_of(live("alerts") + minds, *filter(None, reasons))


def for_trace(access: Access, role: Role, site: int) -> Guards:
    """For a read that only the ordering modes care about."""
    return any_of(_traced(site) + (((access.name, "mutable"),) if role in _NAMED else ()))


def for_write(
    access: Access, role: Role, site: int, remembers: Guard | None, carries: Guard | None, ordered: bool
) -> Guards:
    watched = ((access.name, "cells"),) if role in ("attribute", "variable") else live("boxes") + _minds(site)
    reasons = [] if access.flags & flags.CONSTRUCTS else [watched, remembers]
    return any_of(*filter(None, [*reasons, carries, _traced(site) if ordered else None]))


def _minds(site: int) -> Guard:
    return ((f"#{site}", "minds_containers"),)


def _traced(site: int) -> Guard:
    return ((f"#{site}", "is_traced"),)


def as_test(guards: Guards, catalog: Catalog, place: ast.AST | None) -> ast.expr:
    def flag(name: str, field: str) -> ast.expr:
        if name.startswith("#"):
            return member(int(name[1:]), field, place)
        return member(catalog.shared("name", name) if name else catalog.shared("live"), field, place)

    def joined(operator: ast.boolop, parts: list[ast.expr]) -> ast.expr:
        return parts[0] if len(parts) == 1 else at(place, ast.BoolOp(operator, parts))

    return joined(ast.Or(), [joined(ast.And(), [flag(*item) for item in guard]) for guard in sorted(guards)])
