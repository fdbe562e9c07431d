"""What the compiled modules define. They are joined into one, so that the C compiler sees every call."""

import ast
from pathlib import Path

NATIVE = "awaitsan.watching.native"
_PLAIN_BASES = ("Enum", "weakref.ref[object]")


def is_struct(node: ast.stmt) -> bool:
    return isinstance(node, ast.ClassDef) and all(ast.unparse(base) not in _PLAIN_BASES for base in node.bases)


def names_bound_by(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.ClassDef | ast.FunctionDef):
        return [node.name]
    targets = node.targets if isinstance(node, ast.Assign) else [node.target] if isinstance(node, ast.AnnAssign) else []
    return [part.id for target in targets for part in ast.walk(target) if isinstance(part, ast.Name)]


class Namespace:
    def __init__(self, root: Path, modules: list[str]) -> None:
        self.trees = {name: ast.parse(path_of(root, name).read_bytes()) for name in modules}
        self.structs: dict[str, ast.ClassDef] = {}
        self.numbers: dict[str, int] = {}  # constants, which are written out wherever they are used
        self.variables: set[str] = set()
        self._meanings: dict[str, str] = {}
        for module, tree in self.trees.items():
            _set_private_names_apart(module, tree)
            for node in tree.body:
                self._note(module, node)

    def _note(self, module: str, node: ast.stmt) -> None:
        for name in names_bound_by(node):
            self._claim(name, f"{module}.{name}")
        match node:
            case ast.ImportFrom(module=home, names=aliases) if not self.is_joined(home):
                for alias in aliases:
                    self._claim(alias.name, f"{home}.{alias.name}")
                    self.variables.add(alias.name)
            case ast.Import(names=aliases):
                for alias in aliases:
                    self._claim(alias.name, alias.name)
                    self.variables.add(alias.name)
            case ast.ClassDef() if is_struct(node):
                self.structs[node.name] = node
            case ast.AnnAssign(target=ast.Name(id=name), value=ast.Constant(value=int(number))):
                self.numbers[name] = number
            case ast.Assign() | ast.AnnAssign():
                self.variables.update(names_bound_by(node))

    def _claim(self, name: str, meaning: str) -> None:
        if self._meanings.setdefault(name, meaning) != meaning:
            raise ValueError(f"in the compiled modules, {name} means both {meaning} and {self._meanings[name]}")

    def is_joined(self, module: str | None) -> bool:
        return module in self.trees or module == NATIVE

    def ancestry(self, struct: str) -> list[ast.ClassDef]:
        """Itself first."""
        node = self.structs[struct]
        bases = [name for name in map(ast.unparse, node.bases) if name in self.structs]
        return [node, *(ancestor for base in bases for ancestor in self.ancestry(base))]

    def sole_definer(self, struct: str, method: str) -> str | None:
        """The class whose method `self.method()` calls, unless a subclass has another."""
        family = self.ancestry(struct)
        family += [node for name, node in self.structs.items() if family[0] in self.ancestry(name)[1:]]
        definers = [
            node.name
            for node in family
            if any(isinstance(item, ast.FunctionDef) and item.name == method for item in node.body)
        ]
        return definers[0] if len(definers) == 1 else None


def path_of(root: Path, module: str) -> Path:
    return root.joinpath(*module.split(".")).with_suffix(".py")


def _set_private_names_apart(module: str, tree: ast.Module) -> None:
    private = {name for node in tree.body for name in names_bound_by(node) if name.startswith("_")}
    suffix = "_in_" + module.rpartition(".")[2]
    for node in tree.body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name in private:
            node.name += suffix
    for part in ast.walk(tree):
        if isinstance(part, ast.Name) and part.id in private:
            part.id += suffix
