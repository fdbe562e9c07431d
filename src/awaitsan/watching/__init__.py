"""Locations, the stamps on them, and the judge."""
