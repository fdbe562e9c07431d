"""Collects the plan of one module, as the rewriter asks for its sites.

The compiler takes only literals as constants. So the tree gets a placeholder for each site, and `link` swaps it.
"""

import ast

from awaitsan.analysis.facts import FunctionFacts, SiteFacts
from awaitsan.analysis.scopes import Scope
from awaitsan.analysis.state import union
from awaitsan.analysis.windows import ModuleReach
from awaitsan.plan import FunctionPlan, SiteKind, SitePlan, WindowPlan, make

Slot = bytes  # the placeholder of one site

PLACEHOLDER = b"\0awaitsan\0"
SWITCH, _BIRTHS = PLACEHOLDER + b"0", PLACEHOLDER + b"1"  # all code shares these


class Catalog:
    def __init__(self) -> None:
        # What each stands for: the kind of its site, its function, and its number there.
        self.slots = {SWITCH: (int(SiteKind.SWITCH), 0, 0), _BIRTHS: (int(SiteKind.BIRTHS), 0, 0)}
        self.placed = 0  # how often a slot has been asked for
        self.functions: list[bytes] = []  # packed
        self.windows: list[tuple[int, WindowPlan]] = []  # each with the number of its function
        self.by_definition: dict[tuple[int, str], int] = {}  # functions, by the first line and name of their code
        self._sites: list[tuple[SiteFacts, int, tuple[str, ...]]] = []  # of the function that is being rewritten
        self._unfinished: list[tuple[int, Scope, FunctionFacts, FunctionPlan]] = []
        self._reach = ModuleReach()

    def site(self, kind: SiteKind, site: SiteFacts, keeps: int = 0, keywords: tuple[str, ...] = ()) -> Slot:
        slot = PLACEHOLDER + b"%d" % len(self.slots)
        self.slots[slot] = int(kind), len(self.functions), len(self._sites)
        self._sites.append((site, keeps, keywords))
        self.placed += 1
        return slot

    def births(self) -> Slot:
        self.placed += 1
        return _BIRTHS

    def finish(self, scope: Scope, facts: FunctionFacts) -> None:
        node = scope.node
        if not isinstance(node, ast.Lambda):
            first_line = min([item.lineno for item in (node, *node.decorator_list)])
            self.by_definition[first_line, node.name] = len(self.functions)
        planned = FunctionPlan(
            qualname=scope.qualname,
            parameters=facts.parameters,
            is_method=scope.is_method,
            is_async=isinstance(node, ast.AsyncFunctionDef),
            is_generator=scope.is_generator,
            can_suspend=scope.can_suspend,
            wanted=facts.wanted,
            threaded=facts.threaded,
            returned=facts.returned,
            only_choosing=facts.only_choosing,
            loosely_returned=facts.loosely_returned,
            parts=facts.parts,
            carried=facts.carried,
            branched=facts.branched,
            polled=facts.polled,
            only_asserted=facts.only_asserted,
            only_for_none=facts.only_for_none,
            used=facts.used,
            handed=facts.handed,
            lent=facts.lent,
            measured=facts.measured,
            indexes=facts.indexes,
            acquired=facts.acquired,
            awaited=facts.awaited,
            busy=facts.busy,
            joined=facts.joined,
            awaited_at_once=facts.awaited_at_once,
            in_handler=facts.in_handler,
            in_finally=facts.in_finally,
            summed=facts.summed,
            replaced=union(facts.evaluated.values()) & ~union(facts.gathered.values()),
            captured=facts.captured,
            calls=facts.calls,
            work=facts.work,
            alternatives=facts.alternatives,
            wait_lines=facts.wait_lines,
            gates=facts.gates,
            walks=tuple(facts.walks.values()),
            bounds=tuple(facts.bounds.values()),
            suspensions=tuple(sorted(facts.suspensions)),
            skips=tuple(facts.skips),
            operands=tuple([(facts.statements[item], sources) for item, sources in facts.operands.items()]),
            handlers=tuple(facts.handlers.values()),
            writes={},
            points=tuple(facts.points.values()),
            sites=tuple([_planned(site, facts, keeps, keywords) for site, keeps, keywords in self._sites]),
        )
        self._sites = []
        if scope.can_suspend:
            self._unfinished.append((len(self.functions), scope, facts, planned))
        self.functions.append(b"" if scope.can_suspend else planned.pack())
        self._reach.add(scope, facts)

    def close(self) -> None:
        """Adds what only the whole module shows of a function that can suspend."""
        for number, scope, facts, planned in self._unfinished:
            writes = dict.fromkeys(sorted(self._reach.written.of(scope.name)), 0) | self._reach.supplied_by(facts)
            self.functions[number] = planned._replace(writes=writes).pack()
            self.windows += [(number, window) for window in self._reach.windows(scope, facts)]


def _planned(site: SiteFacts, facts: FunctionFacts, keeps: int, keywords: tuple[str, ...]) -> SitePlan:
    line, last_line, statement = site.node.lineno, site.node.end_lineno or 0, facts.statements[site.statement]
    flags, bit, data, guards, waits = site.flags, site.bit, site.data, site.guards, site.waits
    fields = site.label, site.text, line, last_line, flags, bit, data, guards, waits, statement, keeps, keywords
    return make(SitePlan, (*fields, site.gathered, site.position))
