"""Probes, the watch table and the rules. Rewritten code calls in here."""
