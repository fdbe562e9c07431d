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
from awaitsan.plan import END_OF_CODE, INNER_CODE, LINK, ModulePlan, Variant
from awaitsan.rewrite.catalog import Catalog
from awaitsan.rewrite.ordered import OrderedRewriter
from awaitsan.rewrite.quietly import without_collections, without_warnings
from awaitsan.rewrite.statements import FunctionRewriter

LARGEST_SOURCE = 2_000_000
# From 3.13, calls of a function whose code was once replaced are never specialised again, which costs more than a flag.
_SWAPPING_PAYS = sys.version_info < (3, 13)

_ROOMY_FRAME = 1 << 14  # slots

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
        b"".join(_links_of(code, catalog)),
        {catalog.by_definition[key]: original for key, original in originals.items() if key in catalog.by_definition},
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


# The interpreter maps a new piece of stack whenever a recursion crosses the end of the last, and unmaps it on the way
# back. A large frame gets a piece of twice its size, which leaves room for the walks under it.
rewrite.__code__ = rewrite.__code__.replace(co_stacksize=_ROOMY_FRAME)


def _links_of(code: CodeType, catalog: Catalog) -> list[bytes]:
    """Empty for code that stays as it is."""
    links: list[bytes] = []
    key = code.co_firstlineno, code.co_name
    function = catalog.by_definition.get(key, -1) if code.co_flags & CO_NEWLOCALS else -1
    for position, constant in enumerate(code.co_consts):
        if type(constant) is CodeType and (inner := _links_of(constant, catalog)):
            links += LINK.pack(position, INNER_CODE, 0, 0), *inner
        elif type(constant) is bytes and constant in catalog.slots:
            kind, owner, site = catalog.slots[constant]
            links.append(LINK.pack(position, kind, owner, site))
            if code.co_name == "<lambda>":
                function = owner
    return [*links, LINK.pack(0, END_OF_CODE, function, 0)] if links or function >= 0 else []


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
