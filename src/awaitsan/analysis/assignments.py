"""Follows sources into assignments, and notes each write."""

import ast
from ast import Attribute, Call, Constant, Name, Subscript
from itertools import chain

from awaitsan import plan
from awaitsan.analysis import syntax, vocabulary
from awaitsan.analysis.births import is_empty_container, is_new_container
from awaitsan.analysis.calls import CallFlow
from awaitsan.analysis.expressions import field_of
from awaitsan.analysis.facts import SiteFacts
from awaitsan.analysis.parts import is_a_part
from awaitsan.analysis.state import picks_in, union

# Finding out that no other local holds a source takes a look at each of them.
MOST_LOCALS_SEARCHED = 200
_OPPOSITES: dict[type, type] = {ast.Add: ast.Sub, ast.Sub: ast.Add}


class AssignmentFlow(CallFlow):
    def assign_all(self, targets: list[ast.expr], value: ast.expr) -> None:
        if len(targets) == 1 and (pairs := syntax.side_by_side(targets[0], value)):
            results = [(target, self.value(item), item) for target, item in pairs]
        else:
            is_unpacked = any(map(syntax.is_sequence, targets))
            if is_unpacked and len(targets) == 1 and self.may_return_shared(call := syntax.unawaited(value)):
                self.unpacked[call] = len(syntax.items_of(targets[0]))
            sources = self.whole(value, plan.KEYS) if is_unpacked else self.value(value)
            results = [(target, sources, value) for target in targets]
        for target, _, item in results:
            if type(target) is Name:
                original = syntax.copied_from(item)
                self.saved.add(syntax.spelling(original))
                if original is not item or is_new_container(item):
                    self.built[target.id] = self.loop
                elif type(item) is not Name and self.may_be_shared(item):
                    self.aliases[target.id] = syntax.spelling(item)
        for target, sources, item in results:
            self.assign(target, sources, item)

    def assign(self, target: ast.expr, sources: int, value: ast.expr | None) -> None:
        if type(target) is Name and not self.sharing(target.id):
            if self.loop and self.locals.get(target.id, 0) & sources and syntax.mentions(value, target.id):
                self.collected |= sources
            self._rebind(target.id, sources)
            self.note_parts(target.id, value)
            if value is not None and syntax.is_none(value):
                self.blanks |= {target.id}
                if self.deciders_of(target.id):
                    self.bind(f"{target.id}?", 0)
            elif target.id in self.blanks:
                self.blanks -= {target.id}
        elif syntax.is_sequence(target):
            own = self._unpacking(target, sources, value)
            for item, part, elsewhere in zip(target.elts, own, self._other_parts(target, value), strict=True):
                self.assign(item, (sources | part) & ~elsewhere, None)
        elif type(target) is ast.Starred:
            self.assign(target.value, sources, None)
        elif site := self.write(target, sources, value):
            self._classify_store(site, value)
            if value is not None:
                self.assigned.append((site, value, self.seen & ~self.aged))
            self._note_kept(site, value)

    def _unpacking(self, targets: ast.Tuple | ast.List, sources: int, value: ast.expr | None) -> list[int]:
        """The call of `__iter__`, at which a lazy query runs. For what may be a row, it has a part for each."""
        if value is None:
            return [0] * len(targets.elts)
        count = len(syntax.items_of(targets)) if type(value) in (Name, ast.Await) and self.scope.can_suspend else 0
        parts = [self.source(targets, "call"), *[self.source(targets, f"part {index}") for index in range(1, count)]]
        self.point(targets, union(parts), sources)
        return parts if count else parts * len(targets.elts)

    def _other_parts(self, targets: ast.Tuple | ast.List, value: ast.expr | None) -> list[int]:
        """For each target, the sources that go only to others."""
        count, whole = len(syntax.items_of(targets)), value and syntax.unawaited(value)
        if count and type(value) is Name:
            return [self.only_in_other_parts(value.id, repr(index)) for index in range(count)]
        if count and type(whole) is Call and whole in self.unpacked and (point := self.facts.points.get(whole)):
            first = (point.bit & -point.bit) * 3
            return [point.bit & ~(first << 2 * index) for index in range(count)]
        return [0] * len(targets.elts)

    def augment(self, node: ast.AugAssign) -> None:
        target, merges = node.target, isinstance(node.op, ast.BitOr)
        if type(target) is Name and not self.sharing(target.id):
            sources = self.value(node.value)
            self.bind(target.id, self.locals.get(target.id, 0) | sources)
            self.note_parts(target.id, None)
            self.collected |= sources
            self.note_pick(target.id)
            if self._may_change_in_place(node, target):
                self.note_write(target.id, 0)
                mutation = self.site(target, "mutate", "merge" if syntax.names_items(node) else "", target.id)
                self.note_added(mutation, sources, [node.value])
                if merges:  # which, unlike `+=`, can overwrite items
                    self.act(sources)
            return
        site = self.write(target, 0)
        if site is not None:
            site.flags |= plan.AUGMENTED
            if type(node.value) is Constant:
                self.note_fallible(target)
            self._note_count(site, node.op, node.value)
        if (
            site is None
            or isinstance(getattr(target, "slice", None), ast.Slice)
            or node.value not in self.scope.suspending
        ):
            sources = self.used(self.value(node.value))
            if isinstance(target, (Attribute, Subscript)):
                self._fill_field(target, self.derived(sources))
                self.collected |= sources if type(target) is Attribute else 0
                self.put_into(target, sources)
            if site is not None and type(node.op) is ast.Sub and sources & self.reads_of.get(site.text, 0):
                site.flags |= plan.TAKES_OFF_READ
            if site is not None and merges:
                self.note_added(site, sources, [node.value])
                self.act(sources)
            return
        kind = site.flags & (plan.GLOBAL | plan.CELL)
        site.data = self.read(target, "augment", site.label, site.text, kind | plan.SUSPENDS)
        if point := self.facts.points.get(target):  # for a getter and a setter
            arguments, keywords = (*point.arguments[:-1], site.data), self.to_any_parameter(site.data)
            self.facts.points[target] = point._replace(bit=site.data, arguments=arguments, keywords=keywords)
        self.used(self.value(node.value))
        site.flags |= plan.SUSPENDS
        self.act(site.data)
        self.note_write(site.text, site.data)

    def note_fallible(self, target: ast.expr) -> None:
        """A statement with no read can still fail on what it changes. Where a caller gave that, it fails there."""
        if isinstance(target, (Attribute, Subscript)) and type(owner := target.value) is Name:
            if self._is_self(owner) or owner.id not in self.locals:
                self.facts.operands.setdefault(self.statement, 0)

    def _note_count(self, site: SiteFacts, operator: ast.operator, operand: ast.expr) -> None:
        amount = syntax.spelling(operand)
        site.flags |= plan.ADDS if type(operator) is ast.Add else 0
        if (opposite := _OPPOSITES.get(type(operator))) and amount != "...":
            site.flags |= plan.COUNTS_OUT if (site.text, opposite, amount) in self.counts else 0
            count = site, len(self.steps) - 1, self.seen
            self.counts.setdefault((site.text, type(operator), amount), []).append(count)

    def note_tested_counts(self) -> None:
        """Once the walk has ended."""
        for site, step, earlier in chain.from_iterable(self.counts.values()):
            if self.reads_of.get(site.text, 0) & self.steps[step] & ~earlier & self.facts.branched:
                site.flags |= plan.COUNTS_IN

    def _may_change_in_place(self, node: ast.AugAssign, target: Name) -> bool:
        """The local may be another name for a shared container, as after `items = self.items`."""
        is_number = type(node.value) is Constant and not isinstance(node.value.value, (str, bytes))
        is_container_operator = isinstance(node.op, (ast.Add, ast.Sub, ast.BitOr, ast.BitAnd, ast.BitXor))
        return (
            is_container_operator
            and not is_number
            and self.may_be_shared(target)
            and target.id not in self.scope.scalars
        )

    def write(self, target: ast.expr, sources: int, value: ast.expr | None = None) -> SiteFacts | None:
        text, is_constant = syntax.spelling(target), syntax.is_constant(value)
        self.used(sources)
        site = None
        if type(target) is Name:
            if kind := self.sharing(target.id):
                site = self.site(target, "variable", self.scope.mangled(target.id), text, kind)
        elif type(target) is Attribute:
            # A setter gets the value first, and `__setattr__` or a descriptor second.
            self.point(target, 0, self.base(target, plan.DEREFERENCED), (sources,), self.to_any_parameter(sources))
            self._fill_field(target, sources)
            site = self.site(target, "attribute", self.scope.mangled(target.attr), text)
            if self._is_being_made(target.value):
                site.flags |= plan.CONSTRUCTS
        elif type(target) is Subscript:
            base = self.base(target, plan.DEREFERENCED)
            self._fill_field(target, sources)
            key = self.bounds(target.slice) if isinstance(target.slice, ast.Slice) else self.value(target.slice)
            self.point(target, 0, base, (self.used(key), sources))
            self.put_into(target, sources)
            if type(self.statement) is ast.Assign and type(self.statement.value) in (Name, Constant):
                self.note_fallible(target)
            if self.is_keyed(target):
                site = self.site(target, "mutate" if isinstance(target.slice, ast.Slice) else "item", "", text)
                if not isinstance(target.slice, ast.Slice):
                    self.note_index(site, syntax.spelling(target.value), target.slice, key)
        if site is not None:
            site.data = sources & ~self.validated
            site.flags |= self.whereabouts(text) | (plan.VOUCHED if self.validated & self.steps[0] else 0)
            site.flags |= plan.DELETES if isinstance(getattr(target, "ctx", None), ast.Del) else 0
            site.flags |= plan.CONSTANT if is_constant else 0
            is_the_tested_flag = self.reads_of.get(text, 0) if is_constant else 0
            self.note_effect(self.guards & ~is_the_tested_flag)
            self.overturned |= is_the_tested_flag & self.enclosing & self.aged
            self.act(sources)
            self._note_cut(site, target)
            if isinstance(target, (Attribute, Subscript)):
                self.note_change_within(target.value)
            if not site.flags & plan.CONSTRUCTS:
                is_none = is_constant and syntax.is_none(value)
                self.note_write(text, sources, is_none or bool(site.flags & plan.DELETES))
        return site

    def _fill_field(self, target: Attribute | Subscript, sources: int) -> None:
        if self._is_local(target.value) and not self._is_self(target.value):
            owner = syntax.spelling(target.value)
            self.fill(owner, field_of(target), sources)
            self.note_store_within(owner, sources)

    def _note_cut(self, store: SiteFacts, node: ast.expr) -> None:
        """As in `del items[:count]` and `items = items[count:]`, with a count from before an await."""
        if type(node) is Subscript and type(node.slice) is ast.Slice and (stale := self.stale_bounds_of(node)):
            store.flags |= plan.CUTS
            self.facts.measured |= self.whole_bits(stale)
            self.act(stale)
            self.note_write(store.text, stale)

    def _is_self(self, node: ast.expr) -> bool:
        return type(node) is Name and node.id == self.facts.parameters[0] and self.scope.is_method

    def _is_being_made(self, owner: ast.expr) -> bool:
        return self._is_self(owner) and self.scope.name in plan.CONSTRUCTORS

    def _classify_store(self, site: SiteFacts, value: ast.expr | None) -> None:
        target = site.node
        if value is not None and syntax.spelling(value) == site.text:
            self._note_cut(site, value)
        site.flags |= plan.EMPTIES if is_empty_container(value) else 0
        if self.close(site.data) & self.joined:
            is_a_pair = _is_paired_with_a_time(value) and not site.data & self.joined_own
            site.flags |= plan.JOINED | plan.PAIRS if is_a_pair else plan.JOINED
        reads = self.reads_of.get(site.text, 0) & self.seen
        if fresh := reads & site.data & ~self.aged:
            site.flags |= plan.FRESH if fresh & ~self.passed_by else plan.FRESH | plan.PERHAPS
            match value:
                case (ast.BinOp() as change) | Call(func=Name(id="max"), args=[Constant(), ast.BinOp() as change]):
                    self._note_count(site, change.op, change.right)
        if fresh and value is not None and self.keeps_the_tail(value, site.text):
            site.flags |= plan.KEEPS_THE_TAIL
        if fresh and value is not None and type(target) is Attribute:
            self._note_default(site, value)
        if type(target) is Subscript:
            reads |= self.whole_reads(syntax.spelling(target.value))
        if not self.has_read_for(site, reads) and not site.flags & plan.CONSTRUCTS:
            site.flags |= plan.BLIND
            self.stores[site.text] = site, len(self.steps)
        else:
            self.stores.pop(site.text, None)
        if isinstance(target, (Attribute, Subscript)) and value is not None and self._carries(target, value):
            site.flags |= plan.CARRIES
            self.facts.carried |= site.data

    def _note_default(self, store: SiteFacts, value: ast.expr) -> None:
        for default in syntax.defaults_of(value):
            if type(default) is Attribute and syntax.spelling(default) == store.text:
                rest = set(ast.walk(value)).difference(ast.walk(default))
                held = [self.locals.get(part.id, 0) | self.contents(part.id) for part in rest if type(part) is Name]
                made = [self.facts.points[part].bit for part in rest if part in self.facts.points]
                self.facts.alternatives[self.facts.statements[self.statement]] = union(held + made)

    def note_spared_stores(self) -> None:
        """`if self.size != size: self.size = size` looks at what is there, and overwrites it whatever it is."""
        once = twice = tests = 0
        for reads in self.equated.values():
            once, twice = once | reads, twice | once & reads
        kept = union([site.bit for site in self.facts.kept.values()]) if once else 0
        for store, value, fresh in self.assigned if once else ():
            if not store.data & kept:  # or it puts back what it had stored
                tests |= self.equated.get((store.text, syntax.spelling(value)), 0) & fresh
        tests &= ~(twice | self.ranked)
        for site in self.facts.sites.values() if tests else ():
            site.flags |= plan.SPARES_A_STORE if site.bit & tests else 0

    def store_by_name(self, call: Call, function: str, text: str, sources: int) -> None:
        site = self.site(call, "reflect", function, text, plan.CONSTRUCTS if self._is_being_made(call.args[0]) else 0)
        site.data = sources & ~self.validated
        site.flags |= plan.FRESH if self.reads_of.get(text, 0) & site.data & ~self.aged else plan.BLIND
        self.note_write(text, sources)
        self.assigned += [(site, value, self.seen & ~self.aged) for value in call.args[2:3]]

    def _note_kept(self, store: SiteFacts, value: ast.expr | None) -> None:
        """A value that the task stores, and keeps in a local too, is as good as read from there."""
        target = store.node
        if not self.scope.can_suspend or type(value) is not Name or self.sharing(value.id):
            return
        if isinstance(self.statement, ast.Assign) and isinstance(target, (Attribute, Subscript)):
            operands = syntax.children(target)
            if all(type(part) is Constant or self._is_local(part) for part in operands):
                self.bind(value.id, self.locals.get(value.id, 0) | self.derived(self._kept_source(store)))

    def _kept_source(self, store: SiteFacts) -> int:
        site = self.facts.kept[self.statement] = SiteFacts(store.node, self.statement, store.label, store.text)
        site.bit, site.flags = self.source(store.node, "kept"), plan.KEPT | store.flags & plan.BLIND
        self.name_source(plan.state_name(store.text), site.bit)
        return site.bit

    def _is_local(self, node: ast.AST) -> bool:
        return type(node) is Name and not self.sharing(node.id)

    def _carries(self, target: Attribute | Subscript, value: ast.expr) -> bool:
        """Whether the store looks like a note of some other state, taken for later, on an object of the caller's."""
        owner = target.value
        if type(owner) is Attribute and not self._is_self(owner.value):
            owner = owner.value  # a part of it, as in `request.state.user`
        is_callers = type(owner) is Name and owner.id in self.scope.parameters
        if not is_callers or not field_of(target) or not isinstance(self.statement, (ast.Assign, ast.AnnAssign)):
            return False
        if self.scope.name in ("__aenter__", "__enter__"):
            return not syntax.is_literal(value)
        value = syntax.copied_from(value)
        if isinstance(value, ast.BinOp) and syntax.is_literal(value.right):  # the next one, as in `self.serial + 1`
            value = value.left
            if syntax.spelling(value) == syntax.spelling(target):
                return False
        if isinstance(value, ast.Await):
            return type(value.value) is Call and type(value.value.func) is Attribute
        is_lookup = type(value) is Call and syntax.last_name(value) == "get"
        is_variable = type(value) is Name and not self._is_local(value)
        return is_lookup or is_variable or isinstance(value, (Attribute, Subscript))

    def _rebind(self, name: str, sources: int) -> None:
        """On a path that rebinds the only local that holds a read, nothing is derived from that read any more."""
        lost = self.derived(self.locals.get(name, 0) & ~sources)
        if lost and len(self.locals) <= MOST_LOCALS_SEARCHED:
            for other, held in self.locals.items():
                if other != name and not is_a_part(other):
                    lost &= ~held
            key = self.statement
            self.facts.dropped[key] = self.facts.dropped.get(key, 0) | lost
        self.bind(name, sources)
        if self.contents(name):
            self.bind(f"{name}.", 0)
        if self.filters and self.locals.get(picks_in(name)):
            self.bind(picks_in(name), 0)


def _is_paired_with_a_time(value: ast.expr | None) -> bool:
    items = value.elts if type(value) is ast.Tuple else []
    clocks = (syntax.last_name(item.left if type(item) is ast.BinOp else item) for item in items)
    return len(items) == 2 and not vocabulary.CLOCKS.isdisjoint(clocks)
