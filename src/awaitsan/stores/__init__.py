"""A Redis command or an SQL statement in, an access out. Nothing here sends anything, or consumes a result."""
