"""Findings, and every form in which they are written or read."""
