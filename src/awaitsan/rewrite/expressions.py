"""Puts probes into expressions.

A probe passes an operand through, as in `site[owner].name`, so that no temporary shows in `locals()`. When it
needs several operands it returns the first, and the others are loaded again, or taken back from the probe.

No node is changed: one with a probe below it is copied. So the original can stand beside it, to run between bursts.
"""

import ast
import sys
from ast import Attribute, Call, Constant, Load, Name, Subscript
from typing import Any, TypeGuard

from awaitsan import plan
from awaitsan.analysis import files, syntax, vocabulary
from awaitsan.analysis.facts import FunctionFacts, Role, SiteFacts
from awaitsan.analysis.scopes import Scope
from awaitsan.analysis.syntax import Node
from awaitsan.plan import FileUse, SiteKind
from awaitsan.rewrite.catalog import Catalog, Slot
from awaitsan.rewrite.nodes import READ, at, call, copied

_LONGEST_PATH = 80  # as a report spells it
_MOST_METHOD_ARGUMENTS = 29  # the compiler makes an ordinary call of one with more
_LISTS_ATTRIBUTES = sys.version_info >= (3, 13)  # in a class's `__static_attributes__`
_NO_SITES: dict[Role, SiteFacts] = {}
_LEAVES = frozenset({Name, Constant, ast.Lambda})  # a lambda is a function of its own
_CLAUSES = frozenset({ast.keyword, ast.comprehension})


class ExpressionRewriter:
    def __init__(self, scope: Scope, facts: FunctionFacts, catalog: Catalog) -> None:
        self.scope, self.facts, self.catalog = scope, facts, catalog
        self.statement: ast.AST = scope.node
        self.known_values: dict[ast.AST, ast.expr] = {}  # for targets, what will be stored in them
        self.hidden_stores: list[str] = []  # to attributes of `self`, which a probe now stands in for
        self._sites: dict[ast.AST, dict[Role, SiteFacts]] = {}
        for (node, role), site in facts.sites.items():
            self._sites.setdefault(node, {})[role] = site

    def sites_of(self, node: ast.AST) -> dict[Role, SiteFacts]:
        return self._sites.get(node, _NO_SITES)

    def step(self, node: ast.expr | ast.stmt, label: str = "", bit: int = 0, kind: SiteKind = SiteKind.STEP) -> Slot:
        """A site that reads and writes nothing."""
        return self.catalog.site(kind, SiteFacts(node, self.statement, label, "", bit))

    def is_steady(self, node: ast.AST | None) -> bool:
        """Whether it gives the same value when it is loaded again, whatever has run meanwhile."""
        if type(node) is Name:
            return self.scope.is_steady(node.id) and not self.sites_of(node)
        return type(node) is Constant

    def keeps(self, *operands: ast.expr) -> int:
        return sum([1 << index for index, operand in enumerate(operands) if not self.is_steady(operand)])

    def again(self, slot: Slot, node: ast.expr) -> ast.expr:
        """An operand that a probe has just seen."""
        return node if self.is_steady(node) else call(slot, "operand", node)

    def variable_probe(self, node: Name, site: SiteFacts, probe: str, *value: ast.expr) -> ast.expr:
        """Its last operand is the module's namespace, or the cell, that the variable lives in."""
        slot = self.catalog.site(SiteKind.ATTRIBUTE, site)
        if site.flags & plan.GLOBAL:
            return call(slot, probe, node, *value, call(slot, "namespace", node))
        nothing = ast.arguments(posonlyargs=[], args=[], kwonlyargs=[], kw_defaults=[], defaults=[])
        reader = at(node, ast.Lambda(nothing, at(node, Name(node.id, Load()))))
        return call(slot, probe, node, *value, _index(at(node, Attribute(reader, "__closure__", Load())), 0))

    def then(self, value: ast.expr, probe: ast.expr) -> ast.expr:
        return _index(at(value, ast.Tuple([value, probe], Load())), 0)

    def after(self, probe: ast.expr, value: ast.expr) -> ast.expr:
        return _index(at(value, ast.Tuple([probe, value], Load())), 1)

    def descend(self, node: Node) -> Node:
        """The node with its parts rewritten: a copy, unless none of them has a probe."""
        built = node
        for name in syntax.CHILD_FIELDS[type(node)]:
            old = getattr(node, name, None)
            if not old or type(old) is str:
                continue
            new = [self._part(item) for item in old] if type(old) is list else self._part(old)
            if new != old:
                built = copied(node) if built is node else built
                setattr(built, name, new)
        return built

    def _part(self, value: Any) -> object:
        kind = type(value)
        if kind in _LEAVES and value not in self._sites and value not in self.scope.births:
            return value
        if kind in _CLAUSES:
            return self.descend(value)
        return self.expression(value) if isinstance(value, ast.expr) else value

    def expression(self, node: ast.expr) -> ast.expr:
        sites = self._sites.get(node, _NO_SITES)
        built = node
        if type(node) is Attribute:
            built = self._attribute(node, sites)
        elif type(node) is Name:
            if "variable" in sites and type(node.ctx) is Load:
                built = self.after(self.variable_probe(node, sites["variable"], READ), node)
        elif type(node) is Call:
            built = self.call(node, self.descend(node), sites)
        elif type(node) is ast.Compare and "item" in sites:
            built = self._membership(node, sites["item"])
        elif type(node) not in _LEAVES:
            built = self.operation(node, self.descend(node), sites)
            if predicate := self.facts.predicates.get(node):
                built = call(self.step(node, bit=predicate), "satisfied", node, built)
        if birth := self.scope.births.get(node):
            built = call(self.catalog.births(), birth, node, built)
        if "whole" in sites:
            probe = "returned" if type(node) in (Call, ast.Await) else READ
            built = call(self.catalog.site(SiteKind.CONTAINER, sites["whole"]), probe, node, built)
        if "iterate" in sites:
            built = call(self.catalog.site(SiteKind.ITERATION, sites["iterate"]), "iterate", node, built)
        return built

    def operation(self, node: ast.expr, built: ast.expr, sites: dict[Role, SiteFacts]) -> ast.expr:
        if type(node) is Subscript and sites:
            return self._subscript(node, _own(built, node), sites)
        if type(node) is ast.NamedExpr and (site := self.sites_of(node.target).get("variable")):
            built = assignment = _own(built, node)
            assignment.value = self.variable_probe(node.target, site, "store", assignment.value)
        return built

    def _attribute(self, node: Attribute, sites: dict[Role, SiteFacts]) -> ast.expr:
        owner = self.expression(node.value)
        if site := sites.get("defer"):
            owner = call(self.catalog.site(SiteKind.CONTAINER, site), "defer", node.value, owner)
        if site := sites.get("settle"):
            owner = call(self.catalog.site(SiteKind.STEP, site), "settle_soon", node.value, owner)
        if site := sites.get("attribute"):
            probe, value = self._probe_for(node, site, READ)
            owner = call(self.catalog.site(SiteKind.ATTRIBUTE, site), probe, node.value, owner, *value)
        elif site := sites.get("receiver"):
            owner = call(self.catalog.site(SiteKind.ATTRIBUTE, site), "receiver", node.value, owner)
        elif node.attr == "__dict__" and type(node.ctx) is Load:
            owner = call(self.step(node), "expose", node.value, owner)
        if owner is node.value:
            return node
        if type(node.ctx) is ast.Store:
            self.note_hidden_store(node)
        built = copied(node)
        built.value = owner
        return built

    def note_hidden_store(self, target: Attribute) -> None:
        if _LISTS_ATTRIBUTES and type(target.value) is Name and target.value.id == "self":
            if type(self.statement) is not ast.AugAssign:
                self.hidden_stores.append(target.attr)

    def _probe_for(self, node: Attribute | Subscript, site: SiteFacts, read: str) -> tuple[str, list[ast.expr]]:
        if type(node.ctx) is Load:
            return read, []
        if isinstance(node.ctx, ast.Del) or site.flags & plan.AUGMENTED:
            return "delete" if isinstance(node.ctx, ast.Del) else "update", []
        return "write", [value] if (value := self.known_values.get(node)) else []

    def _subscript(self, node: Subscript, built: Subscript, sites: dict[Role, SiteFacts]) -> ast.expr:
        if site := sites.get("mutate"):
            site.label = _slice_label(node)
            built.value = call(self.catalog.site(SiteKind.CONTAINER, site), "splice", node.value, built.value)
        elif site := sites.get("item"):
            slot = self.catalog.site(SiteKind.CONTAINER, site, self.keeps(node.slice))
            probe, value = self._probe_for(node, site, "item")
            built.value = call(slot, probe, node, built.value, built.slice, *value)
            built.slice = self.again(slot, node.slice)
        return built

    def _membership(self, node: ast.Compare, site: SiteFacts) -> ast.expr:
        """The probe gets the container itself, also from inside `list(table.keys())`."""
        container = self.facts.searched[node]
        built, operands = copied(node), (self.expression(node.left), self.expression(container))
        slot = self.catalog.site(SiteKind.CONTAINER, site, self.keeps(container))
        built.left = call(slot, "member", node, *operands)
        built.comparators = [_replaced(node.comparators[0], container, self.again(slot, container))]
        return built

    def call(self, node: Call, built: Call, sites: dict[Role, SiteFacts]) -> ast.expr:
        name = syntax.last_name(node)
        if not sites and name not in _PROBED_NAMES:
            return built
        built = _own(built, node)
        built.args = list(built.args)
        if site := sites.get("method"):
            self._method(node, built, site)
        elif site := sites.get("reflect"):
            seen = node.args[1 : 3 if site.label == "setattr" else 2]
            slot = self.catalog.site(SiteKind.ATTRIBUTE, site, self.keeps(*seen))
            probe = call(slot, "by_name", node, *built.args[: len(seen) + 1])
            built.args[: len(seen) + 1] = [probe, *(self.again(slot, item) for item in seen)]
        elif site := sites.get("mutate"):
            self._work_out_arguments(node, built, 1)
            built.args[0] = call(self.catalog.site(SiteKind.CONTAINER, site), "mutate", node.args[0], built.args[0])
        elif name in files.NAMES and (access := files.access_by(node, self.scope, self.facts)):
            self._opening(node, built, access)
        return self._between_tasks(node, built, name)

    def _opening(self, node: Call, built: Call, access: files.FileAccess) -> None:
        text = syntax.spelling(access.path)
        text = ast.unparse(access.path)[:_LONGEST_PATH] if "..." in text else text
        site = SiteFacts(node, self.statement, access.use.value, text)
        is_method = type(node.func) is Attribute and node.func.value is access.path
        if is_method and access.use is FileUse.WRITE and len(node.args) == 1:  # whose argument may read, or await
            self._just_before(node, built, self.catalog.site(SiteKind.STEP, site, self.keeps(*node.args)), "writing", 1)
            return
        slot = self.catalog.site(SiteKind.STEP, site)
        if is_method and type(built.func) is Attribute:
            built.func = method = copied(built.func)
            method.value = call(slot, "opening", node, method.value)
        elif node.func is access.path:
            built.func = call(slot, "opening", node, built.func)
        for index, argument in enumerate(node.args):
            if argument is access.path or (type(argument) is Attribute and argument.value is access.path):
                built.args[index] = call(slot, "opening", node, built.args[index])

    def _between_tasks(self, node: Call, built: Call, name: str) -> ast.expr:
        """Calls through which one task starts another, or hands it an object, a result or a callback."""
        has_argument = bool(node.args) and not isinstance(node.args[0], ast.Starred)
        if type(node.func) is Attribute and type(built.func) is Attribute:
            if name in vocabulary.SENDERS and has_argument and type(node.args[0]) is not Constant:
                built.args[0] = call(self.step(node), "send", node.args[0], built.args[0])
            if name in vocabulary.SETTLERS or name in vocabulary.REGISTRARS:
                site = SiteFacts(node, self.statement, name, syntax.spelling(node.func.value))
                slot, settles = self.catalog.site(SiteKind.STEP, site), name in vocabulary.SETTLERS
                if settles and self._work_out_arguments(node, built, 0):
                    built.func = call(slot, "settle_by", node, built.func)
                else:
                    built.func = method = copied(built.func)
                    method.value = call(slot, "settle" if settles else "register", node.func.value, method.value)
            if name in _LOCKING:
                self._locking(node, built, name)
        if name == "vars" and has_argument:
            built.args[0] = call(self.step(node), "expose", node.args[0], built.args[0])
        elif name == "Task" and has_argument:
            slot = self.step(node)
            built.args[0] = call(slot, "spawning", node, built.args[0])
            return call(slot, "spawned", node, built)
        return built

    def _locking(self, node: Call, built: Call, name: str) -> None:
        """The other ways than `async with` to take a lock."""
        assert type(node.func) is Attribute and type(built.func) is Attribute
        if name == "release" or (name == "acquire" and self.scope.can_suspend):
            built.func = method = copied(built.func)
            probe = "releasing" if name == "release" else "entering"
            method.value = call(self.step(node, name), probe, node.func.value, method.value)
        elif name == "enter_async_context" and node.args and type(node.args[0]) is not ast.Starred:
            rest = ast.Pass(lineno=node.lineno, end_lineno=self._block_of(node.func.value).end_lineno)
            built.args[0] = call(self.step(rest), "entering", node.args[0], built.args[0])

    def _block_of(self, stack: ast.expr) -> ast.expr | ast.stmt:
        """The statement that closes an exit stack, or else the function."""
        for block in reversed(syntax.Nodes(self.scope.body)[ast.AsyncWith]):
            names = [syntax.spelling(item.optional_vars or item.context_expr) for item in block.items]
            if syntax.spelling(stack) in names and block.lineno <= stack.lineno <= (block.end_lineno or 0):
                return block
        return self.scope.node

    def _method(self, node: Call, built: Call, site: SiteFacts) -> None:
        assert type(node.func) is Attribute and type(built.func) is Attribute
        is_simple = len(node.args) <= 2 and not any(isinstance(item, ast.Starred) for item in node.args)
        seen = node.args if is_simple else []
        keys = tuple(item.arg for item in node.keywords if item.arg)
        has_plain_keywords = len(keys) == len(node.keywords)
        slot = self.catalog.site(SiteKind.CONTAINER, site, self.keeps(*seen), keys if has_plain_keywords else ())
        if self._work_out_arguments(node, built, len(seen)) or seen:
            self._just_before(node, built, slot, "call", len(seen))
        else:  # the method need not be bound in order to show its container
            built.func = method = copied(built.func)
            method.value = call(slot, "call_on", node.func.value, method.value)

    def _just_before(self, node: Call, built: Call, slot: Slot, probe: str, count: int) -> None:
        """The probe gets the bound method, and so many of its arguments."""
        built.func = call(slot, probe, node, built.func, *built.args[:count])
        built.args[:count] = [self.again(slot, item) for item in node.args[:count]]
        self._place_as_a_method(node, built)

    def _work_out_arguments(self, node: Call, built: Call, seen: int) -> bool:
        """A probe that has `seen` the first few must still come after the rest, which may read or await.

        Returns whether the callee now comes with all of them, and the call takes them back.
        """
        given = _arguments_of(node)
        if all(self.is_steady(item) or type(item) is ast.Lambda for item in given[seen:]):
            return False
        # To unpack one can fail, which would leave the rest behind.
        is_unpacked = [type(item) is ast.Starred for item in node.args] + [not item.arg for item in node.keywords]
        if any(is_unpacked[:-1]):
            return False
        slot = self.step(node)
        built.func = call(slot, "gather", node, built.func, at(node, ast.Tuple(_arguments_of(built), Load())))
        taken = [call(slot, "operand", node) for _ in given]
        count = len(node.args)
        built.args = [_in_place_of(item, new) for item, new in zip(node.args, taken[:count], strict=True)]
        built.keywords = [_with_value(item, new) for item, new in zip(node.keywords, taken[count:], strict=True)]
        self._place_as_a_method(node, built)
        return True

    def _place_as_a_method(self, node: Call, built: Call) -> None:
        """Where the compiler puts a method call that spans lines."""
        callee = node.func
        if type(callee) is Attribute and callee.end_lineno not in (None, node.lineno):
            is_plain = all(item.arg for item in node.keywords) and ast.Starred not in map(type, node.args)
            is_imported = type(callee.value) is Name and callee.value.id in self.scope.module.imported
            is_short = len(node.args) + len(node.keywords) + bool(node.keywords) <= _MOST_METHOD_ARGUMENTS
            if is_plain and is_short and not is_imported:
                built.lineno = callee.end_lineno or node.lineno
                built.col_offset = max((callee.end_col_offset or 0) - len(callee.attr), 0)


_LOCKING = frozenset({"acquire", "release", "enter_async_context"})
_PROBED_NAMES = _LOCKING.union(
    vocabulary.SETTLERS, vocabulary.REGISTRARS, vocabulary.SENDERS, files.NAMES, ("vars", "Task")
)


def _arguments_of(node: Call) -> list[ast.expr]:
    """In the order of evaluation, and without their stars."""
    positional = [item.value if type(item) is ast.Starred else item for item in node.args]
    return positional + [item.value for item in node.keywords]


def _in_place_of(argument: ast.expr, value: ast.expr) -> ast.expr:
    return _with_value(argument, value) if type(argument) is ast.Starred else value


def _with_value(node: Node, value: ast.expr) -> Node:
    built = copied(node)
    vars(built)["value"] = value
    return built


def _replaced(node: ast.expr, old: ast.expr, new: ast.expr) -> ast.expr:
    """In a chain of calls, each on or with the result of the last."""
    if node is old:
        return new
    built = copied(node)
    if type(built) is Attribute:
        built.value = _replaced(built.value, old, new)
    elif type(built) is Call and built.args:
        built.args = [_replaced(built.args[0], old, new)]
    elif type(built) is Call:
        built.func = _replaced(built.func, old, new)
    return built


def _own(built: ast.AST, node: Node) -> Node:
    """A copy that may be changed."""
    assert _is_like(built, node)
    return copied(node) if built is node else built


def _is_like(built: ast.AST, node: Node) -> TypeGuard[Node]:
    return type(built) is type(node)


def _index(node: ast.expr, index: int) -> ast.expr:
    return at(node, Subscript(node, at(node, Constant(index)), Load()))


def _slice_label(node: Subscript) -> str:
    is_whole = not syntax.children(node.slice)
    if isinstance(node.ctx, ast.Del):
        return "clear" if is_whole else "cut"
    return "replace" if is_whole else "splice"
