"""Syntax tree in, flow facts out. Nothing here knows about run time."""
