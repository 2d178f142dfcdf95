"""Tries a task on other models: `fork`, `compare` and `keep`."""
