"""A workspace on a host: the same methods, as requests beside its WebSocket address."""
