"""Writes Cython's declarations from the source's own annotations, so that the two cannot drift apart.

A class becomes a C struct, and a function a C function. An `int` becomes a machine integer; `Sources` does not.
"""

import ast
import re
from pathlib import Path

_C_TYPES = {"int": "Py_ssize_t", "bool": "bint", "float": "double", "list": "list", "dict": "dict", "set": "set"}
_ERRORS = {"Py_ssize_t": " except? -1", "bint": " except -1", "double": " except? -1"}
_CLOSURES = (ast.Lambda, ast.GeneratorExp, ast.Yield, ast.YieldFrom)
_NATIVE = "awaitsan.watching.native"
_SHORT_LIVED = ("Access", "Call", "Link", "Location", "Stamp")  # made all the time, and hidden from the collector
_IN_CODE = ("Function", "Site", "Mutator", "Source", "Window")  # as the probes are, and it never looks into code
_CONSTRUCTION = re.compile(rf"(?<![\w.])(?<!class )({'|'.join(_SHORT_LIVED)})\(")


def generate(root: Path, modules: list[str], folder: Path) -> dict[str, Path]:
    """Returns the file to compile for each module."""
    sources = {}
    for name in modules:
        path, target = (base.joinpath(*name.split(".")) for base in (root, folder))
        for package in (target.parent, target.parent.parent):
            _write(package / "__init__.py", "")
        if name == _NATIVE:
            code, declared = (path.with_suffix(suffix).read_text("utf-8") for suffix in (".pyx", ".pxd"))
        else:
            code, declared = _Module(root, name, modules).translate()
        sources[name] = target.with_suffix(".pyx" if name == _NATIVE else ".py")
        _write(sources[name], code)
        _write(target.with_suffix(".pxd"), declared)
    return sources


def _write(path: Path, text: str) -> None:
    """An unchanged file keeps its time, and so is not compiled again."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.read_text("utf-8") != text:
        path.write_text(text, "utf-8")


def _read(root: Path, name: str) -> str:
    path = root.joinpath(*name.split(".")).with_suffix(".py")
    return path.read_text("utf-8") if path.exists() else ""


def _is_struct(node: ast.ClassDef) -> bool:
    return all(ast.unparse(base) not in ("Enum", "weakref.ref[object]") for base in node.bases)


def _is_c_function(node: ast.stmt) -> bool:
    if not isinstance(node, ast.FunctionDef) or node.name.startswith("__") or node.args.vararg or node.decorator_list:
        return False
    return not any(isinstance(part, _CLOSURES) for part in ast.walk(node))


def _integer_constants(tree: ast.Module) -> set[str]:
    return {
        ast.unparse(node.target)
        for node in tree.body
        if isinstance(node, ast.AnnAssign) and isinstance(node.value, ast.Constant) and type(node.value.value) is int
    }


class _Module:
    def __init__(self, root: Path, name: str, compiled: list[str]) -> None:
        self._root, self._compiled = root, compiled
        text = _read(root, name)
        self._tree, self._lines = ast.parse(text), text.split("\n")
        self._structs = {node.name for node in self._tree.body if isinstance(node, ast.ClassDef) and _is_struct(node)}
        self._declared = ["cimport cython", f"from {_NATIVE} cimport flag"]
        self._declared += [f"cdef class {name}" for name in sorted(self._structs)]

    def translate(self) -> tuple[str, str]:
        """The source, less what the declarations now say."""
        integers = _integer_constants(self._tree)
        for node in self._tree.body:
            if isinstance(node, ast.ImportFrom):
                self._import(node)
            elif isinstance(node, ast.ClassDef) and _is_struct(node):
                self._class(node)
            elif isinstance(node, ast.FunctionDef) and _is_c_function(node):
                self._function(node, "")
            elif isinstance(node, ast.Assign | ast.AnnAssign):
                target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                for name in (part.id for part in ast.walk(target) if isinstance(part, ast.Name)):
                    if name.startswith("_"):
                        self._declared.append(f"cdef {'Py_ssize_t' if name in integers else 'object'} {name}")
                if isinstance(node, ast.AnnAssign) and node.value is not None:
                    self._replace(node, f"{ast.unparse(target)} = {ast.unparse(node.value)}")
        code = _CONSTRUCTION.sub(r"cython.cast(\1, \1.__new__(\1))._begin(", "\n".join(self._import_cython()))
        return code, "\n".join(self._declared) + "\n"

    def _replace(self, node: ast.stmt | ast.expr, text: str, indent: int | None = None) -> None:
        last = node.end_lineno or node.lineno
        line = " " * (node.col_offset if indent is None else indent) + text
        self._lines[node.lineno - 1 : last] = [line, *[""] * (last - node.lineno)]

    def _import(self, node: ast.ImportFrom) -> None:
        module, names = node.module or "", [alias.name for alias in node.names]
        home = ast.parse(_read(self._root, module))
        in_c: set[str] = set()
        if module in self._compiled:
            structs = {item.name for item in home.body if isinstance(item, ast.ClassDef) and _is_struct(item)}
            functions = {item.name for item in home.body if isinstance(item, ast.FunctionDef) and _is_c_function(item)}
            in_c = set(names) if module == _NATIVE else (structs | functions) & set(names)
            self._structs |= structs & in_c
        if in_c:
            self._declared.append(f"from {module} cimport {', '.join(sorted(in_c))}")
        rest = [name for name in names if name not in in_c]
        if module not in ("typing", "collections.abc"):
            integers = _integer_constants(home)
            self._declared += [f"cdef {'Py_ssize_t' if name in integers else 'object'} {name}" for name in rest]
        self._replace(node, f"from {module} import {', '.join(rest)}" if rest else "")

    def _class(self, node: ast.ClassDef) -> None:
        is_final = bool(node.decorator_list)
        for decorator in node.decorator_list:
            self._replace(decorator, "", 0)
        self._declared += ["@cython.final"] * is_final
        if node.name in _SHORT_LIVED or node.name in _IN_CODE or node.name.endswith("Probe"):
            self._import_cython()
            recycled = ["@cython.freelist(512)"] * (node.name in _SHORT_LIVED)
            self._lines[node.lineno - 2] = "\n".join(["@cython.no_gc", *recycled, "@cython.cclass"])
        self._declared += [f"cdef class {node.name}{''.join(f'({ast.unparse(base)})' for base in node.bases)}:"]
        count = len(self._declared)
        for item in node.body:
            if isinstance(item, ast.AnnAssign):
                kind = self._type(item.annotation).replace("bint", "flag")  # one byte
                self._declared.append(f"    cdef public {kind} {ast.unparse(item.target)}")
                self._replace(item, "pass")
            elif isinstance(item, ast.FunctionDef) and _is_c_function(item):
                self._function(item, "    ")
            elif isinstance(item, ast.FunctionDef) and item.name == "__init__":
                self._split_constructor(node, item) if node.name in _SHORT_LIVED else self._type_constructor(item)
        self._declared += ["    pass"] * (len(self._declared) == count)

    def _import_cython(self) -> list[str]:
        self._lines[self._tree.body[0].end_lineno or 1] = "import cython"  # the blank line after the docstring
        return self._lines

    def _split_constructor(self, owner: ast.ClassDef, node: ast.FunctionDef) -> None:
        """Its body becomes a C function, which compiled code calls with no tuple of arguments."""
        names = ", ".join(item.arg for item in node.args.args[1:])
        self._lines[node.lineno - 2] = f"    def __init__(self, {names}): self._begin({names})"
        self._lines[node.lineno - 1] = self._lines[node.lineno - 1].replace("__init__", "_begin")
        for item in node.body:
            if isinstance(item, ast.Assign) and ast.unparse(item.value) in ("None", "False", "0"):
                self._replace(item, "None")  # as every field begins
        self._lines[(node.end_lineno or 0) - 1] += "; return self"
        node.name, node.returns = "_begin", ast.Name(owner.name)
        self._function(node, "    ")

    def _type_constructor(self, node: ast.FunctionDef) -> None:
        """Special methods cannot be declared apart. The blank line above one has room for a decorator."""
        typed = {item.arg: self._type(item.annotation) for item in node.args.args[1:]}
        names = {"Py_ssize_t": "cython.Py_ssize_t", "bint": "cython.bint"}
        given = [f"{name}={names.get(kind, kind)}" for name, kind in typed.items() if kind in (*names, *self._structs)]
        if given and not self._lines[node.lineno - 2].strip():
            self._import_cython()
            self._lines[node.lineno - 2] = f"    @cython.locals({', '.join(given)})"

    def _function(self, node: ast.FunctionDef, indent: str) -> None:
        given = node.args.args
        required = len(given) - len(node.args.defaults)
        parameters = [
            (item.arg if item.arg == "self" else f"{self._type(item.annotation)} {item.arg}")
            + "=*" * (index >= required)
            for index, item in enumerate(given)
        ]
        variables = {
            item.target.id: self._type(item.annotation)
            for item in ast.walk(node)
            if isinstance(item, ast.AnnAssign) and isinstance(item.target, ast.Name)
        }
        typed = [f"{name}={kind}" for name, kind in variables.items() if kind != "object"]
        self._declared += [f"{indent}@cython.locals({', '.join(typed)})"] * bool(typed)
        result = self._type(node.returns)
        head = f"{indent}{'cdef' if node.name.startswith('_') else 'cpdef'} {result} {node.name}"
        self._declared.append(f"{head}({', '.join(parameters)}){_ERRORS.get(result, '')}")

    def _type(self, node: ast.expr | None) -> str:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return self._type(ast.parse(node.value, mode="eval").body)
        if isinstance(node, ast.BinOp) and ast.unparse(node.right) == "None":
            kind = self._type(node.left)
            return "object" if kind in _ERRORS else kind
        name = ast.unparse(node.value if isinstance(node, ast.Subscript) else node) if node else ""
        return name if name in self._structs else _C_TYPES.get(name, "object")
