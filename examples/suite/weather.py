"""A client that logs in when it is first used. Two calls at once log in twice."""


class Weather:
    def __init__(self, http):
        self.http, self.token = http, None

    async def forecast(self, city):
        if self.token is None:
            self.token = await self.http.log_in()
        return await self.http.get(city, self.token)
