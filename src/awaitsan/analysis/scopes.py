"""Finds a module's functions, and decides which of their names other tasks can reach."""

import ast
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from awaitsan.analysis import syntax, vocabulary
from awaitsan.analysis.facts import FunctionNode
from awaitsan.plan import CELL, GLOBAL


@dataclass(slots=True)
class ModuleNames:
    modules: set[str] = field(default_factory=set)  # bound by `import name`
    functions: set[str] = field(default_factory=set)
    rebound_globals: set[str] = field(default_factory=set)


@dataclass(eq=False)
class Scope:
    """One function, with what is known about its names."""

    node: FunctionNode
    qualname: str
    class_name: str
    parent: "Scope | None"
    module: ModuleNames
    bound: set[str] = field(default_factory=set)
    declared_global: set[str] = field(default_factory=set)
    declared_nonlocal: set[str] = field(default_factory=set)
    rebound_cells: set[str] = field(default_factory=set)
    captured: set[str] = field(default_factory=set)
    free: set[str] = field(default_factory=set)  # variables of enclosing functions that it, or one inside it, uses
    unsteady: set[str] = field(default_factory=set)  # locals that can change in the middle of an expression
    inner: "dict[int, Scope]" = field(default_factory=dict)  # by the id of the definition
    private: set[str] = field(default_factory=set)  # containers that never leave the function
    mutated: set[str] = field(default_factory=set)  # names that are changed in place
    suspending: set[int] = field(default_factory=set)  # ids of nodes that hold an await or a yield
    has_loops: bool = False
    is_generator: bool = False
    is_method: bool = False  # its first parameter is the object or class that it is called on

    @property
    def body(self) -> list[ast.AST]:
        return [self.node.body] if isinstance(self.node, ast.Lambda) else list(self.node.body)

    @property
    def name(self) -> str:
        return self.qualname.rpartition(".")[2]

    @cached_property
    def can_suspend(self) -> bool:
        """Whether other tasks can run in the middle of this function, other than inside a plain generator's loop."""
        if isinstance(self.node, ast.FunctionDef):
            return any(syntax.last_name(item) == "contextmanager" for item in self.node.decorator_list)
        return isinstance(self.node, ast.AsyncFunctionDef)

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        given = self.node.args
        starred = [f"*{given.vararg.arg}"] if given.vararg else ["*"]
        mapped = [f"**{given.kwarg.arg}"] if given.kwarg else []
        positional = [item.arg for item in (*given.posonlyargs, *given.args)]
        return (*positional, *starred, *(item.arg for item in given.kwonlyargs), *mapped)

    def owner_of(self, name: str) -> "Scope | None":
        scope: Scope | None = self
        while scope is not None and name not in scope.declared_global:
            if name in scope.bound and name not in scope.declared_nonlocal:
                return scope
            scope = scope.parent
        return None

    def is_steady(self, name: str) -> bool:
        """Whether it is a local that only a statement of this very call can rebind."""
        return self.owner_of(name) is self and name not in self.rebound_cells and name not in self.unsteady

    def sharing(self, name: str) -> int:
        """GLOBAL or CELL for a variable that some other call can rebind, else 0."""
        owner = self.owner_of(name)
        if owner is None:
            return GLOBAL if name in self.module.rebound_globals else 0
        return CELL if name in owner.rebound_cells else 0

    def mangled(self, name: str) -> str:
        prefix = self.class_name.lstrip("_")
        return f"_{prefix}{name}" if prefix and name.startswith("__") and not name.endswith("__") else name


def find_scopes(tree: ast.Module) -> list[Scope]:
    """Every function of the module, each before those nested in it."""
    names = ModuleNames()
    scopes: list[Scope] = []
    pending: list[tuple[list[ast.AST], str, str, Scope | None, Scope | None]] = [(list(tree.body), "", "", None, None)]
    uses: dict[Scope, list[ast.AST]] = {}
    while pending:
        body, prefix, class_name, parent, scope = pending.pop()
        nodes = syntax.own_nodes(body)
        if scope is not None:
            uses[scope] = nodes
            _note_bindings(scope, nodes)
        for node in nodes:
            if isinstance(node, ast.Import):
                names.modules.update((item.asname or item.name).partition(".")[0] for item in node.names)
            elif not isinstance(node, syntax.DEFINITIONS) or _is_compiled(node):
                continue
            elif isinstance(node, ast.ClassDef):
                pending.append((list(node.body), f"{prefix}{node.name}.", node.name, parent, None))
            else:
                name = getattr(node, "name", "<lambda>")
                names.functions.add(name)
                inner = Scope(node, prefix + name, class_name, parent, names)
                is_static = any(
                    syntax.last_name(item) == "staticmethod" for item in getattr(node, "decorator_list", ())
                )
                is_in_class = scope is None and bool(class_name)
                inner.is_method = inner.parameters[0] in ("self", "cls") or (is_in_class and not is_static)
                scopes.append(inner)
                if parent is not None:
                    parent.inner[id(node)] = inner
                pending.append((inner.body, f"{inner.qualname}.<locals>.", class_name, inner, inner))
    for scope in scopes:
        _share_with_owners(scope, uses[scope])
    for scope in scopes:
        _find_private_containers(scope, uses[scope])
        _find_suspensions(scope, uses[scope])
    return scopes


def _is_compiled(node: ast.AST) -> bool:
    return any(syntax.last_name(item) in vocabulary.JIT_DECORATORS for item in getattr(node, "decorator_list", ()))


def _note_bindings(scope: Scope, nodes: list[ast.AST]) -> None:
    scope.bound.update(name.lstrip("*") for name in scope.parameters)
    loop_variables = {id(n) for c in nodes if isinstance(c, ast.comprehension) for n in ast.walk(c.target)}
    for node in nodes:
        if isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load) and id(node) not in loop_variables:
                scope.bound.add(node.id)
        elif isinstance(node, (ast.Attribute, ast.Constant, ast.Call)):
            continue
        elif isinstance(node, ast.NamedExpr):
            scope.unsteady.add(node.target.id)
        elif isinstance(node, ast.GeneratorExp):  # it runs while its function goes on
            scope.unsteady.update(part.id for part in syntax.own_nodes([node]) if isinstance(part, ast.Name))
        elif isinstance(node, (ast.Yield, ast.YieldFrom)):
            scope.is_generator = True
        elif isinstance(node, ast.Global):
            scope.declared_global.update(node.names)
        elif isinstance(node, ast.Nonlocal):
            scope.declared_nonlocal.update(node.names)
        elif isinstance(node, ast.alias):
            scope.bound.add((node.asname or node.name).partition(".")[0])
        elif isinstance(node, (ast.For, ast.AsyncFor, ast.While)):
            scope.has_loops = True
        elif isinstance(name := getattr(node, "name", None) or getattr(node, "rest", None), str):
            scope.bound.add(name)


def _share_with_owners(scope: Scope, nodes: list[ast.AST]) -> None:
    scope.module.rebound_globals |= scope.declared_global & scope.bound
    for name in scope.declared_nonlocal & scope.bound:
        if owner := scope.owner_of(name):
            owner.rebound_cells.add(name)
    if scope.parent is not None:
        for name in {node.id for node in nodes if isinstance(node, ast.Name)}:
            if (owner := scope.owner_of(name)) and owner is not scope:
                owner.captured.add(name)
                user: Scope | None = scope
                while user is not None and user is not owner:
                    user.free.add(name)
                    user = user.parent


def is_new_container(node: ast.AST | None) -> bool:
    if isinstance(node, ast.Call):
        return syntax.last_name(node) in vocabulary.CONSTRUCTORS
    return isinstance(node, syntax.DISPLAYS)


def _find_private_containers(scope: Scope, nodes: list[ast.AST]) -> None:
    """A local is private if it only ever holds new containers, and each mention keeps them in the function."""
    mentions: Counter[str] = Counter()
    harmless: Counter[str] = Counter()
    created = {name.lstrip("*") for name in scope.parameters if name.startswith("*")}
    for node in nodes:
        if type(node) is ast.Name:
            mentions[node.id] += 1
            continue
        kept: list[ast.AST | None] = []
        match node:
            case ast.Attribute() | ast.Constant():
                continue
            case ast.Assign(targets=[ast.Name() as target]) | ast.AnnAssign(target=ast.Name() as target):
                if is_new_container(node.value):
                    created.add(target.id)
                    kept = [target]
            case ast.Subscript():
                kept = [node.value]
                if not isinstance(node.ctx, ast.Load):
                    scope.mutated.add(syntax.spelling(node.value))
            case ast.Call():
                if isinstance(node.func, ast.Attribute):
                    kept = [node.func.value]
                    if node.func.attr in vocabulary.MUTATORS:
                        scope.mutated.add(syntax.spelling(node.func.value))
                if syntax.last_name(node) in vocabulary.CONSUMERS:
                    kept += node.args
            case ast.Return() | ast.Starred() | ast.keyword(arg=None):
                kept = [node.value]
            case ast.For() | ast.comprehension():
                kept = [node.iter]
            case ast.If() | ast.While() | ast.IfExp():
                kept = [node.test]
            case ast.UnaryOp():
                kept = [node.operand]
            case ast.Compare():
                kept = [node.left, *node.comparators]
        for item in kept:
            if isinstance(item, ast.Name):
                harmless[item.id] += 1
    outside = scope.captured | scope.declared_global | scope.declared_nonlocal | set(scope.parameters)
    scope.private = {name for name in created - outside if mentions[name] == harmless[name]}


def _find_suspensions(scope: Scope, nodes: list[ast.AST]) -> None:
    def suspends(node: ast.AST) -> bool:
        return isinstance(node, syntax.SUSPENSIONS) or (isinstance(node, ast.comprehension) and bool(node.is_async))

    if not scope.can_suspend and not scope.is_generator:
        return
    for node in reversed(nodes):  # children come before their parents
        if suspends(node) or any(id(child) in scope.suspending for child in syntax.children(node)):
            scope.suspending.add(id(node))
