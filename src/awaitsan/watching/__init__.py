"""Locations, the stamps on them, and the judge."""

from awaitsan import compiled

compiled.load()
