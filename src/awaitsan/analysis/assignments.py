"""Follows sources into assignments, and notes each write."""

import ast

from awaitsan.analysis import flags, syntax, vocabulary
from awaitsan.analysis.expressions import ExpressionFlow
from awaitsan.analysis.facts import Access
from awaitsan.analysis.scopes import is_new_container

# Finding out that no other local holds a source takes a look at each of them.
MOST_LOCALS_SEARCHED = 200


class AssignmentFlow(ExpressionFlow):
    def assign_all(self, targets: list[ast.expr], value: ast.expr) -> None:
        if len(targets) == 1 and (pairs := syntax.side_by_side(targets[0], value)):
            results = [(target, self.value(item), item) for target, item in pairs]
        else:
            sources = self.value(value)
            results = [(target, sources, value) for target in targets]
        for target, _, item in results:
            if isinstance(target, ast.Name):
                self.saved.add(syntax.spelling(_copied(item)))
                if is_new_container(item) or _copied(item) is not item:
                    self.built.add(target.id)
        for target, sources, item in results:
            self.assign(target, sources, item)

    def assign(self, target: ast.expr, sources: int, value: ast.expr | None) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            for item in target.elts:
                self.assign(item, sources, None)
        elif isinstance(target, ast.Starred):
            self.assign(target.value, sources, None)
        elif isinstance(target, ast.Name) and not self.sharing(target.id):
            self._rebind(target.id, sources)
        elif access := self.write(target, sources):
            self._classify_store(access, value)
            self._note_kept(access, value)

    def augment(self, node: ast.AugAssign) -> None:
        target = node.target
        if isinstance(target, ast.Name) and not self.sharing(target.id):
            self.bind(target.id, self.locals.get(target.id, 0) | self.value(node.value))
            return
        access = self.write(target, 0)
        if access is not None:
            access.flags |= flags.AUGMENTED
        if (
            access is None
            or isinstance(getattr(target, "slice", None), ast.Slice)
            or id(node.value) not in self.scope.suspending
        ):
            self.used(self.value(node.value))
            return
        kind = access.flags & (flags.GLOBAL | flags.CELL)
        access.data = self.read(target, "augment", access.name, access.text, kind | flags.SUSPENDS)
        self.used(self.value(node.value))
        access.flags |= flags.SUSPENDS
        self.act(access.data)
        self.note_write(access.text, access.data)

    def write(self, target: ast.expr, sources: int) -> Access | None:
        text = syntax.spelling(target)
        self.used(sources)
        access = None
        if isinstance(target, ast.Name):
            if kind := self.sharing(target.id):
                access = self.access(target, "variable", self.scope.mangled(target.id), text, kind)
        elif isinstance(target, ast.Attribute):
            self.point(target, 0, self.value(target.value, flags.DEREFERENCED), (sources,))
            access = self.access(target, "attribute", self.scope.mangled(target.attr), text)
            if self._is_self(target.value) and self.scope.name in vocabulary.CONSTRUCTOR_METHODS:
                access.flags |= flags.CONSTRUCTS
        elif isinstance(target, ast.Subscript):
            base = self.value(target.value, flags.DEREFERENCED)
            key = self.bounds(target.slice) if isinstance(target.slice, ast.Slice) else self.value(target.slice)
            self.point(target, 0, base, (self.used(key), sources))
            if isinstance(target.value, ast.Name) and target.value.id in self.built:
                self.bind(target.value.id, base | self.derived(sources))
            if self.is_keyed(target):
                access = self.access(target, "mutate" if isinstance(target.slice, ast.Slice) else "item", "", text)
        if access is not None:
            access.data = sources & ~self.validated
            access.flags |= flags.SAVED if text in self.saved else 0
            access.flags |= flags.DELETES if isinstance(getattr(target, "ctx", None), ast.Del) else 0
            self.act(sources)
            self._note_cut(access, target)
            if not access.flags & flags.CONSTRUCTS:
                self.note_write(text, sources)
        return access

    def mark_alike_stores(self) -> None:
        stores = [item for (_, role), item in self.facts.accesses.items() if role == "attribute" and not item.bit]
        values: dict[str, set[str | None]] = {}
        for store in stores:
            values.setdefault(store.name, set()).add(self.constants.get(id(store.node)))
        for store in stores:
            if len(values[store.name]) == 1 and None not in values[store.name]:
                store.flags |= flags.ALIKE

    def _note_cut(self, store: Access, node: ast.expr) -> None:
        """As in `del items[:count]` and `items = items[count:]`, with a count from before an await."""
        if isinstance(node, ast.Subscript) and (stale := self.stale_bounds.get(id(node.slice))):
            store.flags |= flags.CUTS
            self.facts.measured |= self.whole_bits(stale)
            self.act(stale)
            self.note_write(store.text, stale)

    def _is_self(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Name) and node.id == self.facts.parameters[0]

    def _classify_store(self, access: Access, value: ast.expr | None) -> None:
        target = access.node
        if value is not None and syntax.spelling(value) == access.text:
            self._note_cut(access, value)
        reads = self.reads_of.get(access.text, 0) & self.seen
        if reads & access.data & ~self.aged:
            access.flags |= flags.FRESH
        if isinstance(target, ast.Subscript):
            reads |= self._whole_reads(target.value)
        if not reads & (self.steps[-1] | access.data | access.guards) and not access.flags & flags.CONSTRUCTS:
            access.flags |= flags.BLIND
        if isinstance(value, ast.Constant):
            self.constants[id(target)] = repr(value.value)
        if isinstance(target, ast.Attribute) and value is not None and self._carries(target, value):
            access.flags |= flags.CARRIES
            self.facts.carried |= access.data

    def _note_kept(self, store: Access, value: ast.expr | None) -> None:
        """A value that the task stores, and keeps in a local too, is as good as read from there."""
        target = store.node
        if not self.scope.holds_windows or not isinstance(value, ast.Name) or self.sharing(value.id):
            return
        if isinstance(self.statement, ast.Assign) and isinstance(target, ast.Attribute | ast.Subscript):
            operands = syntax.children(target)
            if all(isinstance(part, ast.Constant) or self._is_local(part) for part in operands):
                self.bind(value.id, self.locals.get(value.id, 0) | self.derived(self._kept_source(store)))

    def _kept_source(self, store: Access) -> int:
        access = self.facts.kept[id(self.statement)] = Access(store.node, self.statement, store.name, store.text)
        access.bit = self.source(store.node, "kept")
        self.name_source(syntax.state_name(store.text), access.bit)
        return access.bit

    def _is_local(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Name) and not self.sharing(node.id)

    def _whole_reads(self, container: ast.expr) -> int:
        # Loading a container in order to store into it is no read of its items.
        return self.reads_of.get(syntax.spelling(container), 0) & self.seen & self.facts.branched

    def _carries(self, target: ast.Attribute, value: ast.expr) -> bool:
        """Whether the store looks like a note of some other state, taken for later."""
        if not self._is_self(target.value) or not isinstance(self.statement, ast.Assign | ast.AnnAssign):
            return False
        if self.scope.name in ("__aenter__", "__enter__"):
            return not syntax.is_literal(value)
        value = _copied(value)
        if isinstance(value, ast.Await):
            return isinstance(value.value, ast.Call) and isinstance(value.value.func, ast.Attribute)
        is_lookup = isinstance(value, ast.Call) and syntax.last_name(value) == "get"
        return is_lookup or isinstance(value, ast.Attribute | ast.Subscript)

    def _rebind(self, name: str, sources: int) -> None:
        """On a path that rebinds the only local that holds a read, nothing is derived from that read any more."""
        lost = self.derived(self.locals.get(name, 0) & ~sources)
        if lost and len(self.locals) <= MOST_LOCALS_SEARCHED:
            for other, held in self.locals.items():
                if other != name:
                    lost &= ~held
            key = id(self.statement)
            self.facts.dropped[key] = self.facts.dropped.get(key, 0) | lost
        self.bind(name, sources)


def _copied(node: ast.expr) -> ast.expr:
    """`x` for `list(x)`, `x.copy()` and `x` itself."""
    if isinstance(node, ast.Call) and syntax.last_name(node) in ("list", "dict", "set", "tuple", "copy", "deepcopy"):
        if node.args:
            return node.args[0]
        if isinstance(node.func, ast.Attribute):
            return node.func.value
    return node
