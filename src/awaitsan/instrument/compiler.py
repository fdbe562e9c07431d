"""Source in, rewritten code out, in a form that `marshal` can store."""

import ast
import warnings
from collections.abc import Callable
from importlib.util import decode_source

from awaitsan.analysis.facts import TooLargeError
from awaitsan.analysis.flow import analyse
from awaitsan.analysis.pairs import mark_pairs
from awaitsan.analysis.scopes import find_scopes
from awaitsan.instrument.catalog import Catalog, Variant
from awaitsan.instrument.link import Unlinked
from awaitsan.instrument.ordered import OrderedRewriter
from awaitsan.instrument.statements import FunctionRewriter

LARGEST_SOURCE = 2_000_000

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
        catalog = rewrite(tree, decode_source(source), variant)
        module = compile(tree, path, "exec", dont_inherit=True)
        return module, catalog.rows_for(module), catalog.functions


def rewrite(tree: ast.Module, source: str, variant: Variant) -> Catalog:
    catalog = Catalog(source)
    rewriter = OrderedRewriter if variant.ordered else FunctionRewriter
    analysed = [(scope, analyse(scope)) for scope in find_scopes(tree)]
    mark_pairs(analysed)
    for scope, facts in reversed(analysed):
        rewriter(scope, facts, catalog, variant).rewrite()
    return catalog
