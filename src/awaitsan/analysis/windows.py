"""Lists the windows in a module's source, going by names within that module.

This list is what coverage counts and `awaitsan explain` prints. No verdict depends on it.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from awaitsan.analysis.facts import FunctionFacts
from awaitsan.analysis.scopes import Scope
from awaitsan.plan import Sources, WindowPlan, state_name

_DEEPEST_CALL = 3
_MOST_NAMES = 64  # for one function, which keeps the work in proportion to the source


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


class _Pair(NamedTuple):
    sources: Sources
    last_line: int


class ModuleReach:
    """What the functions of one module write, and what their results are read from."""

    def __init__(self) -> None:
        self._writes, self._supplies, self._results, self._callees = (defaultdict[str, set[str]](set) for _ in range(4))
        self._supplied = _Reach(self._supplies, self._callees)
        self.written, self._returned = _Reach(self._writes, self._callees), _Reach(self._results, self._results)

    def add(self, scope: Scope, facts: FunctionFacts) -> None:
        """Every function is added before anything is asked."""
        self._writes[scope.name] |= facts.written
        self._supplies[scope.name].update(facts.supplied)
        self._callees[scope.name].update(facts.called)
        self._results[scope.name].update([name for name, bits in facts.named.items() if bits & facts.returned])

    def supplied_by(self, facts: FunctionFacts) -> dict[str, int]:
        last_lines = dict(facts.supplied)
        for callee, line in sorted(facts.called.items()):
            for name in sorted(self._supplied.of(callee, _DEEPEST_CALL - 1)) if len(last_lines) < _MOST_NAMES else ():
                last_lines[name] = max(last_lines.get(name, 0), line)
        return last_lines

    def windows(self, scope: Scope, facts: FunctionFacts) -> list[WindowPlan]:
        """Of a function that can suspend."""
        found = {window.name: window for window in _stores_read_back(scope, facts)}
        found |= {window.name: window for window in self._reads_acted_on(scope, facts)}
        loops = [
            WindowPlan(scope.qualname, site.node.lineno, _last_line(site.statement), site.text, name, site.bit)
            for (_, role), site in facts.sites.items()
            if role == "iterate" and (name := state_name(site.text)).isidentifier()
            if name != site.text or not scope.owner_of(name)
        ]
        return sorted([*found.values(), *(loop for loop in loops if loop.name not in found)])

    def _reads_acted_on(self, scope: Scope, facts: FunctionFacts) -> Iterator[WindowPlan]:
        readers = dict(facts.named)
        for name, bits in facts.named.items():
            for inner in self._returned.of(name):
                readers[inner] = readers.get(inner, 0) | bits
        acts = list(facts.acted_on.items())
        for (name, line), stale in (*facts.acted_on.items(), *facts.passed_to.items()):
            acts += [((target, line), stale) for target in self.written.of(name)]
        pairs: dict[str, _Pair] = {}
        for (name, line), stale in acts:
            if sources := stale & readers.get(name, 0):
                earlier = pairs.get(name, _Pair(0, line))
                pairs[name] = _Pair(earlier.sources | sources, max(earlier.last_line, line))
        # A property and the attribute behind it are one window, which is shown as this function spells it.
        fronts = {
            inner: name
            for name, pair in pairs.items()
            for inner in sorted(self._returned.of(name))
            if inner != name and inner not in facts.named and pairs.get(inner) == pair
        }
        for name, (sources, last_line) in pairs.items():
            if name in fronts.values():
                continue
            sites = (*facts.sites.values(), *facts.kept.values())
            places = [(site.node.lineno, site.text) for site in sites if site.bit & sources]
            places = places or [(point.span[0], name) for point in facts.points.values() if point.bit & sources]
            line, text = min(places, key=lambda place: (place[0], -len(place[1])))
            text = text if state_name(text) == fronts.get(name, name) else name
            yield WindowPlan(scope.qualname, line, last_line, text, name, sources)


def _stores_read_back(scope: Scope, facts: FunctionFacts) -> Iterator[WindowPlan]:
    for store, line in facts.read_back.values():
        yield WindowPlan(scope.qualname, store.node.lineno, line, store.text, state_name(store.text), 0)


def _last_line(node: object) -> int:
    return getattr(node, "end_lineno", 0) or 0
