"""A call in a comprehension is followed as any other, though up to Python 3.11 it runs in a frame of its own."""

import textwrap

import pytest

PROGRAM = """
import asyncio

ROWS = [0]

class Ledger:
    def __init__(self):
        self.rate = 1

    def get(self):
        return self.rate

    @property
    def current(self):
        return self.rate

    def get_all(self):
        return [self.get() for _ in ROWS]

    async def fetch(self):
        return self.rate

    async def fetch_all(self):
        return [await self.fetch() for _ in ROWS]

    def put(self, rate, note):
        self.rate = rate

    async def save(self, rate, note):
        self.rate = rate

    async def pause(self):
        for _ in range(40):
            await asyncio.sleep(0)

    async def handle(self):
{body}

    async def rival(self):
        for _ in range(20):
            await asyncio.sleep(0)
        self.rate += 1

async def rows():
    yield 0

async def main():
    ledger = Ledger()
    await asyncio.gather(ledger.handle(), ledger.rival())

asyncio.run(main())
"""
READS = [
    "[self.get() for _ in ROWS]",
    "{self.get() for _ in ROWS}",
    "{self.get(): row for row in ROWS}",
    "[self.current for _ in ROWS]",
    "[self.get() async for _ in rows()]",
    "[await self.fetch() for _ in ROWS]",
    "[max([max([await self.fetch() for _ in ROWS]) for _ in ROWS]) for _ in ROWS]",
    "[rate for _ in ROWS for rate in self.get_all()]",
    "await self.fetch_all()",
    "[]\nfor rate in [self.get() for _ in ROWS]: old = [rate]",
    "[]\nfor rate in (self.get() for _ in ROWS): old = [rate]",
    "list(self.get() for _ in ROWS)",
    "[rate for rate in (self.get() for _ in ROWS)]",
    "list(max([self.get() for _ in ROWS]) for _ in ROWS)",
    "[rate async for rate in (await self.fetch() for _ in ROWS)]",
    "[await asyncio.create_task(self.fetch()) for _ in ROWS]",
    "[max(await asyncio.gather(self.fetch())) for _ in ROWS]",
]
# Each with its safe twin.
WRITES = {
    "[self.put(old + 1, 5) for _ in ROWS]": "[self.put(5, old + 1) for _ in ROWS]",
    "list(self.put(old + 1, 5) for _ in ROWS)": "list(self.put(5, old + 1) for _ in ROWS)",
    "[await self.save(old + 1, 5) for _ in ROWS]": "[await self.save(self.rate + 1, old) for _ in ROWS]",
}
MODES = pytest.mark.parametrize("options", [(), ("--predict",)], ids=["observed", "predicted"])


def findings(project, options, *statements):
    (project.root / "out.jsonl").unlink(missing_ok=True)
    project.watch(PROGRAM.format(body=textwrap.indent("\n".join(statements), " " * 8)), *options)
    return project.findings()


@MODES
@pytest.mark.parametrize("read", READS)
def test_a_result_is_followed_out(project, read, options):
    wait, write = "await self.pause()", "self.rate = max(old) + 1"
    assert [item["kind"] for item in findings(project, options, f"old = {read}", wait, write)] == ["lost-update"]
    assert findings(project, options, f"old = {read}", "old = [5]", wait, write) == []


@MODES
@pytest.mark.parametrize("write", WRITES)
def test_an_argument_is_followed_in(project, write, options):
    opening = "old = self.rate", "await self.pause()"
    (finding,) = findings(project, options, *opening, write)
    assert finding["kind"] == "lost-update"
    assert "<locals>" not in str(finding["then"]) and "Ledger.handle" in str(finding["then"])
    assert findings(project, options, *opening, WRITES[write]) == []
