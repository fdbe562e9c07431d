"""Finds a module's functions, and decides which of their names other tasks can reach."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from awaitsan.analysis import syntax, vocabulary
from awaitsan.analysis.births import Birth, find_births, is_new_container
from awaitsan.analysis.facts import FunctionNode
from awaitsan.plan import CELL, GLOBAL

_BINDERS: tuple[type[ast.AST], ...] = (
    *(ast.NamedExpr, ast.GeneratorExp, ast.Global, ast.Nonlocal, ast.alias, ast.ExceptHandler, *syntax.DEFINITIONS),
    *(ast.MatchAs, ast.MatchStar, ast.MatchMapping),
)


@dataclass(slots=True)
class ModuleNames:
    modules: set[str] = field(default_factory=set)  # bound by `import name`
    functions: set[str] = field(default_factory=set)
    rebound_globals: set[str] = field(default_factory=set)
    rebound_cells: set[str] = field(default_factory=set)  # of any function


@dataclass(eq=False)
class Scope:
    """One function, with what is known about its names."""

    node: FunctionNode
    qualname: str
    class_name: str
    parent: "Scope | None"
    module: ModuleNames
    bound: set[str] = field(default_factory=set)
    given: set[str] = field(default_factory=set)  # bound as an import, a pattern or so, or a parameter with its stars
    declared_global: set[str] = field(default_factory=set)
    declared_nonlocal: set[str] = field(default_factory=set)
    rebound_cells: set[str] = field(default_factory=set)
    captured: set[str] = field(default_factory=set)
    free: set[str] = field(default_factory=set)  # variables of enclosing functions that it, or one inside it, uses
    unsteady: set[str] = field(default_factory=set)  # locals that can change in the middle of an expression
    inner: "dict[int, Scope]" = field(default_factory=dict)  # by the id of the definition
    private: set[str] = field(default_factory=set)  # containers that never leave the function
    scalars: set[str] = field(default_factory=set)  # augmented locals that only ever begin as a literal
    mutated: set[str] = field(default_factory=set)  # names that are changed in place
    suspending: set[int] = field(default_factory=set)  # ids of nodes that hold an await or a yield
    births: dict[ast.AST, Birth] = field(default_factory=dict)
    has_loops: bool = False
    is_generator: bool = False
    is_method: bool = False  # its first parameter is the object or class that it is called on

    @property
    def body(self) -> list[ast.AST]:
        return [self.node.body] if isinstance(self.node, ast.Lambda) else list(self.node.body)

    @cached_property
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
        if name not in self.module.rebound_globals and name not in self.module.rebound_cells:
            return 0
        owner = self.owner_of(name)
        if owner is None:
            return GLOBAL if name in self.module.rebound_globals else 0
        return CELL if name in owner.rebound_cells else 0

    def mangled(self, name: str) -> str:
        prefix = name.startswith("__") and not name.endswith("__") and self.class_name.lstrip("_")
        return f"_{prefix}{name}" if prefix else name


def find_scopes(tree: ast.Module) -> list[Scope]:
    """Every function of the module, each before those nested in it."""
    names = ModuleNames()
    scopes: list[Scope] = []
    pending: list[tuple[list[ast.AST], str, str, Scope | None, Scope | None]] = [(list(tree.body), "", "", None, None)]
    uses: dict[Scope, syntax.Nodes] = {}
    while pending:
        body, prefix, class_name, parent, scope = pending.pop()
        nodes = syntax.Nodes(body)
        if scope is not None:
            uses[scope] = nodes
            _note_bindings(scope, nodes)
        for statement in nodes.of(ast.Import):
            names.modules.update((item.asname or item.name).partition(".")[0] for item in statement.names)
        for node in nodes.in_order if nodes.of(*syntax.DEFINITIONS) else ():
            if not isinstance(node, syntax.DEFINITIONS) or _is_compiled(node):
                continue
            if isinstance(node, ast.ClassDef):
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
        _find_mutations(scope, uses[scope])
        _find_private_containers(scope, uses[scope])
        _find_scalars(scope, uses[scope])
        _find_suspensions(scope, uses[scope].in_order)
        if not isinstance(scope.node, ast.Lambda):  # one with no site keeps its own code
            scope.births = find_births(uses[scope])
    return scopes


def _is_compiled(node: ast.AST) -> bool:
    return any(syntax.last_name(item) in vocabulary.JIT_DECORATORS for item in getattr(node, "decorator_list", ()))


def _note_bindings(scope: Scope, nodes: syntax.Nodes) -> None:
    bound, given = scope.bound, scope.given
    given.update(scope.parameters)
    loop_variables = {id(part) for clause in nodes.of(ast.comprehension) for part in ast.walk(clause.target)}
    targets = [name for name in nodes.of(ast.Name) if type(name.ctx) is not ast.Load]
    bound.update([name.id for name in targets if id(name) not in loop_variables])
    for node in nodes.of(*_BINDERS):
        match node:
            case ast.NamedExpr():
                scope.unsteady.add(node.target.id)
            case ast.GeneratorExp():  # it runs while its function goes on
                scope.unsteady.update(part.id for part in syntax.Nodes([node]).of(ast.Name))
            case ast.Global():
                scope.declared_global.update(node.names)
            case ast.Nonlocal():
                scope.declared_nonlocal.update(node.names)
            case ast.alias():
                given.add((node.asname or node.name).partition(".")[0])
            case _ if name := getattr(node, "name", None) or getattr(node, "rest", None):
                given.add(name)
    bound.update([name.lstrip("*") for name in given])
    scope.is_generator = bool(nodes.of(ast.Yield, ast.YieldFrom))
    scope.has_loops = bool(nodes.of(ast.For, ast.AsyncFor, ast.While))


def _share_with_owners(scope: Scope, nodes: syntax.Nodes) -> None:
    scope.module.rebound_globals |= scope.declared_global & scope.bound
    for name in scope.declared_nonlocal & scope.bound:
        if owner := scope.owner_of(name):
            owner.rebound_cells.add(name)
            scope.module.rebound_cells.add(name)
    if scope.parent is not None:
        for name in {node.id for node in nodes.of(ast.Name)}:
            if (owner := scope.owner_of(name)) and owner is not scope:
                owner.captured.add(name)
                user: Scope | None = scope
                while user is not None and user is not owner:
                    user.free.add(name)
                    user = user.parent


def _find_mutations(scope: Scope, nodes: syntax.Nodes) -> None:
    for node in nodes.of(ast.Subscript):
        if type(node.ctx) is not ast.Load:
            scope.mutated.add(syntax.spelling(node.value))
    for call in nodes.of(ast.Call):
        if type(call.func) is ast.Attribute and call.func.attr in vocabulary.MUTATORS:
            scope.mutated.add(syntax.spelling(call.func.value))


def _kept_by(node: ast.AST) -> Sequence[ast.AST | None]:
    """The operands that do not leave the function by this use."""
    match node:
        case ast.Name() | ast.Attribute() | ast.Constant():
            return ()
        case ast.Call():
            receiver = [node.func.value] if isinstance(node.func, ast.Attribute) else []
            return receiver + node.args if syntax.last_name(node) in vocabulary.CONSUMERS else receiver
        case ast.Subscript() | ast.Return() | ast.Starred() | ast.keyword(arg=None):
            return [node.value]
        case ast.For() | ast.comprehension():
            return [node.iter]
        case ast.If() | ast.While() | ast.IfExp():
            return [node.test]
        case ast.UnaryOp():
            return [node.operand]
        case ast.AugAssign():
            return [node.target]
        case ast.Compare():
            return [node.left, *node.comparators]
    return ()


def _find_private_containers(scope: Scope, nodes: syntax.Nodes) -> None:
    """A local is private if it only ever holds new containers, and each mention keeps them in the function."""
    made = [node.targets[0] for node in nodes.of(ast.Assign) if len(node.targets) == 1 and is_new_container(node.value)]
    made += [node.target for node in nodes.of(ast.AnnAssign) if is_new_container(node.value)]
    created = {target.id for target in made if type(target) is ast.Name}
    created.update([name.lstrip("*") for name in scope.parameters if name.startswith("*")])
    mentions = [name for name in nodes.of(ast.Name) if name.id in created]
    harmless = {*made, *(part for node in nodes.in_order for part in _kept_by(node))} if mentions else set()
    outside = scope.captured | scope.declared_global | scope.declared_nonlocal | scope.given
    scope.private = created - outside - {name.id for name in mentions if name not in harmless}


def _find_scalars(scope: Scope, nodes: syntax.Nodes) -> None:
    augmented = [node.target for node in nodes.of(ast.AugAssign) if type(node.target) is ast.Name]
    if augmented:
        literal = [
            target for node in nodes.of(ast.Assign) if type(node.value) is ast.Constant for target in node.targets
        ]
        harmless = {*augmented, *literal}
        others = {name.id for name in nodes.of(ast.Name) if type(name.ctx) is ast.Store and name not in harmless}
        scope.scalars = {target.id for target in literal if type(target) is ast.Name} - others - scope.given


def _find_suspensions(scope: Scope, nodes: list[ast.AST]) -> None:
    def suspends(node: ast.AST) -> bool:
        return isinstance(node, syntax.SUSPENSIONS) or (isinstance(node, ast.comprehension) and bool(node.is_async))

    if not scope.can_suspend and not scope.is_generator:
        return
    for node in reversed(nodes):  # children come before their parents
        if suspends(node) or any(id(child) in scope.suspending for child in syntax.children(node)):
            scope.suspending.add(id(node))
