"""What rewritten code calls. Each probe turns one Python operation into an access, and decides nothing."""

from awaitsan import compiled

compiled.load()
