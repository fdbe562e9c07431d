"""After a 401, each call refreshes the shared header only if it still holds the token that failed."""

import asyncio

import httpx


async def server(request):
    await asyncio.sleep(0.01)
    return httpx.Response(401 if request.headers["Authorization"] == "t0" else 200)


class Api:
    def __init__(self):
        self._http = httpx.AsyncClient(transport=httpx.MockTransport(server), headers={"Authorization": "t0"})
        self._lock = asyncio.Lock()
        self.refreshes = 0

    async def _renew(self, token):
        self.refreshes += 1
        await asyncio.sleep(0.01)
        return token + "+"

    async def get(self, url):
        attempt = {"token": self._http.headers["Authorization"]}
        response = await self._http.get(url)
        if response.status_code == 401:
            async with self._lock:
                if self._http.headers["Authorization"] == attempt["token"]:
                    self._http.headers["Authorization"] = await self._renew(attempt["token"])
            response = await self._http.get(url)
        return response.status_code


async def main():
    api = Api()
    codes = await asyncio.gather(api.get("http://test/a"), api.get("http://test/b"))
    print("CLEAN" if codes == [200, 200] and api.refreshes == 1 else "SYMPTOM")


asyncio.run(main())
