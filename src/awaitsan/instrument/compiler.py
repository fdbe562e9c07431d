"""Source in, rewritten code out, in a form that `marshal` can store."""

import ast
import sys
import warnings
from collections.abc import Callable, Iterator
from importlib.util import decode_source
from inspect import CO_GENERATOR, CO_NEWLOCALS
from types import CodeType

from awaitsan.analysis.facts import TooLargeError
from awaitsan.analysis.flow import analyse
from awaitsan.analysis.pairs import mark_pairs
from awaitsan.analysis.scopes import find_scopes
from awaitsan.backends.stacks import ASYNC
from awaitsan.instrument.catalog import Catalog, Variant
from awaitsan.instrument.link import Unlinked
from awaitsan.instrument.ordered import OrderedRewriter
from awaitsan.instrument.statements import FunctionRewriter

LARGEST_SOURCE = 2_000_000
# From 3.13, calls of a function whose code was once replaced are never specialised again, which costs more than a flag.
_SWAPPING_PAYS = sys.version_info < (3, 13)

Prepare = Callable[[ast.Module], None]


def compile_watched(source: bytes, path: str, variant: Variant, prepare: Prepare | None = None) -> Unlinked:
    if len(source) > LARGEST_SOURCE:
        raise TooLargeError(f"it is over {LARGEST_SOURCE:,} bytes")
    # The plain compilation has shown the source's warnings once already.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tree = ast.parse(source, path)
        if prepare is not None:
            prepare(tree)
        swaps = variant.switchable and _SWAPPING_PAYS
        originals = dict(_swappable_in(compile(tree, path, "exec", dont_inherit=True))) if swaps else {}
        catalog = rewrite(tree, decode_source(source), variant)
        module = compile(tree, path, "exec", dont_inherit=True)
        return module, catalog.rows_for(module), catalog.functions, originals


def _swappable_in(module_or_class: CodeType) -> Iterator[tuple[tuple[int, str], CodeType]]:
    """Not one that suspends, which a burst could not reach while it runs, nor one that makes other functions."""
    for code in _code_in(module_or_class):
        if not code.co_flags & CO_NEWLOCALS:
            yield from _swappable_in(code)
        elif not code.co_flags & (ASYNC | CO_GENERATOR) and all(map(_is_comprehension, _code_in(code))):
            yield (code.co_firstlineno, code.co_name), code


def _code_in(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if type(constant) is CodeType]


def _is_comprehension(code: CodeType) -> bool:
    return code.co_name in ("<listcomp>", "<setcomp>", "<dictcomp>") and not _code_in(code)


def rewrite(tree: ast.Module, source: str, variant: Variant) -> Catalog:
    catalog = Catalog(source)
    rewriter = OrderedRewriter if variant.ordered else FunctionRewriter
    analysed = [(scope, analyse(scope)) for scope in find_scopes(tree)]
    mark_pairs(analysed)
    for scope, facts in reversed(analysed):
        rewriter(scope, facts, catalog, variant).rewrite()
    return catalog
