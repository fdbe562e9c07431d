"""Finds the reads for which the source shows a matching later act, going by names within one module.

That act may be on a path that is hardly ever taken, so running the code would not show it.
"""

from collections.abc import Sequence

from awaitsan.analysis.facts import FunctionFacts
from awaitsan.analysis.scopes import Scope

_DEEPEST_CALL = 3
_MOST_NAMES = 64  # for one function, which keeps the work in proportion to the source


def mark_pairs(functions: Sequence[tuple[Scope, FunctionFacts]]) -> None:
    writes: dict[str, set[str]] = {}
    results: dict[str, set[str]] = {}
    callees: dict[str, set[str]] = {}
    for scope, facts in functions:
        writes.setdefault(scope.name, set()).update(facts.written)
        callees.setdefault(scope.name, set()).update(facts.called)
        results.setdefault(scope.name, set()).update(
            name for name, bits in facts.named.items() if bits & facts.returned
        )
    written_below, read_below = _Reach(writes, callees), _Reach(results, results)
    for _, facts in functions:
        if not facts.wanted:
            continue
        indirect: dict[str, int] = {}
        for name, bits in facts.named.items():
            for inner in read_below.of(name):
                indirect[inner] = indirect.get(inner, 0) | bits
        acts = list(facts.acted_on.items())
        for name, stale in (*facts.acted_on.items(), *facts.passed_to.items()):
            acts += [(target, stale) for target in written_below.of(name)]
        for name, stale in acts:
            facts.paired |= stale & facts.named.get(name, 0)
            if calls := stale & indirect.get(name, 0):
                facts.paired_below[name] = facts.paired_below.get(name, 0) | calls


class _Reach:
    """The names that a function touches, itself or through a few calls."""

    def __init__(self, own: dict[str, set[str]], edges: dict[str, set[str]]) -> None:
        self._own, self._edges = own, edges
        self._found: dict[tuple[str, int], frozenset[str]] = {}

    def of(self, function: str, depth: int = _DEEPEST_CALL) -> frozenset[str]:
        if function not in self._own or not depth:
            return frozenset()
        if (function, depth) not in self._found:
            names = set(self._own[function])
            for callee in sorted(self._edges[function]):
                if len(names) < _MOST_NAMES:
                    names |= self.of(callee, depth - 1)
            self._found[function, depth] = frozenset(names)
        return self._found[function, depth]
