"""Syntax tree in, flow facts out. Nothing here knows about run time.

A cold start is spent here. So the commonest classes of node are imported by name, and tested with `type`.
"""
