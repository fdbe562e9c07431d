"""What the analysis concludes about one function. `self.x` is read first, and `self.x` or `self.y` written last."""

import ast
import textwrap

import pytest

from awaitsan import plan
from awaitsan.analysis.scopes import find_scopes
from awaitsan.plan import Variant
from awaitsan.rewrite.compiler import rewrite


def analysed(body):
    source = "async def f(self, other):\n" + textwrap.indent(body.replace("; ", "\n"), "    ")
    catalog = rewrite(ast.parse(source), Variant())
    function = next(item for item in map(plan.FunctionPlan.unpack, catalog.functions) if item.qualname == "f")
    sites = [site for site in function.sites if site.label in ("x", "y")]
    read = min((site for site in sites if site.bit), key=lambda site: site.bit)
    return function, read, max((site for site in sites if not site.bit), key=lambda site: site.line), catalog


@pytest.mark.parametrize(
    ("body", "bearing"),
    [
        ("v = self.x; await g(); self.x = v + 1", "derived"),
        ("v = self.x; await g(); self.x = 1", ""),
        ("v = self.x; await g(); v = 0; self.x = v", ""),
        ("self.x = await g(self.x)", "derived"),
        ("v = self.x; await g(); self.y, self.x = v, 1; self.x = 2", ""),
        ("d = {}; d['k'] = self.x; await g(); self.x = d['k']", "derived"),
        ("other.a = self.x; other.b = 1; await g(); self.x = other.a", "derived"),
        ("other.a = self.x; other.b = 1; await g(); self.x = other.b", ""),
        ("v = self.x; await g(); h = lambda: v; self.x = h()", "derived"),
        ("for v in self.x:;     await g();     self.y = v", "derived"),
        ("v = 0; for _ in other:;     self.x = v;     v = self.x;     await g()", "derived"),
        ("for _ in other:;     v = 0;     self.x = v;     v = self.x;     await g()", ""),
        ("v = 0; while g():;     while g():;         self.x = v;     v = self.x;     await g()", "derived"),
        ("v = 0; if other:;     for _ in other:;         self.x = v;         v = self.x;         await g()", "derived"),
        ("v = 0; for _ in other:;     self.x = v; for _ in other:;     v = self.x;     await g()", ""),
        ("if self.x:;     await g();     self.x = 1", "governed"),
        ("if self.x:;     return; await g(); self.x = 1", "governed"),
        ("if self.x:;     pass; await g(); self.x = 1", ""),
        ("if self.x:;     await g();     if other:;         return; self.x = 1", ""),
        ("while self.x:;     await g();     self.x = 1", "governed"),
        ("match self.x:;     case 1:;         await g();         self.x = 2", "governed"),
        ("try:;     self.x; except AttributeError:;     await g();     self.x = 1", "governed"),
        ("if await g(self.x):;     self.x = 1", ""),
        ("assert self.x; await g(); self.x = 1", ""),
        ("v = self.x; n = self.n; await g(); if self.n == n:;     self.x = v", ""),
        ("v = await g(self.x, self.n); if v is self.n:;     return; self.x = v", "derived"),
    ],
)
def test_how_a_read_bears_on_a_write(body, bearing):
    function, read, write, _ = analysed(body)
    found = {"derived": write.data & read.bit, "governed": write.guards & read.bit}
    assert " ".join(name for name, bits in found.items() if bits) == bearing
    assert not bearing or function.wanted & read.bit


@pytest.mark.parametrize(
    ("body", "flag", "is_set"),
    [
        ("v = self.x; self.y = other", plan.BLIND, True),
        ("self.x = self.x + 1", plan.BLIND, False),
        ("self.x = self.x + 1", plan.FRESH, True),
        ("v = self.x; await g(); self.x = v", plan.FRESH, False),
        ("v = self.x; self.x = 0", plan.SAVED, True),
        ("print(self.x); self.x = 0", plan.SAVED, False),
        ("print(self.x); self.x = True", plan.CONSTANT, True),
        ("print(self.x); self.x = other", plan.CONSTANT, False),
        ("v = self.x; self.x = []", plan.EMPTIES, True),
        ("v = self.x; self.x = [v]", plan.EMPTIES, False),
        ("v = self.x; self.x = collections.defaultdict(list)", plan.EMPTIES, True),
        ("v = self.x; self.x = defaultdict(list, other)", plan.EMPTIES, False),
        ("v = self.x; self.x = deque(maxlen=5)", plan.EMPTIES, True),
        ("v = self.x; self.x = dict(total=v)", plan.EMPTIES, False),
        ("v = self.x; self.x = other.list()", plan.EMPTIES, False),
        ("self.x += 1; if self.x == 1:;     await g()", plan.COUNTS_IN, True),
        ("self.x += 1; await g(self.x)", plan.COUNTS_IN, False),
        ("self.x += 1; await g(); if self.x == 1:;     await g()", plan.COUNTS_IN, False),
        ("if self.x == 1:;     self.x += 1; await g()", plan.COUNTS_IN, False),
        ("self.y = self.x", plan.CARRIES, True),
        ("self.y = self.x + 1", plan.CARRIES, True),
        ("self.x = self.x + 1", plan.CARRIES, False),
        ("self.y = self.x + other", plan.CARRIES, False),
    ],
)
def test_what_is_said_of_a_store(body, flag, is_set):
    assert bool(analysed(body)[2].flags & flag) is is_set


@pytest.mark.parametrize(
    ("body", "field", "is_in"),
    [
        ("v = self.x; self.x = v; await g()", "wanted", False),
        ("await g(self.x); self.x = 0", "handed", True),
        ("g(self.x); await g(); self.x = 0", "handed", False),
        ("self.y = 0; return self.x", "returned", True),
        ("while self.x:;     await g(); self.x = 0", "polled", True),
        ("if self.x:;     await g(); self.x = 0", "polled", False),
        ("if not self.x:;     await sleep(1);     self.x = True", "busy", False),
        ("if not self.x:;     await connect();     self.x = True", "busy", True),
    ],
)
def test_what_is_said_of_a_read(body, field, is_in):
    function, read, _, _ = analysed(body)
    assert bool(getattr(function, field) & read.bit) is is_in


@pytest.mark.parametrize(("body", "count"), [("...", 0), ("'Text.'", 0), ("return self.x", 1)])
def test_an_overload_is_left_alone_only_if_it_is_a_mere_signature(body, count):
    assert len(find_scopes(ast.parse(f"@overload\ndef f(self): {body}"))) == count


@pytest.mark.parametrize("call", ["self.put(v)", "self.put(value=v)", "self.put(*v)"])
@pytest.mark.parametrize(("test", "is_stale"), [("self.n == n", False), ("other", True)])
def test_a_version_check_vouches_for_an_argument(call, test, is_stale):
    function, read, _, _ = analysed(f"self.y = 0; v = self.x; n = self.n; await g(); if {test}:;     {call}")
    assert bool(max(function.points, key=lambda point: (point.span[2:], not point.header)).given & read.bit) is is_stale


@pytest.mark.parametrize(
    ("body", "windows"),
    [
        ("v = self.x; await g(); self.x = v", ["self.x"]),
        ("v = self.x; self.x = v; await g()", []),
        ("v = self.x; await g(); self.y = v", []),
        ("self.x = other; await g(); return self.x", ["self.x"]),
    ],
)
def test_the_windows_that_are_listed(body, windows):
    assert [window.text for _, window in analysed(body)[3].windows] == windows


@pytest.mark.parametrize(
    ("statement", "births"),
    [
        ("v = {}", {"{}": "new"}),
        ("g([k for k in other])", {"[k for k in other]": "new"}),
        ("v = collections.deque()", {"collections.deque()": "new"}),
        ("v = other.list()", {"other.list()": "result"}),
        ("v = await g()", {"await g()": "result"}),
        ("v = other[1:]", {"other[1:]": "result"}),
        ("v = [0] * 8", {"[0] * 8": "result"}),
        ("assert 'k' in g()", {"g()": "result"}),
        ("return g()", {"g()": "result"}),
        ("return other", {"other": "returning"}),
        ("return other.data", {"other.data": "returning"}),
        ("return other.pop()", {"other.pop()": "returning"}),
        ("return self.data", {}),
        ("[v, w] = other", {}),
        ("other[1:] = v", {}),
        ("v = other.pop(), await other.get(), await other, len(other), other + 1", {}),
        ("await g()", {}),
        ("if g(): raise h()", {}),
        ("for v in g(): print(f'{h()}')", {}),
        ("v = g() in [1, 2]", {}),
        ("v = len(g())", {}),
    ],
)
def test_where_a_new_container_can_come_into_use(statement, births):
    (scope,) = find_scopes(ast.parse(f"async def f(self, other):\n    {statement}"))
    assert {ast.unparse(node): birth for node, birth in scope.births.items()} == births
