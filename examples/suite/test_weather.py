"""An ordinary test: one call, and a fake that never suspends."""

import unittest
from unittest.mock import AsyncMock

from weather import Weather


class TestWeather(unittest.IsolatedAsyncioTestCase):
    async def test_forecast(self):
        http = AsyncMock(**{"get.return_value": "rain"})
        weather = Weather(http)
        assert await weather.forecast("Bergen") == "rain"
