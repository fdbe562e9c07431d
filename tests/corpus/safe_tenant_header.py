"""The tenant is passed with the request."""

import asyncio

import httpx


def echo(request):
    return httpx.Response(200, text=request.headers["X-Tenant"])


class BillingApi:
    def __init__(self):
        self._http = httpx.AsyncClient(transport=httpx.MockTransport(echo), base_url="http://test")

    async def _throttle(self):
        await asyncio.sleep(0)

    async def invoices(self, tenant):
        await self._throttle()
        response = await self._http.get("/invoices", headers={"X-Tenant": tenant})
        return response.text


async def main():
    api = BillingApi()
    seen = await asyncio.gather(api.invoices("acme"), api.invoices("globex"))
    print("SYMPTOM" if seen != ["acme", "globex"] else "CLEAN")


asyncio.run(main())
