"""Objects die when they would without the sanitizer."""

import pytest
from comparing import assert_same_output

CASES = {}

CASES["what a loop lets go of, and when"] = """
    import gc, itertools

    class Part:
        def __init__(self, name):
            self.name = name

        def __del__(self):
            print("freed", self.name)

    async def listed(parts):
        return [await asyncio.sleep(0) for part in itertools.chain(parts)]

    async def streamed(parts):
        return [item async for item in (await asyncio.sleep(0) for part in itertools.chain(parts))]

    async def main():
        await listed([Part("listed")])
        await streamed([Part("streamed")])
        for pair in zip([Part(1), Part(2)], [Part(3), Part(4)]):
            del pair
            await asyncio.sleep(0)
        for pair in {1: Part(5), 2: Part(6)}.items():
            del pair
            await asyncio.sleep(0)
            break
        gc.collect()
        print("collected")

    asyncio.run(main())
"""

CASES["a tracer that runs inside a probe"] = """
    import gc, sys

    class Part:
        def __del__(self):
            print("freed")

    calls = {}

    def trace(frame, event, argument):
        calls[len(calls)] = None

    async def walk(part):
        for _ in range(1):
            await asyncio.sleep(0)

    async def main():
        sys.settrace(trace)
        await walk(Part())
        sys.settrace(None)
        gc.collect()
        print("collected")

    asyncio.run(main())
"""

CASES["finalizers at exit"] = """
    import atexit, os, weakref

    class Resource:
        def __init__(self):
            self.uses, self.parts, self.cycle = 0, {"a": 1}, self

        async def use(self):
            before = self.uses
            await asyncio.sleep(0)
            self.uses = before + len(self.parts)

        def __del__(self, write=os.write):
            self.uses += 1
            self.parts["b"] = self.parts.get("a")
            for part in self.parts:
                write(1, part.encode())

    resource = Resource()
    asyncio.run(resource.use())
    weakref.finalize(resource, print, "finalized", flush=True)
    atexit.register(lambda: print(resource.uses, flush=True))
"""

CASES["lifetimes inside a window"] = """
    class Noisy:
        def __init__(self, name):
            self.name = name

        def __del__(self):
            print("gone", self.name)

    async def main(table):
        owner = Noisy("owner")
        owner.value, table["key"] = Noisy("value"), Noisy("item")
        if owner.value and table["key"] and Noisy("key") not in table:
            await asyncio.sleep(0)
            owner.value = None
            print("rebound")
            del table["key"]
            print("deleted")
            owner = None
            print("dropped")
            table["kept"] = Noisy("with its container")
            table = None
            print("end")

    async def outer():
        await main({})

    asyncio.run(outer())
"""

CASES["watched code that runs as a coroutine begins or ends"] = """
    import gc, sys, weakref

    class Part:
        pass

    class Litter:
        def __init__(self):
            self.itself = self

        def __del__(self):
            self.handle = None

    alive, log = weakref.WeakSet(), Part()

    def profile(frame, event, argument):
        log.latest = None

    async def handle(number):
        part = Part()
        alive.add(part)
        await asyncio.sleep(0)
        Litter(), [[] for _ in range(number % 7)]

    async def guarded(lock, part):
        async with lock:
            alive.add(part)
            return await handle(0)

    async def main(count):
        for number in range(count):
            await handle(number)
            await guarded(asyncio.Lock(), Part())
            alive.add(part := Part())
            asyncio.create_task(guarded(None, part)).cancel()

    sys.setprofile(profile)
    asyncio.run(main(20))
    sys.setprofile(None)
    gc.collect()
    print(len(alive))

    gc.set_threshold(3)
    asyncio.run(main(500))
    gc.collect()
    print(len(alive))
"""


@pytest.mark.parametrize("case", CASES)
def test_nothing_lives_longer(project, case):
    assert_same_output(project, CASES[case])
