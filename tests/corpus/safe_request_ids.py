"""Each request takes an id in one step, and the reader pops its future."""

import asyncio


class Rpc:
    def __init__(self):
        self.next_id, self.pending = 0, {}

    async def call(self):
        number = self.next_id
        self.next_id = number + 1
        self.pending[number] = future = asyncio.get_running_loop().create_future()
        try:
            return await future
        finally:
            self.pending.pop(number, None)

    async def read_replies(self):
        while self.pending:
            number, future = self.pending.popitem()
            future.set_result(number)
            await asyncio.sleep(0)


async def main():
    rpc = Rpc()
    print("SYMPTOM" if await asyncio.gather(rpc.call(), rpc.call(), rpc.read_replies()) != [0, 1, None] else "CLEAN")


asyncio.run(main())
