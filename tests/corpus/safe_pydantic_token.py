"""The refresh runs under a lock."""

import asyncio
import itertools

from pydantic import BaseModel, PrivateAttr

serials = itertools.count(1)


async def exchange(client_id):
    await asyncio.sleep(0)
    return f"{client_id}-{next(serials)}"


class Credentials(BaseModel):
    client_id: str
    _token: str | None = PrivateAttr(default=None)
    _lock: asyncio.Lock = PrivateAttr(default_factory=asyncio.Lock)

    @property
    def valid(self):
        return self._token is not None

    async def refresh(self):
        self._token = await exchange(self.client_id)

    async def header(self):
        async with self._lock:
            if not self.valid:
                await self.refresh()
        return f"Bearer {self._token}"


async def main():
    credentials = Credentials(client_id="shop")
    one, two = await asyncio.gather(credentials.header(), credentials.header())
    print("SYMPTOM" if one != two else "CLEAN")


asyncio.run(main())
