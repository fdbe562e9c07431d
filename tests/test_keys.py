"""Which keys and members count as one."""

import pytest
from handlers import CHECKED, is_racy_or_not, kinds

EQUAL_KEYS = """
    import dataclasses, datetime, functools, pathlib

    @dataclasses.dataclass(frozen=True)
    class Key:
        number: object
        note: object = __import__("dataclasses").field(default_factory=object, compare=False)

    @dataclasses.dataclass(frozen=True, slots=True)
    class Slotted:
        number: object

    @dataclasses.dataclass(frozen=True, slots=True)
    class Counted:
        number: object
        made: typing.ClassVar[int] = 0

    @dataclasses.dataclass(frozen=True)
    class Unique:
        number: object
        __eq__ = lambda self, other: self is other

    class Tagged(Key):
        __eq__, __hash__ = lambda self, other: self is other, lambda self: 0

    numbers = itertools.count(1)
"""


@is_racy_or_not
@pytest.mark.parametrize(
    "key",
    [
        "self.Key(n)",
        "(self.Slotted(self.Key(n)), 0)",
        "self.Counted(str(n) * 999)",
        "frozenset([n, 'a'])",
        "self.datetime.date(2000, 1, n)",
        "self.datetime.datetime(2000, 1, n, tzinfo=self.datetime.UTC)",
        "self.pathlib.Path('a') / str(n)",
        "self.functools._make_key((n, 0), {}, False)",
    ],
)
def test_equal_keys_that_cannot_change_are_one_key(project, key, is_racy):
    handle = f"n = {'1' if is_racy else 'next(self.numbers)'}; key = {key}\n"
    handle += "if key not in self.table: GAP; self.table[key] = object()"
    assert kinds(project, True, handle, EQUAL_KEYS) == [CHECKED] * is_racy


@pytest.mark.parametrize("kind", ["Unique", "Tagged"])
def test_keys_with_an_equality_of_their_own_stay_apart(project, kind):
    handle = f"key = self.{kind}(1)\nif key not in self.table: GAP; self.table[key] = object()"
    assert kinds(project, True, handle, EQUAL_KEYS) == []


def test_equal_members_of_a_list_stay_apart(project):
    handle = "mine = self.Key(1); self.items.append(mine)\nif mine in self.items: GAP; self.items.remove(mine)"
    assert kinds(project, True, handle, EQUAL_KEYS) == []


def test_a_key_keeps_no_long_text_alive_and_a_member_may_be_very_deep(project):
    source = """
        import asyncio, dataclasses, sys

        @dataclasses.dataclass(frozen=True)
        class Message:
            body: str

        async def main(seen, items):
            body, deep = "x" * int("999"), ()
            holders = sys.getrefcount(body)
            seen.add(Message(body))
            seen.discard(Message(body))
            for _ in range(100_000):
                deep = (deep,)
            items.append(deep)
            items.remove(deep)
            print(sys.getrefcount(body) - holders)

        asyncio.run(main(set(), []))
    """
    assert project.watch(source) == "0\n"


SUBCLASSES = """
    import enum

    Kind, Level = enum.StrEnum("Kind", "user admin"), enum.IntEnum("Level", "low high")
    Named = enum.Enum("Named", {"user": "user"})

    class Text(str):
        __str__ = __repr__ = None

    class Unique(str):
        __eq__, __hash__ = lambda self, other: self is other, str.__hash__
"""


@pytest.mark.parametrize(
    ("mine", "theirs", "is_one"),
    [
        ("self.Kind.user", "'user'", True),
        ("self.Level.low", "1", True),
        ("(self.Text('a' * 999), 0)", "(self.Text('a' * 999), 0)", True),
        ("self.Kind.user", "'admin'", False),
        ("self.Level.low", "self.Level.high", False),
        ("self.Named.user", "'user'", False),
        ("self.Unique('a')", "self.Unique('a')", False),
    ],
)
def test_a_key_of_a_subclass_is_the_string_or_number_that_it_equals(project, mine, theirs, is_one):
    handle = f"key = {mine} if self.items and self.items.pop() else {theirs}\n"
    handle += "if key not in self.table: GAP; self.table[key] = object()"
    assert kinds(project, True, handle, SUBCLASSES) == [CHECKED] * is_one
