"""Rewrites code so that it calls the probes, and gets that code loaded."""
