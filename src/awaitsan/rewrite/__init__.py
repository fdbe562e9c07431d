"""Syntax tree and plan in, a tree that calls the probes out."""
