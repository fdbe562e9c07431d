"""Writes programs that use every construct which gets a probe. They need not make sense, and may raise."""

import random
import textwrap

TEMPLATE = """\
from __future__ import annotations
total = 0


def build(o, p, d, xs, ss, q, dd, sub, spy):
    cell = 0

    def rebind():
        nonlocal cell
        cell = globals()["total"] = 1 if cell != 1 else "k"
        return 2

    def annotated():
        class Settings:
            level: (lambda value: value.a) = 1

        def function(first: (lambda: o.a) = 1) -> [item for item in xs]:
            local: o.missing = 1

        return [*Settings.__annotations__.values(), *function.__annotations__.values()]

    def helper(x, y=0):
{helper}

    async def step(x, y=0):
{step}

    async def task(x, y):
{task}

    return task
"""

OWNERS = ("o", "o", "o", "p", "o.child", "Box", "note(o)")
MAPPINGS = ("d", "d", "o.table", "o.table", "dd", "sub", "spy", "note(d)")
SEQUENCES = ("xs", "o.items", "o.items", "q", "spy", "mine")
CONTAINERS = (*MAPPINGS, *SEQUENCES, "ss")

# A capital letter in braces is filled in by the method that `Writer.fill` names for it.
VALUES = (
    *("{O}.a", "{O}.b", "{O}.a", "{M}[{K}]", "{S}[{I}]", "len({S}[{I}:])", "len({C})", "{E} + {E}", "note({E})"),
    *("{M}.get({K})", "{M}.get({K}, {E})", "{M}.pop({K}, {E})", "{M}.setdefault({K}, {E})", "{S}.pop()"),
    *("{M}.get(*[{K}, {E}])", "({M}\n    .get({K},\n    {E}))", "({O}\n    .a)", "{M}.get(key={K})"),
    *("({K} in {C})", "({K} not in {C})", "({E} and {E})", "({E} or {E})", "(not {C})", "({E} < {E} < {E})"),
    *("({E} if {T} else {E})", "getattr({O}, 'a', {E})", "hasattr({O}, 'b')", "helper({E})", "{O}.missing"),
    *("len([{P} for item in {C} if burn()])", "sum(1 for item in {C} if burn() and {P})", "(lambda: {P})()"),
    *("len({{item: {P} for item in list({C})}})", "len(f'{{o.a}}{{len(xs)}}')", "len([*{C}, {E}])", "o.method({E})"),
    *("len({C} or {C})", "len({C} if {T} else {C})", "({C} == {C})", "({C} <= {E})", "len(list(map(bool, {C})))"),
    *("({K} in ({C} and {C}))", "len(note({C}))", "object.__setattr__({O}, 'a', {E})", "helper(*[{E}], {E})"),
    # Operands that change while the rest of their expression runs, and annotations, whose text must be kept.
    *("{M}.setdefault(total, rebind())", "{M}.get(cell, rebind())", "(cell in [rebind(), d][1])"),
    *("vars(o).get('a')", "getattr({O}, note('a'))", "note(annotated())"),
)
BINDINGS = ("({V} := {E})", "({V} := {E})", "d.setdefault(x, x := {E})")
AWAITS = ("(await pause({E}))", "(await pause({E}))", "(await step({E}))", "(await fail())", "(await o.fetch({K}))")
TESTS = ("{E}", "{C}", "not {C}", "{K} in {M}", "{K} not in {M}", "{O}.a is None", "{O}.a == {E}", "len({C}) > 2")
TESTS += ("(({C} or {C}) if {E} else {C})", "(({C} and {C}) or {C})", "note({C})")
TARGETS = ("{V}", "{V}", "{O}.a", "{O}.a", "{O}.b", "{M}[{K}]", "{M}[{K}]", "{S}[{I}]")
SIMPLE = (
    *("{L} = {E}", "{L} = {E}", "x = {E}", "{L} += {E}", "{L} += {E}", "{L} = {L} = {E}", "{L}, {L} = {E}, {E}"),
    *("{L}, *y = {E}, {E}", "{O}.a: int = {E}", "del {L}", "del {L}, {L}", "del {S}[{I}:]", "{S}[:] = [{E}, {E}]"),
    *("{S}[{I}:{I}] = [{E}]", "{S}.append({E})", "{S}.append({E})", "{S}.insert({I}, {E})", "{S}.remove({E})"),
    *("({S}\n    .append(\n    {E}))", "ss.add({K})", "ss.discard({K})", "{M}.update(k={E})", "{C}.clear()"),
    *("{M}.update({{{K}: {E}}})", "o.items += [{E}]", "o.items = [{E}, 1]", "o.table = {{{K}: {E}}}", "note({E})"),
    *("setattr({O}, 'a', {E})", "heappush(xs, {E})", "assert {T}, {E}", "seen(locals())", "mine = [{E}]"),
    *("{M}.update({{}}, a={E}, **{{'b': {E}}})", "({M}\n    .update(\n    k={E}))", "ss.update([{K}], *[[{K}]])"),
    *("({S}\n    .append(\n    *[{E}]))", "{M}.update(*[{E}], k={E})", "{O}.cancel({E})", "{M}.update(**{E})"),
    *("o.child = Box()", "x = y = None", "{O}.a = (\n    {E}\n)"),
)
COMPOUND = (
    *("if {T}:\n{B}", "if {T}:\n{B}\nelse:\n{B}", "if {T}:\n    return {E}", "while burn() and {T}:\n{B}\n    break"),
    *("for {L} in {C}:\n    burn()\n{B}", "for y in {M}.values():\n    burn()\n{B}\nelse:\n{B}"),
    *("for x, y in enumerate({C}):\n    burn()\n    if {T}:\n        continue\n{B}", "for _ in range(2):\n{B}"),
    *("try:\n{B}\nexcept KeyError as error:\n    caught(error)\n{B}", "try:\n{B}\nfinally:\n{B}"),
    *("with fresh() as {L}:\n{B}", "with fresh(), fresh():\n{B}", "while {C}:\n    burn()\n{B}\n    xs.pop()"),
    "match {E}:\n    case 0 | None:\n{D}\n    case int(y) if {T}:\n{D}\n    case Box.b:\n{D}",
)
SUSPENDING = (
    *("await pause()", "await pause()", "async with fresh() as y:\n{B}", "async for {L} in stream({E}):\n{B}"),
    *("x = {O}.a\nawait pause()\n{O}.a = x + {E}", "if {K} not in {M}:\n    await pause()\n    {M}[{K}] = {E}"),
    *(
        "for y in (item for item in {C} if burn()):\n    await pause()",
        "y = [1 for item in {C} if await pause(burn())]",
    ),
    "y = [item async for item in stream({P})]",
)


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.function = ""
        self.is_nested = False  # in a lambda or a comprehension, where neither an await nor a walrus is written

    def program(self):
        return TEMPLATE.format(helper=self.body("helper", 2), step=self.body("step", 2), task=self.body("task", 7))

    def body(self, function, length):
        self.function = function
        lines = ["global total", "nonlocal cell", "mine = [0, 1]"]
        for _ in range(length):
            statement = self.statement(2 if function == "task" else 1)
            if function == "task" or self.random.random() < 0.5:
                statement = f"try:\n{indent(statement)}\nexcept Exception as error:\n    caught(error)"
            lines.append(statement)
        lines.append(self.fill("return {E}", 1))
        return indent("\n".join(lines), 2)

    def statement(self, depth):
        kinds = [SIMPLE, SIMPLE, *[COMPOUND] * (depth > 0), *[SUSPENDING] * (self.function != "helper")]
        return self.fill(self.random.choice(self.random.choice(kinds)), 2, depth)

    def block(self, depth):
        return "\n".join(self.statement(depth - 1) for _ in range(self.random.randint(1, 3))) if depth > 0 else "pass"

    def value(self, depth):
        if depth < 0 or self.random.random() < 0.3:
            return self.random.choice(("0", "1", "2", "x", "y", "total", "cell", "fresh()", "fresh()", "o.a"))
        forms = VALUES
        if not self.is_nested:
            forms += BINDINGS * 2 + (AWAITS * 2 if self.function != "helper" else ())
        return self.fill(self.random.choice([form for form in forms if not self.would_recur(form)]), depth - 1)

    def would_recur(self, form):
        return f"{self.function}(" in form

    def nested_value(self, depth):
        before, self.is_nested = self.is_nested, True
        value = self.value(depth)
        self.is_nested = before
        return value

    def fill(self, form, depth, blocks=0):
        choice = self.random.choice
        parts = {
            "O": lambda: choice(OWNERS),
            "M": lambda: choice(MAPPINGS),
            "S": lambda: choice(SEQUENCES),
            "C": lambda: choice(CONTAINERS),
            "V": lambda: choice(("x", "y", "total", "cell")),
            "K": lambda: self.fill(choice(("0", "1", "'k'", "x", "fresh()", "(1, fresh())", "{E}")), depth - 1),
            "I": lambda: self.fill(choice(("0", "-1", "1", "fresh()", "{E}")), depth - 1),
            "E": lambda: self.value(depth - 1),
            "P": lambda: self.nested_value(depth - 1),
            "T": lambda: self.fill(choice(TESTS), depth),
            "L": lambda: self.fill(choice(TARGETS), depth),
            "B": lambda: indent(self.block(blocks)),
            "D": lambda: indent(self.block(blocks), 2),
        }
        return form.format_map(_Fresh(parts))


class _Fresh(dict):
    def __getitem__(self, letter):
        return super().__getitem__(letter)()


def indent(text, levels=1):
    return textwrap.indent(text, "    " * levels)


def generate(seed):
    return Writer(seed).program()
