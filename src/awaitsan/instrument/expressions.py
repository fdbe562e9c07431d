"""Puts probes into expressions.

A probe passes an operand through, as in `site.read(owner).name`, so that no temporary shows in `locals()`. When it
needs several operands it returns the first, and the others are loaded again, or taken back from the operand stack.
"""

import ast
import copy
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from typing import Any

from awaitsan.analysis import flags, syntax
from awaitsan.analysis.facts import Access, FunctionFacts, Role
from awaitsan.analysis.scopes import Scope
from awaitsan.instrument import guards
from awaitsan.instrument.catalog import Catalog, Node, Variant, at, call, member
from awaitsan.instrument.guards import ALWAYS, NEVER, Guards

_ROLES: tuple[Role, ...] = ("attribute", "variable", "item", "method", "reflect", "mutate", "whole", "iterate")
_VALUE_ROLES = ("whole", "iterate")


class Mode(Enum):
    UNDECIDED = auto()  # no guard has been tested yet
    PROBED = auto()
    LIGHT = auto()  # the guards failed, so only the probes that carry their own remain


class ExpressionRewriter:
    def __init__(self, scope: Scope, facts: FunctionFacts, catalog: Catalog, variant: Variant) -> None:
        self.scope, self.facts, self.catalog, self.variant = scope, facts, catalog, variant
        self.function = catalog.function(scope, facts)
        self.relevant = facts.wanted | facts.returned | facts.carried
        self.statement: ast.AST = scope.node
        self._accesses: dict[int, dict[Role, Access]] = {}
        for (address, role), access in facts.accesses.items():
            self._accesses.setdefault(address, {})[role] = access
        self.known_values: dict[int, ast.expr] = {}  # for targets, what will be stored in them
        self._guards: dict[int, Guards] = {}
        self.is_quiet = False
        self._suspending_statement: ast.stmt | None = None
        self.guarded_reads: set[int] = set()
        self._sites: dict[tuple[int, str], int] = {}

    # What each node needs.

    def accesses_of(self, node: ast.AST) -> dict[Role, Access]:
        return self._accesses.get(id(node), {})

    def gate(self, statement: ast.AST) -> int:
        key = id(statement), "gate"
        if key not in self._sites:
            sources = self.facts.evaluated.get(id(statement), 0) & self.relevant
            is_paired = any(sources & calls for calls in self.facts.paired_below.values())
            gate = Access(statement, statement, "", "", sources, flags.PAIRED * is_paired)  # type: ignore[arg-type]
            self._sites[key] = self.catalog.site("gate", self.function, gate)
        return self._sites[key]

    def guard_for(self, access: Access, role: Role) -> Guards:
        if role == "mutate" and isinstance(access.node, ast.Subscript):
            access.name = _slice_label(access.node)
        site = self.site(_kind_of_site(role), access)
        wanted = None if self.is_quiet else self._when_wanted(access, site)
        if not access.bit:
            is_remembered = access.flags & flags.BLIND and role != "mutate"
            remembers = (
                guards.awake(site) if is_remembered and not (self.is_quiet and self.scope.holds_windows) else None
            )
            return guards.for_write(access, role, site, remembers, wanted, self.variant.ordered)
        if self.is_quiet and role != "iterate" and not self._may_follow_await(access):
            return guards.for_trace(access, role, site) if self.variant.ordered else NEVER
        self.guarded_reads.add(id(access))
        return guards.for_read(access, role, site, wanted, self.variant.ordered)

    def _when_wanted(self, access: Access, site: int) -> guards.Guard | None:
        """When the access has to open a window, or to pass one on to an attribute."""
        if not access.bit & self.relevant and not access.flags & flags.CARRIES:
            return None
        if not self.scope.holds_windows:
            return guards.live("listening")
        return guards.awake(site if access.bit else self.gate(access.statement))

    def _may_follow_await(self, access: Access) -> bool:
        return access.statement is self._suspending_statement and bool(access.flags & flags.FOLLOWS_AWAIT)

    @contextmanager
    def quietly(self, suspending: ast.stmt | None) -> Iterator[None]:
        """For the copy that runs while the task has no stale window, and opens none. Only writes matter there."""
        known, self._guards, self.is_quiet, self._suspending_statement = self._guards, {}, True, suspending
        yield
        self._guards, self.is_quiet = known, False

    def is_pure(self, node: ast.AST | None) -> bool:
        """Whether evaluating it twice cannot be told from evaluating it once."""
        return isinstance(node, ast.Constant) or (isinstance(node, ast.Name) and not self.accesses_of(node))

    def guards_itself(self, node: ast.AST, role: Role) -> bool:
        if role == "attribute" and isinstance(node, ast.Attribute):
            is_plain_store = (
                isinstance(node.ctx, ast.Store) and not self.accesses_of(node)[role].flags & flags.AUGMENTED
            )
            return not is_plain_store and self.is_pure(node.value)
        return False

    def own_guards(self, node: ast.AST) -> Guards:
        found = NEVER
        for role, access in self.accesses_of(node).items():
            if role == "augment":
                return ALWAYS
            if not self.guards_itself(node, role):
                found |= self.guard_for(access, role)
        return found

    def guards_below(self, node: ast.AST) -> Guards:
        found = self._guards.get(id(node))
        if found is None:
            found = ALWAYS if id(node) in self.scope.suspending else self.own_guards(node)
            if not isinstance(node, ast.Lambda):
                for child in syntax.children(node):
                    found |= self.guards_below(child)
            self._guards[id(node)] = found
        return found

    # Building blocks.

    def site(self, kind: str, access: Access, keeps: int = 0, keys: tuple[str, ...] = ()) -> int:
        key = id(access), kind
        if key not in self._sites:
            if access.bit & self.facts.paired:
                access.flags |= flags.PAIRED
            self._sites[key] = self.catalog.site(kind, self.function, access)
        if keeps or keys:
            self.catalog.set_operands(self._sites[key], keeps, keys)
        return self._sites[key]

    def step(self, kind: str, node: Any, label: str = "", bit: int = 0) -> int:
        key = id(node), f"{kind} {label}"
        if key not in self._sites:
            self._sites[key] = self.catalog.site(kind, self.function, Access(node, self.statement, label, "", bit))
        return self._sites[key]

    def test(self, tested: Guards, place: ast.AST | None) -> ast.expr:
        return guards.as_test(tested, self.catalog, place)

    def choice(self, tested: Guards, probed: ast.expr, plain: ast.expr, place: ast.AST) -> ast.expr:
        if guards.is_unconditional(tested):
            return probed
        return at(place, ast.IfExp(self.test(tested, place), probed, plain)) if tested else plain

    def again(self, node: ast.expr) -> ast.expr:
        """An operand that a probe has just seen."""
        if self.is_pure(node):
            return node
        stack = at(node, ast.Attribute(member(self.catalog.shared("live"), "operands", node), "stack", ast.Load()))
        return at(node, ast.Call(at(node, ast.Attribute(stack, "pop", ast.Load())), [], []))

    def keeps(self, *operands: ast.expr) -> int:
        return sum(1 << index for index, operand in enumerate(operands) if not self.is_pure(operand))

    def holder_of(self, node: ast.Name, access: Access) -> ast.expr:
        """The module's namespace, or the cell, that a shared variable lives in."""
        if access.flags & flags.GLOBAL:
            return call(self.catalog.shared("live"), "globals", node)
        nothing = ast.arguments(posonlyargs=[], args=[], kwonlyargs=[], kw_defaults=[], defaults=[])
        reader = at(node, ast.Lambda(nothing, at(node, ast.Name(node.id, ast.Load()))))
        return _index(at(node, ast.Attribute(reader, "__closure__", ast.Load())), 0)

    def then(self, value: ast.expr, probe: ast.expr) -> ast.expr:
        return _index(at(value, ast.Tuple([value, probe], ast.Load())), 0)

    def after(self, probe: ast.expr, value: ast.expr) -> ast.expr:
        return _index(at(value, ast.Tuple([probe, value], ast.Load())), 1)

    # The rewriting itself.

    def expression(self, node: ast.expr, mode: Mode = Mode.UNDECIDED) -> ast.expr:
        if mode is Mode.UNDECIDED and isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            below = self.guards_below(node)
            is_probed = self.own_guards(node) or (isinstance(node, ast.Call) and self.own_guards(node.func))
            if is_probed and not guards.is_unconditional(below):
                return self.choice(below, self.build(node, Mode.PROBED), self.build(node, Mode.LIGHT), node)
        return self.build(node, mode)

    def descend(self, node: Node, mode: Mode) -> Node:
        """A copy of the node, with its parts rewritten."""
        built = copy.copy(node)
        for name, value in ast.iter_fields(node):
            if type(value) is list:
                setattr(built, name, [self._part(item, mode) for item in value])
            elif name == "func":
                setattr(built, name, self.build(value, mode))  # a test here would split the method from its call
            elif name != "ctx":
                setattr(built, name, self._part(value, mode))
        return built

    def _part(self, value: object, mode: Mode) -> object:
        if isinstance(value, ast.expr):
            return self.expression(value, mode)
        return self.descend(value, mode) if isinstance(value, ast.keyword | ast.comprehension) else value

    def build(self, node: ast.expr, mode: Mode) -> ast.expr:
        accesses = self.accesses_of(node)
        if isinstance(node, ast.Lambda | ast.Constant) or (isinstance(node, ast.Name) and not accesses):
            return node
        built: Any = self.descend(node, mode)
        for role in _ROLES if accesses else ():
            access = accesses.get(role)
            if access is None or not self.guard_for(access, role):
                continue
            if self.guards_itself(node, role):
                built.value = self.choice(
                    self.guard_for(access, role), self._on_owner(built, access), built.value, node
                )
            elif mode is not Mode.LIGHT:
                built = self._probe(node, built, role, access)
        return self.finish(node, built, mode)

    def finish(self, node: ast.expr, built: Any, mode: Mode) -> ast.expr:
        if isinstance(node, ast.Await):
            if self.is_quiet and not self.variant.ordered:
                return built  # type: ignore[no-any-return]
            built.value = call(self.step("step", node), "pause", node.value, built.value)
        elif isinstance(node, ast.Call) and syntax.last_name(node) == "Task" and isinstance(built, ast.Call):
            if built.args and not isinstance(built.args[0], ast.Starred) and syntax.last_name(built) == "Task":
                built.args[0] = call(self.step("step", node), "spawning", node, built.args[0])
        elif isinstance(node, ast.NamedExpr) and (access := self.accesses_of(node.target).get("variable")):
            built.value = self.then(built.value, self.variable_probe(node.target, access, "write"))
        return built  # type: ignore[no-any-return]

    def variable_probe(self, node: ast.Name, access: Access, probe: str) -> ast.expr:
        return call(self.site("attribute", access), probe, node, self.holder_of(node, access))

    def _verb(self, node: Any, access: Access, read: str) -> str:
        if isinstance(node.ctx, ast.Store):
            return "update" if access.flags & flags.AUGMENTED else "write"
        return "delete" if isinstance(node.ctx, ast.Del) else read

    def _on_owner(self, built: ast.Attribute, access: Access, *value: ast.expr) -> ast.expr:
        return call(self.site("attribute", access), self._verb(built, access, "read"), built.value, built.value, *value)

    def _probe(self, node: Any, built: Any, role: Role, access: Access) -> ast.expr:
        known = [value] if (value := self.known_values.get(id(node))) else []
        if role in _VALUE_ROLES:
            return call(self.site(_kind_of_site(role), access), role, node, built)
        if role == "variable":
            if isinstance(node.ctx, ast.Load):
                return self.after(self.variable_probe(node, access, "read"), built)
        elif role == "attribute":
            built.value = self._on_owner(built, access, *known)
        elif role == "reflect":
            built.args[0] = call(self.site("attribute", access), "read", node.args[0], built.args[0])
        elif role == "mutate" and isinstance(node, ast.Call):
            built.args[0] = call(self.site("container", access), "mutate", node.args[0], built.args[0])
        elif role == "mutate":
            built.value = call(self.site("container", access), "splice", node.value, built.value)
        elif role == "method":
            self._probe_method(node, built, access)
        elif isinstance(node, ast.Compare):
            container = node.comparators[0]
            site = self.site("container", access, self.keeps(container))
            built.left = call(site, "member", node, built.left, built.comparators[0])
            built.comparators = [self.again(container)]
        else:
            site = self.site("container", access, self.keeps(node.slice))
            built.value = call(site, self._verb(node, access, "item"), node, built.value, built.slice, *known)
            built.slice = self.again(node.slice)
        return built  # type: ignore[no-any-return]

    def _probe_method(self, node: ast.Call, built: ast.Call, access: Access) -> None:
        is_simple = len(node.args) <= 2 and not any(isinstance(item, ast.Starred) for item in node.args)
        seen = node.args if is_simple else []
        keys = tuple(item.arg for item in node.keywords if item.arg)
        site = self.site("container", access, self.keeps(*seen), keys if len(keys) == len(node.keywords) else ())
        assert isinstance(node.func, ast.Attribute)
        built.func = call(site, "call", node, built.func, *built.args[: len(seen)])
        built.args[: len(seen)] = [self.again(item) for item in seen]
        if is_simple and node.func.end_lineno not in (None, node.lineno) and len(keys) == len(node.keywords):
            # This is where the compiler puts a method call that spans lines.
            built.lineno = node.func.end_lineno or node.lineno
            built.col_offset = max((node.func.end_col_offset or 0) - len(node.func.attr), 0)


def _kind_of_site(role: Role) -> str:
    if role == "iterate":
        return "iteration"
    return "attribute" if role in ("attribute", "variable", "reflect") else "container"


def _index(node: ast.expr, index: int) -> ast.expr:
    return at(node, ast.Subscript(node, at(node, ast.Constant(index)), ast.Load()))


def _slice_label(node: ast.Subscript) -> str:
    is_whole = not syntax.children(node.slice)
    if isinstance(node.ctx, ast.Del):
        return "clear" if is_whole else "cut"
    return "replace" if is_whole else "splice"
