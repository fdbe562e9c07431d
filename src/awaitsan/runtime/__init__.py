"""The state of one process, and what becomes of its races."""
