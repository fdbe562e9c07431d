"""Follows sources through expressions, and notes each read on the way."""

import ast
import sys
from ast import Attribute, Call, Constant, Name, Subscript
from collections.abc import Callable
from itertools import zip_longest

from awaitsan import plan
from awaitsan.analysis import syntax, vocabulary
from awaitsan.analysis.births import is_empty_container
from awaitsan.analysis.facts import Role
from awaitsan.analysis.parts import PartFlow
from awaitsan.analysis.state import union

_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
# In an f-string and, from 3.14, a t-string.
_FORMATTED: tuple[type[ast.FormattedValue], ...] = (
    ast.FormattedValue,
    vars(ast).get("Interpolation", ast.FormattedValue),
)
_MAY_GIVE_CONTAINERS = frozenset({*syntax.DISPLAYS, Name, Attribute, Subscript, Call, ast.Await})
_ROLES_OF_READS: dict[type, Role] = {Name: "variable", Attribute: "attribute"}


class ExpressionFlow(PartFlow):
    """Each method returns the sources that its expression's value comes from."""

    def value(self, node: ast.AST | None, use: int = 0) -> int:
        if type(node) is Name:
            sources = self._name(node, use)
            return sources | self.contents(node.id) if node.id in self.filled else sources
        if type(node) is Attribute:
            return self.attribute(node, use)
        if type(node) is Call:
            return self.call(node)
        if node is None or type(node) is Constant:
            return 0
        if type(node) is ast.Compare:
            return self.compare(node)
        if type(node) is Subscript:
            return self._subscript(node, use)
        if syntax.is_sequence(node):
            return self._sequence(node)
        match node:
            case ast.Await():
                return self.awaited(node, node.value)
            case ast.YieldFrom(value=Call(func=Attribute(value=work, attr="__await__"))) if self.scope.can_suspend:
                return self.awaited(node, work)
            case ast.YieldFrom() if self.scope.name == "__await__":
                return self.awaited(node, node.value)
            case ast.BoolOp():
                return self._alternatives(node, tested=False)
            case ast.UnaryOp(op=ast.Not()):
                return self.truth(node.operand)
            case ast.IfExp():
                return self._choice(node, self.value)
            case ast.BinOp(op=ast.Add() | ast.BitOr() | ast.BitAnd() | ast.BitXor() | ast.Sub()):
                sources = self.operand(node.left, node.right) | self.operand(node.right, node.left)
                self._note_sum(node, self.close(sources))
                return sources
            case ast.Lambda():
                return self.closure(node)
            case ast.Starred():
                return self.whole(node.value, plan.KEYS)
            case ast.Dict():
                return self._dict(node)
            case _ if isinstance(node, _FORMATTED):
                return self.used(self.whole(node.value)) | self.value(node.format_spec)
            case ast.BinOp(left=Constant(value=str()), op=ast.Mod()):
                parts = node.right.elts if isinstance(node.right, ast.Tuple) else [node.right]
                return union([self.whole(part) for part in parts])
            case ast.NamedExpr():
                sources = self.value(node.value, use)
                self.assign(node.target, sources, node.value)
                return sources
            case ast.Yield() | ast.YieldFrom():
                live = isinstance(node, ast.YieldFrom)
                self.facts.returned |= (
                    self.iterable(node.value, True) if live and node.value else self.value(node.value)
                )
                self.note_effect(self.guards)  # whoever resumes it does the work
                self.suspend(node)
                return 0
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                return self._comprehension(node)
        return union([self.value(child) for child in syntax.children(node)])

    def _note_sum(self, node: ast.BinOp, sources: int) -> None:
        self.facts.summed |= sources
        if sources & self.locators and _adds_one(node):
            self.numbered |= sources & self.locators
        if type(node.op) in (ast.Add, ast.Sub):  # as for a running balance
            self.numbered |= sources & self.ends

    def _sequence(self, node: ast.Tuple | ast.List) -> int:
        parts = [self.value(item) for item in node.elts]
        if type(node) is ast.Tuple and any(parts) and syntax.items_of(node):  # a list's items can move
            self.displays[node] = {repr(index): sources for index, sources in enumerate(parts)}
        return union(parts)

    def _dict(self, node: ast.Dict) -> int:
        pairs = zip(node.keys, node.values, strict=True)
        parts = [self.value(key) | self.value(item) if key else self.whole(item) for key, item in pairs]
        keys = [repr(key.value) for key in node.keys if type(key) is Constant]
        if len(keys) == len(parts):
            self.note_display(node, keys, node.values, parts)
        return union(parts)

    def compare(self, node: ast.Compare) -> int:
        raise NotImplementedError

    def call(self, node: Call) -> int:
        raise NotImplementedError

    def awaited(self, node: ast.expr, operand: ast.expr) -> int:
        raise NotImplementedError

    def assign(self, target: ast.expr, sources: int, value: ast.expr | None) -> None:
        raise NotImplementedError

    def closure(self, node: ast.AST) -> int:
        sources = self.derived(union([self.locals.get(name, 0) for name in self.scope.free_inside.get(node, ())]))
        self.enclosed |= sources
        return sources

    def base(self, node: Attribute | Subscript, use: int) -> int:
        """The object that a field is selected from, without what the function has put into its other fields."""
        if type(node.value) is Name:
            return self._name(node.value, use)
        return self.value(node.value, use)

    def _in_field(self, node: Attribute | Subscript) -> int:
        if type(node.value) is Name and node.value.id in self.filled:
            return self.contents(node.value.id, field_of(node))
        return 0

    def used(self, sources: int) -> int:
        self.facts.used |= sources
        return sources

    def test(self, node: ast.expr) -> int:
        sources = self.close(self.truth(node))
        if self.blanks:
            sources |= union(map(self.deciders_of, syntax.tested_for_none(node)))
        self.facts.branched |= sources
        return sources

    def truth(self, node: ast.expr) -> int:
        # A probe around one of these two would have the interpreter test an operand twice.
        if type(node) is ast.BoolOp:
            return self._alternatives(node, tested=True)
        if type(node) is ast.IfExp:
            return self._choice(node, self.truth)
        sources = self.whole(node, plan.SHAPE | plan.TRUTH)
        if read := self.facts.sites.get((node, _ROLES_OF_READS.get(type(node), "item"))):
            read.flags |= plan.AS_A_FLAG
        self.note_test_of_length(node)
        return sources

    def whole(self, node: ast.expr, how: int = 0, use: int = 0) -> int:
        """The value is used as a whole, which reads all of it if it is a container."""
        sources = self.value(node, use)
        if (self.may_be_shared(node) or self.may_return_shared(node)) and node is not self.searched:
            bit = self.read(node, "whole", "", syntax.spelling(syntax.unawaited(node)), how)
            self.wholes |= bit
            if how & plan.TRUTH:
                self.truth_test = self.facts.sites[node, "whole"]
                self._note_truth_call(node, bit, sources)
            sources |= bit
        return sources

    def _note_truth_call(self, node: ast.expr, bit: int, receiver: int) -> None:
        """Of its `__bool__` or `__len__`. Other operands than a name have a point already."""
        if type(node) is Name:
            self.point(node, bit, receiver)
        if sys.version_info < (3, 12) and isinstance(self.statement, (ast.If, ast.While)):
            earlier = self.facts.points.get(self.statement)  # 3.11 places each such call at the whole statement
            self.point(self.statement, bit | (earlier.bit if earlier else 0), receiver)

    def iterable(self, node: ast.expr, suspends: bool) -> int:
        if suspends and type(node) is ast.GeneratorExp:
            return self._comprehension(node, is_consumed_slowly=True)
        is_snapshot = type(node) is Call and self.scope.standard_name(node) in vocabulary.SNAPSHOTS
        may_be_live = isinstance(node, (ast.BoolOp, ast.IfExp)) or self.may_be_container(node)
        if not suspends or is_snapshot or not may_be_live:
            return self.whole(node, plan.KEYS, plan.DEREFERENCED)
        how = 0 if syntax.last_name(node) in ("items", "values") else plan.KEYS
        how |= plan.FOR_STATEMENT if getattr(self.statement, "iter", None) is node else 0
        name = "zip" if "zip" in map(syntax.last_name, ast.walk(node)) else ""
        return self.value(node, plan.DEREFERENCED) | self.read(node, "iterate", name, self._walked_by(node), how)

    def _walked_by(self, node: ast.expr) -> str:
        """The spelling of the container, without what adapts it, as in `enumerate(table.items())`."""
        node = syntax.unawaited((syntax.operands_given_by(node) or [node])[0])
        if type(node) is Call and node.args and not self.scope.calls_a_method(node):
            return self._walked_by(node.args[-1 if syntax.last_name(node) in ("map", "filter") else 0])
        if type(node) is Call and type(node.func) is Attribute and node.func.attr in vocabulary.WHOLE_METHODS:
            return self._walked_by(node.func.value)
        return syntax.spelling(node)

    def may_be_shared(self, node: ast.expr) -> bool:
        if type(node) is Name:
            return node.id not in self.scope.private and not node.id.startswith(syntax.PYTEST_TEMPORARY)
        if type(node) is Attribute or (type(node) is Subscript and type(node.slice) is not ast.Slice):
            return True
        if type(node) is Call and syntax.last_name(node) in ("get", "setdefault", "getattr"):
            return True
        return any(map(self.may_be_shared, syntax.operands_given_by(node)))

    def may_return_shared(self, node: ast.expr) -> bool:
        """As a getter does. Whether anything else has the result shows when it runs."""
        if type(node) is Call and syntax.last_name(node) != "cast":
            return self.scope.standard_name(node) not in vocabulary.GIVE_NOTHING_SHARED
        return type(node) is ast.Await or any(map(self.may_return_shared, syntax.operands_given_by(node)))

    def may_be_container(self, node: ast.expr) -> bool:
        return type(node) is Call or self.may_be_shared(node) or self.may_return_shared(node)

    def read(self, node: ast.expr, role: Role, name: str, text: str, how: int = 0) -> int:
        site = self.site(node, role, name, text, how)
        site.bit = self.source(node, role, text)
        if (stored := self.stores.get(text)) and stored[1] < len(self.steps) and not how & plan.COMPARED:
            self.facts.read_back.setdefault(stored[0].node, (stored[0], node.lineno))
        if (test := self.truth_test) and test.statement is self.statement and text.startswith(f"{test.text}["):
            test.flags |= plan.BEFORE_A_KEY
        if not how & plan.DEREFERENCED:
            self.presence_tests |= site.bit
        if self.aged and (how & plan.DEREFERENCED or role == "item"):
            self.facts.wanted |= self.guards & self.aged
            self.note_stale(self.facts.acted_on, plan.state_name(text), self.guards & self.presence_tests)
        return site.bit

    def sharing(self, name: str) -> int:
        return 0 if name in self.shadowed else self.scope.sharing(name)

    def _name(self, node: Name, use: int) -> int:
        sources = self.locals.get(node.id, 0)
        if sources:
            operands = self.facts.operands
            operands[self.statement] = operands.get(self.statement, 0) | sources
        if node.id in self.scope.module.rebound and (kind := self.sharing(node.id)):
            sources = self.read(node, "variable", self.scope.mangled(node.id), node.id, kind | use)
        return self.used(sources) if use & plan.DEREFERENCED else sources

    def attribute(self, node: Attribute, use: int) -> int:
        base = self.base(node, plan.DEREFERENCED)
        if base and self.displays and type(node.value) is Name:
            base &= ~self.only_in_other_parts(node.value.id, f".{node.attr}")
        base |= self._in_field(node)
        if node.attr.startswith("__") and node.attr.endswith("__"):
            return base
        bit = self.read(node, "attribute", self.scope.mangled(node.attr), syntax.spelling(node), use)
        self.point(node, bit, base)
        return base | (self.used(bit) if use & plan.DEREFERENCED else bit)

    def _subscript(self, node: Subscript, use: int) -> int:
        if type(node.slice) is ast.Slice:
            sources = self.whole(node.value, 0, plan.DEREFERENCED)
            if node.slice.lower is None and node.slice.upper is not None and self.scope.can_suspend:
                self.batches[syntax.spelling(node.value), ast.dump(node.slice.upper)] = sources & self.wholes
            return sources | self.bounds(node.slice)
        base = self.base(node, plan.DEREFERENCED)
        base, key = self.part_of(node.value, base, node.slice) | self._in_field(node), self.value(node.slice)
        if not self.is_keyed(node):
            return base | key
        if syntax.is_from_the_end(node.slice) and self.may_be_shared(node.value):
            how = plan.SHAPE | plan.OF_THE_END | plan.DEREFERENCED
            end = self.close(self.read(node.value, "whole", "", syntax.spelling(node.value), how))
            self.ends |= end
            base |= end
        bit = self.read(node, "item", "", syntax.spelling(node), use)
        self.point(node, bit, base, (key,))
        # The item is another value than the key that selects it, unless the table is a constant.
        key = key if syntax.last_name(node.value).isupper() else self.derived(key)
        return base | key | (self.used(bit) if use & plan.DEREFERENCED else bit)

    def bounds(self, node: ast.Slice) -> int:
        sources = self.value(node)
        is_adjusted = sources & self.steps[-1] & ~self.own_sizes  # by something read since the last await
        self.stale_bounds[node] = 0 if is_adjusted else sources & self.aged & ~self.validated
        return sources

    def is_keyed(self, node: Subscript) -> bool:
        parts = node.slice.elts if type(node.slice) is ast.Tuple else []
        return self.may_be_container(node.value) and ast.Slice not in map(type, parts)

    def operand(self, node: ast.expr, other: ast.expr, use: int = 0) -> int:
        """Of an operator that works on numbers and on containers. Arithmetic on mere locals gets no probe."""
        may_be_number = type(node) is Name and node.id not in self.aliases and type(other) not in syntax.DISPLAYS
        if may_be_number or type(other) not in _MAY_GIVE_CONTAINERS:
            return self.value(node, use)
        if type(other) is Call and self.scope.standard_name(other) in vocabulary.GIVE_SCALARS:
            return self.value(node, use)
        return self.whole(node, use, use)

    def note_test_of_length(self, node: ast.expr) -> None:
        """`len(items) > 0` asks what `if items` does."""
        if type(node) is Call and syntax.last_name(node) == "len" and len(node.args) == 1:
            if site := self.facts.sites.get((node.args[0], "whole")):
                site.flags |= plan.FOR_ZERO
                self.truth_test = site

    def is_builtin(self, node: ast.expr) -> bool:
        return type(node) is Name and node.id not in self.scope.module.functions and not self.scope.owner_of(node.id)

    def _alternatives(self, node: ast.BoolOp, tested: bool) -> int:
        outer, sources, earlier = self.enclosing, 0, self.seen
        for item, following in zip_longest(node.values, node.values[1:]):
            is_last = following is None
            found = self.value(item) if is_last and not tested else self.truth(item)
            if not is_last and not _only_spares_a_lookup(item, node.op, following):
                self.truth_test = None
            sources |= found
            if item is not node.values[0]:
                self.uncertain |= found & ~earlier
            if not is_last:
                self.facts.branched |= self.close(found)
                self.enclosing |= self.close(found)
        self.enclosing = outer
        return sources

    def _choice(self, node: ast.IfExp, evaluate: Callable[[ast.expr], int]) -> int:
        test, outer = self.test(node.test), self.enclosing
        self.enclosing |= test
        earlier = self.seen
        sources = evaluate(node.body) | evaluate(node.orelse)
        self.passed_by |= self.seen & ~earlier
        self.enclosing = outer
        return sources | self.whole_bits(test)

    def _advancing(self, node: _Comprehension, iterable: int) -> int:
        """The implicit call of `__next__`. It is wanted, since its place also stands for an inner frame's calls."""
        bit = self.source(node, "call")
        self.point(node, bit, iterable)
        self.facts.wanted |= bit
        return bit

    def _comprehension(self, node: _Comprehension, is_consumed_slowly: bool = False) -> int:
        outer = self.context, self.shadowed
        hidden: dict[str, int] = {}
        sources = 0
        results = list(filter(None, [node.key, node.value])) if isinstance(node, ast.DictComp) else [node.elt]
        for index, clause in enumerate(node.generators):
            each_round = [*clause.ifs, *node.generators[index + 1 :], *results]
            suspends = is_consumed_slowly or self.suspends(each_round)
            items = self.value(clause.iter) if clause.is_async else self.iterable(clause.iter, suspends)
            items |= self._advancing(node, items)
            if clause.is_async:
                self.lend(items)
                self.suspend(node)
            self.context |= plan.NESTED
            for target in ast.walk(clause.target):
                if type(target) is Name and isinstance(target.ctx, ast.Store):
                    hidden.setdefault(target.id, self.locals.get(target.id, 0))
                    self.shadowed |= {target.id}
                    self.locals[target.id] = items
            earlier = self.seen
            tests = union([self.test(condition) for condition in clause.ifs])
            self.filters |= tests & self.membership_tests & ~earlier
            sources |= items | self.whole_bits(tests)
        match node:
            case ast.DictComp(value=None):  # `{**part for ...}`
                sources |= self.whole(node.key)
            case ast.GeneratorExp(elt=ast.Starred(value=part)):
                sources |= self.iterable(part, is_consumed_slowly)
            case _:
                sources |= union([self.value(item) for item in results])
        self.locals.update(hidden)
        self.context, self.shadowed = outer
        return sources


def _only_spares_a_lookup(test: ast.expr, operator: ast.boolop, following: ast.expr) -> bool:
    """Whether an empty container would give what a missing key gives, as in `not cache or key not in cache`."""
    is_or = type(operator) is ast.Or
    return is_empty_container(following) or _is_negative(test) == _is_negative(following) == is_or


def _adds_one(node: ast.BinOp) -> bool:
    """To all of a container's length or maximum, and to nothing else."""
    numbers = [part.value for part in (node.left, node.right) if type(part) is Constant and type(part.value) is int]
    if type(node.op) is not ast.Add or numbers != [1]:
        return False
    return not any(
        part is not node and (type(part) is ast.BinOp or getattr(part, "ifs", ())) for part in ast.walk(node)
    )


def _is_negative(test: ast.expr) -> bool:
    match test:
        case ast.UnaryOp(op=ast.Not()):
            return not _is_negative(test.operand)
        case ast.Compare(ops=[ast.Is() | ast.Eq() | ast.Lt() | ast.LtE()], comparators=[Constant()]):
            return True
    return type(test) is ast.Compare and type(test.ops[0]) is ast.NotIn


def field_of(node: Attribute | Subscript) -> str:
    """The spelling of an attribute or of an item with a constant key. Any other item could be any field."""
    return syntax.spelling(node) if isinstance(node, Attribute) or type(node.slice) is Constant else ""
