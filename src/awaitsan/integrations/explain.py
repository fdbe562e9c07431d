"""`awaitsan explain`: the windows in the source, without running it."""

import ast
import os
import tokenize
from collections.abc import Iterator

from awaitsan.errors import TooLargeError, UsageError
from awaitsan.faults import tell
from awaitsan.loading.scope import Scope
from awaitsan.plan import SiteKind, Variant
from awaitsan.report.command import write_output
from awaitsan.report.text import printable
from awaitsan.report.wording import plural
from awaitsan.rewrite.catalog import PLACEHOLDER, Catalog
from awaitsan.rewrite.compiler import rewrite
from awaitsan.rewrite.quietly import without_warnings


def explain(paths: list[str], shows_code: bool) -> int:
    files = [file for path in paths for file in _files_in(path)]
    lines: list[str] = []
    count = 0
    for file in files:
        try:
            tree, catalog = _rewritten(file)
        except UsageError as error:
            if file in paths:
                raise
            tell(printable(f"left out {error}"))
            continue
        windows = sorted((window for _, window in catalog.windows), key=lambda window: window.line)
        count += len(windows)
        if shows_code:
            lines += [f"# {file}", *ast.unparse(_SiteNames(catalog).visit(tree)).split("\n"), ""]
        else:
            lines += [f"{file}:{w.line}-{w.last_line}  {w.function}  {w.text}" for w in windows]
    if not shows_code:
        lines.append(f"{plural(count, 'window')} in {plural(len(files), 'file')}")
    write_output("".join(f"{printable(line)}\n" for line in lines), None)
    return 0


def _files_in(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    scope = Scope([path], (), ())
    for folder, inner, names in os.walk(path):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        files = (os.path.join(folder, name) for name in sorted(names) if name.endswith(".py"))
        yield from (os.path.normpath(file) for file in files if scope.contains("", file))


def _rewritten(file: str) -> tuple[ast.Module, Catalog]:
    try:
        with tokenize.open(file) as stream, without_warnings():
            tree = ast.parse(stream.read(), file)
        return tree, rewrite(tree, Variant())
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"{file} is not valid Python: {error}") from None
    except (TooLargeError, RecursionError) as error:
        raise UsageError(f"{file} is too large to analyse: {error}") from None


class _SiteNames(ast.NodeTransformer):
    """The real code has each site among its constants."""

    def __init__(self, catalog: Catalog) -> None:
        self._slots = catalog.slots

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if type(node.value) is not bytes or node.value not in self._slots:
            return node
        kind, number = SiteKind(self._slots[node.value][0]), int(node.value.removeprefix(PLACEHOLDER))
        return ast.Name(kind.name.lower() + ("" if kind is SiteKind.BIRTHS else f"_{number}"), ast.Load())
