"""A call that holds many reads gets the verdicts that it would with a few."""

import textwrap

import pytest

PROGRAM = """
import asyncio

ROWS = range({size})

class Ledger:
    def __init__(self):
        self.rate = self.fee = self.sent = 1
        self.amounts, self.stock = [1 for _ in ROWS], dict.fromkeys(ROWS, 1)

    async def fetch_price(self):
        price = self.rate + self.fee
        await asyncio.sleep(0)
        return price

    async def list_prices(self):
        return [self.rate + self.fee for _ in ROWS]

    def size(self):
        return len(self.amounts)

    async def handle(self):
{handle}

    async def rival(self):
        {rival}

async def main():
    ledger = Ledger()
    await asyncio.gather(ledger.handle(), ledger.rival())

asyncio.run(main())
"""
PRICES = "prices = [self.rate + self.fee for _ in ROWS]; await asyncio.sleep(0); "
AMOUNTS = "old = [self.amounts[row] for row in ROWS]; await asyncio.sleep(0); "
STOCK = "old = [self.stock[row] for row in ROWS]; await asyncio.sleep(0)\n"
LOOP = """
old = [self.stock[row] for row in ROWS]
for _ in range(3):
    sent = self.sent
    await asyncio.sleep(0)
    self.sent = sent + 1
self.stock[0] = old[0] + {fresh}
"""
CASES = {
    "one location read for each row": (
        "self.rate += 1",
        PRICES + "self.rate = max(prices)",
        PRICES + "self.rate = max(prices) + self.rate",
    ),
    "by a coroutine that returns it": (
        "for _ in ROWS: await asyncio.sleep(0)\n        self.rate += 1",
        "prices = [await self.fetch_price() for _ in ROWS]; await asyncio.sleep(0); self.rate = max(prices)",
        "prices = [await self.fetch_price() for _ in ROWS]; await asyncio.sleep(0); self.rate += max(prices)",
    ),
    "and kept in an attribute": (
        "self.rate += 1",
        "self.prices = await self.list_prices(); await asyncio.sleep(0); self.rate = max(self.prices)",
        "self.prices = await self.list_prices(); await asyncio.sleep(0); self.rate = max(self.prices) + self.rate",
    ),
    "a length is no fresh read of an item": (
        "self.amounts[0] += 1",
        AMOUNTS + "self.amounts[0] = old[0] + len(self.amounts)",
        AMOUNTS + "self.amounts[0] = old[0] + sum(self.amounts)",
    ),
    "a container that is replaced": (
        "self.stock[0] += 1",
        STOCK + "self.stock = dict(enumerate(old))",
        STOCK + "self.backup = dict(enumerate(old))",
    ),
    "reads from before a loop outlast its rounds": (
        "self.stock[0] += 1",
        LOOP.format(fresh="1"),
        LOOP.format(fresh="self.stock[0]"),
    ),
}


def kinds(project, size, handle, rival, options):
    body = textwrap.indent(handle, " " * 8)
    project.watch(PROGRAM.format(size=size, handle=body, rival=rival), *options)
    return [finding["kind"] for finding in project.findings()]


@pytest.mark.parametrize("options", [(), ("--predict",)], ids=["observed", "predicted"])
@pytest.mark.parametrize("size", [2, 300])
@pytest.mark.parametrize("name", CASES)
def test_the_race_is_found_and_its_twin_is_quiet(project, name, size, options):
    rival, racy, safe = CASES[name]
    assert kinds(project, size, racy, rival, options) == ["lost-update"]
    (project.root / "out.jsonl").unlink()
    assert kinds(project, size, safe, rival, options) == []


@pytest.mark.parametrize("size", [2, 300])
@pytest.mark.parametrize("length", ["len(self.amounts)", "self.size()"])
def test_a_length_rechecks_an_index_only_if_a_branch_tests_it(project, length, size):
    handle = "old = [self.amounts[row] for row in ROWS]\nif old[0]:\n    await asyncio.sleep(0)\n    "
    untested = f"self.sent = {length}\n    self.amounts[0] = 0"
    tested = f"if {length} > 0:\n        self.amounts[0] = 0"
    rival = "self.amounts.pop(0)"
    assert kinds(project, size, handle + untested, rival, ()) == ["check-then-act"]
    (project.root / "out.jsonl").unlink()
    assert kinds(project, size, handle + tested, rival, ()) == []


def test_a_loop_drops_what_its_last_round_read_and_nothing_else(project):
    handle = """
        old = [self.stock[row] for row in ROWS]
        for round in range(2):
            sent = self.sent
            await asyncio.sleep(0)
            if round:
                self.sent = sent + old[0]
    """
    assert kinds(project, 300, textwrap.dedent(handle), "self.sent += 1", ()) == []
    assert kinds(project, 300, textwrap.dedent(handle), "await asyncio.sleep(0); self.sent += 1", ()) == ["lost-update"]
