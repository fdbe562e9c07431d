"""Spells out what the analysis concludes about some source: under each heading, a list.

A site is `read self.x`, `all of self.x`, `write self.x` or the like, and the second of one spelling ends in `#2`. Under
its own name stand its flags. In a list of sources, `~` marks one of which a test would be no test.
"""

import ast
import dataclasses
import textwrap
from collections import Counter, defaultdict

from awaitsan import plan
from awaitsan.analysis.facts import FunctionFacts
from awaitsan.analysis.flow import analyse
from awaitsan.analysis.scopes import find_scopes

FLAGS = {name: bit for name, bit in vars(plan).items() if name.isupper() and type(bit) is int and bit > 0}
del FLAGS["FIRST_PARAMETER"]
SETS = [field.name for field in dataclasses.fields(FunctionFacts) if field.default == 0]
VERBS = {"whole": "all of", "iterate": "loop over", "receiver": "receiver", "defer": "callback", "settle": "callback"}


def claims_about(source):
    """A module, or the body of `async def f(self, other)`."""
    is_a_body = not source.startswith(("def ", "async def ", "class ", "import ", "@"))
    tree = ast.parse(f"async def f(self, other):\n{textwrap.indent(source, ' ')}" if is_a_body else source)
    ast.increment_lineno(tree, -is_a_body)
    lists = defaultdict(set)
    for scope in find_scopes(tree):
        for heading, item in Claims(analyse(scope)):
            lists[heading].add(str(item))
    return {heading: "; ".join(sorted(items)) for heading, items in lists.items()}


def spelt(node):
    return ast.unparse(node).partition("\n")[0].removesuffix(":")


def place(node):
    return node.lineno, node.col_offset, -node.end_lineno, -node.end_col_offset


class Claims:
    def __init__(self, facts):
        self.facts, self.names, self.counts = facts, {}, Counter()
        for index, name in enumerate(facts.parameters):
            self.name(name, 3 << 2 * index)
        self.sites = {
            self.name(f"{VERBS.get(role, 'read' if site.bit else 'write')} {spelt(node)}", site.bit): site
            for (node, role), site in sorted(facts.sites.items(), key=lambda item: place(item[0][0]))
        }
        self.sites |= {self.name(f"kept {spelt(site.node)}", site.bit): site for site in facts.kept.values()}
        self.points = {
            self.name(f"call {spelt(node)}", facts.points[node].bit): facts.points[node]
            for node in sorted(facts.points, key=place)
        }

    def name(self, name, sources):
        self.counts[name] += 1
        name += f" #{self.counts[name]}" * (self.counts[name] > 1)
        parts = [shift for shift in range(0, sources.bit_length(), 2) if sources >> shift & 3]
        for index, shift in enumerate(parts):
            self.names.setdefault(shift, f"part {index} of {name}" if len(parts) > 1 else name)
        return name

    def listed(self, heading, sources):
        for shift in range(0, (sources or 0).bit_length(), 2):
            if bits := sources >> shift & 3:
                yield heading, "~" * (bits == 1) + self.names.get(shift, "the loop's item")

    def __iter__(self):
        for name in SETS:
            yield from self.listed(name, getattr(self.facts, name))
        for name, site in self.sites.items():
            yield from (("sites", name), (f"{name}, text", site.text), (f"{name}, label", site.label))
            yield from ((name, flag) for flag, bit in FLAGS.items() if site.flags & bit)
            for field in ("data", "guards", "waits", "position"):
                yield from self.listed(f"{name}, {field}", getattr(site, field))
        for name, point in self.points.items():
            yield "points", name
            yield from [("through a class", name)] * point.through_class
            given = [(f"argument {key}", sources) for key, sources in (*enumerate(point.arguments), *point.keywords)]
            for field, sources in [*given, ("receiver", point.receiver), ("guards", point.guards)]:
                yield from self.listed(f"{name}, {field}", sources)
        yield from self.of_statements()
        yield from self.of_names()
        yield from self.of_stretches()

    def of_statements(self):
        facts = self.facts
        for name in ("evaluated", "operands", "dropped", "gathered", "predicates"):
            for node, sources in getattr(facts, name).items():
                yield f"lines with {name}", node.lineno
                yield from self.listed(f"line {node.lineno}, {name}", sources)
        for name in ("work", "alternatives"):
            for statement, sources in getattr(facts, name).items():
                yield from self.listed(f"line {statement[0]}, {name}", sources)
        yield from (("suspensions", line) for line in facts.suspensions)
        yield from (("repeated lines", node.lineno) for node in facts.repeated)
        yield from (("read back", f"{store.text} at line {line}") for store, line in facts.read_back.values())
        yield from (("searched", spelt(container)) for container in facts.searched.values())

    def of_names(self):
        facts = self.facts
        for name in ("acted_on", "passed_to"):
            for (state, line), sources in getattr(facts, name).items():
                yield from self.listed(f"line {line}, {name} {state}", sources)
        for name, sources in facts.captured.items():
            yield from self.listed(f"captured {name}", sources)
        for _, unawaited in facts.calls.values():
            yield from self.listed("calls that may make work", unawaited)
        for index, sources in enumerate(facts.parts):
            yield from self.listed(f"part {index} of the result", sources)
        yield from (("written", name) for name in facts.written)
        for name in ("supplied", "called"):
            yield from ((name, f"{state} up to line {line}") for state, line in getattr(facts, name).items())

    def of_stretches(self):
        facts = self.facts
        for sources, (first, last) in facts.wait_lines.items():
            yield from self.listed(f"wait in lines {first}-{last}", sources)
        for sources, line in facts.gates.items():
            yield from self.listed(f"gate at line {line}", sources)
        for walked, _, first, last in facts.walks.values():
            yield from self.listed(f"walk in lines {first}-{last}", walked)
        for for_true, for_false, (first, last, until) in facts.bounds.values():
            yield from self.listed(f"more keeps it in lines {first}-{last}", for_true)
            yield from self.listed(f"more keeps it out, up to line {until}", for_false)
        for first, last, named, again in facts.handlers.values():
            yield from ((f"handled in lines {first}-{last}", name + " (again)" * (name in again)) for name in named)
        yield from (("skips", f"lines {first}-{last} to {until}") for first, last, until in facts.skips)
