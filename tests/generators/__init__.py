"""Seeded program generators. They run in a subprocess, because watching changes the whole process."""
