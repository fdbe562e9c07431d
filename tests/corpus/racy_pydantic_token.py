"""check-then-act: two calls both refresh a token kept in a pydantic private attribute."""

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

    @property
    def valid(self):
        return self._token is not None  # first

    async def refresh(self):
        self._token = await exchange(self.client_id)  # other, then

    async def header(self):
        if not self.valid:
            await self.refresh()
        return f"Bearer {self._token}"


async def main():
    credentials = Credentials(client_id="shop")
    one, two = await asyncio.gather(credentials.header(), credentials.header())
    print("SYMPTOM" if one != two else "CLEAN")


asyncio.run(main())
