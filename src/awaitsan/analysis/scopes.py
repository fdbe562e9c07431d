"""Finds a module's functions, and decides which of their names other tasks can reach."""

import ast
from ast import Attribute, Call, Constant, Load, Name, Subscript
from collections.abc import Iterator
from dataclasses import dataclass, field

from awaitsan.analysis import syntax, vocabulary
from awaitsan.analysis.births import Birth, find_births, is_new_container
from awaitsan.analysis.facts import FunctionNode
from awaitsan.plan import CELL, CONSTRUCTORS, GLOBAL

_BINDERS: tuple[type[ast.AST], ...] = (
    *(ast.NamedExpr, ast.GeneratorExp, ast.Global, ast.Nonlocal, ast.alias, ast.ExceptHandler, *syntax.DEFINITIONS),
    *(ast.MatchAs, ast.MatchStar, ast.MatchMapping),
)
_KEEPING_FIELDS: dict[type, str] = {
    **dict.fromkeys((Subscript, ast.Return, ast.Starred), "value"),
    **dict.fromkeys((ast.For, ast.comprehension), "iter"),
    **dict.fromkeys((ast.If, ast.While, ast.IfExp), "test"),
    ast.UnaryOp: "operand",
    ast.AugAssign: "target",
}


@dataclass(slots=True)
class ModuleNames:
    modules: set[str] = field(default_factory=set)  # bound by `import name`
    imported: set[str] = field(default_factory=set)  # by any import at the top level
    functions: set[str] = field(default_factory=set)
    locators: set[str] = field(default_factory=set)  # those of them that may give a position or a next key
    assigned: set[str] = field(default_factory=set)  # attributes
    rebound_globals: set[str] = field(default_factory=set)
    rebound: set[str] = field(default_factory=set)  # those, and the cells of any function
    aliases: dict[str, set[str]] = field(default_factory=dict)  # outside functions, as in `GONE = (KeyError, OSError)`
    constructed: set[str] = field(default_factory=set)  # classes with a constructor of their own


@dataclass(eq=False, slots=True)
class Scope:
    """One function, with what is known about its names."""

    node: FunctionNode
    name: str
    qualname: str
    class_name: str
    parent: "Scope | None"
    module: ModuleNames
    parameters: tuple[str, ...]
    can_suspend: bool  # other tasks can run in the middle of it, other than inside a plain generator's loop
    is_method: bool  # its first parameter is the object or class that it is called on
    bound: set[str] = field(default_factory=set)
    given: set[str] = field(default_factory=set)  # bound as an import, a pattern or so, or a parameter with its stars
    declared_global: set[str] = field(default_factory=set)
    declared_nonlocal: set[str] = field(default_factory=set)
    rebound_cells: set[str] = field(default_factory=set)
    captured: set[str] = field(default_factory=set)
    free: set[str] = field(default_factory=set)  # variables of enclosing functions that it, or one inside it, uses
    unsteady: set[str] = field(default_factory=set)  # locals that can change in the middle of an expression
    free_inside: dict[ast.AST, set[str]] = field(default_factory=dict)  # `free` of each function that it defines
    private: set[str] = field(default_factory=set)  # containers that never leave the function
    scalars: set[str] = field(default_factory=set)  # augmented locals that only ever begin as a literal
    mutated: set[str] = field(default_factory=set)  # names that are changed in place
    reset: set[str] = field(default_factory=set)  # what it clears or sets, if it can suspend
    suspending: set[ast.AST] = field(default_factory=set)  # the nodes that hold an await or a yield
    births: dict[ast.AST, Birth] = field(default_factory=dict)
    is_generator: bool = False

    @property
    def body(self) -> list[ast.AST]:
        return [self.node.body] if isinstance(self.node, ast.Lambda) else list(self.node.body)

    def owner_of(self, name: str) -> "Scope | None":
        scope: Scope | None = self
        while scope is not None and name not in scope.declared_global:
            if name in scope.bound and name not in scope.declared_nonlocal:
                return scope
            scope = scope.parent
        return None

    def is_steady(self, name: str) -> bool:
        """Whether it is a local that only a statement of this very call can rebind."""
        return name not in self.rebound_cells and name not in self.unsteady and self.owner_of(name) is self

    def sharing(self, name: str) -> int:
        """GLOBAL or CELL for a variable that some other call can rebind, else 0."""
        if name not in self.module.rebound:
            return 0
        owner = self.owner_of(name)
        if owner is None:
            return GLOBAL if name in self.module.rebound_globals else 0
        return CELL if name in owner.rebound_cells else 0

    def calls_a_method(self, call: Call) -> bool:
        return type(call.func) is Attribute and not self.is_module(call.func.value)

    def is_module(self, node: ast.expr) -> bool:
        return type(node) is Name and node.id in self.module.modules and not self.owner_of(node.id)

    def standard_name(self, call: Call) -> str:
        """The name by which the vocabulary may know the callee. `cache.set(...)` is not the built-in `set`."""
        name = syntax.last_name(call)
        return name if name in vocabulary.BUILTIN_METHODS or not self.calls_a_method(call) else ""

    def errors_in(self, *nodes: ast.expr | None) -> set[str]:
        """The names in what a handler catches, and those that they stand for."""
        names = [name for node in nodes for name in syntax.error_names(node)]
        for name in names:
            if name in self.module.aliases and not self.owner_of(name):
                names += self.module.aliases[name].difference(names)
        return set(names)

    def mangled(self, name: str) -> str:
        prefix = name[:2] == "__" and not name.endswith("__") and self.class_name.lstrip("_")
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
        elif parent is not None:
            _note_class_uses(parent, nodes)
        elif not class_name:
            _note_placeholders(names, nodes)
            names.imported.update((item.asname or item.name).partition(".")[0] for item in nodes[ast.alias])
        if scope is None:
            _note_aliases(names, nodes)
        names.assigned.update([node.attr for node in nodes[Attribute] if type(node.ctx) is not Load])
        for statement in nodes[ast.Import]:
            names.modules.update((item.asname or item.name).partition(".")[0] for item in statement.names)
        for node in nodes.definitions:
            if getattr(node, "decorator_list", None) and (_is_for_a_jit(node) or _is_only_a_signature(node)):
                continue
            if isinstance(node, ast.ClassDef):
                pending.append((list(node.body), f"{prefix}{node.name}.", node.name, parent, None))
            else:
                inner = _scope_of(node, prefix, class_name, parent, names, scope is None and bool(class_name))
                names.functions.add(inner.name)
                if inner.name in CONSTRUCTORS:
                    names.constructed.add(class_name)
                scopes.append(inner)
                if parent is not None:
                    parent.free_inside[node] = inner.free
                pending.append((inner.body, f"{inner.qualname}.<locals>.", class_name, inner, inner))
    for scope in scopes:
        _share_with_owners(scope, uses[scope])
    for scope in scopes:
        _find_mutations(scope, uses[scope])
        _find_private_containers(scope, uses[scope])
        _find_scalars(scope, uses[scope])
        if scope.can_suspend or scope.is_generator:
            _find_suspensions(scope, uses[scope].in_order)
        if not isinstance(scope.node, ast.Lambda):  # one with no site keeps its own code
            scope.births = find_births(uses[scope], scope.standard_name)
    return scopes


def _scope_of(
    node: FunctionNode, prefix: str, class_name: str, parent: Scope | None, module: ModuleNames, is_in_class: bool
) -> Scope:
    name, decorators, parameters = getattr(node, "name", "<lambda>"), _decorators_of(node), _parameters_in(node.args)
    can_suspend = type(node) is ast.AsyncFunctionDef or "contextmanager" in decorators
    is_method = parameters[0] in ("self", "cls") or (is_in_class and "staticmethod" not in decorators)
    return Scope(node, name, prefix + name, class_name, parent, module, parameters, can_suspend, is_method)


def _is_for_a_jit(node: ast.AST) -> bool:
    """None compiles a coroutine. So above one, a decorator such as `app.function` only shares a JIT's name."""
    if vocabulary.JIT_DECORATORS.isdisjoint(_decorators_of(node)):
        return False
    return not any(type(part) is ast.AsyncFunctionDef for part in ast.walk(node))


def _is_only_a_signature(node: FunctionNode) -> bool:
    """For a type checker. It never runs."""
    body = node.body if type(node.body) is list and "overload" in _decorators_of(node) else []
    return bool(body) and all(type(item) is ast.Expr and type(item.value) is Constant for item in body)


def _decorators_of(node: ast.AST) -> list[str]:
    return [syntax.last_name(item) for item in getattr(node, "decorator_list", ())]


def _parameters_in(given: ast.arguments) -> tuple[str, ...]:
    names = [item.arg for item in given.posonlyargs + given.args]
    names.append(f"*{given.vararg.arg}" if given.vararg else "*")
    names += [item.arg for item in given.kwonlyargs]
    return (*names, f"**{given.kwarg.arg}") if given.kwarg else tuple(names)


def _note_bindings(scope: Scope, nodes: syntax.Nodes) -> None:
    bound, given = scope.bound, scope.given
    given.update(scope.parameters)
    clauses = nodes[ast.comprehension]
    loop_variables = set(syntax.own_nodes([clause.target for clause in clauses])) if clauses else ()
    bound.update([name.id for name in nodes[Name] if type(name.ctx) is not Load and name not in loop_variables])
    for node in nodes.of(*_BINDERS):
        match node:
            case ast.NamedExpr():
                scope.unsteady.add(node.target.id)
            case ast.GeneratorExp():  # it runs while its function goes on
                scope.unsteady.update(part.id for part in syntax.Nodes([node])[Name])
            case ast.Global():
                scope.declared_global.update(node.names)
            case ast.Nonlocal():
                scope.declared_nonlocal.update(node.names)
            case ast.alias():
                given.add((node.asname or node.name).partition(".")[0])
            case _ if name := getattr(node, "name", None) or getattr(node, "rest", None):
                given.add(name)
    bound.update([name.lstrip("*") for name in given])
    if yields := nodes.of(ast.Yield, ast.YieldFrom):
        scope.is_generator = True
        scope.can_suspend |= type(scope.node) is ast.FunctionDef and _is_a_coroutine(scope, yields, nodes)


def _is_a_coroutine(generator: Scope, yields: list[ast.expr], nodes: syntax.Nodes) -> bool:
    """In all but name: it is awaited, or it is sent replies as an `auth_flow` of httpx is."""
    if generator.name == "__await__" or "coroutine" in _decorators_of(generator.node):
        return True
    return not {statement.value for statement in nodes[ast.Expr]}.issuperset(yields)


def _assignments_in(nodes: syntax.Nodes) -> list[tuple[ast.expr, ast.expr | None]]:
    pairs: list[tuple[ast.expr, ast.expr | None]] = [(node.target, node.value) for node in nodes[ast.AnnAssign]]
    return pairs + [(target, node.value) for node in nodes[ast.Assign] for target in node.targets]


def _note_aliases(module: ModuleNames, nodes: syntax.Nodes) -> None:
    for target, value in _assignments_in(nodes):
        if type(target) is Name and value is not None and type(value) in (ast.Tuple, ast.BinOp, Name, Attribute):
            module.aliases.setdefault(target.id, set()).update(syntax.error_names(value) - {""})


def _note_placeholders(module: ModuleNames, top_level: syntax.Nodes) -> None:
    """A global that begins as `pool = None` or `hits = 0` is there to be rebound, if only by another module."""
    for target, value in _assignments_in(top_level):
        if type(target) is Name and (syntax.is_none(value) or (type(value) is Constant and not target.id.isupper())):
            module.rebound_globals.add(target.id)
            module.rebound.add(target.id)


def _note_class_uses(around: Scope, nodes: syntax.Nodes) -> None:
    for name in nodes[Name]:
        if owner := around.owner_of(name.id):
            owner.captured.add(name.id)


def _share_with_owners(scope: Scope, nodes: syntax.Nodes) -> None:
    for name in scope.declared_global & scope.bound:
        scope.module.rebound_globals.add(name)
        scope.module.rebound.add(name)
    for name in scope.declared_nonlocal & scope.bound:
        if owner := scope.owner_of(name):
            owner.rebound_cells.add(name)
            scope.module.rebound.add(name)
    if scope.parent is not None:
        for name in {node.id for node in nodes[Name]}:
            if (owner := scope.owner_of(name)) and owner is not scope:
                owner.captured.add(name)
                user: Scope | None = scope
                while user is not None and user is not owner:
                    user.free.add(name)
                    user = user.parent


def _find_mutations(scope: Scope, nodes: syntax.Nodes) -> None:
    for node in nodes[Subscript]:
        if type(node.ctx) is not Load:
            scope.mutated.add(syntax.spelling(node.value))
    for call in nodes[Call]:
        if syntax.last_name(call) in vocabulary.LOCATORS:
            scope.module.locators.add(scope.name)
        if type(call.func) is Attribute and call.func.attr in vocabulary.MUTATORS:
            scope.mutated.add(syntax.spelling(call.func.value))
            if call.func.attr == "clear" and scope.can_suspend:
                scope.reset.add(syntax.spelling(call.func.value))
    for target in nodes[Attribute] if scope.can_suspend else ():
        if type(target.ctx) is not Load:
            scope.reset.add(syntax.spelling(target))


def _kept_inside(scope: Scope, nodes: syntax.Nodes) -> Iterator[ast.AST | None]:
    """The operands that do not leave the function by that use."""
    yield from nodes.parts(_KEEPING_FIELDS)
    for call in nodes[Call]:
        if type(call.func) is Attribute:
            yield call.func.value
        if scope.standard_name(call) in vocabulary.CONSUMERS:
            yield from call.args
    yield from [keyword.value for keyword in nodes[ast.keyword] if keyword.arg is None]
    for comparison in nodes[ast.Compare]:
        yield from (comparison.left, *comparison.comparators)


def _find_private_containers(scope: Scope, nodes: syntax.Nodes) -> None:
    """A local is private if it only ever holds new containers, and each mention keeps them in the function."""
    made = [node.targets[0] for node in nodes[ast.Assign] if len(node.targets) == 1 and is_new_container(node.value)]
    made += [node.target for node in nodes[ast.AnnAssign] if is_new_container(node.value)]
    created = {target.id for target in made if type(target) is Name}
    created.update([given.arg for given in (scope.node.args.vararg, scope.node.args.kwarg) if given])
    if created:
        harmless = {*made, *_kept_inside(scope, nodes)}
        created -= {name.id for name in nodes[Name] if name not in harmless}
        scope.private = created.difference(scope.captured, scope.declared_global, scope.declared_nonlocal, scope.given)


def _find_scalars(scope: Scope, nodes: syntax.Nodes) -> None:
    augmented = [node.target for node in nodes[ast.AugAssign] if type(node.target) is Name]
    if augmented:
        literal = [target for node in nodes[ast.Assign] if type(node.value) is Constant for target in node.targets]
        harmless = {*augmented, *literal}
        others = {name.id for name in nodes[Name] if type(name.ctx) is ast.Store and name not in harmless}
        scope.scalars = {target.id for target in literal if type(target) is Name} - others - scope.given


def _find_suspensions(scope: Scope, nodes: list[ast.AST]) -> None:
    def suspends(node: ast.AST) -> bool:
        return type(node) in syntax.SUSPENSIONS or (type(node) is ast.comprehension and bool(node.is_async))

    for node in reversed(nodes):  # children come before their parents
        if suspends(node) or not scope.suspending.isdisjoint(syntax.children(node)):
            scope.suspending.add(node)
