"""Two tasks run one handler. GAP is an await in a racy program, and mostly nothing in its twin."""

import textwrap

import pytest

LOST, CHECKED, MUTATED = "lost-update", "check-then-act", "mutated-during-iteration"

PROGRAM = """
import asyncio, concurrent.futures, contextlib, contextvars, heapq, itertools, random, threading, time, typing, uuid

async def work(*arguments):
    await asyncio.sleep(0)

class Service:
    count, link = 0, None

    def __init__(self):
        self.items, self.others, self.table, self.members = [1], [], {{}}, {{1}}

    def get_items(self):
        return self.items

    async def fetch_items(self):
        return self.items

    def put(self, first, second, count):
        self.count = count

    async def save(self, count):
        GAP
        self.count = count

{more}

    async def handle(self):
{handle}
        await work()

async def main():
    service = Service()
    await asyncio.gather(service.handle(), service.handle(), return_exceptions=True)

asyncio.run(main())
"""

is_racy_or_not = pytest.mark.parametrize("is_racy", [True, False])


def kinds(project, is_racy, handle, more="", options=()):
    parts = {"handle": textwrap.indent(handle, " " * 8), "more": textwrap.indent(textwrap.dedent(more), " " * 4)}
    project.watch(PROGRAM.format(**parts).replace("GAP", "await work()" if is_racy else "pass"), *options)
    return [finding["kind"] for finding in project.findings()]
