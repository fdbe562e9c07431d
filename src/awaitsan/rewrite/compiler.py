"""Source in, rewritten code out, in a form that `marshal` can store."""

import ast
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from importlib.util import decode_source
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR, CO_NEWLOCALS
from types import CodeType

from awaitsan.analysis.flow import analyse
from awaitsan.analysis.scopes import find_scopes
from awaitsan.errors import TooLargeError
from awaitsan.plan import CodePlan, ModulePlan, Variant
from awaitsan.rewrite.catalog import Catalog
from awaitsan.rewrite.ordered import OrderedRewriter
from awaitsan.rewrite.quietly import without_collections, without_warnings
from awaitsan.rewrite.statements import FunctionRewriter

LARGEST_SOURCE = 2_000_000
# From 3.13, calls of a function whose code was once replaced are never specialised again, which costs more than a flag.
_SWAPPING_PAYS = sys.version_info < (3, 13)

Prepare = Callable[[ast.Module], None]


@without_collections()
def compile_watched(
    source: bytes, path: str, variant: Variant, passes: Sequence[Prepare] = (), may_warn: bool = True
) -> ModulePlan:
    """Each pass changes the tree before it is analysed. No warning is shown: it is dropped, or else raised."""
    if len(source) > LARGEST_SOURCE:
        raise TooLargeError(f"it is over {LARGEST_SOURCE:,} bytes")
    with without_warnings() as warnings:
        tree = ast.parse(source, path)
        for prepare in passes:
            prepare(tree)
        swaps = variant.swaps and _SWAPPING_PAYS
        originals = dict(_swappable_in(compile(tree, path, "exec", dont_inherit=True))) if swaps else {}
        catalog = rewrite(tree, variant)
        code = compile(tree, path, "exec", dont_inherit=True)
    if warnings and not may_warn:
        raise SyntaxWarning(warnings[0])
    return ModulePlan(
        code,
        _plan_code(code, catalog, originals),
        tuple(catalog.functions),
        tuple([(number, tuple(window)) for number, window in catalog.windows]),
        zlib.compress(decode_source(source).encode("utf-8", "surrogatepass"), 1),
    )


def rewrite(tree: ast.Module, variant: Variant) -> Catalog:
    catalog = Catalog()
    rewriter = OrderedRewriter if variant.ordered else FunctionRewriter
    scopes = find_scopes(tree)
    while scopes:  # each is let go when it is done, since fresh memory is slow
        scope = scopes.pop()
        facts = analyse(scope)
        rewriter(scope, facts, catalog, variant).rewrite()
        catalog.finish(scope, facts)
    catalog.close()
    return catalog


def _plan_code(code: CodeType, catalog: Catalog, originals: dict[tuple[int, str], CodeType]) -> CodePlan:
    slots: list[int] = []
    inner: list[tuple[int, CodePlan]] = []
    key = code.co_firstlineno, code.co_name
    function = catalog.by_definition.get(key, -1) if code.co_flags & CO_NEWLOCALS else -1
    for position, constant in enumerate(code.co_consts):
        if type(constant) is CodeType:
            inner.append((position, _plan_code(constant, catalog, originals)))
        elif type(constant) is bytes and constant in catalog.slots:
            kind, owner, site = catalog.slots[constant]
            slots += position, kind, owner, site
            if code.co_name == "<lambda>":
                function = owner
    return function, tuple(slots), tuple(inner), originals.get(key)


def _swappable_in(module_or_class: CodeType) -> Iterator[tuple[tuple[int, str], CodeType]]:
    """Not one that suspends, which a burst could not reach while it runs, nor one that makes other functions.

    Nor a lambda, whose line and name another may share.
    """
    for code in _code_in(module_or_class):
        suspends = code.co_flags & (CO_COROUTINE | CO_ASYNC_GENERATOR | CO_GENERATOR)
        if not code.co_flags & CO_NEWLOCALS:
            yield from _swappable_in(code)
        elif not suspends and code.co_name != "<lambda>" and all(map(_is_comprehension, _code_in(code))):
            yield (code.co_firstlineno, code.co_name), code


def _code_in(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if type(constant) is CodeType]


def _is_comprehension(code: CodeType) -> bool:
    return code.co_name in ("<listcomp>", "<setcomp>", "<dictcomp>") and not _code_in(code)
