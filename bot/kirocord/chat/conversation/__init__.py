"""One conversation with its queue and its stored record, and the registry of those awake."""
