"""Writes a module in Cython, with the types of its own annotations, so that the two cannot drift apart.

A class becomes a C struct, and a function a C function. An `int` becomes a machine integer; `Sources` does not.
Statements keep their line numbers, for the message about a fault.
"""

import ast
from copy import copy

from namespace import Namespace, is_struct

_C_TYPES = {"int": "Py_ssize_t", "bool": "bint", "float": "double", "list": "list", "dict": "dict", "set": "set"}
_ERRORS = {"Py_ssize_t": " except? -1", "bint": " except -1", "double": " except? -1"}
_CLOSURES = (ast.Lambda, ast.GeneratorExp, ast.Yield, ast.YieldFrom)
# Made all the time, and hidden from the collector.
_SHORT_LIVED = (
    *("Access", "Box", "Call", "Cargo", "Deferred", "Exposure", "Link", "Location", "Owner", "Pause", "Shelf"),
    *("Stamp", "Trace", "Turn"),
)
_IN_CODE = ("Function", "Site", "Source", "Window")  # and their subclasses. The collector never looks into code
_SHARED_BY_PROBES = ("Probe", "Mutator")  # only compiled code calls their methods, and nothing overrides one
_MOST_NODES_INLINED = 120
_INDENT = "    "
_GUARD = ["except", "Exception", "as", "error:", "fault(error)"]


def _is_c_function(node: ast.FunctionDef) -> bool:
    if node.name.startswith("__") or node.args.vararg or node.decorator_list:
        return False
    return not any(isinstance(part, _CLOSURES) for part in ast.walk(node))


class _Expressions(ast.NodeTransformer):
    def __init__(self, namespace: Namespace, struct: str | None) -> None:
        self._namespace, self._struct = namespace, struct

    def visit_Name(self, node: ast.Name) -> ast.expr:
        number = self._namespace.numbers.get(node.id)
        return node if number is None else ast.Constant(number)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        match node.func:
            case ast.Name(id=name) if name in _SHORT_LIVED:  # with no tuple of arguments
                node.func = ast.Name(f"(<{name}>{name}.__new__({name}))._begin")
            case ast.Attribute(value=ast.Name(id="self") as instance, attr=name) if self._struct is not None:
                definer = self._namespace.sole_definer(self._struct, name)
                if definer is not None and not self._namespace.structs[definer].decorator_list:
                    node.func, node.args = ast.Attribute(ast.Name(definer), name), [instance, *node.args]
        return node


class Translation:
    def __init__(self, namespace: Namespace, module: str) -> None:
        self._namespace, self._lines = namespace, list[str]()
        for node in namespace.trees[module].body[1:]:
            self._top_level(node)

    def text(self) -> str:
        return "\n".join(self._lines) + "\n"

    def _put(self, depth: int, text: str, line: int = 0) -> None:
        self._lines += [""] * (line - 1 - len(self._lines))
        self._lines += [_INDENT * depth + part for part in text.split("\n")]

    def _top_level(self, node: ast.stmt) -> None:
        match node:
            case ast.ImportFrom(module=home) if self._namespace.is_joined(home):
                pass
            case ast.AnnAssign(target=ast.Name(id=name), value=value) if value is not None:
                if name not in self._namespace.numbers:
                    self._put(0, f"{name} = {ast.unparse(value)}", node.lineno)
            case ast.ClassDef() if is_struct(node):
                self._class(node)
            case ast.FunctionDef():
                self._function(_Expressions(self._namespace, None).visit(node), 0, True)
            case _:
                self._put(0, ast.unparse(node), node.lineno)

    def _class(self, node: ast.ClassDef) -> None:
        is_short_lived = node.name in _SHORT_LIVED
        is_in_code = any(item.name in _IN_CODE for item in self._namespace.ancestry(node.name))
        head = ["@cython.final"] * bool(node.decorator_list) + ["@cython.no_gc"] * (is_short_lived or is_in_code)
        head += ["@cython.freelist(512)"] * (is_short_lived and not node.bases)
        head.append(f"cdef class {node.name}{''.join(f'({self._type(base)})' for base in node.bases)}:")
        self._put(0, "\n".join(head), node.lineno + 1 - len(head))
        for item in _Expressions(self._namespace, node.name).visit(node).body:
            if isinstance(item, ast.AnnAssign):
                kind = self._type(item.annotation).replace("bint", "flag")  # one byte
                self._put(1, f"cdef public {kind} {ast.unparse(item.target)}", item.lineno)
            elif isinstance(item, ast.FunctionDef):
                method = self._constructor(node, item) if is_short_lived and item.name == "__init__" else item
                is_internal = node.name in _SHARED_BY_PROBES
                self._function(method, 1, is_internal or bool(node.decorator_list), is_internal)
        self._put(0, f"make_no_sequence({node.name})")  # what `__iter__ = None` does for a plain class

    def _constructor(self, owner: ast.ClassDef, node: ast.FunctionDef) -> ast.FunctionDef:
        """Its body becomes a C function. Every field begins as None or 0 by itself."""
        names = ", ".join(item.arg for item in node.args.args[1:])
        self._put(1, f"def __init__(self, {names}): self._begin({names})")
        begin = copy(node)
        begin.name, begin.returns = "_begin", ast.Name(owner.name)
        begin.body = [
            item
            for item in node.body
            if not isinstance(item, ast.Assign) or ast.unparse(item.value) not in ("None", "False", "0")
        ]
        begin.body.append(ast.Return(ast.Name("self"), lineno=0))
        return begin

    def _function(self, node: ast.FunctionDef, depth: int, is_final: bool, is_internal: bool = False) -> None:
        defaults = [""] * len(node.args.args) + [f"={ast.unparse(value)}" for value in node.args.defaults]
        parameters = ", ".join(
            "self" if item.arg == "self" else f"{self._type(item.annotation)} {item.arg}{default}"
            for item, default in zip(node.args.args, defaults[-len(node.args.args) :], strict=False)
        )
        head = f"def {node.name}({parameters}):"
        if _is_c_function(node):
            result, keyword = self._type(node.returns), "cdef" if is_internal or node.name[0] == "_" else "cpdef"
            keyword += " inline" * (is_final and sum(1 for _ in ast.walk(node)) <= _MOST_NODES_INLINED)
            head = f"{keyword} {result} {node.name}({parameters}){_ERRORS.get(result, '')}:"
        self._put(depth, head, node.lineno)
        variables = {
            ast.unparse(item.target): self._type(item.annotation)
            for item in ast.walk(node)
            if isinstance(item, ast.AnnAssign)
        }
        for name, kind in variables.items():
            self._put(depth + 1, f"cdef {kind} {name}")
        count = len(self._lines)
        self._block(node.body, depth + 1)
        if len(self._lines) == count:
            self._put(depth + 1, "pass")

    def _block(self, body: list[ast.stmt], depth: int) -> None:
        for node in body:
            match node:
                case ast.Expr(value=ast.Constant()) | ast.AnnAssign(value=None):
                    pass
                case ast.AnnAssign(target=target, value=value) if value is not None:
                    self._put(depth, f"{ast.unparse(target)} = {ast.unparse(value)}", node.lineno)
                case ast.If():
                    self._branches(node, "if", depth)
                case ast.While(test=test, orelse=rest):
                    self._clauses(depth, node.lineno, (f"while {ast.unparse(test)}", node.body), ("else", rest))
                case ast.For(target=target, iter=items, orelse=rest):
                    head = f"for {ast.unparse(target)} in {ast.unparse(items)}"
                    self._clauses(depth, node.lineno, (head, node.body), ("else", rest))
                case ast.Try():
                    self._try(node, depth)
                case _:
                    self._put(depth, ast.unparse(node), node.lineno)

    def _clauses(self, depth: int, line: int, *clauses: tuple[str, list[ast.stmt]]) -> None:
        for head, body in clauses:
            if body:
                self._put(depth, f"{head}:", line)
                self._block(body, depth + 1)

    def _branches(self, node: ast.If, keyword: str, depth: int) -> None:
        self._clauses(depth, node.lineno, (f"{keyword} {ast.unparse(node.test)}", node.body))
        match node.orelse:
            case [ast.If() as following]:
                self._branches(following, "elif", depth)
            case rest:
                self._clauses(depth, 0, ("else", rest))

    def _try(self, node: ast.Try, depth: int) -> None:
        handlers = [(ast.unparse(item).partition(":\n")[0], item.body) for item in node.handlers]
        is_guard = [ast.unparse(item).split() for item in node.handlers] == [_GUARD]
        if is_guard and not any(isinstance(part, ast.Return) for part in ast.walk(node)):
            # To enter a `try` with an `except`, Cython searches the coroutines' stack for the error being handled.
            self._clauses(depth, node.lineno - 1, ("while True", [ast.Expr(ast.Name("is_done = False"), lineno=0)]))
            self._clauses(depth + 1, 0, ("try", node.body))
            self._put(depth + 2, "is_done = True")
            self._put(depth + 1, f"finally:\n{_INDENT}if not is_done: _rescue()\n{_INDENT}break")
        else:
            ends = ("else", node.orelse), ("finally", node.finalbody)
            self._clauses(depth, node.lineno, ("try", node.body), *handlers, *ends)

    def _type(self, node: ast.expr | None) -> str:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return self._type(ast.parse(node.value, mode="eval").body)
        if isinstance(node, ast.BinOp) and ast.unparse(node.right) == "None":
            kind = self._type(node.left)
            return "object" if kind in _ERRORS else kind
        name = ast.unparse(node.value if isinstance(node, ast.Subscript) else node) if node else ""
        return name if name in self._namespace.structs or name == "Table" else _C_TYPES.get(name, "object")
