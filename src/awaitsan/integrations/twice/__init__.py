"""`pytest --awaitsan-twice`: makes one call of a test twice at once, in a process apart."""
