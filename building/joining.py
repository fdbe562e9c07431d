"""Writes the one extension that stands in for all the compiled modules."""

from pathlib import Path

from namespace import NATIVE, Namespace, names_bound_by, path_of
from translation import Translation

_FOR_PLAIN_MODULES = "dict(IS_COMPILED=True, hasten_sigterm=hasten_sigterm, is_sigterm_taken=is_sigterm_taken)"
_PRELUDE = '''
cdef _publish(str name, dict members):
    """As soon as it is whole, since a plain module that a later one imports may need it."""
    module = ModuleType(name)
    vars(module).update(members)
    sys.modules[name] = module


cdef _rescue():
    """The `except` clause that the probes share."""
    error = handled_error()
    if not isinstance(error, Exception):
        raise
    fault(error)


import sys
from types import ModuleType
'''


def generate(root: Path, modules: list[str], folder: Path) -> Path:
    """Each module comes after those that it imports. Returns the file to compile."""
    namespace = Namespace(root, modules)
    lines = ["cimport cython", *(f"cdef object {name}" for name in sorted(namespace.variables)), _PRELUDE]
    _write(folder / "native.pxi", path_of(root, NATIVE).with_suffix(".pxi").read_text("utf-8"))
    lines += ['include "native.pxi"', f"_publish({NATIVE!r}, {_FOR_PLAIN_MODULES})"]
    for module, tree in namespace.trees.items():
        part = module.partition(".")[2] + ".pxi"
        _write(folder / part, Translation(namespace, module).text())
        public = [name for node in tree.body for name in names_bound_by(node) if not name.startswith("_")]
        members = ", ".join(f"{name!r}: {namespace.numbers.get(name, name)}" for name in public)
        lines += [f'include "{part}"', f"_publish({module!r}, {{{members}}})"]
    return _write(folder / "_compiled.pyx", "\n".join(lines) + "\n")


def _write(path: Path, text: str) -> Path:
    """An unchanged file keeps its time, and so is not compiled again."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.read_text("utf-8") != text:
        path.write_text(text, "utf-8")
    return path
