"""A task finds that there is something, waits, and then takes whatever is there by now."""

import pytest
from handlers import CHECKED, is_racy_or_not, kinds

MORE = """
    class Link:
        close = work

    link, text, data, is_dirty, due = Link(), "a", b"a", True, 4
"""


def against(project, rival, handle):
    return kinds(project, True, f"if not self.items: {rival}; return\nself.items.pop()\n{handle}", MORE)


@is_racy_or_not
@pytest.mark.parametrize(
    ("rival", "racy", "safe"),
    [
        (
            "self.link = self.Link()",
            "if self.link is not None: await self.link.close(); link, self.link = self.link, None",
            "if self.link is not None: await work(); link, self.link = self.link, None",
        ),
        (
            "self.link = self.Link()",
            "if self.link: await work(self.link); link, self.link = self.link, None",
            "if self.link: await work(self.text); link, self.link = self.link, None",
        ),
        (
            "self.text += 'b'",
            "if self.text: await work(); self.text = ''",
            "if self.text: await work(); text = self.text; self.text = ''",
        ),
        (
            "self.text = 'b'",
            "if self.text: await work(); self.text = ''",
            "if self.text: await work(); text, self.text = self.text, ''",
        ),
        (
            "self.data += b'b'",
            "if self.data: await work(); self.data = b'c'",
            "if self.data: await work(); self.data = self.data[1:]",
        ),
        (
            "self.due += 1",
            "if self.due >= 4: await work(); self.due = 0",
            "if self.due >= 4: await work(); self.put(0, 0, self.due); self.due = 0",
        ),
        (
            "self.members.add(2)",
            "if self.members: await work(); self.members = set()",
            "if self.members: await work(); self.members = self.members - {1}",
        ),
        (
            "self.is_dirty = True",
            "if self.is_dirty: await work(self.text); self.is_dirty = False; await work()",
            "if self.is_dirty: await asyncio.sleep(0); self.is_dirty = False; await work(self.text)",
        ),
        (
            "self.text = 'b'",
            "if text := self.text: await asyncio.sleep(0); self.text = None; await work(text)",
            "if self.text: await asyncio.sleep(0); self.text = None; await work(self.data)",
        ),
    ],
)
def test_it_drops_nothing_unseen(project, rival, racy, safe, is_racy):
    assert against(project, rival, racy if is_racy else safe) == [CHECKED] * is_racy


@pytest.mark.parametrize("rival", ["self.is_dirty = False", "self.is_dirty = False; self.is_dirty = True"])
def test_a_flag_that_was_lowered_during_the_wait_is_out_of_date(project, rival):
    handle = "if self.is_dirty: await asyncio.sleep(0); self.is_dirty = False; await work(self.text)"
    assert against(project, rival, handle) == [CHECKED]
