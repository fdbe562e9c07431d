"""A task finds an object unused, and deletes it from its table after another has begun to use it."""

import pytest
from handlers import CHECKED, is_racy_or_not, kinds

MORE = """
    class Room:
        def __init__(self):
            self.guests, self.users, self.is_done, self.filled = set(), 0, False, asyncio.Event()

        def is_empty(self):
            return not self.guests

    class Slotted:
        __slots__ = ("guests",)

        def __init__(self):
            self.guests = set()

    rooms = {0: Room(), 1: Slotted()}
"""
JOINS = "room.guests.add(1)"


def against(project, rival, handle, key=0):
    start = f"room = self.rooms[{key}]\nif not self.items: {rival}; return\nself.items.pop()\n"
    return kinds(project, True, start + handle, MORE)


@is_racy_or_not
@pytest.mark.parametrize("deletion", ["del self.rooms[0]", "self.rooms.pop(0)", "self.rooms.pop(0, None)"])
@pytest.mark.parametrize(
    ("test", "rival"),
    [
        ("not room.guests", JOINS),
        ("len(self.rooms[0].guests) == 0", JOINS),
        ("room.is_empty()", JOINS),
        ("room.users <= 0", "room.users += 1"),
    ],
)
def test_it_is_deleted_while_in_use(project, test, rival, deletion, is_racy):
    handle = f"if {test}:\n    await work()\n    if {is_racy or test}: {deletion}"
    assert against(project, rival, handle) == [CHECKED] * is_racy
    assert [finding["cure"] for finding in project.findings()] == ["in-use"] * is_racy


@is_racy_or_not
def test_it_may_have_slots(project, is_racy):
    rival = JOINS if is_racy else f"{JOINS}; room.guests.discard(1)"
    assert against(project, rival, "if not room.guests: await work(); del self.rooms[1]", 1) == [CHECKED] * is_racy


@pytest.mark.parametrize(
    ("rival", "handle"),
    [
        ("room.is_done = True", "if not room.is_done: await work(); del self.rooms[0]"),
        (JOINS, "if not room.guests: await work()\ndel self.rooms[0]"),
        (JOINS, "if not room.guests: await work(); return self.rooms.pop(0)"),
        (JOINS, "if not room.guests: await work(); del self.rooms[0]; return list(room.guests)"),
        (JOINS, "if not room.guests: await work(); del self.rooms[1]"),
        (f"{JOINS}; room.filled.set()", "if not room.guests: await room.filled.wait(); del self.rooms[0]"),
    ],
)
def test_these_lose_nothing(project, rival, handle):
    assert against(project, rival, handle) == []
