"""Gets rewritten code loaded: the scope, the import hook, its cache, and upgrades in place."""
