"""Which actors nothing orders, and the three modes built on that: predict, provoke and strict."""

from awaitsan import compiled

compiled.load()
